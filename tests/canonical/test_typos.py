import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from samples import predict_all, stars

TABLE = stars(150, 100, 0.3)
RATED = np.argwhere(~np.isnan(TABLE))
every_kind = pytest.mark.parametrize("kind", ["shift", "unit", "affine", "order"])


def with_typos(*values, table=TABLE):
    table = table.copy()
    table[tuple(RATED[:: len(RATED) // len(values)][: len(values)].T)] = values
    return table


def predictions(table, kind, shrinkage=5):
    return predict_all(cc.Consistent(cc.SVD(3), kind, shrinkage).fit(table), table.shape)


@every_kind
@pytest.mark.parametrize("shrinkage", [0, 5])
def test_without_a_typo_the_form_is_the_plain_one(kind, shrinkage):
    found = cc.Consistent(cc.Fill(), kind, shrinkage).fit(TABLE).form
    expected = cc.canonicalize(TABLE, kind, shrinkage, 1e-12)
    assert_array_equal(found.row, expected.row)
    assert_array_equal(found.ratings.to_triples(), expected.ratings.to_triples())


@every_kind
@pytest.mark.parametrize("shrinkage", [0, 5])
@pytest.mark.parametrize("values", [[55], [1.7e9], [33, 44, 55, 555, 99999], [-55, 55]])
def test_typos_move_predictions_no_more_than_an_honest_change(kind, shrinkage, values, threads):
    threads(3)
    typed = with_typos(*(np.abs(values) if kind == "unit" else values))
    moves = predictions(typed, kind, shrinkage) - predictions(TABLE, kind, shrinkage)
    assert np.abs(moves).max() < 1
    assert np.abs(moves).mean() < 0.03


@every_kind
def test_the_ratings_stay_as_given_and_canonicalize_keeps_the_typo(kind):
    typed = with_typos(55)
    model = cc.Consistent(cc.Fill(), kind).fit(typed)
    assert model.complete()[tuple(RATED[0])] == 55
    assert_array_equal(model.form.ratings.to_triples()[:2], RATED.T)
    assert abs(cc.canonicalize(typed, kind, 5).row[0] - model.form.row[0]) > 0.15


@every_kind
@pytest.mark.parametrize("shrinkage", [0, 5])
def test_every_claim_holds_with_typos(kind, shrinkage):
    typed = with_typos(55, 555, 33)
    typed[1], typed[1, :2] = np.nan, [4, 44]  # two ratings are equally far from their mean
    model = cc.Consistent(cc.SVD(3), kind, shrinkage)
    result = cc.audit(model, typed)
    assert {result.verdicts[name] for name in model.claims} == {"holds"}


def test_the_only_two_links_of_a_group_are_not_both_set_aside():
    table = np.full((300, 200), np.nan)
    table[:150, :100], table[150:, 100:] = TABLE, stars(150, 100, 0.3, seed=1)
    table[0, -1], table[-1, 0] = 55, 3
    assert cc.audit(cc.Consistent(cc.Fill(), "shift", 0), table).verdicts["item_shift"] == "holds"


@every_kind
def test_a_new_users_typo_is_caught_too_and_after_saving(kind, tmp_path):
    cc.Consistent(cc.SVD(3), kind).fit(TABLE).save(tmp_path / "model")
    model, typed = cc.load(tmp_path / "model"), with_typos(55, 555)
    clean, served = (predict_all(model.fold_in(t), TABLE.shape) for t in (TABLE, typed))
    assert np.abs(served - clean).max() < 1
    assert_allclose(predict_all(model.fold_in(typed[:1]), (1, 100)), served[:1], atol=1e-5)


def test_a_user_with_a_wide_scale_has_no_typo():
    table = TABLE.copy()
    table[0] *= 20
    found = cc.Consistent(cc.Fill()).fit(table).form
    assert_array_equal(found.row, cc.canonicalize(table, "shift", 5, 1e-12).row)


@pytest.mark.parametrize(
    ("model", "kind"),
    [(cc.FunkSVD(), kind) for kind in ("shift", "unit", "affine", "order")]
    + [(cc.NMF(), "unit"), (cc.SVD(), "shift")],
)
@pytest.mark.parametrize("typo", [11, 55])
def test_one_typo_costs_under_half_a_percent(published_split, model, kind, typo):
    train, test = published_split("ml-100k")
    values = train.to_triples()[2].copy()
    values[1234] = typo
    clean, typed = (
        cc.evaluate(cc.Consistent(model, kind).fit(ratings), test).rmse
        for ratings in (train, train.with_values(values))
    )
    assert typed < 1.005 * clean
