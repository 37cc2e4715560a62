import itertools
import json
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_array_equal
from outsiders import ItemTotals, UserMeans
from scipy.sparse.csgraph import connected_components

import consistent_core as cc
from consistent_core.evaluation.audit import PROPERTIES, audit
from consistent_core.evaluation.pairs import linked_pairs
from samples import awkward_stars, predict_all, stars

TABLE = awkward_stars()
CLAIMS = {
    ("shift", 0): {"user_shift", "item_shift"},
    ("unit", 0): {"user_scale", "item_scale"},
    ("affine", 0): {"user_shift", "user_scale"},
    ("order", 5): {"user_shift", "user_scale", "user_order"},
    ("shift", 5): {"user_shift"},
    ("unit", 5): {"user_scale"},
}


def islands(*tables):
    """The tables as components of one."""
    joined = scipy.linalg.block_diag(*(table + 1 for table in tables))
    return np.where(joined == 0, np.nan, joined - 1)


def joined_by_zeros():
    table = islands(stars(20, 15), stars(15, 12, seed=1))
    table[0, -1] = table[-1, 0] = 0
    return table


TABLES = {
    "awkward": TABLE,
    "components": islands(stars(20, 15), stars(15, 12, seed=1), np.array([[2.0]])),
    "joined by zeros": joined_by_zeros(),
    "full": stars(density=1),
    "full components": islands(stars(9, 8, 1), stars(7, 6, 1, seed=1)),
    "tiny": TABLE * 1e-9,
    "huge": TABLE * 1e9,
}


def holding(result):
    return {name for name, verdict in result.verdicts.items() if verdict == "holds"}


@pytest.mark.filterwarnings("ignore:.*of the ratings are 0")
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("kind", "shrinkage"), CLAIMS)
def test_a_wrapped_model_has_what_it_claims_and_no_more(table, kind, shrinkage):
    result = audit(cc.Consistent(cc.SVD(3), kind, shrinkage), TABLES[table])
    for name in PROPERTIES:
        claimed = name in CLAIMS[kind, shrinkage]
        assert (getattr(result, name) < 1e-4) == claimed
        assert result.verdicts[name] == ("holds" if claimed else "not claimed")
    assert "fail" not in str(result)
    assert (result.held_out > 0) == table.startswith("full")


def test_the_plain_svd_fails_and_the_gaps_do_not_depend_on_the_units():
    result = audit(cc.SVD(3), TABLE)
    assert str(result).count("fails") == 5
    assert result.user_shift > 0.5
    assert audit(cc.SVD(3), TABLE * 1e6).user_shift == pytest.approx(result.user_shift, 1e-4)
    assert audit(cc.SVD(3), TABLE).user_shift == result.user_shift
    assert audit(cc.SVD(3), TABLE, seed=1).user_shift != result.user_shift


def test_ratings_that_rounding_would_tie_do_not_fail_the_order_form():
    table = stars()
    table[::2] += 1e-15 * np.random.default_rng(0).random(table[::2].shape)
    assert holding(audit(cc.Consistent(cc.SVD(3), "order"), table)) == CLAIMS["order", 5]


def test_likes_and_dislikes_can_be_bent_too():
    likes = np.where(np.isnan(TABLE), np.nan, TABLE > 3)
    assert audit(cc.SVD(3), likes).verdicts["user_order"] == "fails"


def test_a_false_claim_fails():
    class Boastful(cc.SVD):
        claims = frozenset({"user_shift"})

    assert list(audit(Boastful(3), TABLE).verdicts.values()) == ["fails", *["not claimed"] * 4]


def test_the_callers_model_sees_its_ids_and_is_not_changed():
    users, items, values = cc.Ratings.from_dense(TABLE).to_triples()
    model = UserMeans()
    result = audit(model, cc.Ratings.from_triples(users.astype(str), items, values))
    assert list(result.verdicts.values()) == ["holds", "holds", "fails", "fails", "holds"]
    assert model.means is None
    ours = cc.SVD(3).fit(stars(seed=2))
    before = predict_all(ours, TABLE.shape)
    audit(ours, TABLE)
    assert_array_equal(predict_all(ours, TABLE.shape), before)


def test_changes_stay_within_the_stated_ranges_and_gaps_are_mapped_back():
    seen = []

    class Constant:
        def fit(self, ratings):
            seen.append(ratings.to_triples()[2])

        def predict(self, users, items):
            return np.ones(len(users))

    result = audit(Constant(), stars())
    values, again, user_shift, user_scale, item_shift, item_scale, _ = seen
    assert_array_equal(again, values)
    for gap, shifted in [(result.user_shift, user_shift), (result.item_shift, item_shift)]:
        shifts = (shifted - values) / values.std()
        assert 0 <= shifts.min() < 0.5 < 1.5 < shifts.max() <= 2
        assert gap == pytest.approx(shifts.max())
    for gap, scaled in [(result.user_scale, user_scale), (result.item_scale, item_scale)]:
        assert 0.5 <= (scaled / values).min() < (scaled / values).max() <= 2
        assert gap == pytest.approx(np.abs(values / scaled - 1).max() / values.std())


def test_scores_that_only_rank_must_stay_unchanged():
    assert not holding(audit(ItemTotals(), TABLE))
    for size in (1e-9, 1e9):
        result = audit(cc.Consistent(ItemTotals(), "unit", 0), TABLE * size)
        assert holding(result) == {"user_scale", "item_scale"}


def test_negative_ratings():
    assert holding(audit(cc.Consistent(cc.SVD(3), "affine"), TABLE - 3)) == CLAIMS["affine", 0]
    with pytest.raises(cc.InputError, match="negative"):
        audit(cc.Consistent(cc.SVD(3), "unit"), TABLE - 3)


@pytest.mark.parametrize("value", [0, 0.1, 3])
def test_equal_ratings_are_still_changed(value):
    table = np.where(np.isnan(TABLE), np.nan, value)
    assert audit(cc.Fill(), table).verdicts["user_shift"] == "fails"
    assert holding(audit(cc.Consistent(cc.SVD(3), "shift", 0), table)) >= CLAIMS["shift", 0]


def test_a_model_that_is_not_repeatable_is_inconclusive():
    calls = itertools.count()
    result = audit(cc.Blackbox(lambda table: np.full(table.shape, next(calls))), TABLE)
    assert np.isnan([getattr(result, name) for name in PROPERTIES]).all()
    assert str(result).count("inconclusive  not repeatable") == 5
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["user_shift"] is None


def test_a_refused_change_is_inconclusive_and_the_others_are_measured():
    class Fussy(UserMeans):
        def fit(self, ratings):
            if ratings.extremes[0] > 0:
                raise RuntimeError("the scale\nmust start at 0")
            return super().fit(ratings)

    result = audit(Fussy(), TABLE)
    assert list(result.verdicts.values())[:4] == ["inconclusive", "holds", "inconclusive", "fails"]
    assert np.isnan(result.user_shift)
    assert "RuntimeError: the scale must start at 0" in str(result)


@pytest.mark.parametrize("table", [[[3.0]], [[1.0, 2, 3]], [[1, np.nan], [np.nan, 2]]])
def test_ratings_that_leave_nothing_to_predict_are_refused(table):
    with pytest.raises(cc.InputError, match="nothing to predict"):
        audit(cc.Fill(), cc.Ratings.from_dense(table))


def test_the_smallest_full_table():
    assert audit(cc.Consistent(cc.Fill()), [[1, 2], [4, 3]]).pairs == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_pairs_are_exactly_those_unobserved_and_linked(seed):
    table = stars(density=0.05, seed=seed)
    ratings, rated = cc.Ratings.from_dense(table), ~np.isnan(table)
    graph = np.block([[np.zeros((40, 40)), rated], [np.zeros((30, 70))]])
    labels = connected_components(graph, directed=False)[1]
    expected = (labels[:40, None] == labels[40:]) & ~rated
    rng = np.random.default_rng(0)
    assert_array_equal(linked_pairs(ratings, ratings.blocks, 10**6, rng), expected.nonzero())
    sample = linked_pairs(ratings, ratings.blocks, 20, rng)
    assert expected[sample].all()
    assert len(set(zip(*sample, strict=True))) == 20


def test_sampling_does_not_allocate_users_times_items():
    size = 100_000
    chain = scipy.sparse.diags_array([np.ones(size), np.ones(size - 1)], offsets=[0, 1])
    ratings = cc.Ratings.from_sparse(chain.tocsr())
    audit(cc.Fill(), TABLE)  # compile first
    tracemalloc.start()
    result = audit(cc.Fill(), ratings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.pairs == 100_000
    assert peak < 100e6


def test_progress_counts_the_fits():
    heard = []
    audit(cc.Fill(), TABLE, progress=lambda *step: heard.append(step))
    assert heard == [("audit", done, 7) for done in range(8)]


@pytest.mark.parametrize(("kind", "shrinkage"), CLAIMS)
def test_movielens(published_split, kind, shrinkage):
    result = audit(cc.Consistent(cc.SVD(), kind, shrinkage), published_split("ml-100k")[0])
    assert holding(result) == CLAIMS[kind, shrinkage]
