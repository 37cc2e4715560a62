"""A tensor's coordinates: their columns, the terms over them, and each term's levels."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from consistent_core.data import frames
from consistent_core.data.ids import Ids, factorize
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array


def coordinate_columns(coords: Any, names: Sequence[Any] | None = None) -> dict[Any, Any]:
    """Each axis's column, by a frame's column name or else by position.

    Given the `names` of fitted axes, it goes by name in a frame that uses any of them, and
    otherwise by position; one flat row is then accepted too.
    """
    if frames.is_frame(coords):
        given = frames.column_names(coords)
        if names and any(isinstance(name, str) and name in given for name in names):
            given = list(names)
        columns = [frames.column(coords, name) for name in given]
    else:
        array = np.asarray(coords) if hasattr(coords, "__array__") else np.array(coords, object)
        if names and array.shape in ((0,), (len(names),)):
            array = array.reshape(-1, len(names))
        if array.ndim != 2:
            raise InputError(
                "coords must have a row for each rating and a column for each axis, "
                f"not shape {array.shape}"
            )
        given, columns = list(range(array.shape[1])), list(array.T)
    if names and len(names) != len(columns):
        raise InputError(f"coords has {len(columns)} columns, and the tensor has {len(names)} axes")
    if not columns:
        raise InputError("coords has no columns")
    return dict(zip(names or given, columns, strict=True))


def checked_terms(terms: Any, names: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    """The terms as tuples of axis positions; by default, one for each axis."""
    if terms is None:
        return tuple((axis,) for axis in range(len(names)))
    if not isinstance(terms, list | tuple) or not terms:
        raise InputError(
            f"terms must be a list of tuples of axes, such as [(0, 2), (1,)], not {terms!r}"
        )
    return tuple(_checked_term(term, names) for term in terms)


def _checked_term(term: Any, names: Sequence[Any]) -> tuple[int, ...]:
    if not isinstance(term, list | tuple):
        raise InputTypeError(f"a term is a tuple of axes, such as (1,), not {term!r}")
    axes = tuple(_checked_axis(axis, names) for axis in term)
    if not axes or len(set(axes)) < len(axes):
        raise InputError(f"a term needs one or more different axes, not {term!r}")
    return axes


def _checked_axis(axis: Any, names: Sequence[Any]) -> int:
    if isinstance(axis, str) and axis in names:
        return names.index(axis)
    if isinstance(axis, Integral) and not isinstance(axis, bool) and 0 <= int(axis) < len(names):
        return int(axis)
    text = [name for name in names if isinstance(name, str)]
    raise InputError(
        f"there is no axis {axis!r}: they are 0 to {len(names) - 1}"
        + (f", or {text}" if text else "")
    )


class Levels:
    """The distinct combinations of some axes' ids, in sorted order. `codes` numbers the given."""

    def __init__(self, axes: Sequence[int], coded: Mapping[int, tuple[Ids, Array]]) -> None:
        self.axes, self._sizes = axes, [len(coded[axis][0]) for axis in axes]
        self.codes, self.size = coded[axes[0]][1], self._sizes[0]
        self._keys: list[Ids] = []  # renumbered after each axis, so that no key overflows
        for axis, size in zip(axes[1:], self._sizes[1:], strict=True):
            keys, self.codes = factorize(
                self.codes.astype(np.int64) * size + coded[axis][1], "level"
            )
            self._keys.append(keys)
            self.size = len(keys)

    def find(self, positions: Mapping[int, Array]) -> Array:
        """The level of each combination of positions on the axes, or -1 if it is not here."""
        levels = positions[self.axes[0]]
        for axis, size, keys in zip(self.axes[1:], self._sizes[1:], self._keys, strict=True):
            known = (levels | positions[axis]) >= 0
            levels = keys.positions(np.where(known, levels * size + positions[axis], -1))
        return levels

    def members(self) -> list[Array]:
        """For each of the axes, every level's position on it."""
        levels, members = np.arange(self.size), []
        for size, keys in zip(self._sizes[:0:-1], self._keys[::-1], strict=True):
            levels, positions = np.divmod(keys.values[levels], size)
            members.append(positions)
        return [levels, *members[::-1]]
