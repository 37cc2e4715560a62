from decimal import Decimal

import numpy as np
import pandas
import polars
import pyarrow
import pytest
import scipy.sparse

import consistent_core as cc
from consistent_bindings import arrays
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import as_ratings
from samples import stars

RATINGS = cc.Ratings.from_dense(stars())
USERS, ITEMS, VALUES = RATINGS.to_triples()
STAMPS = 1_600_000_000 + np.arange(USERS.size)
FULL = np.random.default_rng(0).integers(1, 6, (40, 3))
FRAMES = [pandas.DataFrame, polars.DataFrame, polars.LazyFrame, pyarrow.table]


def cells(ratings):
    return list(zip(*(column.tolist() for column in ratings.to_triples()), strict=True))


@pytest.mark.parametrize(
    "data",
    [
        cells(RATINGS),
        [(1, 1, 5), (1, 1, 4)],
        [("ann", "Alien", 5)],
        [("1", "2", "5")],
        [[999, 50, 5]],
        np.column_stack([USERS, ITEMS, VALUES]),
        np.column_stack([USERS, ITEMS, np.where(VALUES > 1, VALUES, np.nan)]),
        np.column_stack([USERS, ITEMS, VALUES, STAMPS]),
        np.column_stack([USERS, ITEMS]).repeat(2, axis=0),
        [USERS, ITEMS, VALUES],
        np.column_stack([USERS, ITEMS, VALUES, VALUES, STAMPS]),
        [[1, 1, 5, 900_000_000], [1, 2, 3, 900_000_001], [2, 1, 4, 900_000_002]],
    ],
)
def test_triples_are_not_taken_for_a_table(data):
    with pytest.raises(cc.InputError, match="from_triples"):
        as_ratings(data)


@pytest.mark.parametrize(
    "table",
    [
        FULL,
        FULL.T,
        FULL[:3] + 0.5,
        20 * FULL.reshape(-1, 4) - np.arange(30)[:, None] % 13,
        [[5, 3, np.nan], [4, 2, 1]],
    ],
)
def test_a_narrow_table_that_cannot_be_triples_is_read(table):
    assert as_ratings(table).shape == np.shape(table)


@pytest.mark.parametrize(
    "frame",
    [
        pandas.DataFrame(FULL[:4], columns=list("ABC")),
        pandas.DataFrame(20 * FULL, columns=list("ABC")),
        pandas.DataFrame(FULL[:2], index=["ann", "bob"]),
        pandas.DataFrame(stars()[:, :3]),
        polars.DataFrame({"Alien": FULL[:, 0], "Brazil": FULL[:, 1]}),
        polars.DataFrame({"name": ["ann", "bob", "cy"], "Alien": [5, 4, 4], "Brazil": [1, 2, 3]}),
        pyarrow.table({"user": [1, 2, 3], "Alien": [5, 4, 4], "Brazil": [1, 2, 3]}),
    ],
)
def test_a_wide_frame_is_not_taken_for_triples(frame):
    with pytest.raises(cc.InputError, match="from_dense"):
        as_ratings(frame)


@pytest.mark.parametrize("frame", FRAMES)
def test_frames_of_ratings_and_of_events(frame):
    assert cells(as_ratings(frame({"a": USERS, "b": ITEMS, "c": VALUES}))) == cells(RATINGS)
    assert as_ratings(frame({"u": [0, 0, 1], "i": [0, 1, 0], "r": [5, 3, 4]})).shape == (2, 2)
    assert len(cc.fair_scores(frame({"judge": USERS, "entry": ITEMS, "mark": VALUES}))) == len(
        set(ITEMS)
    )
    ids = {"userId": USERS, "movieId": ITEMS}
    assert cells(as_ratings(frame(ids | {"hours": VALUES}))) == cells(RATINGS)
    for more in (
        {},
        {"timestamp": STAMPS},
        {"bought": 0 * VALUES + 1},
        {"x": STAMPS.astype("M8[ms]")},
    ):
        events = as_ratings(frame(ids | more))
        assert events.are_events and events.extremes == (1, 1) and events.times is None
    timed = cc.Ratings.from_frame(
        frame(ids | {"rating": VALUES, "t": STAMPS}), rating=None, time="t"
    )
    assert timed.are_events and (timed.times == STAMPS).all()
    for more in (
        {"t": STAMPS},
        {"t": STAMPS + 0.5},
        {"t": 20240101 + ITEMS % 28},
        {"kind": ["view"] * USERS.size},
        {"a": VALUES, "b": VALUES},
    ):
        with pytest.raises(cc.InputError, match="rating=None"):
            as_ratings(frame(ids | more))
    with pytest.raises(cc.InputError, match="hold the item"):
        as_ratings(frame({"user": USERS, "rating": VALUES}))


@pytest.mark.parametrize("role", ["user", "rating", "time"])
@pytest.mark.parametrize("values", [[1, None, 2], ["1", None, "2"]])
def test_a_null_in_a_dictionary_column_stays_missing(role, values):
    columns = dict.fromkeys(["user", "item", "rating", "time"], (1, 2, 3))
    table = pyarrow.table(columns | {role: pyarrow.array(values).dictionary_encode()})
    with pytest.raises(cc.InputError, match="missing"):
        cc.Ratings.from_frame(table, time="time")


def test_decimal_ids_are_integers():
    ids = pyarrow.array([Decimal(1), Decimal(2**60 + 1)], pyarrow.decimal128(38, 10))
    assert cc.Ratings.from_triples(ids, [1, 1]).user_ids.tolist() == [1, 2**60 + 1]
    with pytest.raises(cc.InputError, match=r"1\.5.*position 1"):
        cc.Ratings.from_triples([Decimal(1), Decimal("1.5")], [1, 1])


def test_padding_never_becomes_ratings():
    full = scipy.sparse.csr_array(FULL[:4, :2])
    holed = scipy.sparse.csr_array(np.array([[5, 1, 2, 3], [4, 0, 0, 1]]))
    for convert in (lambda matrix: matrix.todia(), lambda matrix: matrix.tobsr((2, 2))):
        assert cells(as_ratings(convert(full))) == cells(as_ratings(full))
        with pytest.raises(cc.InputError, match="ratings or padding"):
            as_ratings(convert(holed))


def test_every_kind_of_missing_cell_in_a_table():
    for table in (
        pandas.DataFrame({"a": [5, None], "b": [None, 2]}).astype({"a": "Int64", "b": "Float64"}),
        [[5, pandas.NA], [None, 2]],
        polars.LazyFrame({"a": [5, None], "b": [None, 2]}),
        list(np.ma.masked_equal([[5, 9], [9, 2]], 9)),
    ):
        assert cells(cc.Ratings.from_dense(table)) == [(0, 0, 5), (1, 1, 2)]


def test_a_mask_is_never_ignored():
    masked = np.ma.masked_equal([1, 0], 1)
    for call in (
        lambda: cc.Ratings.from_triples(masked, [1, 2]),
        lambda: cc.Ratings.from_triples([1, 2], [1, 2], masked),
        lambda: arrays.canonicalize([0, 2], [0, 1], masked, 2),
        lambda: arrays.canonicalize([0, 2], masked, [1, 2], 2),
    ):
        with pytest.raises(cc.InputError, match="masked"):
            call()


def test_many_ids_are_found_where_the_default_integer_has_32_bits():
    ids, wanted = Ids(np.arange(500, dtype=np.int32), "user"), np.arange(301, dtype=np.int32)
    assert ids.positions(wanted).tolist() == wanted.tolist()
    assert ids.positions(2 * wanted)[-1] == -1
