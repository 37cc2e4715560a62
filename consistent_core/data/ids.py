"""The caller's ids, integers or strings, and their positions in sorted order."""

from collections import defaultdict
from collections.abc import Iterable, Set
from decimal import Decimal
from functools import cached_property
from itertools import count, repeat
from numbers import Integral
from typing import Any

import numpy as np

from consistent_core.data.conversion import as_array
from consistent_core.errors import InputError, InputTypeError
from consistent_core.kernels.assembly import count_codes
from consistent_core.kernels.hashing import look_up, number_keys, renumber
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices

_FEW = 200  # so few lookups that a binary search beats building a table


class Ids:
    """Sorted, distinct ids along one axis: int64 (uint64 if need be), or objects that are str."""

    def __init__(self, values: Array, axis: str) -> None:
        if values.dtype.kind == "i":  # NumPy 1 counts in 32 bits on Windows
            values = values.astype(np.int64, copy=False)
        self.values, self.axis = values, axis
        values.flags.writeable = False

    def __len__(self) -> int:
        return self.values.size

    def __reduce__(self) -> tuple[Any, ...]:
        return Ids, (self.values, self.axis)

    @property
    def are_text(self) -> bool:
        return self.values.dtype == object

    def name(self, position: int) -> str:
        """The id at `position` as messages show it, such as "user 'ann'"."""
        return f"{self.axis} {self.values.item(position)!r}"

    def positions(self, ids: Any) -> Array:
        """The position of each id as int64, or -1 for one that is not here."""
        wanted = id_array(ids, self.axis)
        if wanted.size and (wanted.dtype == object) != self.are_text:
            kind = "strings" if self.are_text else "integers"
            raise InputTypeError(
                f"{self.axis} id {wanted.item(0)!r} cannot match: the {self.axis} ids are {kind}, "
                f"such as {self.values.item(0)!r}"
            )
        if self.are_text:
            found = map(self._dictionary.get, wanted.tolist(), repeat(-1))
            return np.fromiter(found, np.int64, wanted.size)
        keys = wanted.astype(self.values.dtype, copy=False)
        positions = self._search(keys)
        if wanted.dtype != keys.dtype:  # the cast made -1 and 2**64 - 1 one id
            positions[(wanted < 0) | (keys < 0)] = -1
        return positions

    def find(self, ids: Array) -> Array:
        """Like `positions`, but ids of the other type are absent and not an error."""
        comparable = (ids.dtype == object) == self.are_text
        return self.positions(ids) if comparable else np.full(ids.size, -1)

    def _search(self, keys: Array) -> Array:
        if keys.size <= _FEW:
            near = self.values.searchsorted(keys)
            return np.where(self.values.take(near, mode="clip") == keys, near, -1)
        first, last = self.values[0], self.values[-1]
        if int(last) - int(first) == len(self) - 1 and first <= keys.min() <= keys.max() <= last:
            return (keys - first).view(np.int64)  # consecutive ids need no table
        table, bits, positions = self._table, keys.view(np.int64), np.empty(keys.size, np.int64)
        run_slices(lambda part: look_up(table, bits[part], positions[part]), keys.size, cost=4)
        return positions

    @cached_property
    def _dictionary(self) -> dict[str, int]:
        return dict(zip(self.values.tolist(), count()))

    @cached_property
    def _table(self) -> Array:
        return _table_of(self.values.view(np.int64).copy(), room=len(self))


def id_array(ids: Any, axis: str) -> Array:
    """One id or many as a checked, flat array of 64-bit integers or of str objects."""
    array = _checked(ids, axis)
    if array.dtype == object:
        return array
    too_large = array.dtype == np.uint64 and array.size and array.max() >= np.uint64(2**63)
    return np.ascontiguousarray(array, np.uint64 if too_large else np.int64)


def factorize(ids: Any, axis: str) -> tuple[Ids, Array]:
    """The sorted distinct ids, and each given id's position among them as uint32."""
    array = _flat(ids, axis)
    if array.size and isinstance(array[0], str):
        numbers: dict[Any, int] = defaultdict(count().__next__)
        try:  # checking the distinct ids is enough, and spares a pass
            codes = np.fromiter(map(numbers.__getitem__, array.tolist()), np.uint32, array.size)
            return sort_codes(np.fromiter(numbers, object, len(numbers)), codes, axis)
        except TypeError:
            pass  # the full check names the position
    array = _checked(array, axis)
    low, high = (int(array.min()), int(array.max())) if array.size else (0, 2**64)
    if high - low < min(array.size, 2**32) and high < 2**63:
        return _rank_in_range(array, low, high, axis)
    return sort_codes(*_number_integers(array), axis)


def sort_codes(distinct: Any, codes: Array, axis: str) -> tuple[Ids, Array]:
    """Sort `distinct` ids, and renumber in place the uint32 `codes` that point into them."""
    ids = id_array(distinct, axis)
    if ids.dtype == object:  # several times faster than NumPy's comparison of objects
        order = np.array(sorted(range(ids.size), key=ids.tolist().__getitem__), np.int64)
    else:
        order = np.argsort(ids)
    ranks = np.empty(ids.size, np.uint32)
    ranks[order] = np.arange(ids.size, dtype=np.uint32)
    run_slices(lambda part: renumber(codes[part], ranks), codes.size)
    return Ids(ids[order], axis), codes


def union(parts: list[Array], axis: str) -> tuple[Ids, Array]:
    """`factorize` for several arrays of checked ids, end to end."""
    parts = [part for part in parts if part.size] or parts
    mixed = len({part.dtype for part in parts}) > 1  # NumPy would join int64 and uint64 as floats
    return factorize(np.concatenate(parts, dtype=object if mixed else None), axis)


def _flat(ids: Any, axis: str) -> Array:
    if hasattr(ids, "__array__"):
        array = as_array(ids, f"{axis} ids")
    else:  # as objects, or NumPy would turn [7, "a"] into strings
        lazy = isinstance(ids, Set) or (isinstance(ids, Iterable) and not hasattr(ids, "index"))
        array = np.array(list(ids) if lazy else ids, object)
    if array.ndim > 1:
        raise InputError(f"{axis} ids must be a flat sequence, not of shape {array.shape}")
    return array.reshape(-1)


def _checked(ids: Any, axis: str) -> Array:
    array = _flat(ids, axis)
    if array.size == 0:
        return np.empty(0, np.int64)
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f":  # integer columns of frames and arrays often arrive so
        exact = (np.abs(array) <= 2.0 ** (np.finfo(array.dtype).nmant + 1)) & (
            array == np.floor(array)
        )
        if not exact.all():
            raise _not_an_id(array, int(exact.argmin()), axis)
        return array.astype(np.int64)
    if array.dtype.kind in "UTO":
        return _checked_objects(array.astype(object, copy=False), axis)
    raise InputTypeError(f"{axis} ids must be integers or strings, not {array.dtype}")


def _checked_objects(array: Array, axis: str) -> Array:
    kinds = set(map(type, array))
    if Decimal in kinds:  # as databases export whole numbers
        array = np.array([_whole(value) for value in array], object)
        kinds = set(map(type, array))
    if all(issubclass(kind, str) for kind in kinds):
        return array if kinds == {str} else np.array([str(text) for text in array], object)
    if all(issubclass(kind, Integral) and kind is not bool for kind in kinds):
        try:
            return array.astype(np.int64)
        except OverflowError:
            if min(array) >= 0 and max(array) < 2**64:
                return array.astype(np.uint64)
            raise InputError(
                f"{axis} id {max(array, key=abs)} does not fit in 64 bits: give the ids as strings"
            ) from None
    if all(issubclass(kind, float | int) and kind is not bool for kind in kinds):
        return _checked(array.astype(np.float64), axis)
    for position, value in enumerate(array):
        if isinstance(value, bool) or not isinstance(value, str | Integral):
            raise _not_an_id(array, position, axis)
    text, number = (next(v for v in array if isinstance(v, kind)) for kind in (str, Integral))
    raise InputTypeError(f"{axis} ids mix strings and integers, such as {text!r} and {number}")


def _whole(value: Any) -> Any:
    is_whole = isinstance(value, Decimal) and value.is_finite() and value == value.to_integral()
    return int(value) if is_whole else value


def _not_an_id(array: Array, position: int, axis: str) -> InputError:
    return InputTypeError(
        f"{axis} id {array.item(position)!r} at position {position} is missing or is neither "
        "an integer nor a string"
    )


def _rank_in_range(ids: Array, low: int, high: int, axis: str) -> tuple[Ids, Array]:
    """`factorize` for integers so close together that they can index an array."""
    codes, counts = np.empty(ids.size, np.uint32), np.zeros(high - low + 1, np.int64)
    # Unsigned arithmetic wraps, so the low 32 bits of both give the exact difference.
    np.subtract(ids, np.uint32(low % 2**32), out=codes, dtype=np.uint32, casting="unsafe")
    count_codes(codes, counts)
    used = np.flatnonzero(counts)
    if used.size < counts.size:
        ranks = np.empty(counts.size, np.uint32)
        ranks[used] = np.arange(used.size, dtype=np.uint32)
        renumber(codes, ranks)
    return Ids(used + low, axis), codes


def _number_integers(ids: Array, chunk: int = 1 << 18) -> tuple[Array, Array]:
    """The distinct ids in order of appearance, and codes into them. Widens a chunk at a time."""
    codes = np.empty(ids.size, np.uint32)
    table, distinct, done = _table_of(np.empty(0, np.int64), min(ids.size, 4096)), 0, 0
    while done < ids.size:
        keys = ids[done : done + chunk].astype(np.int64)
        read, distinct = number_keys(table, distinct, keys, codes[done:])
        done += read
        if read < keys.size:
            table = _table_of(_keys_of(table), room=2 * distinct)
    keys = _keys_of(table)
    return keys.view(np.uint64) if ids.dtype == np.uint64 else keys, codes


def _table_of(keys: Array, room: int) -> Array:
    table = np.full((1 << (3 * room + 3).bit_length(), 2), -1, np.int64)
    number_keys(table, 0, keys, np.empty(keys.size, np.uint32))
    return table


def _keys_of(table: Array) -> Array:
    used = table[table[:, 1] >= 0]
    keys = np.empty(len(used), np.int64)
    keys[used[:, 1]] = used[:, 0]
    return keys
