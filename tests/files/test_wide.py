"""Tables with a row for each user and a column for each item."""

import numpy as np
import pytest

from consistent_core import InputError
from consistent_core.files.ratings import read_ratings

TABLE = "judge,pie,tart\nann,4,\nbob,0,3.5\n"


def check(ratings, items=("pie", "tart")):
    assert ratings.user_ids.tolist() == ["ann", "bob"]
    assert ratings.item_ids.tolist() == list(items)
    assert ratings.to_triples()[2].tolist() == [4, 0, 3.5]


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "Bake-off 2024,,\n\n,pie,tart\nann,4\n,,\nbob,0,3.5\n",
        "Judge;pie;tart\r\nann;4,0;NA\r\nbob;0;3,5\r\n",
        "tart\tpie\tjudge\n\t4\tann\n3.5\t0\tbob\n",
        "judge pie tart \nann   4   - \nbob   0   3.5\ncy\n",
        "No.,judge,pie,tart\n1,ann,4,\n2,bob,0,3.5\n",
        ",name,pie,tart\n0,ann,4,\n1,bob,0,3.5\n",
        '"pie" "tart"\n"ann" 4 NA\n"bob" 0 3.5E0\n',
        "name,pie,flan,tart,\nann,4,,-,\ncy,,,,\nbob,0,,3.5,\n",
    ],
)
def test_every_spelling_reads_alike(saved, text):
    check(read_ratings(saved(text), wide=True))


def test_items_may_be_numbers(saved):
    check(read_ratings(saved("judge,1,2\nann,4,\nbob,0,3.5\n"), wide=True), [1, 2])
    check(read_ratings(saved("who,101,102\nann,4,\nbob,0,3.5\n"), wide=True), [101, 102])
    check(read_ratings(saved("ann,4,\nbob,0,3.5\n"), wide=True, header=0), [1, 2])


def test_the_user_column_can_be_chosen(saved):
    check(read_ratings(saved("pie,who,tart\n4,ann,\n0,bob,3.5\n"), wide=True, user="who"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "cy,1,good\n", "line 4 .*'good'"),
        (TABLE + ",1,2\n", "line 4 .*user id is missing"),
        (TABLE + "cy,1,2,3\n", "line 4 .*4 cells"),
        (TABLE + "ann,1,2\n", "--user-column none.*--duplicates"),
        ("pie,tart\n4.5,3\n2,1\n", "looks like ratings"),
        (TABLE + "Total,4,3.5\n", "line 4 .*totals"),
        ("judge,pie,Average\nann,4,4\n", "column 'Average'"),
        ("judge,pie,Total score\nann,4,4\n", "column 'Total score'"),
        ("judge,pie,All\nann,4,4\n", "column 'All'"),
        (",rating,rating\nfilm,7,8\nann,4,4\n", "one name.*--header"),
        ("movieId,ann,bob\nUp,4,1\n", "movieId seems to name items"),
        ("judge,pie,Rank\nann,4,1\n", "column 'Rank'"),
        (
            "Table,judge,pie\n" + "".join(f"{k},j{k},4\n" for k in range(1, 8)),
            "--skip-column Table",
        ),
        ("judge,pie,,tart\nann,1,2,3\n", "column 3 .*no name"),
        ("ann,4,5\nbob,0,3.5\n", "line 1 .*--header"),
        ("ann,4,,\nbob,0,3.5,2\n", "line 1 .*--header"),
        ("judge,pie,tart\nann,,\n", "no ratings"),
        ("userId,movieId,rating\n1,10,3\n2,20,5\n", "line 1 .*--wide"),
        ("judge pie tart\nann   4   5\nbob       3\n", "line 3 .*which is blank"),
    ],
)
def test_no_cell_is_dropped_or_misread(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(text), wide=True)


def test_a_judge_may_be_called_total(saved):
    assert "Total" in read_ratings(saved(TABLE + "Total,1,2\n"), wide=True, header=1).user_ids


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
@pytest.mark.parametrize("index_name", [None, "user"])
def test_a_pivot_table_of_pandas(tmp_path, save, index_name):
    pandas = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    table = np.where(rng.random((20, 300)) < 0.6, rng.normal(size=(20, 300)), np.nan)
    index = pandas.Index([f"u{k:02}" for k in range(20)], name=index_name)
    getattr(pandas.DataFrame(table, index, map(str, range(300))), save)(tmp_path / "table")
    ratings = read_ratings(tmp_path / "table", wide=True)
    np.testing.assert_array_equal(ratings.to_sparse().toarray(), np.nan_to_num(table))
