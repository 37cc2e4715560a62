"""JSON Lines, workbooks, ZIP archives, folders of parts, and what pandas puts in Parquet."""

import gzip
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from consistent_core import InputError, Table, TooLargeError, read_ratings
from consistent_core.files.writing import write_tables, write_workbook

CLEAN = [[1, 1, 2], ["007", "up", "up"], [3.5, 4, 2]]
FRAME = pandas.DataFrame(dict(zip(["user", "item", "rating"], CLEAN, strict=True)))
TEXT = FRAME.to_csv(index=False)


def read(path, **options):
    return [column.tolist() for column in read_ratings(path, **options).to_triples()]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def test_json_lines(saved):
    records = [
        {"overall": value, "title": "x", "asin": item, "tags": [{"a": 1}], "reviewerID": user}
        for user, item, value in zip(*CLEAN, strict=True)
    ]
    text = "\n\n".join(map(json.dumps, records))
    assert read(saved(text)) == read(saved(gzip.compress(text.encode("utf-8-sig")))) == CLEAN
    for last, message in [
        ('{"asin": "up", "reviewerID": 3}', "line 6 .*missing"),
        ('{"asin": "up", "reviewerID": "x", "overall": 1}', "line 6 .*'reviewerID'"),
        ('{"asin": "up", "review', "line 6 .*JSON Lines"),
    ]:
        with pytest.raises(InputError, match=message):
            read(saved(f"{text}\n{last}"))


def test_a_workbook_follows_the_rules_of_text(tmp_path):
    rows = [["Survey"], [], list(FRAME), *zip(*CLEAN, strict=True)]
    assert read(workbook(tmp_path / "a", Marks=rows, Empty=[])) == CLEAN
    path = workbook(tmp_path / "b", Notes=[["hello"]], Marks=rows, Bad=[*rows, [3, "up", "x"]])
    assert read(path, sheet="marks") == CLEAN
    for sheet, message in [
        (None, "'Notes', 'Marks'.*--sheet"),
        ("x", "--sheet"),
        ("Bad", "line 7"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, sheet=sheet)


def test_one_far_cell_is_refused_before_room_is_made(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "far") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(TooLargeError):
        read(tmp_path / "far")


def test_text_in_a_workbook_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "http://a.b", "<r><t>x</t></r>"]
    table = Table({"a": np.array(texts, object), "b": np.array([1.5, np.nan, 2, 3, 4])})
    write_workbook({"One": table, "Two": Table({"id": np.array([2**60])})}, tmp_path / "o.xlsx")
    book = CalamineWorkbook.from_path(str(tmp_path / "o.xlsx"))
    _, *rows = book.get_sheet_by_name("One", load_merged_cells=False).to_python()
    assert rows == list(map(list, zip(texts, [1.5, "", 2, 3, 4], strict=True)))
    assert book.get_sheet_by_name("Two", load_merged_cells=False).to_python() == [
        ["id"],
        [str(2**60)],
    ]
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "o.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_written_workbook_reads_back(tmp_path):
    table = Table({name: FRAME[name].to_numpy() for name in FRAME})
    write_tables([table], tmp_path / "o.xlsx")
    assert read(tmp_path / "o.xlsx") == CLEAN


@pytest.mark.parametrize("content", [TEXT, FRAME.to_parquet()], ids=["text", "parquet"])
def test_a_zip_of_one_table(tmp_path, content):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ["set/", "set/ratings", "__MACOSX/set/._ratings", "set/README.txt"]:
            archive.writestr(name, content)
    assert read(path) == CLEAN
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("set/movies.csv", "")
    with pytest.raises(InputError, match=r"'set/ratings', 'set/movies\.csv'"):
        read(path)


@pytest.mark.parametrize(
    "parts",
    [
        ["user,item,rating\n", "user,item,rating\n1,007,3.5\n1,up,4", "user,item,rating\n2,up,2\n"],
        ["user,item,rating\n1,007,3.5\n", "1,up,4\n2,up,2\n"],
        ["1,007,3.5\n", "", "1,up,4\n2,up,2\n"],
    ],
)
def test_a_folder_of_text(saved, tmp_path, parts):
    saved("x", "_SUCCESS")
    for number, text in enumerate(parts):
        saved(text, f"part-{number + 9}.csv")
    assert read(tmp_path) == CLEAN
    saved("3,up,1\n3,x,bad\n", "part-100.csv")
    with pytest.raises(InputError, match=r"part-100\.csv, line 2"):
        read(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"ratings.csv": TEXT, "movies.csv": "item,title\nup,Up\n"},
        {"part-0": TEXT, "part-1": "item,user,rating\n7,8,3\n"},
        {"u.base": "1,2,3\n", "u.test": "1,3,3\n"},
        {"part-0": TEXT, "part-1": FRAME.to_parquet()},
    ],
)
def test_different_tables_are_not_joined(saved, tmp_path, files):
    for name, content in files.items():
        saved(content, name)
    with pytest.raises(InputError, match="not parts of one table"):
        read(tmp_path)


@pytest.mark.parametrize("key", ["user", "rating"])
def test_a_partitioned_folder(tmp_path, key):
    FRAME.to_parquet(tmp_path / "t", partition_cols=[key])
    assert read(tmp_path / "t") == CLEAN


def test_the_index_of_a_frame_is_never_the_rating(tmp_path):
    path, odd = tmp_path / "t", FRAME.set_axis(["who", "what", "how"], axis=1)
    for frame in [odd.set_index("who"), odd.set_index(["who", "what"]), odd.iloc[[2, 0, 1]]]:
        frame.to_parquet(path)
        assert read(path) == CLEAN
    FRAME[["user", "item"]].set_axis(pandas.Index([9, 4, 7], name="n")).to_parquet(path)
    assert read_ratings(path).are_events


def test_a_wide_frame_with_a_range_for_its_index(tmp_path):
    pandas.DataFrame({"pie": [4, 5], "tart": [3, np.nan]}).to_parquet(tmp_path / "t")
    assert read(tmp_path / "t", wide=True) == [[0, 0, 1], ["pie", "tart", "pie"], [4, 3, 5]]
    pandas.DataFrame({"who": ["a", "b"], "pie": [4, 5]}).to_parquet(tmp_path / "t")
    assert read(tmp_path / "t", wide=True) == [["a", "b"], ["pie", "pie"], [4, 5]]


def test_decimal_and_dictionary_ids(tmp_path):
    def save(items):
        users = [Decimal("1.000"), Decimal("2.000")]
        items = pyarrow.DictionaryArray.from_arrays(items, ["unused", "a", "b"])
        table = pyarrow.table({"user": users, "item": items, "rating": [4, 5]})
        pyarrow.parquet.write_table(table, tmp_path / "t")
        return tmp_path / "t"

    assert read(save([2, 1])) == [[1, 2], ["b", "a"], [4, 5]]
    assert read_ratings(tmp_path / "t").shape == (2, 2)
    with pytest.raises(InputError, match="row 2: the item id is missing"):
        read(save([1, None]))
