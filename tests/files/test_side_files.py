"""Second files, whose ids mean what they mean in the ratings."""

import numpy as np
import pytest
import scipy.sparse

import consistent_core as cc
from consistent_core.files.ratings import read_ratings
from consistent_core.files.side_files import read_graph, read_ids, read_names, read_pairs

pytestmark = pytest.mark.usefixtures("any_size")

NUMBERED = cc.Ratings.from_triples([1, 1, 7, 8], [10, 20, 10, 30], [4, 2, 5, 1])
NAMED = cc.Ratings.from_triples(
    ["007", "7", "Ann Lee", "Jos\xe9"], ["10", "Alien", "Alien, The", "10"], [4, 2, 5, 1]
)


def test_test_ratings_match_integer_ids_beside_text(saved):
    test = read_ratings(saved("7,20,3\n007,20,4\nabc,x,5\n"), like=NUMBERED)
    users, items, values = test.to_triples()
    known = (NUMBERED.users.positions(users) >= 0) & (NUMBERED.items.positions(items) >= 0)
    assert (users[known].tolist(), items[known].tolist(), values[known].tolist()) == (
        [7],
        [20],
        [3],
    )
    assert test.shape == (3, 2)
    assert cc.evaluate(cc.Fill().fit(NUMBERED), test).fallbacks == 2


def test_test_ratings_match_text_ids(saved):
    test = read_ratings(saved("7,9,3\n7,10,4\n"), like=NAMED)
    assert [part.tolist() for part in test.to_triples()] == [["7", "7"], ["10", "9"], [4, 3]]
    assert read_ratings(saved("Jose\u0301,10,4\n"), like=NAMED).user_ids.tolist() == ["Jos\xe9"]


def test_new_users_stay_as_typed(saved):
    new = read_ratings(saved("007,10,3\nme,20,4\nme,x,5\n"), like=NUMBERED, new_users=True)
    served = cc.Fill().fit(NUMBERED).fold_in(new)
    assert served.recommend(n=1).user.tolist() == ["007", "me"]
    assert served.ignored_ratings == 1


@pytest.mark.parametrize(
    "text",
    [
        "abc,x\n7,20\n1,010\n7,20\n",
        "To predict\n\nuser,item\nabc,x\n7,20\n1,010\n7,20\n",
        "To predict\nabc x\n7 20\n1 010\n7 20\n",
        "n;movieId;userId\n1;x;abc\n2;20;7\n3;010;1\n4;20;7\n",
        "who,what,how\nabc,x,3\n7,20,3\n1,010,3\n7,20,3\n",
        "abc::x::3::9\n7::20::3::9\n1::010::3::9\n7::20::3::9\n",
    ],
)
def test_pairs_keep_their_order_and_spelling(saved, text):
    pairs = read_pairs(saved(text), NUMBERED)
    assert pairs.users.typed.tolist() == ["abc", "7", "1", "7"]
    assert pairs.items.typed.tolist() == ["x", "20", "010", "20"]
    statuses = cc.Fill().fit(NUMBERED).explain(pairs.users.ids, pairs.items.ids).status
    assert statuses.tolist() == ["unknown user and item", "linked", "unknown item", "linked"]


def test_pairs_need_both_ids(saved):
    with pytest.raises(cc.InputError, match=r"line 2 .*item id is missing"):
        read_pairs(saved("1,10\n7\n8,10\n"), NUMBERED)
    with pytest.raises(cc.InputError, match="at least 2 columns"):
        read_pairs(saved("1\n7\n"), NUMBERED)


@pytest.mark.parametrize(
    ("text", "ids", "expected"),
    [
        ("7\n\n1\n7", NUMBERED.users, [7, 1, 7]),
        ("userId\r\n7\r\n99\r\n", NUMBERED.users, [7, 99]),
        ("7,Ann\n1,Bob\n", NUMBERED.users, [7, 1]),
        ("98,Ann\n99,Bob\n", NUMBERED.users, [98, 99]),
        ("name;id\nAnn;7\n", NUMBERED.users, [7]),
        ("user,item\n1,20\n", NUMBERED.items, [20]),
        (",0\n0,8\n1,7\n", NUMBERED.users, [8, 7]),
        ("7.0\n7\n", NUMBERED.users, [7, 7]),
        ("7.0\n", NAMED.users, ["7"]),
        ("7\n", NAMED.users, ["7"]),
        ("zed\ncustomer\n007\n", NAMED.users, ["zed", "customer", "007"]),
        ("new user\nAnn Lee \n", NAMED.users, ["new user", "Ann Lee"]),
        ("Alien, The\nAlien\n", NAMED.items, ["Alien, The", "Alien"]),
        ('item\n"Alien, The"\n', NAMED.items, ["Alien, The"]),
    ],
)
def test_lists_of_ids(saved, text, ids, expected):
    assert read_ids(saved(text), ids).ids.tolist() == expected


def test_listed_users_come_back_as_typed(saved):
    users = read_ids(saved("abc\n7\n007\n"), NUMBERED.users)
    top = cc.Fill().fit(NUMBERED).recommend(users.ids, n=1)
    assert users.as_typed(top.user).tolist() == ["abc", "7", "007"]
    assert top.unknown_users == 2


@pytest.mark.parametrize(("text", "message"), [("1,7,8\n", "line of its own"), ("\n", "no rows")])
def test_bad_lists(saved, text, message):
    with pytest.raises(cc.InputError, match=message):
        read_ids(saved(text), NUMBERED.users)


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n10,"Misérables, Les",A|B\n20,1984,A|B\n99,Other,A|B\n',
        'year,name,id\n1995,"Misérables, Les",10\n1956,1984,20\n',
        'book_id,isbn,original_title,title\n10,1,x,"Misérables, Les"\n20,2,y,1984\n',
        "10,1995,Misérables, Les\n20,1956,1984\n99,NULL,Up\n",
        "10|Misérables, Les|01-Jan-1995||0|1\n20|1984||x|1|0\n",
        '10::Misérables, Les::A|B\n20::1984::A|B\n99::"Great" Cats::A\n',
        "x\tNo number\n10\tMisérables, Les\n20\t1984\n30\t\n",
    ],
)
def test_names(saved, text):
    names = read_names(saved(text.encode("cp1252")), NUMBERED.items, "cp1252")
    assert names(np.array([20, 10, 30, 5])).tolist() == ["1984", "Misérables, Les", "", ""]


@pytest.mark.parametrize(
    ("text", "message"), [("5,Up\n", "no id .* item 10"), ("10,Up\n10,Down\n", "another title")]
)
def test_bad_names(saved, text, message):
    with pytest.raises(cc.InputError, match=message):
        read_names(saved(text), NUMBERED.items)


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("1 7\n7 8\n", [1, 1]),
        ("source,target\n1,7\n7,8\n", [1, 1]),
        ("1;7;0,5\n7;8;2\n", [0.5, 2]),
        ("a,b,w\n1,7,0.5\n7,8,2\n", [0.5, 2]),
        ("from,to,time,weight\n1,7,99,0.5\n7,8,99,2\n", [0.5, 2]),
    ],
)
def test_graphs(saved, text, weights):
    edges = read_graph(saved(text), NUMBERED.users)
    assert [part.tolist() for part in edges] == [[1, 7], [7, 8], weights]


def test_a_bad_weight(saved):
    with pytest.raises(cc.InputError, match=r"line 2 .*weight 'x'"):
        read_graph(saved("1,7,1\n7,8,x\n"), NUMBERED.users)


def test_a_matrix_as_a_graph(tmp_path):
    path = tmp_path / "graph.npz"
    scipy.sparse.save_npz(path, scipy.sparse.coo_array(([0.5], ([7], [1])), shape=(9, 9)))
    assert [part.tolist() for part in read_graph(path, NUMBERED.users)] == [[7], [1], [0.5]]
    assert [part.tolist() for part in read_graph(path, NAMED.users)] == [["7"], ["1"], [0.5]]
    scipy.sparse.save_npz(path, scipy.sparse.coo_array((2, 3)))
    with pytest.raises(cc.InputError, match="square"):
        read_graph(path, NUMBERED.users)


def test_real_side_files(data):
    ratings = read_ratings(data / "ml-100k" / "u1.test")
    titles = read_names(data / "ml-100k" / "u.item", ratings.items, "cp1252")
    assert titles([543]).tolist() == ["Misérables, Les (1995)"]
    assert all(titles(ratings.item_ids))
    titles = read_names(data / "ml-latest-small" / "movies.csv", ratings.items)
    assert titles([11]).tolist() == ["American President, The (1995)"]
    assert read_pairs(data / "ml-100k" / "u1.test", ratings).users.ids.size == 20_000
    assert read_graph(data / "filmtrust" / "trust.txt", ratings.users)[2].sum() == 1853
    assert read_graph(data / "douban" / "W_users.npz", ratings.users)[2].size == 2690
