"""Every model of the registry has the consistency that it claims."""

from copy import copy
from dataclasses import fields

import numpy as np
import pytest
from hard_cases import (
    KINDS,
    UNDONE,
    as_ratings,
    bends,
    changes,
    generators,
    linked,
    size_of,
    tables,
    tables_for,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.models.registry import MODELS
from samples import predict_all, stars

pytestmark = pytest.mark.filterwarnings("ignore:.*of the ratings are 0")
WRAPPED = [
    (name, kind)
    for name in MODELS
    for kind in KINDS
    if kind == "unit" or MODELS[name].default_consistency != "unit"  # those refuse negatives
]
SMALL = {
    "rank": st.sampled_from([2, 1, 4]),
    "k": st.sampled_from([2, 1, 40]),
    "similar_neighbours": st.sampled_from([2, 30]),
    "cluster_size": st.sampled_from([4, 500]),
    "probes": st.sampled_from([1, 8]),
    "sweeps": st.just(8),
    "epochs": st.just(4),
}
shrinkages = st.sampled_from([0, 5])


def small(name):
    """Models whose rank and neighbourhood are small enough to matter, and whose fit is short."""
    names = {field.name for field in fields(MODELS[name])}
    return st.builds(MODELS[name], **{key: SMALL[key] for key in SMALL if key in names})


def check_predictions(model, table, change, pairs):
    """Returns the models that were fitted before and after the change."""
    models = [copy(model).fit(as_ratings(ratings)) for ratings in (table, change.apply(table))]
    before, after = (predict_all(fitted, table.shape) for fitted in models)
    if model.predicts_ratings:
        after, size = change.undo(after), size_of(table)
    else:
        size = size_of(before)
    assert_allclose(after[pairs], before[pairs], rtol=1e-5, atol=1e-5 * size)
    return models


def for_users(claims):
    return {name for name in claims if name.startswith("user")}


@pytest.mark.parametrize(("name", "kind"), WRAPPED)
@given(data=st.data(), shrinkage=shrinkages)
def test_linked_predictions_follow_every_claimed_change(name, kind, data, shrinkage):
    model = cc.Consistent(data.draw(small(name)), kind, shrinkage)
    assert model.claims == (for_users(UNDONE[kind]) if shrinkage else UNDONE[kind])
    table = data.draw(tables_for(kind))
    check_predictions(model, table, data.draw(changes(table, model.claims)), linked(table, kind))


@pytest.mark.parametrize(("name", "kind"), WRAPPED)
@given(data=st.data(), shrinkage=shrinkages)
def test_users_move_no_list_and_only_their_own_predictions(name, kind, data, shrinkage):
    """This holds for unlinked pairs and unrated items too."""
    model = cc.Consistent(data.draw(small(name)), kind, shrinkage)
    table = data.draw(tables_for(kind))
    change = data.draw(changes(table, for_users(model.claims)))
    models = check_predictions(model, table, change, ~np.isnan(table).all(axis=1))
    assert_array_equal(*(fitted.recommend(n=3).item for fitted in models))


def check_bending(model, table, benders, bent):
    fitted = [copy(model).fit(as_ratings(ratings)) for ratings in (table, bent)]
    others = ~benders & ~np.isnan(table).all(axis=1)
    for models in (fitted, [fitted[0].fold_in(as_ratings(ratings)) for ratings in (table, bent)]):
        assert_array_equal(*(predict_all(served, table.shape)[others] for served in models))
        assert_array_equal(*(served.recommend(n=3).item for served in models))


@pytest.mark.parametrize("name", [name for name, kind in WRAPPED if kind == "order"])
@given(data=st.data(), shrinkage=shrinkages)
def test_no_bend_moves_a_list_or_anybody_else_by_one_bit(name, data, shrinkage):
    model, table = (
        cc.Consistent(data.draw(small(name)), "order", shrinkage),
        data.draw(tables_for("order")),
    )
    check_bending(model, table, *data.draw(bends(table)))


def test_the_affine_form_fails_the_same_check():
    table, benders = stars(), np.arange(40) < 4
    bent = np.where(benders[:, None], np.exp(table), table)
    with pytest.raises(AssertionError, match="not equal"):
        check_bending(cc.Consistent(cc.SVD(2), "affine"), table, benders, bent)


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name]().claims])
@given(data=st.data())
def test_models_that_are_consistent_by_themselves(name, data):
    model, table = data.draw(small(name)), data.draw(tables(negatives=True))
    check_predictions(model, table, data.draw(changes(table, model.claims)), linked(table, "shift"))


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_any_blackbox_becomes_consistent(kind, data):
    def scramble(table):
        return np.cos(np.cumsum(table / size).reshape(table.shape)) * size

    table = data.draw(tables_for(kind))
    size = size_of(table) if kind == "shift" else 1
    model = cc.Consistent(cc.Blackbox(scramble, "fill"), kind, 0)
    check_predictions(model, table, data.draw(changes(table, model.claims)), linked(table, kind))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=max(3, settings().max_examples // 20))
@given(data=st.data(), rng=generators, wide=st.booleans())
def test_the_svd_is_consistent_when_it_iterates(kind, data, rng, wide):
    table = stars(*((350, 400) if wide else (400, 350)), 0.05, rng.integers(2**32))
    model = cc.Consistent(cc.SVD(5), kind, 0)
    check_predictions(model, table, data.draw(changes(table, model.claims)), linked(table, kind))


@pytest.mark.parametrize("change", ["user_shift", "user_scale", "item_shift", "item_scale"])
def test_the_plain_svd_fails_the_same_check(change):
    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(st.data())
    def check(data):
        table = data.draw(tables())
        pairs = linked(table, "shift") & np.isnan(table)
        check_predictions(cc.SVD(2), table, data.draw(changes(table, {change})), pairs)

    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check()
