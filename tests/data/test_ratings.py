import numpy as np
import pandas
import polars
import pyarrow
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import consistent_core as cc
from consistent_core.data.ratings import as_ratings
from samples import awkward_stars

IDS = [
    st.integers(-2, 2),
    st.integers(2**63 - 3, 2**63 + 1),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 2**64 - 1),
    st.text(max_size=3),
]


def cells(ratings):
    return list(zip(*(column.tolist() for column in ratings.to_triples()), strict=True))


@pytest.mark.parametrize("ids", IDS, ids=["close", "close and huge", "signed", "unsigned", "text"])
@pytest.mark.parametrize("rule", ["last", "mean"])
@given(data=st.data())
def test_triples_come_back_sorted_and_merged(ids, rule, data):
    some = st.sampled_from(data.draw(st.lists(ids, min_size=1, max_size=6)))
    triples = data.draw(st.lists(st.tuples(some, some, st.integers(-3, 3)), min_size=1))
    groups = {}
    for user, item, value in triples:
        groups.setdefault((user, item), []).append(value)
    merge = np.mean if rule == "mean" else lambda values: values[-1]
    ratings = cc.Ratings.from_triples(*zip(*triples, strict=True), duplicates=rule)
    assert cells(ratings) == [(*pair, merge(groups[pair])) for pair in sorted(groups)]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("shape", [(5, 9000), (9000, 5), (300, 300)])
def test_long_and_short_rows_match_scipy(threads, count, shape):
    threads(count)
    rng = np.random.default_rng(0)
    users, items = np.unravel_index(rng.choice(np.prod(shape), 30_000, replace=False), shape)
    values = rng.normal(size=users.size)
    ratings = cc.Ratings.from_triples(users * 10**12, items.astype(np.int16), values)
    codes = [np.unique(ids, return_inverse=True)[1] for ids in (users, items)]
    expected, found = scipy.sparse.csr_array((values, codes)), ratings.to_sparse()
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, part), getattr(expected, part))
    assert_array_equal(ratings.user_ids[ratings.users.positions(users * 10**12)], users * 10**12)
    assert (ratings.users.positions(users * 10**12 + 1) == -1).all()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_every_sparse_format_keeps_its_zeros(layout):
    matrix = scipy.sparse.csr_array(([4.0, 0, 2], ([0, 1, 2], [0, 1, 2])), shape=(4, 3))
    ratings = cc.Ratings.from_sparse(matrix.asformat(layout))
    assert (ratings.shape, cells(ratings)) == ((4, 3), [(0, 0, 4), (1, 1, 0), (2, 2, 2)])


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_frames_by_name_and_by_position(frame):
    expected = [("007", 2, 0.0), ("7", 1, 5.0)]
    columns = {"Rating": [5, 0], "movieId": [1, 2], "userId": ["7", "007"]}
    assert cells(as_ratings(frame(columns))) == expected
    assert cells(cc.Ratings.from_frame(frame(columns), "userId", "movieId", "Rating")) == expected
    assert cells(as_ratings(frame({"a": ["7", "007"], "b": [1, 2], "c": [5, 0]}))) == expected
    assert cells(cc.Ratings.from_frame(frame(columns))) == expected
    with pytest.raises(cc.InputError, match="no column 'user'"):
        cc.Ratings.from_frame(frame(columns), "user")


def test_the_callers_arrays_are_neither_changed_nor_shared():
    matrix = scipy.sparse.csr_array(([1.0, 2], [1, 0], [0, 2]))
    ratings = cc.Ratings.from_sparse(matrix)
    assert matrix.indices.tolist() == [1, 0]
    matrix.data[:] = ratings.to_sparse().data[:] = ratings.to_triples()[2][:] = 9
    assert cells(ratings) == [(0, 0, 2), (0, 1, 1)]


def test_dense_sparse_and_masked_input_agree():
    table = awkward_stars()
    ratings = cc.Ratings.from_dense(table)
    assert ratings.nnz == np.isfinite(table).sum()
    for twin in (ratings.to_sparse(), np.ma.masked_invalid(table), np.asfortranarray(table)):
        assert cells(as_ratings(twin)) == cells(ratings)


@pytest.mark.parametrize(
    ("triples", "message"),
    [
        (([], [], []), "no ratings"),
        (([1, 2], [1], [1, 2]), "same length"),
        ((["a", "b"], [1, 2], [1, np.nan]), "nan.*user 'b', item 2"),
        (([1, 2], [1, 2], [np.inf, 1]), "inf.*user 1"),
        (([1, 2, 2], [1, 5, 5], [1, 2, 3]), "user 2 rated item 5.*duplicates"),
        (([1, "a"], [1, 2], [1, 2]), "mix strings and integers"),
        (([1, None], [1, 2], [1, 2]), "None at position 1"),
        (([1.5], [1], [1]), "1.5"),
        (([10**30], [1], [1]), "64 bits"),
        (([1], [1], ["good"]), "real numbers"),
    ],
)
def test_bad_triples(triples, message):
    with pytest.raises(cc.InputError, match=message):
        cc.Ratings.from_triples(*triples)


def test_bad_matrices():
    with pytest.raises(cc.InputError, match="user 0 rated item 1"):
        cc.Ratings.from_sparse(scipy.sparse.coo_array(([4, 5], ([0, 0], [1, 1]))))
    with pytest.raises(cc.TooLargeError, match="GB"):
        cc.Ratings.from_sparse(scipy.sparse.coo_array(([4], ([0], [0])), shape=(10**15, 10**15)))
    damaged = scipy.sparse.csr_array(np.eye(2))
    damaged.indices[1] = -1
    with pytest.raises(cc.InputError, match="index -1"):
        cc.Ratings.from_sparse(damaged)
    with pytest.raises(cc.InputError, match="two axes"):
        cc.Ratings.from_dense([1, 2, 3])
