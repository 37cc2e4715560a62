"""A test of any model's consistency, by refitting it to shifted, scaled and bent ratings."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data.blocks import pointers
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.statistics import spread_unit
from consistent_core.errors import check_count
from consistent_core.evaluation.pairs import probe_pairs
from consistent_core.kernels.mid_ranks import mid_ranks
from consistent_core.models.base import Model, unfitted_copy
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import Progress, report, reporting_to

PROPERTIES = ("user_shift", "user_scale", "item_shift", "item_scale", "user_order")
ROUNDING = 1e-4
_FITS = 2 + len(PROPERTIES)


@dataclass(frozen=True, repr=False)
class Audit:
    """For each change, the largest gap from what consistency demands; NaN if inconclusive.

    Gaps are in standard deviations of the ratings, or of the scores if the model only ranks.
    """

    user_shift: float
    user_scale: float
    item_shift: float
    item_scale: float
    user_order: float
    repeat: float  # the same gap for a refit to unchanged ratings
    pairs: int
    held_out: int  # cells taken out of a full table
    claims: frozenset[str]
    reasons: dict[str, str]  # why a property is inconclusive

    @property
    def verdicts(self) -> dict[str, str]:
        """For each property "holds", "fails", "not claimed" or "inconclusive"."""
        return {name: self._verdict(name) for name in PROPERTIES}

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON: None stands for NaN."""
        gaps = {name: getattr(self, name) for name in (*PROPERTIES, "repeat")}
        return {
            **{name: gap if math.isfinite(gap) else None for name, gap in gaps.items()},
            "verdicts": self.verdicts,
            "reasons": dict(self.reasons),
            "claims": [name for name in PROPERTIES if name in self.claims],
            "pairs": self.pairs,
            "held_out": self.held_out,
        }

    def __repr__(self) -> str:
        holes = f" ({self.held_out:,} cells of the full table held out)" if self.held_out else ""
        lines = [f"Audit on {self.pairs:,} unobserved linked pairs{holes}"]
        for name, verdict in self.verdicts.items():
            detail = self.reasons.get(name, f"gap {getattr(self, name):.2g}")
            lines.append(f"  {name.replace('_', ' ')}  {verdict:<12}  {detail}")
        lines.append(f"Gaps are in standard deviations; under {ROUNDING:g} is rounding.")
        return "\n".join(lines)

    def _verdict(self, name: str) -> str:
        if name in self.reasons:
            return "inconclusive"
        if getattr(self, name) < ROUNDING:
            return "holds"
        # A model that claims some properties disclaims the others; one that is silent does not.
        return "not claimed" if self.claims and name not in self.claims else "fails"


def audit(model: Any, ratings: Any, seed: int = 0, progress: Progress | None = None) -> Audit:
    """Measure which changes of scale a model withstands, in seven fits of deep copies.

    Every user, or every item, is shifted by 0 to 2 standard deviations or scaled by 1/2 to 2.
    Predictions of up to 100,000 unobserved linked pairs, mapped back, should stay as they were.
    For `user_order`, half of the users bend their scales, and the others' predictions should stay.

    Parameters
    ----------
    model : one of this package's, or any object with fit(ratings) and predict(users, items)
    ratings : Ratings, or anything that `fit` takes
    seed : int, default=0
        Chooses the pairs and the changes.
    progress : callable, default=None
        Called as progress(stage, done, total).
    """
    model, given = unfitted_copy(as_model(model, show_ids=True)), as_ratings(ratings)
    rng = np.random.default_rng(check_count("seed", seed, least=0))
    ratings, rows, columns = probe_pairs(model, given, rng)
    gaps, reasons = dict.fromkeys(PROPERTIES, math.nan), {}
    with reporting_to(progress):
        probe = _Probe(model, ratings, rows, columns)
        repeat = probe.gap(probe.predictions(ratings))
        for name in PROPERTIES:
            if not repeat < ROUNDING:
                reasons[name] = f"not repeatable: a refit to the same ratings moved by {repeat:.2g}"
                continue
            try:
                gaps[name] = probe.gap_after(name, rng)
            except Exception as error:  # anybody's model may refuse in any way
                message = " ".join(str(error).split())
                reasons[name] = f"refused the change: {type(error).__name__}: {message}"
        report("audit", _FITS, _FITS)
    return Audit(
        **gaps,
        repeat=repeat,
        pairs=rows.size,
        held_out=given.nnz - ratings.nnz,
        claims=model.claims,
        reasons=reasons,
    )


def unit_of(values: Array) -> float:
    """The standard deviation of the values, unless that is only their rounding."""
    return spread_unit(float(values.std()), float(np.abs(values).max()))


class _Probe:
    """One model's predictions of fixed pairs, before and after changes to the ratings."""

    def __init__(self, model: Model[Any], ratings: Ratings, rows: Array, columns: Array) -> None:
        self.model, self.ratings, self.pairs, self.fits = model, ratings, (rows, columns), 0
        self.before = self.predictions(ratings)
        self.spread = unit_of(ratings.by_user.values)
        self.unit = self.spread if model.predicts_ratings else unit_of(self.before)

    def predictions(self, ratings: Ratings) -> Array:
        report("audit", self.fits, _FITS)
        self.fits += 1
        return unfitted_copy(self.model).fit(ratings).scorer.predict(*self.pairs)

    def gap(self, predictions: Array, judged: Any = slice(None)) -> float:
        return float(np.abs(predictions - self.before)[judged].max() / self.unit)

    def gap_after(self, change: str, rng: np.random.Generator) -> float:
        if change == "user_order":
            return self._gap_after_bending(rng)
        cells, axis = self.ratings.by_user, int(change.startswith("item"))
        draws = rng.random(self.ratings.shape[axis])
        is_shift = change.endswith("shift")
        amounts = 2 * self.spread * draws if is_shift else 2 ** (2 * draws - 1)
        by_cell = amounts[cells.indices] if axis else amounts.repeat(cells.row_counts)
        changed = cells.values + by_cell if is_shift else cells.values * by_cell
        if not axis:
            changed, merged = self._without_new_ties(changed)
            amounts[merged] = 0 if is_shift else 1
        after = self.predictions(self.ratings.with_values(changed))
        if self.model.predicts_ratings:
            by_pair = amounts[self.pairs[axis]]
            after = after - by_pair if is_shift else after / by_pair
        return self.gap(after)

    def _gap_after_bending(self, rng: np.random.Generator) -> float:
        """Users bend along parabolas of their own, which also move the ends of the scale."""
        cells, (low, high) = self.ratings.by_user, self.ratings.extremes
        probed, bends = np.unique(self.pairs[0]), np.ones(cells.shape[0], bool)
        bends[rng.choice(probed, math.ceil(probed.size / 2), replace=False)] = False
        lift, bow, tilt = (draws.repeat(cells.row_counts) for draws in rng.random((3, bends.size)))
        above = cells.values - low
        bent = low + self.spread * lift + above * (0.2 + tilt + bow * above / (high - low or 1))
        changed = np.where(bends.repeat(cells.row_counts), bent, cells.values)
        after = self.predictions(self.ratings.with_values(self._without_new_ties(changed)[0]))
        return self.gap(after, ~bends[self.pairs[0]] | (not self.model.predicts_ratings))

    def _without_new_ties(self, changed: Array) -> tuple[Array, Array]:
        """Undo the change for users whose order its rounding would alter, and say who they are."""
        cells = self.ratings.by_user
        old, new = (c.map(mid_ranks).local.values for c in (cells, cells.with_values(changed)))
        merged = np.diff(pointers(old != new)[cells.indptr]) > 0
        return np.where(merged.repeat(cells.row_counts), cells.values, changed), merged
