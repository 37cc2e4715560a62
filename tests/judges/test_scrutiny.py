"""Bias, poor judges, decisive judges and weak links."""

import numpy as np
import pandas
import pytest
import scipy.linalg
import scipy.stats
from contests import contest, design_of, has_note
from numpy.testing import assert_allclose

import consistent_core as cc

NAN = np.nan
pytestmark = pytest.mark.filterwarnings("error")


def with_flags(table, flags):
    judges, entries = np.nonzero(~np.isnan(table))
    marks = {"mark": table[judges, entries], "home": flags[judges, entries]}
    return pandas.DataFrame({"judge": judges, "entry": entries, **marks})


def dense_tests(table, covariates):
    *sides, marks = design_of(table)
    design = np.column_stack([covariates, *sides])
    inverse, size = np.linalg.pinv(design.T @ design, 1e-10), covariates.shape[1]
    fit, left = inverse @ design.T @ marks, marks.size - np.linalg.matrix_rank(design)
    errors = np.sqrt(np.sum((marks - design @ fit) ** 2) / left * inverse.diagonal()[:size])
    return fit[:size], errors, 2 * scipy.stats.t.sf(np.abs(fit[:size] / errors), left)


@pytest.mark.parametrize("shape", [(8, 40), (30, 25)])
def test_biases_are_those_of_least_squares(shape):
    table = contest(0, *shape, each=shape[0] - 2, noise=0.5)[0]
    flags = np.random.default_rng(0).random(table.shape) < 0.3
    table[2] += 2 * flags[2]
    frame = with_flags(table, flags)
    found = cc.fair_scores(frame, bias="home").biases()
    home = frame[["home"]].to_numpy(float)
    expected = np.hstack([dense_tests(table, x) for x in (home, home * design_of(table)[0])])
    assert_allclose([found.effect, found.standard_error, found.uncorrected_p_value], expected)
    assert found.judge[1:][found.p_value[1:] < 0.05].tolist() == [2]
    assert found.p_value[3] == pytest.approx(shape[0] * expected[2, 3], rel=1e-6, abs=0)


def test_a_bias_that_cannot_be_told_from_leniency_is_not_reported():
    table, flags = contest(1, 6, 20, 4)[0], np.zeros((6, 20), bool)
    assert np.isnan(cc.fair_scores(with_flags(table, flags), bias="home").biases().effect).all()
    flags[0], flags[1, :10] = True, True
    found = cc.fair_scores(with_flags(table, np.where(flags, "Yes", "")), bias="home").biases()
    assert np.isnan(found.p_value).tolist() == [False, True, False]
    with pytest.raises(cc.InputError, match="bias="):
        cc.fair_scores(table).biases()


def test_olympic_judges_favour_their_own_skaters(data):
    def read(name):
        return pandas.read_csv(data / "skating" / f"{name}.csv")

    rows = read("judge-scores").merge(read("judged-aspects").query("section == 'components'"))
    rows = rows.merge(read("performances")).rename(columns={"judge": "clean_role"})
    rows = rows.merge(read("judges"), on=["program", "clean_role"])
    rows["home"] = rows.nation.replace("OAR", "RUS") == rows.judge_country.replace("OAR", "RUS")
    rows = rows.rename(columns={"clean_judge_name": "judge"})
    means = rows.groupby(["judge", "performance_id", "home"], as_index=False).score.mean()
    found = cc.fair_scores(means, bias="home").biases()
    assert (round(found.effect[0], 3), round(found.standard_error[0], 3)) == (0.293, 0.027)
    assert (np.count_nonzero(found.effect[1:] > 0), len(found) - 1) == (41, 45)
    rows = rows[["judge", "performance_id", "home", "aspect_desc", "score"]]
    by_criteria = cc.fair_scores(rows, criteria="aspect_desc", bias="home").biases()
    assert by_criteria.effect[0] == pytest.approx(0.293, abs=0.005)


@pytest.mark.parametrize("kind", ["shift", "affine"])
def test_flat_and_contrary_judges_are_flagged(kind):
    table = contest(2, 8, 25, each=6, noise=0.5)[0]
    table[0], table[1] = 0 * table[0] + 7, 12 - table[1]
    scores = cc.fair_scores(table, kind)
    judges = scores.judges()
    assert judges.flag.tolist() == ["flat", "contrary"] + [""] * 6
    assert judges.agreement[1] < -0.6 < 0.6 < judges.agreement[2:].min()
    assert has_note(scores, "tells nothing: 0.") and has_note(scores, "lower ones: 1.")


def test_a_flat_judge_moves_nothing_once_marks_are_standardised():
    table = contest(3, 5, 10)[0]
    flat = np.where(np.arange(10) < 4, 7, NAN)
    before, after = (cc.fair_scores(t, "affine") for t in (table, np.vstack([table, flat])))
    assert_allclose(after.score, before.score, rtol=1e-3)
    assert np.isnan(after.judges().noise[-1])
    assert_allclose(after.judges().agreement, [*before.judges().agreement, NAN], atol=1e-3)


def test_sound_judges_are_seldom_flagged():
    flags = [cc.fair_scores(contest(seed, 90, 150)[0].round()).judges().flag for seed in range(4)]
    assert np.mean(np.concatenate(flags) != "") < 0.04


@pytest.mark.parametrize("refits", [40, 2])
def test_decisive_judges_are_those_that_a_refit_finds(refits, monkeypatch):
    monkeypatch.setattr("consistent_core.judges.influence._MOST_REFITS", refits)
    outcomes = []
    for seed in range(10):
        table = contest(seed, 8, 12, each=4)[0]
        scores = cc.fair_scores(table)
        winners = {cc.fair_scores(np.delete(table, k, 0)).entry[0] for k in range(len(table))}
        outcomes.append(winners != {scores.entry[0]})
        assert has_note(scores, "would change the winner") == outcomes[-1]
    assert any(outcomes) and not all(outcomes)


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(("judges", "entries"), [(3, 4), (10, 40)])
def test_weak_links_are_warned_of(judges, entries, pooled):
    table = scipy.linalg.block_diag(*(contest(k, judges, entries)[0] + 10 for k in (0, 1)))
    table[table == 0] = NAN
    with pytest.warns(UserWarning, match="unlinked: the entries fall into 2 groups"):
        cc.fair_scores(table, pool_levels=pooled)
    table[0, -1] = 16
    with pytest.warns(UserWarning, match=f"barely linked: only 1 mark joins {entries} entries"):
        cc.fair_scores(table, pool_levels=pooled)
    table[0] = np.linspace(14, 18, 2 * entries)
    assert cc.fair_scores(table, pool_levels=pooled).warnings == []
