import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from contract import ModelContract
from samples import all_pairs, awkward_stars, predict_all


class RowMeans:
    """A dense completion that can also serve new rows."""

    def __call__(self, table):
        return np.where(np.isnan(table), np.nanmean(table, axis=1, keepdims=True), table)

    fold_in = __call__


class TestBlackbox(ModelContract):
    def build():
        return cc.Blackbox(RowMeans())


class Recorder:
    def fit(self, ratings):
        self.seen = ratings

    def predict(self, users, items):
        self.asked = users.tolist(), items.tolist()
        return np.zeros(len(users))


def test_a_foreign_model_is_copied_and_sees_canonical_values_by_position():
    ratings = cc.Ratings.from_triples(list("aabb"), [10, 20, 10, 20], [1, 2, 4, 3])
    given = Recorder()
    model = cc.Consistent(given).fit(ratings)
    model.predict(["b", "nobody", "a"], [20, 10, 99])
    copy = model.inner.state
    assert not hasattr(given, "seen")
    assert_allclose(copy.seen.to_triples(), [[0, 0, 1, 1], [0, 1, 0, 1], [-0.5, 0.5, 0.5, -0.5]])
    assert copy.asked == ([1], [1])
    with pytest.raises(cc.InputError, match="no fold_in"):
        model.fold_in(ratings)


@pytest.mark.parametrize(("missing", "gaps"), [("nan", True), ("fill", False)])
def test_a_blackbox_sees_no_empty_row_or_column(missing, gaps):
    shown = []
    cc.Blackbox(lambda t: shown.append(t) or np.zeros_like(t), missing).fit(awkward_stars())
    assert (shown[0].shape, np.isnan(shown[0]).any()) == ((39, 29), gaps)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda table: table, "NaN for user 0, item 1"),
        (lambda table: np.full_like(table, np.inf), "infinite"),
        (lambda table: table[:1], r"shape \(1, 2\), where \(2, 2\)"),
        (lambda table: None, "NoneType"),
        (lambda table: "done", "str"),
        (scipy.sparse.csr_array, "csr_array, not a dense array"),
    ],
)
def test_rubbish_from_a_blackbox(function, message):
    with pytest.raises(cc.InputError, match=message):
        cc.Consistent(cc.Blackbox(function)).fit([[1, np.nan], [2, 3]])


def test_dense_work_that_cannot_fit_is_refused():
    ratings = cc.Ratings.from_triples(*[np.arange(10**6)] * 3)
    for dense_work in (cc.Fill().fit(ratings).complete, lambda: cc.Blackbox(abs).fit(ratings)):
        with pytest.raises(cc.TooLargeError, match="1,000,000 x 1,000,000"):
            dense_work()


def test_explained_parts_add_up():
    table = awkward_stars()
    model = cc.Consistent(cc.SVD(rank=3), "affine").fit(table)
    parts = model.explain(*all_pairs(table.shape))
    assert_array_equal(parts.prediction, predict_all(model, table.shape).ravel())
    assert_allclose(parts.row + parts.spread * (parts.col + parts.canonical), parts.prediction)


def test_unlinked_pairs_and_unknown_ids():
    table = np.array([[1, 3, np.nan], [np.nan, np.nan, 9], [3, 5, np.nan]])
    parts = cc.Consistent(cc.Fill(), "shift", 0).fit(table).explain([0, 7, 0], [2, 1, 7])
    assert parts.status.tolist() == ["unlinked", "unknown user", "unknown item"]
    assert_allclose(parts.prediction, [2, 4 + 1, 2])


def test_clipping_happens_only_on_request():
    model = cc.Consistent(cc.Fill(), "shift", 0).fit([[1, 5], [5, np.nan]])
    clipped = [model.predict(1, 1, clip=clip)[0] for clip in (False, True, (0, 7))]
    assert_allclose(clipped, [9, 5, 7])


def test_items_are_shrunk_by_default():
    table = awkward_stars()
    assert_allclose(
        cc.Consistent(cc.Fill()).fit(table).form.col,
        cc.canonicalize(table, item_shrinkage=5).col,
        atol=1e-9,
    )
    assert cc.Consistent(cc.Fill()).claims == {"user_shift"}


def test_unit_predicts_no_negative_amount(tmp_path):
    rng = np.random.default_rng(0)
    plays = np.where(rng.random((80, 60)) < 0.3, rng.lognormal(3, 1.5, (80, 60)), np.nan)
    cc.Consistent(cc.SVD(8), "unit").fit(plays).save(tmp_path / "model")
    fitted = cc.load(tmp_path / "model")
    for model in (fitted, fitted.fold_in(plays)):
        assert predict_all(model.inner, plays.shape).min() < 0
        parts = model.explain(*all_pairs(plays.shape))
        assert parts.prediction.min() == model.complete().min() == 0
        assert_allclose(parts.row * parts.col * parts.canonical, parts.prediction)
        listed = model.recommend(n=60, familiarity=0)
        assert listed.score.min() == 0
        assert (np.diff(listed.score)[np.diff(listed.user) == 0] <= 1e-3).all()


def test_a_model_with_levels_of_its_own_keeps_the_items_offsets():
    table, inner = awkward_stars(), cc.BayesianFactors(rank=2, sweeps=10)
    model = cc.Consistent(inner).fit(table)
    users, items = np.nonzero(~np.isnan(table))
    assert_allclose(model.predict(users, items), inner.fit(table).predict(users, items), atol=1e-4)
    parts = model.explain(users, items)
    assert_allclose(parts.row + parts.col + parts.canonical, parts.prediction)
