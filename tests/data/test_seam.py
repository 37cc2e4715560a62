"""Code above the row-block seam must run where blocks share no memory with the caller."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.data.blocks import Blocks, arguments_for, take_rows
from samples import all_pairs, stars


def sent(value):
    return pickle.loads(pickle.dumps(value))


class PickledBlocks(Blocks):
    def __init__(self, blocks, width):
        super().__init__(np.concatenate([np.diff(block[0]) for block in blocks]), width)
        self.blocks = blocks

    def __reduce__(self):
        raise AssertionError("blocks stay where they are")

    def _run(self, kernel, shared, outputs):
        results, first = [], 0
        for block, output in zip(self.blocks, outputs, strict=True):
            rows = slice(first, first := first + block[0].size - 1)
            arguments = sent(arguments_for(rows, shared))
            results.append(sent(sent(kernel)(*block, *arguments, *output)))
        return results

    def collect(self, kernel, *shared):
        return self._run(kernel, shared, [()] * len(self.blocks))

    def transform(self, kernel, *shared, dtype=np.float64):
        mapped = [(*block[:2], np.empty(block[1].size, dtype)) for block in self.blocks]
        results = self._run(kernel, shared, [block[2:] for block in mapped])
        return PickledBlocks(mapped, self.shape[1]), results

    def restructure(self, kernel, *shared):
        return PickledBlocks(self.collect(kernel, *shared), self.shape[1])


def remote(ratings):
    cells, height = ratings.by_user, ratings.shape[0]
    parts = np.split(np.arange(height), [1, 1, height // 3])
    blocks = [take_rows(cells.indptr, cells.indices, cells.values, rows) for rows in parts]
    return cc.Ratings(ratings.users, ratings.items, PickledBlocks(blocks, ratings.shape[1]))


@pytest.mark.parametrize("shape", [(400, 300), (300, 400)])
@pytest.mark.parametrize("kind", ["shift", "unit", "affine"])
@pytest.mark.parametrize("inner", [cc.Fill(), cc.SVD(rank=3)])
def test_models_and_lists_are_the_same(shape, kind, inner):
    table = stars(*shape, density=0.1)
    table[2, :3], table[5] = 0, np.nan
    ratings = cc.Ratings.from_dense(table)
    here, there = (cc.Consistent(inner, kind).fit(r) for r in (ratings, remote(ratings)))
    explained = [model.explain(*all_pairs(shape)) for model in (here, there)]
    assert_allclose(*(parts.prediction for parts in explained), atol=1e-3)
    assert_array_equal(*(parts.status for parts in explained))
    assert np.mean(here.recommend().item == there.recommend().item) > 0.995


def test_a_slowly_mixing_pattern_is_solved():
    users = np.arange(3000).repeat(3)
    values = np.random.default_rng(0).normal(size=users.size)
    ratings = cc.Ratings.from_triples(users, users + np.tile([0, 1, 2], 3000), values)
    assert_allclose(*(cc.canonicalize(r).col for r in (ratings, remote(ratings))), atol=1e-5)


def test_work_on_all_the_ratings_at_once_refuses(tmp_path):
    model = cc.Fill().fit(remote(cc.Ratings.from_dense(stars())))
    for local_work in (model.complete, lambda: model.save(tmp_path / "model")):
        with pytest.raises(cc.InputError, match="cluster"):
            local_work()
