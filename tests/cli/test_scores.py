import io
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.cli.main import main

MANUAL = Path(__file__).parents[2] / "docs" / "judges.md"
BY_ENTRY = "Ann,Bob,Cy,Dee\nRocket,9,8,,7\nOwl,6,,5,7\nFern,,4,3,7\nKite,8,7,6,\nMoss,5,3,,7\n"
CRITERIA = "Ann,A,Tech,40\nAnn,A,Pitch,9\nAnn,B,Tech,35\nAnn,B,Pitch,7\nBob,A,Tech,42\n"
CRITERIA += "Bob,A,Pitch,9\nBob,B,Tech,36\n"
MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs `scores` on a file with this text. Gives the output as a frame, and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(text, options="", status=0):
        Path("marks.csv").write_text(text, encoding="utf-8")
        found = main(["scores", "marks.csv", *shlex.split(options)])
        out, err = capfd.readouterr()
        assert found == status, err
        return pandas.read_csv(io.StringIO(out)) if out else None, err

    return run


def contest():
    rng = np.random.default_rng(0)
    names = [MARKUP, "=1+1", *"abcdefghij"]
    pairs = [(f"j{j}", k) for k in range(12) for j in rng.choice(6, 4, replace=False)]
    frame = pandas.DataFrame({"Team": [names[k] for _, k in pairs], "Judge": [j for j, _ in pairs]})
    frame["Home"], frame["Class"] = rng.random(48) < 0.3, np.repeat(["junior", "senior"], 24)
    level = 5 + rng.normal(size=12).repeat(4) + 2 * frame.Home
    frame["Tech"] = (10 * (level + rng.normal(0, 0.5, 48))).round()
    frame["Pitch"] = (level + rng.normal(0, 0.5, 48)).round().drop(5)
    return frame


FULL = "--criteria Tech,pitch --weights tech=2 --category-column Class --bias-column Home --top 2"


def library(**options):
    more = {"weights": {"Tech": 2}, "category": "Class", "bias": "Home", "top": 2}
    return cc.fair_scores(contest(), criteria=["Tech", "Pitch"], **more, **options)


@pytest.mark.parametrize("exact", [False, True])
def test_the_command_equals_the_library(run, exact):
    table, err = run(contest().to_csv(index=False), FULL + " --judges j.csv" + " --exact" * exact)
    expected = library(pool_levels=not exact)
    assert list(table) == list(expected.columns)
    for name in ("score", "rank_high", "chance_of_top", "score_Pitch"):
        assert_allclose(table[name], expected[name])
    assert_allclose(pandas.read_csv("j.csv").bias_effect.dropna(), expected.biases().effect[1:])
    assert "by 6 judges (Judge) of 12 entries (Team)" in err
    assert "more than chance explains" in err


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Wine,Taster,Score", ""),
        ("Bottle,Judge,Points", ""),
        ("Project,Who,Score", ""),
        ("x,y,z", "--judge-column y"),
        ("x,y,z", "--entry-column 0"),
        ("x,y,z", "--user-column y --item-column x"),
    ],
)
def test_entries_may_come_first(run, header, options):
    table, err = run(header + "\nP1,Ann,9\nP2,Ann,6\nP1,Bob,8\nP2,Bob,4\n", options)
    assert table.entry.tolist() == ["P1", "P2"]
    assert "judges ({1}) of 2 entries ({0})".format(*header.split(",")) in err


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Entry," + BY_ENTRY, ""),
        ("Team name," + BY_ENTRY, ""),
        ("," + BY_ENTRY, "--entry-column 0"),
        ("Judge,Judge 1,Judge 2,Judge 3,Judge 4" + BY_ENTRY[14:], ""),
        (",Judge 1,Judge 2,Judge 3,Judge 4" + BY_ENTRY[14:], ""),
        (pandas.read_csv(io.StringIO(BY_ENTRY)).T.to_csv(index_label="Taster"), ""),
    ],
)
def test_a_wide_sheet_may_lie_either_way(run, text, options):
    table, err = run(text, "--wide " + options)
    assert table.entry.tolist()[:2] == ["Rocket", "Kite"]
    assert re.search(r"by 4 judges .* of 5 entries", err)
    assert "tells nothing" in err


def test_a_wide_sheet_may_have_categories(run):
    text = "Wine,Colour,Ann,Bob\n1,red,4,5\n2,white,9,8\n3,red,6,6\n4,white,,\n"
    table, _ = run(text, "--wide --category-column Colour")
    assert table[["entry", "rank", "category"]].to_numpy().tolist() == [
        [3, 1, "red"],
        [1, 2, "red"],
        [2, 1, "white"],
    ]


def test_a_form_export_is_read(run):
    rows = "".join(f"2024/03/0{k} 10:10:00,Judge {k},{k + 1},{k}\n" for k in (1, 2, 3))
    text, options = "Timestamp,Your name,Lemon,Plum\n" + rows, "--wide --skip-column Timestamp"
    assert "--judge-column 'Your name'" in run(text, options, status=2)[1]
    assert run(text, options + " --judge-column 'Your name'")[0].entry.tolist() == ["Lemon", "Plum"]


@pytest.mark.parametrize(
    ("name", "options"),
    [("Criterion", ""), ("Criterion", "--duplicates mean"), ("Part", "--criteria Part")],
)
def test_a_missing_criterion_does_not_win(run, name, options):
    table, _ = run(f"Judge,Team,{name},Score\n" + CRITERIA, options)
    assert table.entry.tolist() == ["A", "B"]
    assert (table.score_Tech > 35).all() and (table.score_Pitch < 10).all()


def test_unlinked_panels_are_warned_of_even_when_quiet(run):
    _, err = run("judge,entry,mark\na,1,5\na,2,6\nb,3,5\nb,4,7\n", "--quiet")
    assert err.count("warning: The panels are unlinked") == 1 and "note:" not in err


def test_titles_keep_their_place(run):
    Path("names.csv").write_text("item,title\nRocket,To the moon\n")
    table, _ = run("Entry," + BY_ENTRY, "--wide --names names.csv --report r.html")
    assert list(table)[6:9] == ["group", "title", "raw_rank"]
    assert "To the moon" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y,Score\na,b,1\nc,b,2\n", "", "give --judge-column and --entry-column"),
        ("," + BY_ENTRY, "--wide", "--judge-column 0 if each row is a judge"),
        ("Entry," + BY_ENTRY, "", "--wide"),
        ("Entry,Ann,Bob\nx,4,5\ny,3,5\n", "", "give --wide if so"),
        ("Entry," + BY_ENTRY.replace("4,3", "77,3"), "--wide", "77"),
        ("Entry," + BY_ENTRY, "--wide --criteria Ann,Bob", "cannot go with --wide"),
        ("Judge,Team,Part,Score\n" + CRITERIA, "", "--criteria"),
        ("Judge,Team,Criterion,Score\n" + CRITERIA, "--weights Tech=1,tech=2", "two weights"),
        ("Judge,Team,Criterion,Score\n" + CRITERIA, "--weights Tech", "NAME=NUMBER"),
        ("Judge,Team,Criterion,Score\n" + CRITERIA, "--weights Style=2", "'Style' has a weight"),
        (contest().to_csv(index=False), "", "--criteria A,B"),
        (contest().replace({"Pitch": {4: 44}}).to_csv(index=False), FULL, "under Pitch, 44"),
        (contest().to_csv(index=False), "--criteria Tech,Tech", "named twice"),
        ("Entry," + BY_ENTRY, "--wide --report marks.csv", "overwrite an input"),
    ],
)
def test_what_is_unclear_is_asked(run, text, options, message):
    table, err = run(text, options, status=2)
    assert table is None and message in err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        assert not {"src", "href"} & dict(attributes).keys()
        self.tags.append(tag)

    def handle_data(self, text):
        if self.tags and self.tags[-1] != "style":
            self.texts.append(text)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pandas' own use of Calamine
def test_the_report_and_the_workbook_keep_names_as_text(run):
    run(contest().to_csv(index=False), FULL + " --report r.html -o r.xlsx")
    page, expected = Page("r.html"), library()
    assert MARKUP in page.texts and "script" not in page.tags
    assert page.tags.count("circle") == 12
    assert f"{expected.score[0]:.2f}" in page.texts
    assert not re.search(r"\d\.\d{4}|\bnan\b", " ".join(page.texts))
    book = pandas.read_excel("r.xlsx", None, engine="calamine")
    assert list(book) == ["Ranking", "Corrections", "Judges", "Surprising marks", "Bias", "Notes"]
    assert book["Ranking"].entry.tolist() == expected.entry.tolist()
    assert book["Ranking"].score.tolist() == expected.score.round(2).tolist()
    leniency, marks = book["Judges"].set_index("judge").leniency, book["Corrections"]
    assert_allclose(marks.correction, -leniency[marks.judge])
    assert_allclose(marks.corrected_mark, marks.mark + marks.correction, atol=0.011)


@pytest.mark.parametrize("options", ["", "--exact", "--consistency unit", "--consistency order"])
@pytest.mark.parametrize("rows", ["a,x,5", "a,x,5\na,y,7", "a,x,5\nb,x,7", "a,x,5\nb,x,5\nb,y,5"])
def test_a_degenerate_contest_has_a_report(run, rows, options):
    table, _ = run(f"judge,entry,mark\n{rows}\n", f"{options} --top 1 --report r.html")
    assert table["rank"][0] == 1
    assert not re.search(r"\b(nan|inf)\b", " ".join(Page("r.html").texts))


def test_a_long_report_says_what_it_leaves_out(run, monkeypatch):
    for name, most in [("_MOST_ROWS", 10), ("_MOST_MARKS", 9)]:
        monkeypatch.setattr(f"consistent_core.judges.report.{name}", most)
    run(contest().to_csv(index=False), "--rating-column Tech --report r.html")
    text = " ".join(Page("r.html").texts)
    assert "shows 10 of the 12 entries" in text and "the 2 entries that moved most" in text


def test_the_manuals_commands_run_on_its_sheet(run):
    manual = MANUAL.read_text(encoding="utf-8")
    examples = re.findall(r"```csv\n(.*?)```.*?core scores marks.csv(.*?)\n", manual, re.DOTALL)
    assert len(examples) == 2
    for sheet, options in examples:
        assert "judges (" in run(sheet, options)[1]


def test_a_column_headed_judge_is_not_ranked_unasked(run):
    text = "User,Judge,Score\nP1,Ann,9\nP2,Ann,6\nP1,Bob,8\nP2,Bob,4\n"
    assert "--judge-column" in run(text, status=2)[1]
    assert run(text, "--judge-column Judge")[0].entry.tolist() == ["P1", "P2"]


def test_places_are_not_taken_for_marks(run):
    text = "Judge,Entry,Place\nAnn,x,1\nAnn,y,2\n"
    assert "seems to hold places" in run(text, status=2)[1]
    assert run(text, "--rating-column Place")[0].entry.tolist() == ["y", "x"]


@pytest.mark.parametrize("name", ["ID", "Team No", "Year"])
def test_a_column_of_labels_is_no_judge(run, name):
    text = f"{name},Entry,Ann,Bob\n11,x,5,4\n12,y,6,7\n"
    assert f"--skip-column {shlex.quote(name)}" in run(text, "--wide --entry-column Entry", 2)[1]
