import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import consistent_core as cc
from consistent_core.data.splits import fold_splits, split
from samples import awkward_stars

RATINGS = cc.Ratings.from_dense(awkward_stars())


def cells(ratings):
    return set(zip(*(column.tolist() for column in ratings.to_triples()), strict=True))


@pytest.mark.parametrize("per_user", [False, True])
def test_the_parts_partition_the_ratings_and_keep_the_ids(per_user):
    train, test = split(RATINGS, 0.3, per_user=per_user)
    assert cells(train) | cells(test) == cells(RATINGS)
    assert not cells(train) & cells(test)
    assert train.shape == test.shape == RATINGS.shape
    assert abs(test.nnz - 0.3 * RATINGS.nnz) < 1


@pytest.mark.parametrize("per_user", [False, True])
def test_only_the_seed_decides(per_user):
    order = np.random.default_rng(0).permutation(RATINGS.nnz)
    shuffled = cc.Ratings.from_triples(*(column[order] for column in RATINGS.to_triples()))
    held_out = cells(split(RATINGS, per_user=per_user)[1])
    assert cells(split(shuffled, per_user=per_user)[1]) == held_out
    assert cells(split(RATINGS, seed=1, per_user=per_user)[1]) != held_out


def test_every_rating_is_equally_likely_to_be_held_out():
    row = cc.Ratings.from_dense([np.arange(10)])
    held_out = np.concatenate([split(row, 3, seed)[1].to_triples()[1] for seed in range(2000)])
    assert_allclose(np.bincount(held_out) / 2000, 0.3, atol=0.04)


def test_ratings_simulated_from_the_same_seed_are_not_split_by_value():
    _, test = split(np.random.default_rng(0).random((50, 40)), seed=0)
    assert test.to_triples()[2].mean() == pytest.approx(0.5, abs=0.05)


def test_per_user_each_user_gives_their_share_and_keeps_a_rating():
    counts = RATINGS.blocks.row_counts
    assert np.abs(split(RATINGS, 0.25, per_user=True)[1].blocks.row_counts - counts / 4).max() <= 1
    for test in (0.99, 10**30):
        assert_array_equal(split(RATINGS, test, per_user=True)[0].blocks.row_counts, counts > 0)
    assert_array_equal(split(RATINGS, 1, per_user=True)[1].blocks.row_counts, counts > 1)


def test_the_share_is_right_when_every_user_has_two_ratings():
    assert split(np.ones((100, 2)), 0.2, per_user=True)[1].nnz == 40


@pytest.mark.parametrize("share", [1e-9, 1 - 1e-9])
def test_neither_part_is_empty(share):
    assert all(part.nnz for part in split(RATINGS, share))


def test_folds_test_every_rating_once():
    parts = list(fold_splits(RATINGS, 7))
    assert np.ptp([test.nnz for _, test in parts]) <= 1
    assert sorted(cell for _, test in parts for cell in cells(test)) == sorted(cells(RATINGS))
    assert all(cells(train) == cells(RATINGS) - cells(test) for train, test in parts)


@pytest.mark.parametrize("test", [0, 0.0, 1.0, -0.1, 2.5, np.nan, True, "0.2", None])
def test_a_bad_share_is_refused(test):
    with pytest.raises(cc.InputError, match="share between 0 and 1"):
        split(RATINGS, test)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split([[3.0]]), "only one"),
        (lambda: split([[3.0], [4.0]], per_user=True), "no user has more"),
        (lambda: split(RATINGS, RATINGS.nnz), "leaves none"),
        (lambda: split(RATINGS, seed=-1), "seed"),
        (lambda: fold_splits(RATINGS, 1), "at least 2"),
        (lambda: fold_splits(RATINGS, 10**9), "need as many ratings"),
    ],
)
def test_impossible_splits_are_refused(call, message):
    with pytest.raises(cc.InputError, match=message):
        call()


def timed(distinct):
    times = np.random.default_rng(0).integers(distinct, size=RATINGS.nnz)
    return cc.Ratings.from_triples(*RATINGS.to_triples(), times=times)


@pytest.mark.parametrize("distinct", [2, 7, 10**9])
def test_one_moment_cuts_everybody_as_near_to_the_share_as_ties_allow(distinct):
    ratings = timed(distinct)
    train, test = split(ratings, 0.2, by="time")
    assert train.times.max() < test.times.min()
    assert cells(train) | cells(test) == cells(ratings)
    sizes = np.array([(ratings.times >= time).sum() for time in np.unique(ratings.times)[1:]])
    wanted = round(0.2 * ratings.nnz)
    assert abs(test.nnz - wanted) == np.abs(sizes - wanted).min()


@pytest.mark.parametrize("count", [1, 3])
def test_each_users_last_ratings_are_held_out_and_only_the_seed_breaks_ties(count):
    ratings = timed(3)
    train, test = split(ratings, count, per_user=True, by="time")
    assert_array_equal(test.by_user.row_counts, np.minimum(ratings.by_user.row_counts - 1, count))
    for user in np.unique(test.by_user.row_positions()):
        early, late = (part.times[part.by_user.row_positions() == user] for part in (train, test))
        assert early.max() <= late.min()
    flipped = ratings.with_values(-ratings.by_user.values)
    same, other = (split(flipped, count, seed, True, "time")[1].by_user for seed in (0, 1))
    assert_array_equal(same.indices, test.by_user.indices)
    assert (other.indices != test.by_user.indices).any()


def test_random_splits_drop_the_times_and_splits_by_time_need_them():
    assert all(part.times is None for part in (*split(timed(9)), *next(fold_splits(timed(9)))))
    with pytest.raises(cc.InputError, match="needs times"):
        split(RATINGS, by="time")
    with pytest.raises(cc.InputError, match="the same time"):
        split(timed(1), by="time")
