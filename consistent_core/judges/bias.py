"""Are some marks, such as those for a judge's own country, higher than the rest explain?

The tests are those of least squares even when the scores are pooled. Pooling would credit the
judges with part of the entries' real strength, if the flagged entries are simply better.
"""

import numpy as np
import scipy.sparse
import scipy.special

from consistent_core.canonical.solver import solve_offsets
from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.judges.panel import MOST_WITH_EXACT_ERRORS, SOLVER_TOL, Panel
from consistent_core.runtime.arrays import Array

EVERYBODY = "(all judges)"
_NOTHING = 1e-7  # of one mark's information


def check_testable(panel: Panel, flagged: Array) -> None:
    """Refuse a contest whose tests would need too large a dense matrix."""
    judges = int(np.count_nonzero(np.add.reduceat(flagged, panel.cells.indptr[:-1])))
    if max(judges, min(panel.cells.shape)) > MOST_WITH_EXACT_ERRORS:
        raise InputError(
            f"the tests of bias take at most {MOST_WITH_EXACT_ERRORS:,} judges with flagged marks, "
            "and at most as many judges or entries, whichever are fewer"
        )


def bias_table(panel: Panel, flagged: Array) -> Table:
    """The effect of `flagged`: overall, and then for each judge.

    It is 0 for an ordinary mark, and for a flagged one the share of it that the judge wrote.
    """
    cells = panel.cells
    residuals, unexplained = (
        solve_offsets(cells.with_values(values), 0.0, SOLVER_TOL)[2].local.values
        for values in (panel.values, flagged)
    )
    squares, chosen = float(residuals @ residuals), np.flatnonzero(flagged)
    rows, entries = cells.pairs_at(chosen)
    judges, owners, counts = np.unique(rows, return_inverse=True, return_counts=True)
    flags = flagged[chosen]
    sums = np.bincount(owners, flags * residuals[chosen])
    information = np.array([[unexplained @ unexplained]])
    overall = _tests(information, sums.sum(keepdims=True), squares, panel.freedom)
    by_judge = np.empty((3, 0))
    if judges.size:
        information = np.diag(np.bincount(owners, flags**2))
        information -= _explained(panel, flags, rows, entries, owners)
        by_judge = _tests(information, sums, squares, panel.freedom)
    effects, errors, p_values = np.hstack([overall, by_judge])
    spreads = np.append(panel.spread.mean(), panel.spread[judges])
    return Table(
        {
            "judge": np.array([EVERYBODY, *panel.marks.user_ids[judges].tolist()], object),
            "effect": spreads * effects,
            "standard_error": spreads * errors,
            "p_value": np.append(p_values[0], _holm(p_values[1:])),
            "count": np.append(chosen.size, counts),
            "uncorrected_p_value": p_values,
        }
    )


def _explained(panel: Panel, flags: Array, rows: Array, entries: Array, owners: Array) -> Array:
    """The products of the judges' flags, as far as leniencies and scores could imitate them."""
    (height, width), size = panel.cells.shape, owners.max() + 1
    ridge = panel.factored(0.0)
    assert ridge is not None
    places = np.concatenate([rows, height + entries]), np.tile(owners, 2)
    sums = scipy.sparse.csr_array((np.tile(flags, 2), places), shape=(height + width, size))
    return ridge.quadratic(sums)


def _tests(information: Array, sums: Array, squares: float, freedom: int) -> Array:
    """Effects, standard errors and two-sided p-values of a joint fit; NaN where undetermined."""
    strengths, directions = np.linalg.eigh(information)
    known = strengths > _NOTHING
    root = directions[:, known] / np.sqrt(strengths[known])
    effects, left = root @ (sums @ root), freedom - np.count_nonzero(known)
    noise = max(squares - effects @ sums, 0) / left if left > 0 else np.nan
    errors = np.sqrt(noise * np.square(root).sum(axis=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(effects == 0, 0 * errors, np.abs(effects) / errors)
    tests = np.array([effects, errors, 2 * scipy.special.stdtr(left, -ratios)])
    tests[:, np.square(directions[:, ~known]).sum(axis=1) > _NOTHING] = np.nan
    return tests


def _holm(p_values: Array) -> Array:
    """Holm's correction, which bounds the chance of accusing any judge by mistake."""
    tested = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = p_values.copy()
    raised = p_values[tested] * np.arange(tested.size, 0, -1)
    corrected[tested] = np.minimum(np.maximum.accumulate(raised), 1)
    return corrected
