"""Files without ratings, times, newcomers, and columns that only look like ratings."""

import numpy as np
import pytest

import consistent_core as cc
from consistent_core import InputError, read_ratings

FILMS = cc.Ratings.from_triples(["ann", "newcomer"], ["Up", "Jaws"], [4, 2])


def columns(ratings):
    return [column.tolist() for column in ratings.to_triples()]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ann,up\nbob,up\nann,up\n", {}),
        ("ann up\nbob up\nann up\n", {}),
        ("Clicks\nuser;item\nann;up\nbob;up\nann;up\n", {}),
        ("item_id:token\tuser_id:token\tts:float\nup\tann\t1\nup\tbob\t2\nup\tann\t3\n", {}),
        (",user,item,session_id\n0,ann,up,7\n1,bob,up,8\n2,ann,up,9\n", {}),
        ("who,what\nann,up\nbob,up\nann,up\n", {"header": 1}),
        ("user,item,Purchase\nann,up,1.0\nbob,up,1.0\nann,up,1.0\n", {}),
        ("user,item,category\nann,up,7\nbob,up,7\nann,up,7\n", {}),
        ("user,item,kind\nann,up,view\nbob,up,buy\nann,up,view\n", {"rating": False}),
        ("user,item,kind\nann,up,view\nbob,up,buy\nann,up,view\n", {"skip": "kind"}),
        ("ann,up,2024-01-01\nbob,up,2024-01-02\nann,up,2024-01-03\n", {"time": 2}),
    ],
)
def test_events_are_counted(saved, text, options):
    events = read_ratings(saved(text), **options)
    assert events.are_events
    assert columns(events) == [["ann", "bob"], ["up", "up"], [2, 1]]


def test_likes_may_be_true_and_false(saved):
    assert columns(read_ratings(saved("user,item,liked\n1,2,TRUE\n1,3,false\n")))[2] == [1, 0]


def test_a_title_with_a_number_is_no_rating(saved):
    events = read_ratings(saved("u1,Toy Story 2\nu2,Rocky 3\nu2,The Last of Us 2\n"))
    assert events.item_ids.tolist() == ["Rocky 3", "The Last of Us 2", "Toy Story 2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,what\nann,up\nbob,up\n", "line 1 .*--header"),
        ("V1,V2\nann,up\nbob,up\n", "line 1 .*--header"),
        ("item,rating\nup,4\njaws,3\n", "hold the user"),
        ("7,4.5\n8,3\n", "fractions"),
        ("1,2,881250949\n1,3,881250950\n", "--time-column 2"),
        ("1,2,20240105\n1,3,20241231\n", "--time-column 2"),
        ("".join(f"{k * 7 % 30},{k % 3},{k},4\n" for k in range(12)), "index.*--skip-column 0"),
        ("2024-01-05,7,1,4\n2024-01-05,7,2,5\n", "column 0 looks like times"),
        ("7,2024-01-05\n8,2024-01-06\n", "column 1 looks like times"),
        ("user,Alien,Heat\n1,4,5\n2,4,3\n3,1,2\n", "Alien looks like ratings.*--wide"),
        ("user,100,101\n1,4,5\n2,4,3\n", "line 1 .*--wide"),
        ("[1, 2, 3]\n[1, 3, 4]\n", "format that is not read"),
        (b"\x93NUMPY\1\0", "format that is not read"),
        ("1,2,buy,1\n1,3,play,7\n", "'buy'.*--rating-column"),
        ("0,7,1,4\n1,7,2,5\n2,8,1,3\n", "counts the rows.*--skip-column 0"),
        ("0,1,2\n7,1,4\n7,2,5\n", "line 1 .*--header"),
        ("3,4,5,99,1\n2,99,3,99,2\n", "--wide"),
        ("0 4 6 14 17\n1 5 6\n2 11 13 18 22 23\n3 2 9 18\n", "not a table"),
        ("user\titems\nu1\ta,b,c\nu2\ta\nu3\t[4, 5]\n", "not a table"),
        ("7 1 2 3 4 5 6\n9 2 4 6 8 1 3\n4 9 8 7 6 5 4\n", "not a table"),
        ("1:\n7,2,2005-02-11\n8,3,2005-03-11\n", "not a table"),
    ],
)
def test_doubtful_layouts_ask(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(text))


def test_repeats_of_different_measures_are_not_to_be_merged(saved):
    text = "user,item,rating,what\na,x,9,taste\na,x,40,looks\nb,x,8,taste\nb,x,35,looks\n"
    with pytest.raises(InputError, match="repeated pair") as error:
        read_ratings(saved(text))
    assert "what" in error.value.__notes__[0]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize(
    "times",
    [
        ["5", "70000", "6000000000"],
        ["5", "5.5", "6"],
        ["2024-01-31", "2024-02-01 09:00:00", "2024-02-01T10:00:00"],
        ["31/01/2024", "01/02/2024 09:00", "1/2/2024 10:00"],
        ["31.01.24", "01.02.24", "02.02.24"],
        ["1/31/2024 11:00 PM", "2/1/2024 12:30 AM", "2/1/2024 1:00 PM"],
        ["2024/03/01 10:10:00 AM GMT+3", "2024/03/01 9:10:00 AM GMT+1", "2024/3/2"],
        ["31-Dec-2023", "Jan 5 2024", "1 February 2024"],
    ],
)
def test_times_keep_their_order(saved, times):
    rows = "".join(f"ann,{item},4,{time}\n" for item, time in zip("cab", times, strict=True))
    path = saved("user,item,rating,when\n" + rows)
    assert np.argsort(read_ratings(path, time="when").times).tolist() == [2, 0, 1]
    assert read_ratings(path).times is None


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3 .*day from the month"),
        (["13/01/2024", "01/13/2024"], "day from the month"),
        (["2024-01-01", ""], "line 3 .*missing"),
        (["2024-01-01", "2024-02-30"], "line 3 "),
        (["2024-01-01", "soon"], "line 3 .*'soon'"),
    ],
)
def test_bad_times(saved, times, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved("user,item,t\na,x,{}\nb,x,{}\n".format(*times)), time="t")


@pytest.mark.parametrize(
    "text",
    [
        "item,rating\nUp,5\nJaws,1\n",
        "Name,Year,Letterboxd URI,Rating\nUp,2009,https://x/1,5\nJaws,1975,https://x/2,1\n",
        "title,year,Your Rating\nUp,2009,5\nJaws,1975,1\n",
        "Date,Name,Year,Rating\n2024-01-01,Up,2009,5\n2024-01-02,Jaws,1975,1\n",
    ],
)
def test_one_newcomer_takes_an_id_that_nobody_has(saved, text):
    new = read_ratings(saved(text), like=FILMS, new_users=True)
    assert columns(new) == [["newcomer+"] * 2, ["Jaws", "Up"], [1, 5]]


def test_newcomers_with_an_unusual_header_stay_apart(saved):
    new = read_ratings(saved("diner,item,rating\nx,Up,5\ny,Jaws,1\n"), like=FILMS, new_users=True)
    assert new.user_ids.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "text",
    [
        "Up,5\nJaws,1\n",
        "item,rating,diner\nUp,5,x\nJaws,1,y\n",
        "id,item,rating\n1,Up,5\n2,Jaws,1\n",
    ],
)
def test_a_doubtful_newcomer_asks(saved, text):
    with pytest.raises(InputError, match="cannot tell"):
        read_ratings(saved(text), like=FILMS, new_users=True)


def test_matching_ids_keeps_times_and_counts(saved):
    like = cc.Ratings.from_triples([1], [2], [3])
    test = read_ratings(saved("user,item,t\n1,2,5\n1.0,2,9\n"), time="t", like=like)
    assert (columns(test), test.times.tolist(), test.are_events) == ([[1], [2], [2]], [9], True)


def test_an_array_of_triples_is_not_taken_for_a_table(tmp_path):
    np.savez(path := tmp_path / "a.npz", [[1, 2, 5], [1, 3, 4], [2, 2, 3]])
    with pytest.raises(InputError, match=r"user, item and rating.*--wide"):
        read_ratings(path)
    assert read_ratings(path, wide=True).nnz == 9
