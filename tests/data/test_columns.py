"""The rules for the roles of columns."""

import pytest

from consistent_core.data.columns import find_roles, is_time_name


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("who,what,how", "who,what,how"),
        ("item_id:token,user_id:token,rating:float", "user_id:token,item_id:token,rating:float"),
        ("title,parent_asin,user_id,rating", "user_id,parent_asin,rating"),
        ("review_id,user_id,business_id,stars,text", "user_id,business_id,stars"),
        ("user,item,play_time,created_at", "user,item,play_time"),
        (",0,1,2", "0,1,2"),
        ("who,what", "who,what"),
        ("who,what,timestamp", "who,what"),
        ("Unnamed: 0,user,item,session_id", "user,item"),
    ],
)
def test_roles(names, expected):
    names = names.split(",")
    found, unclear = find_roles(names, {})
    assert not unclear
    assert ",".join(names[found[r]] for r in ("user", "item", "rating") if r in found) == expected


@pytest.mark.parametrize(
    ("names", "role"),
    [
        ("item,rating", "user"),
        ("who,score,stars", "item"),
        ("movieId,title,rating", "user"),
        ("user,item,taste,looks", "rating"),
        ("a,b,c,d", "user"),
        (",pie,tart", "user"),
    ],
)
def test_unclear_roles(names, role):
    assert role in find_roles(names.split(","), {})[1]


def test_a_moment_is_not_a_duration():
    assert all(map(is_time_name, ["unixReviewTime", "Date Rated", "rated_at", "timestamp:float"]))
    assert not any(map(is_time_name, ["playtime", "watch_time", "candidate", "format"]))
