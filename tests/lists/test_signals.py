"""Each signal against a dense twin, written from its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.sparse_top import keep_largest
from consistent_core.linalg.subspace import leading_subspace
from consistent_core.lists.histories import Histories
from consistent_core.lists.signals import regression
from consistent_core.lists.signals.low_rank import pattern_filters
from consistent_core.lists.signals.sequence import Sequence
from consistent_core.lists.sparse_top import best_columns

RNG = np.random.default_rng(0)
PATTERN = RNG.random((200, 90)) < RNG.uniform(0.005, 0.4, 90)
PATTERN[:, 7] = False


def rows_of(table):
    cells = cc.Ratings.from_dense(np.where(table, table, np.nan)).by_user
    return cells.with_values(cells.values.astype(np.float32))


def arrays_of(table):
    cells = rows_of(table)
    return cells.indptr, cells.indices, cells.values


def dense(links):
    """[source, target, weight]"""
    table = np.zeros((links.lengths.size, links.lengths.size, 4))
    table[links.sources, np.arange(links.lengths.size).repeat(links.lengths)] = links.weights
    return table


@pytest.mark.parametrize(("count", "wanted"), [(0, 3), (5, 5), (5, 9), (40, 1), (3000, 64)])
def test_the_largest_keys_come_to_the_front(count, wanted):
    for keys in (np.arange(count), np.arange(count)[::-1].copy(), RNG.permutation(count)):
        keep_largest(keys, count, wanted)
        assert sorted(keys[:wanted]) == list(range(count))[-wanted:]


@pytest.mark.parametrize("density", [0.01, 0.5], ids=["walked", "scanned"])
def test_the_best_columns_of_a_product(density):
    rng = np.random.default_rng(1)
    left, right = (rng.random(s) * (rng.random(s) < density) for s in ((50, 60), (60, 300)))
    offsets, barred = np.linspace(1e-3, 0, 300, dtype=np.float32), rng.random((50, 300)) < 0.1
    offsets[::3] = -np.inf
    columns = np.ones(300, np.float32), offsets, np.flatnonzero(offsets >= 0).astype(np.uint32)
    expected = np.where(barred, -np.inf, left @ right + offsets)
    for count in (12, 400):
        found, scores = best_columns(
            arrays_of(left), arrays_of(right), columns, arrays_of(barred)[:2], count
        )
        for row, own, best in zip(expected, found, scores, strict=True):
            ordered = -np.sort(-row[row > -np.inf])[:count]
            assert_allclose(row[own[own >= 0]], ordered, rtol=1e-5)
            assert_allclose(best[own >= 0], ordered, rtol=1e-5)


@pytest.mark.parametrize("room", [1 << 24, 5000], ids=["one batch", "many"])
def test_item_regression_solves_each_neighbourhood(room, monkeypatch):
    monkeypatch.setattr(regression, "_BLOCK_FLOATS", (room, room))
    links = regression.regression_links(rows_of(PATTERN))
    lengths, counts = PATTERN.sum(axis=1), PATTERN.sum(axis=0)
    weights = lengths**-0.3 * lengths.sum() / (lengths**0.7).sum()
    gram, found = PATTERN.T @ (weights[:, None] * PATTERN), dense(links)
    assert links.lengths[7] == 0
    for item in range(90):
        near = np.flatnonzero(found[:, item, 2])
        closeness = np.where(np.arange(90) == item, 0, gram[item] / np.sqrt(counts + 2))
        assert near.size == min(64, 6 * counts[item], np.count_nonzero(closeness))
        assert closeness[near].min(initial=99) >= np.delete(closeness, near).max() - 1e-5
        for k, (base, rate) in enumerate(regression._PENALTIES):
            system = gram[np.ix_(near, near)] + np.diag(base + rate * counts[near])
            assert_allclose(
                found[near, item, k], np.linalg.solve(system, gram[near, item]), atol=1e-5
            )


def test_a_huge_history_is_split_into_bounded_ones():
    table = np.ones((2, 5000), bool)
    table[0, 3:] = False
    split = regression._with_long_rows_split(rows_of(table))
    assert split.row_counts[0] == 3
    assert split.row_counts.max() < 1200
    assert_array_equal(split.column_counts, table.sum(axis=0))


def test_sums_over_a_history():
    cells, rng = rows_of(PATTERN), np.random.default_rng(2)
    weights = rng.normal(size=(cells.nnz, 4)).astype(np.float32)
    spread = np.zeros((*PATTERN.shape, 4))
    spread[PATTERN] = weights
    candidates, scales = rng.integers(90, size=(200, 16)), rng.random(90, np.float32)
    links, low_rank = regression.regression_links(cells), pattern_filters(cells)
    out, history = np.zeros((200, 16, 48), np.float32), (cells.indptr, cells.indices, weights)
    links.write_sums(history, candidates, out, 16, 32)
    low_rank.write_sums(history, candidates, scales, out, 4)
    chosen, vectors = (np.arange(200)[:, None], candidates), low_rank.vectors
    expected = np.einsum("uia,ijb->ujab", spread, dense(links))[chosen]
    assert_allclose(out[:, :, 16:32], expected.reshape(200, 16, 16), atol=1e-4)
    largest = (spread[:, :, None, 1] * dense(links)[:, :, 2]).max(axis=1)
    assert_allclose(out[:, :, 32 + 6], largest[chosen], atol=1e-5)
    kernels = np.einsum("ir,ar,jr->ija", vectors, low_rank.filters, vectors * scales[:, None])
    assert_allclose(out[:, :, 4:8], np.einsum("uia,ija->uja", spread, kernels)[chosen], atol=1e-4)


@pytest.mark.parametrize("rank", [5, 60])
def test_the_subspace_holds_the_leading_vectors_and_nothing_that_is_not_there(rank):
    rng = np.random.default_rng(3)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (300, 80))
    values = np.where(np.arange(rank) < 5, 1 - np.arange(rank) / 10, 0.25)
    squares, vectors = leading_subspace(rows_of(left * values @ right.T), 16)
    assert_allclose(np.linalg.norm(vectors.T @ right[:, :5], axis=0), 1, atol=0.01)
    assert_allclose(squares[:5], values[:5] ** 2, rtol=0.1)
    assert_allclose(vectors.T @ vectors, np.diag(np.arange(16) < rank), atol=0.01)


def test_empty_columns_do_not_change_the_subspace():
    narrow, wide = np.delete(PATTERN, 7, axis=1), np.zeros((200, 890), bool)
    narrow[0] = True
    wide[:, ::10] = narrow
    (squares, vectors), found = (leading_subspace(rows_of(t), 16) for t in (narrow, wide))
    assert_array_equal(found[0], squares)
    assert_array_equal(found[1][::10], vectors)
    assert not found[1][~wide[0]].any()


def test_transitions_have_a_direction_and_stop_at_the_user():
    items = np.array([0, 1, 2, 3, 4], np.uint32)
    cells = LocalBlocks(np.array([0, 3, 5]), items, np.ones(5), 5)
    links = dense(Sequence.learn(Histories(cells, np.array([30, 10, 20, 2, 1]))).links)
    just_before, just_after = 6 * links[:, :, 0], 6 * links[:, :, 2]
    expected = np.zeros((5, 5))
    expected[[1, 2, 1, 4], [2, 0, 0, 3]] = 1, 1, 0.5, 1
    assert_allclose(just_before, expected, atol=1e-6)
    assert_allclose(just_after, expected.T, atol=1e-6)


def test_tied_times_share_a_place():
    cells = LocalBlocks(np.array([0, 4, 4, 5]), np.arange(5, dtype=np.uint32), np.ones(5), 5)
    histories = Histories(cells, 2**62 + np.array([1, 0, 2, 2, 7]))
    assert histories.steps_back.tolist() == [1.5, 2.5, 0, 0, 0]
