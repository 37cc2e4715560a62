"""The shift and unit canonical forms of ratings with any number of coordinates."""

from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.canonical.forms import KINDS
from consistent_core.canonical.kind import kind_named
from consistent_core.canonical.tensors.coordinates import Levels, checked_terms, coordinate_columns
from consistent_core.canonical.tensors.solver import Term, solve_terms
from consistent_core.data.checks import LONGEST_AXIS, check_values
from consistent_core.data.conversion import as_numbers
from consistent_core.data.frames import factorize_column
from consistent_core.data.ids import Ids, id_array
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, UnknownIdError, check_choice, check_number
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, threads_for

_STATUSES = np.array(["determined", "undetermined", "unseen"], object)
_FREE = 1e-6  # a random free direction of size 1 moves an undetermined prediction by more


def fit_tensor(
    coords: Any, values: Any, kind: str = "shift", terms: Any = None, tol: float = 1e-10
) -> "TensorForm":
    """Split ratings into a canonical part and one offset ("shift") or scale ("unit") a term.

    `coords` is an array or a frame with a row for each rating and a column for each axis. A term
    is a tuple of axes, and has a level for each distinct combination; by default each axis is a
    term. In every level the canonical values have mean 0 (under "unit", geometric mean 1), to
    within `tol` of their size. Repeated coordinates are separate observations.

    Parameters
    ----------
    coords : 2-D array or frame
    values : array
        One rating for each row of `coords`.
    kind : {"shift", "unit"}, default="shift"
    terms : list of tuples, default=None
        Axes by position, or by a frame's column names.
    tol : float, default=1e-10
    """
    check_choice("kind", kind, [name for name, rules in KINDS.items() if rules.suits_tensors])
    tol, numbers = check_number("tol", tol, positive=True), as_numbers(values)
    if not 0 < numbers.size <= LONGEST_AXIS:
        raise InputError(f"a tensor takes 1 to {LONGEST_AXIS:,} ratings, not {numbers.size:,}")
    named = coordinate_columns(coords)
    names, columns = list(named), list(named.values())
    terms = checked_terms(terms, names)
    if numbers.shape != (len(columns[0]),):
        raise InputError(f"coords has {len(columns[0])} rows, and values has shape {numbers.shape}")
    check_values(numbers, lambda row: f"row {row}")
    axes = sorted(set().union(*terms))

    def number(axis: int) -> tuple[Ids, Array]:
        return factorize_column(columns[axis], f"axis {names[axis]!r}")

    coded = run_tasks(number, axes) if threads_for(numbers.size) > 1 else map(number, axes)
    return TensorForm(kind, names, dict(zip(axes, coded, strict=True)), terms, numbers, tol)


class TensorForm:
    """values = canonical + the terms' offsets, or under "unit" canonical * their scales.

    `canonical` is in the order of the ratings given, and `terms` holds tuples of axis positions.
    """

    def __init__(
        self,
        kind: str,
        names: list[Any],
        coded: dict[int, tuple[Ids, Array]],
        terms: tuple[tuple[int, ...], ...],
        values: Array,
        tol: float,
    ) -> None:
        self.kind, self.terms, self._names, self._tol = kind, terms, names, tol
        self._ids = {axis: ids for axis, (ids, _) in coded.items()}
        self._levels = [Levels(axes, coded) for axes in terms]
        self._rules = rules = kind_named(kind)
        kept = rules.counted(values, lambda row: f"row {row}")
        self._terms = [Term(levels.codes[kept], levels.size) for levels in self._levels]
        additive = rules.to_additive(values[kept])
        self._offsets, self.canonical = solve_terms(self._terms, additive, tol)
        self._estimates: dict[int, list[Array]] = {}
        if rules.multiplicative:
            residuals, self.canonical = self.canonical, np.zeros(values.size)
            self.canonical[kept] = rules.from_additive(residuals)
            for offsets, term in zip(self._offsets, self._terms, strict=True):
                if np.abs(offsets).max() > 700:
                    raise InputError("under 'unit' these scales span more than float64 can hold")
                offsets[term.counts == 0] = -np.inf  # a level with only zeros has scale 0

    def predict(self, coords: Any, unknown: str = "fallback") -> Array:
        """The sum of the offsets, or the product of the scales, at each row of `coords`.

        A row with a level that the fit has not seen gets a "fallback", "nan", or "raise"s.

        Parameters
        ----------
        coords : 2-D array or frame
        unknown : {"fallback", "nan", "raise"}, default="fallback"
        """
        check_choice("unknown", unknown, ("fallback", "nan", "raise"))
        columns, positions, levels = self._locate(coords)
        if unknown == "raise":
            self._refuse_unseen(columns, levels)
        predictions = self._as_ratings(sum(self._parts(positions, levels)))
        if unknown == "nan":
            predictions[_any_unseen(levels)] = np.nan
        return predictions

    def explain(self, coords: Any) -> Table:
        """A table of prediction, each term's part of it (term_0, term_1, ...), and status.

        The status is "determined", "undetermined" (other offsets fit the ratings as well, and
        predict otherwise) or "unseen" (a level is new). The first call costs one more fit.
        """
        _, positions, levels = self._locate(coords)
        parts = self._parts(positions, levels)
        drift = sum(free[found] for free, found in zip(self._free_direction, levels, strict=True))
        status = _STATUSES[np.where(_any_unseen(levels), 2, np.abs(drift) > _FREE)]
        named = {f"term_{k}": self._as_ratings(part) for k, part in enumerate(parts)}
        return Table({"prediction": self._as_ratings(sum(parts)), **named, "status": status})

    def levels(self, term: int) -> Table:
        """The levels of `terms[term]`: their ids (axis_0, ...), count, and offset or scale."""
        if term not in range(len(self.terms)):
            raise InputError(f"term must be from 0 to {len(self.terms) - 1}, not {term!r}")
        members = zip(self.terms[term], self._levels[term].members(), strict=True)
        ids = {f"axis_{axis}": self._ids[axis].values[at] for axis, at in members}
        name, offsets = (
            "scale" if self._rules.multiplicative else "offset",
            self._offsets[term].copy(),
        )
        counts = self._terms[term].counts.copy()
        return Table({**ids, "count": counts, name: self._as_ratings(offsets)})

    def __repr__(self) -> str:
        return f"<TensorForm: {self.kind!r} of {self.canonical.size:,} ratings, terms {self.terms}>"

    def _as_ratings(self, additive: Any) -> Array:
        return self._rules.from_additive(additive)

    def _locate(self, coords: Any) -> tuple[list[Any], dict[int, Array], list[Array]]:
        columns = list(coordinate_columns(coords, self._names).values())
        positions = {axis: ids.positions(columns[axis]) for axis, ids in self._ids.items()}
        return columns, positions, [levels.find(positions) for levels in self._levels]

    def _parts(self, positions: dict[int, Array], levels: list[Array]) -> list[Array]:
        parts = [offsets[found] for offsets, found in zip(self._offsets, levels, strict=True)]
        for k, axes in enumerate(self.terms):
            if (unseen := levels[k] < 0).any():
                effects = zip(axes, self._effects(k), strict=True)
                parts[k][unseen] = sum(effect[positions[a][unseen]] for a, effect in effects)
        return parts

    def _effects(self, k: int) -> list[Array]:
        """A term's offsets fitted as one effect for each of its axes; the last is for a new id.

        Unlike a plain mean, this moves with a shift of any one id, so it keeps consistency.
        """
        if k not in self._estimates:
            term, members = self._terms[k], self._levels[k].members()
            axes = [
                Term(at.astype(np.uint32)[term.codes], len(self._ids[axis]))
                for axis, at in zip(self.terms[k], members, strict=True)
            ]
            effects = solve_terms(axes, self._offsets[k][term.codes], self._tol)[0]
            self._estimates[k] = [
                _with_mean_for_unseen(effect, axis.counts)
                for effect, axis in zip(effects, axes, strict=True)
            ]
        return self._estimates[k]

    @cached_property
    def _free_direction(self) -> list[Array]:
        """A random change of the offsets that changes no fitted value."""
        rng = np.random.default_rng(0)
        planted = [rng.standard_normal(term.size) for term in self._terms]
        values: Any = sum(x[term.codes] for x, term in zip(planted, self._terms, strict=True))
        found = solve_terms(self._terms, values, 1e-12)[0]
        return [x - y for x, y in zip(planted, found, strict=True)]

    def _refuse_unseen(self, columns: list[Any], levels: list[Array]) -> None:
        for axes, found in zip(self.terms, levels, strict=True):
            if (found < 0).any():
                row = int(found.argmin())
                ids = tuple(id_array(columns[axis], "axis").item(row) for axis in axes)
                raise UnknownIdError(f"row {row} has {ids} for term {axes}, which has no ratings")


def _any_unseen(levels: list[Array]) -> Array:
    return np.any([found < 0 for found in levels], axis=0)


def _with_mean_for_unseen(effect: Array, counts: Array) -> Array:
    mean = effect @ counts / max(counts.sum(), 1)
    return np.append(np.where(counts > 0, effect, mean), mean)
