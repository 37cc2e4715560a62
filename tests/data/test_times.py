import datetime as dt
import pickle

import numpy as np
import pandas
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import consistent_core as cc
from consistent_core.data.history import with_history
from consistent_core.data.ids import Ids
from consistent_core.data.times import as_times

TEXT = ["2021-03-04 05:06:07", "1969-12-31 00:00:00"]
NANOSECONDS = [1614834367 * 10**9, -86400 * 10**9]
STAMPS = np.array(TEXT, "M8[s]")


def cells(ratings):
    columns = *ratings.to_triples(), *([] if ratings.times is None else [ratings.times])
    return list(zip(*(column.tolist() for column in columns), strict=True))


def timed(*rows, duplicates=None):
    users, items, values, times = zip(*rows, strict=True)
    return cc.Ratings.from_triples(users, items, values, duplicates, times)


@pytest.mark.parametrize(
    "times",
    [
        TEXT,
        STAMPS,
        STAMPS.tolist(),
        [STAMPS[0].item(), dt.date(1969, 12, 31)],
        ["2021-03-04T07:06:07+02:00", " 1969-12-31 00:00:00 UTC"],
        ["20210304T050607", "1969-12-31"],
        ["20210304T060607+01", "19691231T000000Z"],
        list(map(str, NANOSECONDS)),
        pandas.Series(TEXT),
        pandas.Series(STAMPS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        polars.Series(TEXT).str.to_datetime(time_zone="UTC"),
        pyarrow.chunked_array([TEXT]).dictionary_encode(),
    ],
)
def test_every_spelling_of_a_moment_is_one_number(times):
    assert as_times(times).tolist() == NANOSECONDS


def test_nanoseconds_and_distant_years_keep_their_order():
    close = ["2021-03-04 05:06:07.000000001", "2021-03-04 05:06:07.000000002"]
    for times in (close, np.array(close, "M8[ns]"), list(map(pandas.Timestamp, close))):
        assert as_times(times).tolist() == [NANOSECONDS[0] + 1, NANOSECONDS[0] + 2]
    distant = ["0001-01-01", "1969-12-31", "9999-12-31"]
    for times in (distant, np.array(distant, "M8[D]")):
        first, middle, last = as_times(times)
        assert first < middle == NANOSECONDS[1] < 0 < last


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2020-01-02", "03/04/2020"], "position 1.*'03/04/2020'.*day and month are ambiguous"),
        (["2020-01-02", None], "position 1, the time is missing"),
        (pyarrow.array(["5", None]), "position 1, the time is missing"),
        ([1, np.nan], "position 1, the time is missing"),
        (np.array(["2020", "NaT"], "M8[D]"), "position 1, the time is missing"),
        (["5", "2020-01-02"], "not a number"),
        (["2020-01-02 10:00", "2020-01-02 10:00Z"], "time zone"),
        ([True, False], "not bool"),
        ([1, 2, 3], "same length.*3 times"),
    ],
)
def test_bad_times(times, message):
    with pytest.raises(cc.InputError, match=message):
        cc.Ratings.from_triples([1, 2], [1, 2], times=times)


@pytest.mark.parametrize("rule", ["last", "mean", "sum", "count"])
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1))
def test_a_merged_pair_keeps_its_latest_time(rule, rows):
    groups = {}
    for user, item, value, time in rows:
        groups.setdefault((user, item), []).append((time, value))
    expected = []
    for pair, group in sorted(groups.items()):
        values, (time, last) = [value for _, value in group], max(group)
        merged = {"last": last, "mean": np.mean(values), "sum": sum(values), "count": len(values)}
        expected.append((*pair, merged[rule], time))
    assert cells(timed(*rows, duplicates=rule)) == expected


def test_events_are_counted():
    events = cc.Ratings.from_triples(["b", "a", "b"], [7, 8, 7])
    assert events.are_events and cells(events) == [("a", 8, 1), ("b", 7, 2)]
    assert not cc.Ratings.from_triples([1], [1], [1]).are_events
    with pytest.raises(cc.InputError, match="repeated pair"):
        cc.Ratings.from_triples([1, 1], [1, 1], duplicates="raise")


def test_times_go_wherever_their_ratings_go(tmp_path):
    events = cc.Ratings.from_triples([2, 1, 1], [5, 6, 5], times=[2**60 + 1, 2**60, 3])
    cc.Fill().fit(events).save(tmp_path / "model")
    for twin in (
        events.with_values(np.ones(3)),
        events.with_position_ids(),
        pickle.loads(pickle.dumps(events)),
        cc.load(tmp_path / "model").ratings,
    ):
        assert twin.are_events and twin.times.tolist() == [3, 2**60, 2**60 + 1]
    assert cells(events.on_items(Ids(np.array([0, 6]), "item"))) == [(1, 6, 1, 2**60)]


def test_without_leaves_what_the_other_rows_would_give():
    rows = [("a", 1, 5, 10), ("a", 2, 4, 11), ("b", 2, 3, 12), ("b", 3, 2, 13), ("c", 3, 1, 14)]
    ratings = timed(*rows)
    for asked, left in (
        ({"users": "a"}, rows[2:]),
        ({"items": [3, 99]}, rows[:3]),
        ({"users": {"b"}, "items": 1}, [rows[1], rows[4]]),
    ):
        found, expected = ratings.without(**asked), timed(*left)
        assert cells(found) == left
        assert_array_equal(found.user_ids, expected.user_ids)
        assert_array_equal(found.item_ids, expected.item_ids)
    with pytest.raises(cc.InputError, match="cannot match"):
        ratings.without(items="1")
    with pytest.raises(cc.InputError, match="no ratings left"):
        ratings.without(items=[1, 2, 3])


def test_new_ratings_join_the_stored_ones_and_win():
    stored = timed(("a", 1, 5, 10), ("a", 2, 4, 11), ("b", 3, 3, 12))
    new = cc.Ratings.from_triples(["a", "a", "z"], [2, 9, 1], [1, 2, 3])
    expected = [("a", 1, 5, 10), ("a", 2, 1, 13), ("a", 9, 2, 13), ("z", 1, 3, 13)]
    assert cells(with_history(new, stored)) == expected
    assert cells(with_history(timed(("a", 2, 1, 7)), stored)) == [("a", 1, 5, 10), ("a", 2, 1, 11)]
    assert cells(with_history(timed(("z", 2, 1, 7)), new)) == [("z", 1, 3, 6), ("z", 2, 1, 7)]
    assert cells(with_history(timed((1, 2, 1, 7)), stored)) == [(1, 2, 1, 7)]
    with pytest.raises(cc.InputError, match="have no values"):
        with_history(cc.Ratings.from_triples(["a"], [3]), stored)


def test_seconds_cannot_follow_dates():
    with pytest.raises(cc.InputError, match="not in the unit"):
        with_history(timed((1, 2, 5, 1_700_000_000)), timed((1, 1, 5, "2020-01-01")))


def test_new_events_add_to_the_stored_counts():
    events = cc.Ratings.from_triples([1, 1, 1], ["x", "x", "y"])
    joined = with_history(cc.Ratings.from_triples([1], ["x"]), events)
    assert joined.are_events and cells(joined) == [(1, "x", 3), (1, "y", 1)]


def test_new_ratings_without_times_come_after_everybodys():
    stored = cc.Ratings.from_triples([0, 1], [0, 1], times=[10, 50])
    for user in (0, 7):
        assert with_history(cc.Ratings.from_triples([user], [2]), stored).times[-1] == 51
