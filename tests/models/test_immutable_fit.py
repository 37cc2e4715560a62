"""A fit is one object with its own settings, which each call reads once."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import consistent_core as cc
from samples import all_pairs, predict_all, stars


def test_a_prediction_during_a_refit_comes_from_one_fit_or_the_other():
    tables, pairs = [stars(), stars(12, 9, seed=1) + 4], all_pairs((40, 30))
    model = cc.Consistent(cc.SVD(2))
    answers = [model.fit(table).predict(*pairs) for table in tables]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(1) as pool:
            refits = pool.submit(lambda: [model.fit(table) for table in tables * 20])
            while not refits.done():
                found = model.predict(*pairs)
                assert any(np.array_equal(found, answer) for answer in answers)
    finally:
        sys.setswitchinterval(usual)
    assert len(refits.result()) == 40


def test_claims_are_those_of_the_fit_until_the_next():
    model = cc.Consistent(cc.Fill(), "shift", 0).fit(stars())
    model.kind = "unit"
    assert model.claims == {"user_shift", "item_shift"}
    assert model.fit(stars()).claims == {"user_scale", "item_scale"}


def test_a_setting_edited_after_the_fit_is_not_saved(tmp_path):
    walk = cc.PageRank()
    for model in (walk, cc.Consistent(walk)):
        expected = predict_all(model.fit(stars()), (40, 30))
        walk.restart /= 2
        model.save(tmp_path / "model")
        loaded = cc.load(tmp_path / "model")
        assert_array_equal(predict_all(loaded, (40, 30)), expected)
        assert getattr(loaded, "model", loaded).restart == 2 * walk.restart


def test_refitting_the_inner_model_leaves_the_wrapper_alone():
    model = cc.Consistent(cc.SVD(2)).fit(stars())
    expected = predict_all(model, (40, 30))
    model.inner.fit(stars(5, 4))
    assert_array_equal(predict_all(model, (40, 30)), expected)
