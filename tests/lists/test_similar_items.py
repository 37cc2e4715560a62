import numpy as np
import pytest
from numpy.testing import assert_array_equal

import consistent_core as cc
from samples import stars


@pytest.mark.parametrize("model", [cc.SVD(), cc.Consistent(cc.SVD()), cc.Consistent(cc.Fill())])
def test_items_that_are_rated_alike_are_found(model):
    rng = np.random.default_rng(0)
    genre = np.arange(120) % 4
    table = 3 + rng.normal(size=(300, 4))[:, genre] + rng.normal(0, 0.5, (300, 120))
    table[rng.random(table.shape) > 0.4] = np.nan
    similar = model.fit(table).similar_items(range(120), n=5)
    assert_array_equal(genre[similar.item], genre[similar.query])


def test_no_users_scale_moves_them():
    table, rng = stars(), np.random.default_rng(0)
    changed = table * rng.uniform(0.5, 2, (40, 1)) + rng.uniform(0, 9, (40, 1))
    models = [cc.Consistent(cc.SVD(rank=4), "affine").fit(t) for t in (table, changed)]
    assert_array_equal(*(model.similar_items(range(30), n=3).item for model in models))


def test_star_wars_is_like_its_sequels(data):
    users, items, values, _ = np.loadtxt(data / "ml-100k" / "u.data", unpack=True)
    model = cc.Consistent(cc.SVD()).fit(cc.Ratings.from_triples(users, items, values))
    assert set(model.similar_items(50, n=2).item) == {172, 181}
