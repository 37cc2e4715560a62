import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.models.wrappers.without_users import WithoutUsers
from contract import ModelContract
from samples import all_pairs, awkward_stars, predict_all, stars


class MeanOfItem:
    def fit(self, ratings):
        self.means = np.nanmean(np.where(table := ratings.to_sparse().toarray(), table, np.nan), 0)

    def predict(self, users, items):
        return self.means[items]

    def fold_in(self, ratings):
        return self


class TestWithoutUsers(ModelContract):
    def build():
        return WithoutUsers(cc.SVD(rank=4), [4, 7, 11, 99])

    test_text_ids_in_any_order_give_the_same_model = None  # it renames the ids in `users`


@pytest.mark.parametrize("inner", [cc.SVD(4), cc.Consistent(cc.SVD(4), "affine")], ids=repr)
@pytest.mark.parametrize("familiarity", [0, 1])
def test_it_is_a_fit_to_the_others_and_a_fold_in(inner, familiarity):
    table, apart = awkward_stars(), np.isin(np.arange(40), [2, 6, 20])
    model = WithoutUsers(inner, [2, 6, 20]).fit(table)
    fitted = inner.fit(np.where(apart[:, None], np.nan, table))
    for twin, chosen in ((fitted, ~apart), (fitted.fold_in(table), apart)):
        users, items = (axis[chosen.repeat(30)] for axis in all_pairs(table.shape))
        ours, theirs = model.explain(users, items), twin.explain(users, items)
        for name in set(theirs.columns) - {"status"}:
            assert_allclose(ours[name], theirs[name], atol=1e-6)
        top = model.recommend(familiarity=familiarity)
        expected = twin.recommend(np.flatnonzero(chosen), familiarity=familiarity)
        assert_array_equal(top.item[chosen[top.user]], expected.item)


def test_left_out_users_move_nobody_else():
    table, changed = stars(), stars()
    changed[:3] = stars(3, seed=1)
    models = [WithoutUsers(cc.Consistent(cc.SVD(4)), [0, 1, 2]).fit(t) for t in (table, changed)]
    assert_array_equal(*(predict_all(model, table.shape)[3:] for model in models))
    assert_array_equal(*(model.recommend(range(3, 40)).item for model in models))


def test_an_item_that_only_they_rated_is_unknown_but_not_offered_to_them():
    users, items = ["a", "a", "b", "b", "c", "d"], ["x", "y", "x", "new", "y", "new"]
    ratings = cc.Ratings.from_triples(users, items, [1, 2, 3, 4, 5, 1])
    model = WithoutUsers(cc.Consistent(cc.Fill()), ["b", "d"]).fit(ratings)
    assert model.explain(["a", "d"], ["new", "x"]).status.tolist() == [
        "unknown item",
        "unknown user",
    ]
    assert model.recommend(["b"]).item.tolist() == ["y"]
    with pytest.raises(cc.InputError, match="every user is left out"):
        WithoutUsers(cc.Fill(), list("abcd")).fit(ratings)


def test_your_own_model_needs_a_fold_in():
    table = stars()
    model = WithoutUsers(MeanOfItem(), [0]).fit(table)
    assert_allclose(model.predict(0, range(30)), np.nanmean(table[1:], axis=0))
    assert len(model.recommend(n=2)) == 80
    with pytest.raises(cc.InputError, match="fold"):
        WithoutUsers(cc.Blackbox(np.nan_to_num), [0]).fit(table)


def test_a_rating_of_an_unknown_item_does_not_unlink_its_user():
    table = stars()
    table[1:, 0], table[0, 0] = np.nan, 4
    model = WithoutUsers(cc.Fill(), [0]).fit(table)
    assert set(model.explain(0, range(1, 30)).status) == {"linked"}


def with_private_item():
    """Only users 0 and 1 rated item 0, and user 0 rated nothing else."""
    table = stars()
    table[0] = table[:, 0] = np.nan
    table[:2, 0] = 5, 2
    return table


@pytest.mark.parametrize("inner", [cc.UserKNN(), cc.Consistent(cc.FunkSVD(4))], ids=repr)
@pytest.mark.parametrize("wrap", [lambda model: model, cc.Consistent], ids=["plain", "wrapped"])
def test_complete_agrees_with_predict_on_unknown_users_and_items(inner, wrap):
    table = with_private_item()
    model = wrap(WithoutUsers(inner, [0, 1])).fit(table)
    expected = np.where(np.isnan(table), predict_all(model, table.shape), table)
    assert_allclose(model.complete(), expected, atol=1e-5)


@pytest.mark.parametrize("inner", [cc.UserKNN(), cc.PageRank(), cc.SVD(4)], ids=repr)
def test_a_user_who_rated_only_unknown_items_gets_a_newcomers_list(inner):
    model = WithoutUsers(inner, [0, 1]).fit(with_private_item())
    top, newcomers = (model.recommend([user], n=30) for user in (0, 99))
    assert_array_equal(top.item, newcomers.item[newcomers.item != 0])
    assert_allclose(top.score, model.predict(top.user, top.item))
    assert top.unknown_users == 1
