import pytest

import consistent_core as cc
from benchmarks.data import Data
from benchmarks.fold_in import measure
from consistent_core.models.factor.funk import FunkSVD
from consistent_core.models.factor.nmf import NMF


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("kind", [cc.SVD, FunkSVD, NMF])
def test_new_users_on_movielens(data, kind, wrapped):
    model = cc.Consistent(kind(), kind.default_consistency) if wrapped else kind()
    refit, folded, precision, popular = measure(model, Data("ml-100k").ratings, tenths=1)
    assert folded == pytest.approx(refit, rel=0.015)
    assert 1.15 * popular < precision < 0.6


def test_five_cartoons_bring_cartoons(data):
    lines = (data / "ml-100k" / "u.item").read_text("latin-1").splitlines()
    cartoons = [int(f[0]) for f in (line.split("|") for line in lines) if f[8] == "1"]
    childrens = [int(f[0]) for f in (line.split("|") for line in lines) if "1" in f[8:10]]
    model = cc.Consistent(cc.SVD()).fit(cc.read_ratings(data / "ml-100k" / "u.data"))
    liked = [71, 95, 99, 418, 588]
    assert set(liked) < set(cartoons)
    top = model.fold_in(cc.Ratings.from_triples([0] * 5, liked, [5] * 5)).recommend(n=10)
    assert len(set(top.item) & set(childrens)) >= 3


def test_a_known_users_history_is_added_with_its_times():
    stored = cc.Ratings.from_triples([1, 1, 2, 2], [0, 1, 2, 3], [5, 3, 4, 2], times=[1, 2, 3, 4])
    new = cc.Ratings.from_triples([1, 1, 7], [1, 2, 0], [1, 2, 3], times=[5, 6, 7])
    served = cc.Fill().fit(stored).fold_in(new, add_history=True)
    triples = [column.tolist() for column in served.ratings.to_triples()]
    assert triples == [[1, 1, 1, 7], [0, 1, 2, 0], [5, 1, 2, 3]]
    assert served.ratings.times.tolist() == [1, 5, 6, 7]
    assert served.recommend([1]).item.tolist() == [3]
    again = served.fold_in(cc.Ratings.from_triples([1], [3], [4], times=[8]), add_history=True)
    assert again.ratings.to_triples()[2].tolist() == [5, 1, 2, 4]
    assert again.ratings.times.tolist() == [1, 5, 6, 8]
