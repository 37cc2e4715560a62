"""What the command line says about the files that it reads."""

import shlex
from pathlib import Path

import pytest

from consistent_core.cli.main import main

ROWS = "1,Up,4,900\n1,Jaws,2,901\n2,Up,5,902\n2,Heat,1,903\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("r.csv").write_text("userId,title,rating,timestamp\n" + ROWS)

    def run(line, status=0, **files):
        for name, text in files.items():
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        found = main([*shlex.split(line), "--model", "fill"])
        out, err = capfd.readouterr()
        assert found == status, err
        return out, [line for line in err.splitlines() if not line.startswith("Compiling")]

    return run


def test_one_line_says_what_was_read(run):
    assert run("recommend r.csv")[1][0] == (
        "read 4 ratings from 1 to 5 (rating) by 2 users (userId) of 3 items (title); the times "
        "(timestamp) are unused without --time-column"
    )
    assert run("recommend r.csv --time-column timestamp")[1][0].endswith("times from timestamp")
    assert run("recommend r.csv -q")[1] == []


def test_zeros_and_missing_values_are_mentioned(run):
    assert "most values are 0" in run("recommend z", z="1,7,0\n1,8,0\n2,7,3\n")[1][0]
    assert run("recommend z --missing 0")[1][0].endswith("left out as missing: 2")


def test_ids_that_match_nothing_are_counted(run):
    out, said = run("recommend r.csv --exclude x", x="user,item\n1.0,Heat\n2.0,jaws\n9.0,Up\n")
    assert [row.split(",")[::2] for row in out.split()[1:]] == [["2", "Jaws"]]
    assert "x: user ids that match none in the ratings: 1 of 3" in "\n".join(said)
    assert "such as 'jaws'; ids that differ from one only in case: 1" in "\n".join(said)
    assert "only in case" in run("recommend t", t="ann,a,1\nAnn,b,2\n")[1][1]


@pytest.mark.parametrize("more", ["", "--item-column Name", "--item-column title"])
def test_a_column_option_need_suit_only_one_file(run, more):
    mine = "Date,Name,Year,Rating\n2024-01-01,Up,2009,5\n2024-01-02,Jaws,1975,1\n"
    out, _ = run(f"recommend r.csv --new-ratings mine {more}", mine=mine)
    assert [row.split(",")[::2] for row in out.split()[1:]] == [["newcomer", "Heat"]]


def test_a_column_option_must_suit_some_file(run):
    line = "recommend r.csv --new-ratings mine --item-column film"
    assert "no column 'film'" in run(line, 2, mine="item,rating\nUp,5\n")[1][0]


def test_titles_may_have_their_own_encoding(run):
    (error,) = run("recommend r.csv --names n", 2, n="Heat|Chaleur é\n".encode("cp1252"))[1]
    assert "--names-encoding" in error
    assert "Chaleur é" in run("recommend r.csv --names n --names-encoding cp1252")[0]


def test_the_export_of_a_form(run):
    form = "Timestamp,Your name,Lemon,Plum\n2024/03/01 10:10:00,Ann,4,\n2024/03/02 9:00:00,Bob,5,2"
    assert "--skip-column Timestamp" in run("recommend f --wide", 2, f=form)[1][0]
    _, said = run("recommend f --wide --user-column 'Your name' --skip-column Timestamp")
    assert said[0] == "read 3 ratings from 2 to 5 by 2 users (Your name) of 2 items (columns)"


def test_no_output_goes_into_a_folder_of_parts(run):
    Path("parts").mkdir()
    Path("parts/0").write_text(ROWS)
    assert "overwrite" in run("recommend parts -o parts/1", 2)[1][0]
