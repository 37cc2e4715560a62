import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import consistent_core as cc
from consistent_bindings.sklearn import ConsistentImputer
from samples import awkward_stars, stars

IMPUTERS = [
    ConsistentImputer(),
    ConsistentImputer(cc.SVD(rank=2), standardize=True),
    ConsistentImputer(cc.SVD(rank=2), "affine", item_shrinkage=2),
    ConsistentImputer(cc.SVD(rank=2), "unit"),
    ConsistentImputer(KNNImputer()),
]


def with_holes(table, share=0.2):
    return np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)


@pytest.mark.filterwarnings("ignore:.*ratings are 0")
@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
def test_scikit_learns_own_checks(imputer):
    estimator_checks.check_estimator(imputer, on_skip=None)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learns_checks_of_frames(check):
    getattr(estimator_checks, check)("ConsistentImputer", ConsistentImputer(cc.Fill()))


@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_holes_are_filled_and_the_rest_comes_back_as_given(imputer, dtype):
    table = (awkward_stars() / 7).astype(dtype)
    table.flags.writeable = False
    filled = clone(imputer).fit_transform(table)
    assert filled.dtype == dtype
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(table)], table[~np.isnan(table)])
    np.testing.assert_array_equal(filled, clone(imputer).fit(table).transform(table))


@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
def test_a_rows_result_does_not_depend_on_its_batch(imputer):
    fitted, new = clone(imputer).fit(awkward_stars()), stars(6, seed=1) + 3
    new[1], new[2], new[3] = np.nan, np.nan, 2
    new[2, 5] = 4  # its only value is in a column that was empty in training
    one_by_one = [fitted.transform(row[None])[0] for row in new]
    np.testing.assert_allclose(fitted.transform(new), one_by_one, rtol=1e-5)


def test_new_rows_are_folded_in():
    model, new = cc.Consistent(cc.SVD(rank=3), item_shrinkage=2).fit(stars()), stars(5, seed=1)
    imputer = ConsistentImputer(cc.SVD(), rank=3, item_shrinkage=2).fit(stars())
    np.testing.assert_array_equal(imputer.transform(new), model.fold_in(new).complete())


@pytest.mark.parametrize("inner", [KNNImputer(n_neighbors=3), IterativeImputer(max_iter=2)])
def test_another_imputer_is_the_blackbox(inner):
    table = awkward_stars()[:, :12]
    expected = (
        cc.Consistent(cc.Blackbox(clone(inner).fit_transform), "shift", 0).fit(table).complete()
    )
    imputer = ConsistentImputer(inner, standardize=False)
    np.testing.assert_allclose(imputer.fit_transform(table), expected, atol=1e-6)
    users, items = np.isnan(table).nonzero()
    np.testing.assert_allclose(imputer.model_.predict(users, items), expected[users, items])
    assert not hasattr(inner, "n_features_in_")


@pytest.mark.parametrize("model", [None, KNNImputer(weights="distance")], ids=repr)
@pytest.mark.parametrize("kind", ["shift", "unit", "affine", "order"])
def test_on_ratings_the_defaults_keep_the_guarantee_for_rows(model, kind):
    table, rng = stars(density=0.7), np.random.default_rng(0)
    table += rng.normal(0, 0.05, table.shape)  # KNNImputer breaks ties by rounding errors
    gain = 1 if kind == "shift" else rng.uniform(0.5, 2, (len(table), 1))
    shift = 0 if kind == "unit" else rng.normal(0, 3, (len(table), 1))
    fitted = ConsistentImputer(model, kind).fit(table)
    changed, expected = gain * table + shift, gain * fitted.transform(table) + shift
    np.testing.assert_allclose(fitted.transform(changed), expected, atol=1e-4)
    np.testing.assert_allclose(clone(fitted).fit_transform(changed), expected, atol=1e-4)


def test_on_mixed_units_a_columns_unit_and_origin_change_that_column_only():
    table, gain, shift = with_holes(load_wine().data), np.logspace(-6, 6, 13), np.arange(13)
    changed = ConsistentImputer().fit_transform(gain * (table + shift))
    expected = ConsistentImputer().fit_transform(table)
    np.testing.assert_allclose(changed / gain - shift, expected, rtol=1e-4)


def test_on_mixed_units_a_constant_column_gets_its_constant_and_an_empty_one_zero():
    table = load_wine().data
    table[:, 0], table[:, 1] = 0.001, np.nan
    filled = ConsistentImputer(cc.SVD(rank=2)).fit_transform(with_holes(table))
    np.testing.assert_array_equal(filled[:, :2], np.tile([0.001, 0], (len(table), 1)))


def test_a_rare_flag_is_measured_by_its_range_and_a_new_rows_shift_in_the_scales():
    table = with_holes(np.column_stack([load_wine().data, np.arange(178) % 30 == 0]))
    fitted = ConsistentImputer(cc.SVD(rank=2)).fit(table)
    np.testing.assert_allclose(fitted.scale_, [*np.nanstd(table[:, :-1], axis=0), 0.5])
    shifted = fitted.transform(table + 3 * fitted.scale_) - 3 * fitted.scale_
    np.testing.assert_allclose(shifted, fitted.transform(table), atol=1e-3)


def test_real_ratings_are_not_taken_for_mixed_units(published_split):
    rows, columns, values = published_split("ml-100k")[0].with_position_ids().to_triples()
    table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    table[rows, columns] = values
    assert ConsistentImputer(cc.Fill()).fit(table).scale_ is None


@pytest.mark.parametrize(
    ("load", "low", "high"),
    [(load_iris, 0.6, 0.9), (load_wine, 0.7, 0.9), (load_breast_cancer, 0.3, 0.5)],
)
def test_the_defaults_beat_column_means_on_ordinary_tables(load, low, high):
    truth = load().data
    table = with_holes(truth)

    def error(imputer):
        errors = (imputer.fit_transform(table) - truth) / truth.std(axis=0)
        return np.sqrt(np.mean(errors[np.isnan(table)] ** 2))

    assert low < error(ConsistentImputer()) < high < error(SimpleImputer())


@pytest.mark.parametrize(
    ("model", "name", "values", "fitted_value"),
    [
        (None, "rank", [1, 4], lambda inner: inner.rank),
        (None, "model__rank", [1, 4], lambda inner: inner.rank),
        (cc.SVD(), "model__rank", [1, 4], lambda inner: inner.rank),
        (KNNImputer(), "model__n_neighbors", [1, 9], lambda inner: inner.state.n_neighbors),
    ],
)
def test_a_search_over_a_pipeline_reaches_the_model(model, name, values, fitted_value):
    table, labels = load_wine(return_X_y=True)
    pipeline = make_pipeline(ConsistentImputer(model), RidgeClassifier())
    key, before = f"consistentimputer__{name}", repr(pipeline)
    assert key in pipeline.get_params()
    search = GridSearchCV(pipeline, {key: values}, cv=3, error_score="raise")
    search.fit(with_holes(table, 0.4), labels)
    assert fitted_value(search.best_estimator_[0].model_.inner) == search.best_params_[key]
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0
    assert search.best_score_ > 0.75
    assert repr(pipeline) == before


def test_frames_stay_frames():
    table = with_holes(load_wine().data[:, -3:])
    frame = pd.DataFrame(table, np.arange(len(table))[::-1], ["hue", "dilution", "proline"])
    expected = ConsistentImputer(KNNImputer()).fit_transform(table)
    with sklearn.config_context(transform_output="pandas"):
        filled = ConsistentImputer(KNNImputer()).fit_transform(frame.astype("Float64"))
    pd.testing.assert_frame_equal(filled, pd.DataFrame(expected, frame.index, frame.columns))
    imputer = ConsistentImputer(KNNImputer()).set_output(transform="polars")
    filled = imputer.fit_transform(pl.from_pandas(frame))
    assert filled.columns == list(frame.columns)
    np.testing.assert_allclose(filled.to_numpy(), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "log"}, "kind must be"),
        ({"rank": 0}, "rank must be"),
        ({"standardize": "yes"}, "standardize must be"),
        ({"model": KNNImputer(), "rank": 3}, "KNNImputer has no setting 'rank'"),
        ({"model": KNNImputer(add_indicator=True)}, "returned shape"),
        ({"model": np.nan_to_num}, "expected a model"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cc.InputError, match=message):
        ConsistentImputer(**settings).fit_transform(stars())


def test_a_table_without_values_is_refused():
    with pytest.raises(cc.InputError, match="no ratings"):
        ConsistentImputer().fit(np.full((6, 3), np.nan))


def test_three_columns_of_whole_numbers_are_a_table():
    table = np.arange(120.0).reshape(40, 3)
    table[0, 2] = np.nan
    filled = ConsistentImputer(cc.Fill(), standardize=False).fit_transform(table)
    assert filled[0, 2] == pytest.approx(2)
