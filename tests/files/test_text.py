"""Delimited text with a row for each rating."""

import csv
import io
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from consistent_core import InputError
from consistent_core.files.ratings import read_ratings

pytestmark = pytest.mark.usefixtures("any_size")

CLEAN = [("ann", "jaws", 3.5), ("ann", "up", 4.0), ("bob", "up", -2.0)]
ROWS = "ann,up,4\nbob,up,-2\nann,jaws,3.5\n"
HEADED = "user,item,rating\n" + ROWS


def triples(ratings):
    return list(zip(*(column.tolist() for column in ratings.to_triples()), strict=True))


SPELLINGS = {
    "no header": ROWS,
    "header": HEADED,
    "tabs": HEADED.replace(",", "\t"),
    "semicolons": ROWS.replace(",", ";"),
    "pipes": ROWS.replace(",", "|"),
    "double colons": ROWS.replace(",", "::"),
    "spaces": HEADED.replace(",", " "),
    "header of savetxt": "# " + HEADED.replace(",", " "),
    "aligned": "  ann   up    4\n  bob   up   -2 \n  ann\tjaws  3.5\n",
    "spaces after commas": HEADED.replace(",", " , "),
    "aligned quotes": '"ann",   "up", 4\n"bob",   "up", -2\n"ann", "jaws", 3.5\n',
    "quotes": '"user","item","rating"\n"ann","up","4"\n"bob","up","-2"\n"ann","jaws","3.5"\n',
    "crlf": HEADED.replace("\n", "\r\n"),
    "cr": HEADED.replace("\n", "\r"),
    "mixed line ends": "user,item,rating\r\nann,up,4\nbob,up,-2\rann,jaws,3.5",
    "blank rows": "\n,,\nuser,item,rating\n\nann,up,4\n,,\n  \nbob,up,-2\nann,jaws,3.5\n\n,,\n",
    "title": "Ratings for 2024\n\n" + HEADED,
    "title without header": "Spring survey\n" + ROWS,
    "padded title": '"Best" films,,\nExported,2024-01-05,\n,,\n' + HEADED,
    "comment": "# a, b, 3\n" + HEADED,
    "separator line": "sep=;\n" + HEADED.replace(",", ";"),
    "decimal commas": "ann;up;4,0\nbob;up;-2,0\nann;jaws;3,5\n",
    "quoted decimal commas": 'ann,up,4\nbob,up,-2\nann,jaws,"3,5"\n',
    "both decimal marks": "ann;up;4.0\nbob;up;\u22122\nann;jaws;3,5\n",
    "exponents": "ann,up,+4\nbob,up,-2E0\nann,jaws,.35e1\n",
    "other order": "SCORE,Movie ID,userId\n4,up,ann\n-2,up,bob\n3.5,jaws,ann\n",
    "book-crossing names": "User-ID,ISBN,Book-Rating\n" + ROWS,
    "unknown names": "who,what,how good\n" + ROWS,
    "numbered names": "V1,V2,V3\n" + ROWS,
    "one known name": "stars,who,what\n4,ann,up\n-2,bob,up\n3.5,ann,jaws\n",
    "index column": ",user,item,rating\n0,ann,up,4\n1,bob,up,-2\n2,ann,jaws,3.5\n",
    "id beside title": "judge,title,film_id,Score (1-5)\nann,A,up,4\nbob,A,up,-2\nann,B,jaws,3.5",
    "extra columns": "ann,up,4,17,a|b|c\nbob,up,-2,18,a|b|c\nann,jaws,3.5,19,a|b|c\n",
    "comments": 'user,item,rating,note\nann,up,4,"a,\nb"\nbob,up,-2\nann,jaws,3.5,12" tall\n',
    "trailing delimiters": "user,item,rating\nann,up,4,\nbob,up,-2,,\nann,jaws,3.5\n",
    "row names of R": '"user" "item" "rating"\n"1" "ann" "up" 4\n"2" "bob" "up" -2\n'
    '"3" "ann" "jaws" 3.5\n',
    "joined files": "\ufeff" + ROWS.replace("bob", "\ufeffbob"),
    "margin": ",ann,up,4\n,bob,up,-2\n,ann,jaws,3.5\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_alike(saved, name):
    assert triples(read_ratings(saved(SPELLINGS[name]))) == CLEAN


REFUSALS = [
    ("", "no ratings"),
    ("user,item,rating\n", "no ratings"),
    ("user,item,rating\n\n1,2,3\n,,\n1,3,four\n", r"line 5 \('1,3,four'\).*'four'"),
    ('user,item,rating\n"a\nb",2,3\n1,3,?\n', r"line 4 \('1,3,\?'\)"),
    ("Title\n\nuser,item,rating\n1,2,3\n1,3,1.2.3\n", r"line 5 .*'1\.2\.3'"),
    ("1,2,3\n1,3,\n", "line 2 .*missing"),
    ("1,2,3\n1,3\n", "line 2 .*missing"),
    ("1,2,3\n1,3,nan\n", "line 2 .*'nan'"),
    ("1,2,3\n1,3,1_0\n", "line 2 .*'1_0'"),
    ("1,2,3\n1,3,1e999\n", "line 2 .*finite"),
    ("1,2,3\n1,3,1e200\n", "line 2 .*limit"),
    ("1,2,3\n,3,4\n", "line 2 .*user id is missing"),
    ("a,b,3\nc, ,4\n", "line 2 .*item id is missing"),
    ("1,2,3,x\n2,2,3,y\n,,,z\n", "line 3"),
    ("1,2,oops\n3,4,5\n", "line 1 .*'oops'"),
    ("ann,up,five\nbob,up,4\n", "line 1 .*--header"),
    ("zed,solo,NA\nbob,up,4\n", "line 1 .*--header"),
    ("zed,solo,\nbob,up,4\n", "line 1 .*--header"),
    ("u9,i9,good\nu1,i1,4\n", "line 1 .*--header"),
    ("8,9\n1,2,3\n3,4,5\n", "line 1 .*--header"),
    ("8;9;4\n1,2,3\n3,4,5\n", "line 1 .*--header"),
    ("8 9 4\n1,2,3\n3,4,5\n", "line 1 .*--header"),
    ("zed,solo,4\n" + HEADED, "line 1 .*--header"),
    ("Survey,spring,2024\n" + ROWS, "line 1 .*--header"),
    ("judge,film,4\n" + ROWS, "line 1 .*--header"),
    ("0,1,2\n" + ROWS, "line 1 .*--header"),
    (HEADED + HEADED, "line 5 .*'rating'"),
    ("user,item,rating\n1,2,3\n1,3,4,5\n", "line 3 .*4 cells"),
    ("1,2,3,5\n1,3,4\n2,3,4,5\n", "line 2 .*3 cells"),
    ("user,item,rating,time\n1,2,3,99\n1,4,99\n", "line 3 .*3 cells"),
    ("user,item,rating,note\n1,2,3,a\n1,4,2,5,b\n", "line 3 .*5 cells"),
    ('a,b,1\n"c,d,2\ne,f,3\n', "line 2.*quote"),
    ('a,b,1,x\nc,d,2,"note\ne,f,3,x\ng,h,4,x\n', "line 2.*quote"),
    ('a,b,1\n"c,d,2\ne",f,3\n', "line 2 .*stray quote"),
    ("a;b;1,234\na;c;2\n", "line 1 .*'1,234'.*--decimal"),
    ("a;b;4,5\na;c;1.234\n", "line 2 .*'1.234'.*--decimal"),
    ("a;b;15.625\na;c;64\n", "line 1 .*'15.625'.*--decimal"),
    ("a,b,1,x;y;2\nc,d,3,x;z;4\n", "--delimiter"),
    ("a~b~1\nc~d~2\n", "--delimiter"),
    ("a,b,c,d\n1,2,3,4\n", "--user-column.*--wide"),
    ("1,2,881250949\n", "like times.*--time-column 2"),
    ("judge,1,2,3\nann,4,5,3\n", "--wide"),
    ("1,2,3\n1,2,4\n", "user 1 rated item 2 .*--duplicates"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS)
def test_no_row_is_dropped_or_misread(saved, text, message):
    with pytest.raises(InputError, match=message) as error:
        read_ratings(saved(text))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;b;1,234\n", {"decimal": ","}, [("a", "b", 1.234)]),
        ("a;b;1,234\n", {"decimal": "."}, [("a", "b", 1234)]),
        ("a;b;1.234\n", {"decimal": ","}, [("a", "b", 1234)]),
        ("a;b;1,234\na;c;0,5\n", {}, [("a", "b", 1.234), ("a", "c", 0.5)]),
        ('a,b,"1,234.5"\n', {}, [("a", "b", 1234.5)]),
        ("a~b~1\n", {"delimiter": "~"}, [("a", "b", 1)]),
        ("7<>8<>1\n", {"delimiter": "<>"}, [(7, 8, 1)]),
        ("a,x\tb\t1\n", {"delimiter": "tab"}, [("a,x", "b", 1)]),
        ("0,1,2\na,b,3\n", {"header": 1}, [("a", "b", 3)]),
        ("0,1,2\na,b,3\n", {"header": 0}, [("0", "1", 2), ("a", "b", 3)]),
        ("x,y,2024\nwho,what,how\na,b,3\n", {"header": 2}, [("a", "b", 3)]),
        ("a,b,c,d\n1,2,3,4\n", {"user": "D", "item": "a", "rating": "b"}, [(4, 1, 2)]),
        ("a,b,c,d\n1,2,3,4\n", {"user": 3, "item": "0", "rating": 1}, [(4, 1, 2)]),
        ("1,2,3,4\n", {"rating": 3}, [(1, 2, 4)]),
        ("1,2,3\n", {"item": 0}, [(2, 1, 3)]),
        ("user,item,rating\n1,2,3\n", {"user": "item"}, [(2, 1, 3)]),
        ("user,item,2023,2024\n1,2,3,4\n", {"rating": "2024"}, [(1, 2, 4)]),
        ("1,2,3\n1,2,4\n1,2,8\n", {"duplicates": "mean"}, [(1, 2, 5)]),
        ("1,2,3\n1,2,8\n1,2,4\n", {"duplicates": "last"}, [(1, 2, 4)]),
    ],
)
def test_options_settle_what_is_ambiguous(saved, text, options, expected):
    assert triples(read_ratings(saved(text), **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user": "nobody"}, "no column 'nobody'.*'user', 'item', 'rating'"),
        ({"rating": 3}, "no column 3 .*0 to 2"),
        ({"rating": -1}, "no column -1"),
        ({"item": 1.0}, "name or position"),
        ({"user": 0, "item": "user"}, "different columns"),
        ({"duplicates": "max"}, "duplicates must be"),
        ({"delimiter": ""}, "delimiter"),
        ({"header": 9}, "no header on line 9"),
        ({"encoding": "klingon"}, "klingon"),
        ({"wide": True, "item": 1}, "no item or rating column"),
        ({"like": "other.csv"}, "like must be Ratings"),
    ],
)
def test_bad_options_are_named(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(HEADED), **options)


@pytest.mark.parametrize("delimiter", [",", "::"])
@pytest.mark.parametrize(
    "odd", ["007", "+7", "7.0", "7.2", "1e2", "0x1F", "1_0", "-0", "NA", "nan", "7:1", "9" * 20]
)
def test_one_odd_id_late_in_the_file_makes_its_column_text(saved, threads, delimiter, odd):
    threads(2)
    rows = [(k, 1, 3) for k in range(300)] + [(odd, 1, 3)]
    ratings = read_ratings(saved("\n".join(delimiter.join(map(str, row)) for row in rows)))
    assert set(ratings.user_ids) == {odd, *map(str, range(300))}
    assert ratings.item_ids.tolist() == [1]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("plain", [0, -3, 2**31, 10**15, 2**63 - 1, 2**64 - 1])
def test_plain_integers_of_any_size_are_integers(saved, quote, plain):
    ratings = read_ratings(saved(f"{quote}{plain}{quote},1,3\n5,1,4\n"))
    assert ratings.user_ids.tolist() == sorted([plain, 5])


def test_quotes_within_cells(saved):
    assert read_ratings(saved('"a";"\\"b\\"";"1"\n')).item_ids.tolist() == ['"b"']
    assert read_ratings(saved('a::"Weird" Al::1\n')).item_ids.tolist() == ['"Weird" Al']


def test_line_breaks_in_quotes_wherever_the_file_is_cut(saved):
    rows = "".join(f'u,{k},3,"say \\"hi\\"\nu,x,1,\n{"é" * k}"\n' for k in range(20))
    assert read_ratings(saved("user,item,rating,note\n" + rows)).shape == (1, 20)
    with pytest.raises(InputError, match=r"line 62 \('u,z,bad'\)"):
        read_ratings(saved(f"user,item,rating,note\n{rows}u,z,bad\n"))


def test_a_no_break_space_splits_no_id(saved):
    assert read_ratings(saved("A\xa0B,a,1\nA B,b,2\n")).user_ids.tolist() == ["A B"]


def test_two_spellings_of_an_accent_are_one_id(saved):
    assert read_ratings(saved("Jose\u0301,a,1\nJos\xe9,b,2\n")).user_ids.tolist() == ["Jos\xe9"]
    assert read_ratings(saved("Jose\u0301,a,1\n")).user_ids.tolist() == ["Jose\u0301"]


IDS = st.text("ab07 ,;|:\t\"'\\#é", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(
    cells=st.dictionaries(st.tuples(IDS, IDS), st.integers(-20, 20), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_what_the_csv_module_writes(tmp_path_factory, cells, delimiter, end, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([("user", "item", "rating"), *((*ids, v / 4) for ids, v in cells.items())])
    path = tmp_path_factory.mktemp("csv") / "ratings.csv"
    path.write_bytes(text.getvalue().encode())
    read = {(str(user), str(item)): 4 * value for user, item, value in triples(read_ratings(path))}
    assert read == cells


@pytest.mark.parametrize(("prefix", "end"), [("", "\n"), ("", "\r\n"), ("u", "\n")])
def test_the_last_of_a_pair_is_the_last_in_a_large_file(saved, threads, prefix, end):
    threads(2)
    count, padding = 150_000, "x" * 120  # long enough to be read in several pieces
    rows = (f"{prefix}{k % 1000},{k % 7},{k},{padding}{end}" for k in range(count))
    ratings = read_ratings(saved("".join(rows)), duplicates="last")
    np.testing.assert_array_equal(np.sort(ratings.to_triples()[2]), np.arange(count - 7000, count))


@pytest.mark.parametrize(
    ("name", "delimiter", "header", "text_ids"),
    [
        ("ml-100k/u.data", "\t", 0, (False, False)),
        ("ml-100k/u1.base", "\t", 0, (False, False)),
        ("ml-100k/u1.test", "\t", 0, (False, False)),
        ("ml-latest-small/ratings.csv", ",", 1, (False, False)),
        ("filmtrust/ratings.txt", " ", 0, (False, False)),
        ("movietweetings/ratings.dat", "::", 0, (False, True)),
        ("depaulmovie/ratings.txt", ",", 1, (False, True)),
        ("amazon-electronics/ratings_Electronics.csv", ",", 0, (True, True)),
        ("book-crossing/BX-Book-Ratings.csv", ";", 0, (False, True)),
    ],
)
def test_real_files_row_for_row(data, name, delimiter, header, text_ids):
    lines = (data / name).read_text("latin-1").replace(delimiter, "\t").splitlines()[header:]
    rows = list(csv.reader(lines, delimiter="\t", escapechar="\\"))
    expected = {(user, item): float(value) for user, item, value, *_ in rows}
    read = partial(read_ratings, data / name, encoding="latin-1")
    if len(expected) < len(rows):
        with pytest.raises(InputError, match="--duplicates"):
            read()
    ratings = read(duplicates="last")
    assert {(str(user), str(item)): value for user, item, value in triples(ratings)} == expected
    assert (ratings.users.are_text, ratings.items.are_text) == text_ids


@pytest.mark.parametrize(
    "text", ["examiner,student,mark\nx,ann,7\n", "student,examiner,mark\nann,x,7\n"]
)
def test_whoever_marks_is_the_user(saved, text):
    assert read_ratings(saved(text)).user_ids.tolist() == ["x"]
