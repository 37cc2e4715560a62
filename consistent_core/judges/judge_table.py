"""What the marks say about each judge."""

import numpy as np

from consistent_core.data.tables import Table
from consistent_core.judges.panel import Panel
from consistent_core.runtime.arrays import Array

FLAT, CONTRARY = "flat", "contrary"
_FEWEST = 3  # marks that can show a pattern
_NEARLY_FLAT, _FEWEST_NEARLY_FLAT = 0.2, 8  # a share of the usual spread, and the marks to show it
_UNLIKELY = 2.33  # standard errors: one sound judge in a hundred falls so far


def judge_table(panel: Panel) -> Table:
    counts, pools = panel.cells.row_counts, panel.judge_pools
    leniency = panel.as_marks(panel.row - panel.level[pools])
    slopes = leniency if panel.method.kind.multiplicative else panel.spread
    agreement, shared = _agreement(panel)
    flags = np.full(counts.size, "", object)
    flags[_are_contrary(agreement, shared)] = CONTRARY
    flags[_are_flat(panel.marks.user_moments[:, 1], counts)] = FLAT
    columns = {
        "judge": panel.marks.user_ids,
        "leniency": leniency,
        "noise": panel.spread * _noise(panel),
        "raw_mean": panel.marks.user_moments[:, 0],
        "count": counts,
        "group": panel.judge_groups + 1,
    }
    if panel.has_spreads:
        columns["spread"] = panel.spread / np.where(panel.spread > 0, panel.pool_spread[pools], 1)
    errors = np.where(panel.counted, slopes * panel.errors[0], np.nan)
    return Table({**columns, "standard_error": errors, "agreement": agreement, "flag": flags})


def _noise(panel: Panel) -> Array:
    counts = panel.cells.row_counts
    squares = np.add.reduceat(panel.residuals**2, panel.cells.indptr[:-1])
    if panel.method.pooled:
        left = squares.sum() / panel.noise**2 if panel.noise else 1.0
        shares = counts * panel.counted
    else:
        left, shares = panel.freedom, counts - 1
    # The degrees of freedom that the fit leaves are shared out by the number of marks.
    freedom = shares * left / max(shares.sum(), 1)
    return np.sqrt(squares / np.where((freedom > 0) & (counts > 1), freedom, np.nan))


def _agreement(panel: Panel) -> tuple[Array, Array]:
    """Each judge's correlation with the others' mean corrected mark, and the entries behind it."""
    cells, own, counted = panel.cells, panel.corrected, panel.counted.repeat(panel.cells.row_counts)
    others = np.bincount(cells.indices, counted)[cells.indices] - 1
    shared = counted & (others > 0)
    sums = np.bincount(cells.indices, counted * own)[cells.indices]
    theirs = (sums - own)[shared] / others[shared]
    judges = cells.row_positions()[shared]
    counts = np.bincount(judges, minlength=cells.shape[0])

    def means(values: Array) -> Array:
        return np.bincount(judges, values, counts.size) / np.maximum(counts, 1)

    x, y = (values - means(values)[judges] for values in (own[shared], theirs))
    x_spread, y_spread = np.sqrt(means(x * x)), np.sqrt(means(y * y))
    known = (counts >= _FEWEST) & (np.minimum(x_spread, y_spread) > panel.tie)
    return np.clip(means(x * y) / np.where(known, x_spread * y_spread, np.nan), -1, 1), counts


def _are_flat(spreads: Array, counts: Array) -> Array:
    enough = counts >= _FEWEST
    usual = np.median(spreads[enough]) if enough.any() else 0.0
    nearly = (counts >= _FEWEST_NEARLY_FLAT) & (spreads < _NEARLY_FLAT * usual)
    return enough & ((spreads == 0) | nearly)


def _are_contrary(agreement: Array, counts: Array) -> Array:
    """Below 0, and further below the usual judge's agreement than chance explains (Fisher's z)."""
    z, known = np.arctanh(np.clip(agreement, -0.999, 0.999)), ~np.isnan(agreement)
    usual = max(np.median(z[known]), 0.0) if known.any() else 0.0
    return (z < 0) & ((usual - z) * np.sqrt(np.maximum(counts - 3, 0)) > _UNLIKELY)
