import numpy as np
import pandas
import polars
import pyarrow
import pytest
from contests import by_entry, has_note
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

import consistent_core as cc

BOTH = ["tech", "pitch"]


def sheet(seed=0, judges=5, entries=12):
    """Every judge marks every team out of 10 on two criteria, and the pitches get lower marks."""
    rng = np.random.default_rng(seed)
    judge, team = np.indices((judges, entries)).reshape(2, -1)
    marks = {
        name: np.clip(rng.normal(mean, 1.5, entries)[team] + rng.normal(size=team.size), 1, 10)
        for name, mean in [("tech", 7), ("pitch", 4.5)]
    }
    return pandas.DataFrame({"Team": team, "Judge": judge, **marks})


def test_a_full_panel_is_ranked_by_its_weighted_totals():
    frame = sheet()
    scores = cc.fair_scores(frame, criteria=BOTH, weights={"pitch": 3})
    totals = ((frame.tech + 3 * frame.pitch) / 4).groupby(frame.Team).mean()
    assert_allclose(by_entry(scores, "raw_mean"), totals)
    assert_array_equal(by_entry(scores, "rank"), rankdata(-totals))
    alone = cc.fair_scores(frame[["Team", "Judge", "pitch"]])
    assert_allclose(by_entry(scores, "score_pitch"), by_entry(alone, "score"))
    only = cc.fair_scores(frame, criteria=BOTH, weights={"tech": 0})
    assert_allclose(only.standard_error, alone.standard_error)


@pytest.mark.parametrize("factor", [5, 10, 1000])
def test_a_larger_scale_is_no_larger_weight(factor):
    frame = sheet()
    scores = cc.fair_scores(frame.assign(tech=factor * frame.tech), criteria=BOTH)
    assert_allclose(scores.score, cc.fair_scores(frame, criteria=BOTH).score)
    assert has_note(scores, f"tech is divided by {factor}.")


@pytest.mark.parametrize(
    "library", [pandas.DataFrame.convert_dtypes, polars.from_pandas, pyarrow.table]
)
def test_columns_and_rows_agree_in_every_library(library):
    frame = sheet()
    frame.loc[[3, 20], "pitch"] = np.nan
    rows = frame.melt(["Team", "Judge"], var_name="what", value_name="Score")
    expected = cc.fair_scores(frame, criteria=BOTH).score
    assert_allclose(cc.fair_scores(library(frame), criteria=BOTH).score, expected)
    assert_allclose(cc.fair_scores(library(rows), criteria="what").score, expected)
    assert_allclose(cc.fair_scores(rows.dropna(), criteria="what").score, expected)


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("criterion", BOTH)
def test_an_empty_cell_neither_helps_nor_hurts(criterion, pooled):
    frame = sheet()
    full = cc.fair_scores(frame, criteria=BOTH, pool_levels=pooled)
    for place in (0, -1):
        moves = []
        for row in np.flatnonzero(frame.Team == full.entry[place]):
            gap = frame.assign(**{criterion: frame[criterion].drop(row)})
            scores = cc.fair_scores(gap, criteria=BOTH, pool_levels=pooled)
            moves.append(by_entry(scores, "score")[full.entry[place]] - full.score[place])
        assert abs(np.mean(moves)) < 0.02


def test_a_criterion_that_nobody_marked_follows_the_others_and_adds_doubt():
    frame = sheet()
    frame["pitch"] = frame.tech - 3
    full = cc.fair_scores(frame, criteria=BOTH)
    frame.loc[frame.Team == full.entry[0], "pitch"] = np.nan
    scores = cc.fair_scores(frame, criteria=BOTH)
    assert scores.entry[0] == full.entry[0] and np.isnan(scores.score_pitch[0])
    assert scores.standard_error[0] > 1.5 * scores.standard_error[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("own_panels", [False, True])
def test_categories_are_ranked_apart(own_panels):
    frame = sheet().assign(kind=lambda f: np.where(f.Team % 2, "red", "white"))
    frame["Judge"] += own_panels * 10 * (frame.Team % 2)
    frame.loc[30:, "kind"] = None
    scores = cc.fair_scores(frame, criteria=BOTH, category="kind", top=2)
    assert scores.category.tolist() == ["red"] * 6 + ["white"] * 6
    assert scores.rank.tolist() == scores.raw_rank.tolist() == [1, 2, 3, 4, 5, 6] * 2
    assert scores.rank_high.max() == 6
    assert scores.chance_of_top[:6].sum() == pytest.approx(2)


def test_a_category_may_lack_a_criterion():
    frame = sheet().assign(kind=lambda f: f.Team % 2)
    frame["pitch"] = frame.pitch.where(frame.kind == 1)
    scores = cc.fair_scores(frame, criteria=BOTH, category="kind")
    assert_allclose(by_entry(scores, "raw_mean"), frame.groupby("Team")[BOTH].mean().mean(axis=1))
    assert_allclose(scores.standard_error, scores.standard_error[0])


@pytest.mark.parametrize(
    "names",
    [("Wine", "Taster"), ("Thing", "Judge"), ("Team name", "Who"), ("Person", "Interviewer")],
)
def test_the_header_says_who_is_ranked(names):
    frame = pandas.DataFrame({names[0]: ["a", "b"] * 2, names[1]: [1, 1, 2, 2], "Score": range(4)})
    assert cc.fair_scores(frame).entry.tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.rename(columns={"Team": "x", "Judge": "y"}), {}, "cannot tell which"),
        (None, {"weights": {"style": 2}}, "'style' has a weight"),
        (None, {"weights": {"tech": -1}}, "weight of 'tech'"),
        (None, {"weights": {"tech": 0, "pitch": 0}}, "above 0"),
        (None, {"criteria": ["tech", "tech"]}, "different columns"),
        (None, {"top": 0}, "top must"),
        (lambda f: f.assign(c=f.Judge), {"category": "c"}, "two categories"),
        (lambda f: f.assign(c=f.Team.where(f.Team > 0)), {"category": "c"}, "0 has no category"),
        (lambda f: f.assign(c="FRA"), {"bias": "c"}, "not 'FRA'"),
        (lambda f: pandas.concat([f, f]), {}, "more than once"),
        (lambda f: f.drop(columns="pitch"), {"criteria": None, "weights": {}}, "go with criteria"),
        (lambda f: f.to_numpy(), {}, "must be a frame"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(cc.InputError, match=message):
        cc.fair_scores(change(sheet()) if change else sheet(), **{"criteria": BOTH, **options})
