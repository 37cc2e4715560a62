"""Least squares, with its exact guarantee."""

from functools import partial

import numpy as np
import pytest
from contests import by_entry, has_note

import consistent_core as cc
from samples import awkward_stars, stars

NAN = np.nan
exact = partial(cc.fair_scores, pool_levels=False)
pytestmark = pytest.mark.filterwarnings("ignore:The panels are")


def two_groups():
    table = np.full((20, 15), NAN)
    table[:8, :5], table[8:, 5:] = stars(8, 5, 0.7, seed=1), stars(12, 10, 0.5, seed=2)
    return table, np.repeat([2, 1], [5, 10])


def dense_twin(table, groups, shrinkage=0.0):
    """Scores and standard errors, as linear functions of the least-squares coefficients."""
    judges, entries = np.nonzero(~np.isnan(table))
    height, width = table.shape
    design = np.hstack([np.eye(height)[judges], np.eye(width)[entries]])
    penalty = np.diag(np.repeat([0, shrinkage], table.shape))
    inverse = np.linalg.pinv(design.T @ design + penalty, 1e-10, hermitian=True)
    coefficients = inverse @ design.T @ table[judges, entries]
    squares = np.sum((table[judges, entries] - design @ coefficients) ** 2)
    variance = squares / (judges.size - np.linalg.matrix_rank(design))
    average_judge = [design[groups[entries] == group, :height].mean(axis=0) for group in groups]
    contrasts = np.hstack([average_judge, np.eye(width)])
    return contrasts @ coefficients, np.sqrt(variance * np.diag(contrasts @ inverse @ contrasts.T))


@pytest.mark.parametrize("shrinkage", [0, 3])
@pytest.mark.parametrize("dense_share", [0, 2])
@pytest.mark.parametrize("more_entries", [False, True])
def test_scores_and_errors_match_dense_least_squares(
    shrinkage, dense_share, more_entries, monkeypatch
):
    monkeypatch.setattr("consistent_core.judges.factored._DENSE_SHARE", dense_share)
    monkeypatch.setattr("consistent_core.judges.factored._ROWS_PER_PRODUCT", 5)
    table, groups = two_groups()
    if more_entries:
        table, groups = table.T, np.repeat([2, 1], [8, 12])
    scores = exact(table, item_shrinkage=shrinkage)
    expected, errors = dense_twin(table, groups, shrinkage)
    np.testing.assert_array_equal(by_entry(scores, "group"), groups)
    np.testing.assert_allclose(by_entry(scores, "score"), expected, rtol=1e-9)
    np.testing.assert_allclose(by_entry(scores, "standard_error"), errors, rtol=1e-8)
    np.testing.assert_allclose(by_entry(scores, "raw_mean"), np.nanmean(table, axis=0))
    np.testing.assert_array_equal(by_entry(scores, "count"), np.isfinite(table).sum(axis=0))


def test_unit_is_shift_on_logarithms():
    table, groups = two_groups()
    scores = exact(table, "unit")
    logs, errors = dense_twin(np.log(table), groups)
    np.testing.assert_allclose(by_entry(scores, "score"), np.exp(logs))
    np.testing.assert_allclose(by_entry(scores, "standard_error"), np.exp(logs) * errors)


def test_unit_refuses_a_zero():
    with pytest.raises(cc.InputError, match=r"mark of 0 \(user 1, item 1\)"):
        exact(awkward_stars(), "unit")


def test_unequal_panels_are_corrected():
    quality, leniency = np.array([6.0, 5.5, 5, 4.5, 4]), np.array([-2.0, 0, 2])
    seen = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 0], [0, 0, 1, 1, 1]], bool)
    scores = exact(np.where(seen, leniency[:, None] + quality, NAN))
    assert scores.entry.tolist() == [0, 1, 2, 3, 4]
    assert (np.diff(scores.raw_mean) > 0).all()
    np.testing.assert_allclose(scores.score, quality)
    np.testing.assert_allclose(scores.judges().leniency, leniency, atol=1e-12)
    assert not has_note(scores, "changed no rank")


def test_a_full_panel_gives_the_raw_means_and_says_so():
    scores = exact(stars(6, 9, density=1))
    np.testing.assert_allclose(scores.score, scores.raw_mean)
    assert has_note(scores, "changed no rank")
    assert "changed no rank" in repr(scores)
    assert scores.degrees_of_freedom == 5 * 8


def test_groups_are_ranked_apart():
    scores = exact(two_groups()[0])
    assert scores.group.tolist() == [1] * 10 + [2] * 5
    assert scores.rank[[0, 10]].tolist() == [1, 1]
    assert has_note(scores, "cannot be compared")


@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
@pytest.mark.parametrize("size", [1e-9, 0.1, 1e9])
def test_ties_share_a_rank_despite_rounding(kind, size):
    cycle = np.array([np.roll([1.1, 2.3, 4.7, NAN, NAN], k) for k in range(5)])
    scores = exact(size * np.column_stack([cycle, np.full(5, 9), np.full(5, 0.3)]), kind)
    assert scores.entry.tolist() == [5, 0, 1, 2, 3, 4, 6]
    assert scores.rank.tolist() == [1, 2, 2, 2, 2, 2, 7]
    assert np.ptp(scores.score[1:6]) == 0


@pytest.mark.parametrize(
    ("kind", "factor", "shift"), [("shift", 1, 1e6), ("unit", 7, 0), ("affine", 7, 100)]
)
def test_a_judges_scale_moves_no_rank(kind, factor, shift):
    table = stars(12, 20)
    changed = table.copy()
    changed[3] = factor * changed[3] + shift
    before, after = exact(table, kind), exact(changed, kind)
    np.testing.assert_array_equal(by_entry(before, "rank"), by_entry(after, "rank"))


def test_affine_scores_are_the_average_judges_predictions():
    table = stars(12, 20)
    predictions = (
        cc.Consistent(cc.Fill(), "affine", 0)
        .fit(table)
        .predict(*np.indices((12, 20)).reshape(2, -1))
    )
    expected = np.average(predictions.reshape(12, 20), 0, np.isfinite(table).sum(axis=1))
    scores = exact(table, "affine")
    np.testing.assert_allclose(by_entry(scores, "score"), expected)
    assert has_note(scores, "approximate")
    assert np.average(scores.judges().spread, weights=scores.judges().count) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
@pytest.mark.parametrize("table", [[[3.0]], [[1, 2, NAN], [NAN, 4, 3]], [[1, NAN], [NAN, 2]]])
def test_no_degrees_of_freedom_is_said(table, kind):
    scores = exact(np.array(table), kind)
    assert np.isfinite(scores.score).all()
    assert np.isnan(scores.standard_error).all()
    assert np.isnan(scores.judges().noise).all()
    assert has_note(scores, "no degrees of freedom")


@pytest.mark.parametrize("judges", [10, 11])
def test_errors_stop_when_both_sides_are_large(judges, monkeypatch):
    monkeypatch.setattr("consistent_core.judges.panel.MOST_WITH_EXACT_ERRORS", 10)
    scores = exact(stars(judges, 20, density=1))
    assert (np.isnan(scores.standard_error) == (judges > 10)).all()
    assert has_note(scores, "at most") == (judges > 10)


def test_entries_and_judges_without_marks_are_left_out():
    scores = exact(awkward_stars())
    assert 5 not in scores.entry and 3 not in scores.judges().judge
    assert np.isfinite(scores.standard_error).all()
    assert has_note(scores, "1 of 30")


def test_the_noisy_judge_and_the_slip_are_found():
    rng = np.random.default_rng(0)
    noise = np.array([0.2] * 19 + [0.8])
    table = rng.normal(5, 1, 200) + noise[:, None] * rng.normal(size=(20, 200))
    np.testing.assert_allclose(exact(table).judges().noise, noise, rtol=0.15)
    table[4, 17] -= 6
    judges, entries = np.indices(table.shape).reshape(2, -1)
    scores = exact(cc.Ratings.from_triples([f"j{j}" for j in judges], entries, table.ravel()))
    worst = scores.largest_residuals(3)
    assert (worst.judge[0], worst.entry[0], worst.mark[0]) == ("j4", 17, table[4, 17])
    assert -6.2 < worst.residual[0] < -5
    assert (np.diff(np.abs(worst.residual)) < 0).all()
    assert len(scores.largest_residuals(10**9)) == table.size
