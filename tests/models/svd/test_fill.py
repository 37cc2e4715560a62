import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from contract import ModelContract
from samples import predict_all, stars


class TestFill(ModelContract):
    build = cc.Fill


def test_on_raw_ratings_it_predicts_item_means():
    table = stars()
    expected = np.broadcast_to(np.nanmean(table, axis=0), table.shape)
    assert_allclose(predict_all(cc.Fill().fit(table), table.shape), expected)


@pytest.mark.parametrize(("kind", "combine"), [("shift", np.add), ("unit", np.multiply)])
def test_wrapped_it_recovers_a_table_of_offsets_or_scales(kind, combine):
    rng = np.random.default_rng(0)
    truth = combine.outer(rng.uniform(1, 3, 40), rng.uniform(1, 3, 30))
    model = cc.Consistent(cc.Fill(), kind, 0).fit(np.where(np.isnan(stars()), np.nan, truth))
    assert_allclose(model.complete(), truth, rtol=1e-9)
