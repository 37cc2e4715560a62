import numpy as np
import pytest
from contests import by_entry, contest, has_note, plain_reml, posterior
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata, spearmanr

import consistent_core as cc
from consistent_core.canonical.forms import KINDS
from samples import stars

NAN = np.nan
SHAPES = [(12, 60), (60, 40)]  # either side may be the one that is eliminated
pytestmark = pytest.mark.filterwarnings("ignore:The panels are")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0.1, 1])
def test_variances_are_those_of_plain_reml(shape, noise):
    table = contest(0, *shape, each=4, noise=noise)[0]
    variances = cc.fair_scores(table).variances
    assert list(variances) == ["judge", "entry", "noise"]
    assert_allclose(list(variances.values()), plain_reml(table), rtol=0.005)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shrinkage", [0, 4])
def test_scores_and_errors_are_the_posteriors(shape, shrinkage):
    table = contest(1, *shape)[0]
    scores = cc.fair_scores(table, item_shrinkage=shrinkage)
    means, covariance, leniency, of_leniency = posterior(table, scores.variances)
    assert_allclose(by_entry(scores, "score"), means)
    assert_allclose(by_entry(scores, "standard_error"), np.sqrt(covariance.diagonal()))
    assert_allclose(scores.judges().leniency, leniency, atol=1e-10)
    assert_allclose(scores.judges().standard_error, np.sqrt(of_leniency.diagonal()))
    error = np.sqrt(covariance[3, 3] + covariance[7, 7] - 2 * covariance[3, 7])
    assert_allclose(scores.difference(3, 7), (means[3] - means[7], error))
    if shrinkage:
        assert scores.variances["noise"] / scores.variances["entry"] == pytest.approx(shrinkage)


@pytest.mark.parametrize("shape", [(150, 300), (300, 200)])
def test_draws_agree_with_the_factor(shape, monkeypatch, threads):
    table = contest(2, *shape, each=5)[0]
    exact = cc.fair_scores(table, top=20)
    monkeypatch.setattr("consistent_core.judges.reml._MOST_FACTORED", 0)
    monkeypatch.setattr("consistent_core.judges.ranks._BATCH", 100_000)
    threads(2)
    drawn = cc.fair_scores(table, top=20)
    assert drawn.variances == pytest.approx(exact.variances, rel=0.02)
    for name, gap in [("score", 0.02), ("chance_of_top", 0.07), ("rank_low", 20)]:
        assert_allclose(by_entry(drawn, name), by_entry(exact, name), atol=gap)
    for ours, theirs in [
        (by_entry(drawn, "standard_error"), by_entry(exact, "standard_error")),
        (drawn.judges().standard_error, exact.judges().standard_error),
        (drawn.difference(0, 1)[1], exact.difference(0, 1)[1]),
    ]:
        assert_allclose(ours, theirs, rtol=0.1)
        assert np.mean(ours / theirs) == pytest.approx(1, abs=0.02)


def test_pooling_beats_raw_means_and_least_squares_and_its_bounds_cover():
    correlations, covered = [], []
    for seed in range(12):
        table, quality = contest(seed, 90, 150, leniency=0.6)
        pooled, exact = cc.fair_scores(table), cc.fair_scores(table, pool_levels=False)
        rankings = by_entry(pooled, "score"), by_entry(pooled, "raw_mean"), by_entry(exact, "score")
        correlations.append([spearmanr(quality, ranking).statistic for ranking in rankings])
        ranks = rankdata(-quality)[pooled.entry]
        covered.append((pooled.rank_low <= ranks) & (ranks <= pooled.rank_high))
    pooled, *others = np.mean(correlations, axis=0)
    assert pooled > max(others) + 0.01
    assert 0.87 < np.mean(covered) < 0.93


def test_chances_are_those_of_the_posterior():
    table = contest(3, 20, 40, each=4)[0]
    scores = cc.fair_scores(table, top=5)
    means, covariance, *_ = posterior(table, scores.variances)
    ranks = rankdata(-np.random.default_rng(0).multivariate_normal(means, covariance, 9999), axis=1)
    assert_allclose(by_entry(scores, "chance_of_top"), np.mean(ranks <= 5, axis=0), atol=0.04)
    assert_allclose(by_entry(scores, "rank_high"), np.quantile(ranks, 0.95, axis=0), atol=2)
    assert scores.chance_of_top.sum() == pytest.approx(5)
    assert_array_equal(scores.raw_rank, rankdata(-scores.raw_mean, "min"))


def test_no_variance_collapses_in_a_small_contest(monkeypatch):
    steps = []
    monkeypatch.setattr("consistent_core.judges.reml.report", lambda _, done: steps.append(done))
    for seed in range(60):
        scores = cc.fair_scores(contest(seed, 4, 8, 2, leniency=0.5)[0].round())
        assert min(scores.variances.values()) > 1e-4
        assert scores.rank.max() > 2
    assert max(steps) < 25


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", [(3, 12), (12, 5)])
def test_a_full_panel_keeps_the_raw_ranks(seed, shape):
    scores = cc.fair_scores(stars(*shape, density=1, seed=seed))
    assert_array_equal(scores.rank, scores.raw_rank)


def test_clear_leniency_is_corrected_in_full():
    seen = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 0], [0, 0, 1, 1, 1]], bool)
    table = np.where(seen, np.add.outer([-2, 0, 2], [6, 5.5, 5, 4.5, 4]), NAN)
    assert_allclose(cc.fair_scores(table).score, [6, 5.5, 5, 4.5, 4], atol=0.05)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1e-90, 1e90])
def test_the_unit_of_all_marks_changes_nothing(kind, size):
    table, quality = contest(4, 8, 40, each=5, noise=0.5)
    plain, scaled = (cc.fair_scores(factor * (table + 5), kind) for factor in (1, size))
    assert_array_equal(plain.entry, scaled.entry)
    assert_allclose(size * plain.standard_error, scaled.standard_error, rtol=1e-6)
    assert np.corrcoef(by_entry(plain, "score"), quality)[0, 1] > 0.9
    assert plain.score.mean() == pytest.approx(np.nanmean(table + 5), abs=0.3)


def test_order_lets_a_judge_bend_their_scale():
    table = contest(5)[0]
    bent = np.vstack([np.exp(table[:1]), table[1:]])
    assert_array_equal(cc.fair_scores(table, "order").entry, cc.fair_scores(bent, "order").entry)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(
    ("table", "ranks"),
    [
        ([[3.0]], [1]),
        ([[9, 6, 6, 3]], [1, 2, 2, 4]),
        ([[9], [5], [7]], [1]),
        (np.full((3, 4), 7.1), [1, 1, 1, 1]),
        ([[9, 6, NAN, NAN], [NAN, NAN, 8, 3]], [1, 2, 1, 2]),
    ],
)
def test_degenerate_contests_get_a_plain_answer(table, ranks, pooled, kind):
    scores = cc.fair_scores(np.array(table), kind, pool_levels=pooled, top=1)
    assert by_entry(scores, "rank").tolist() == ranks
    assert ((scores.rank_low <= scores.rank) & (scores.rank <= scores.rank_high)).all()
    assert np.isfinite(scores.score).all() and scores.notes
    if scores.count.max() == 1 and kind in ("shift", "unit"):
        assert_allclose(scores.score, scores.raw_mean)
        assert has_note(scores, "no degrees of freedom")


def test_equal_marks_share_the_chances():
    scores = cc.fair_scores(np.zeros((3, 4)), top=1)
    assert_allclose(scores.chance_of_top, 0.25, atol=0.04)
    assert scores.rank_high.tolist() == [4] * 4


def test_differences_need_entries_that_can_be_compared():
    scores = cc.fair_scores(np.array([[9, 6, NAN], [8, 7, NAN], [NAN, NAN, 3]]))
    assert scores.difference(0, 0) == (0, 0)
    with pytest.raises(cc.InputError, match="cannot be compared"):
        scores.difference(0, 2)
    with pytest.raises(KeyError, match="entry 9"):
        scores.difference(0, 9)
