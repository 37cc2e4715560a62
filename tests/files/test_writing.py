"""Tables as CSV and Parquet."""

import csv
import gzip
import io
import os
import tempfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from consistent_core import InputError, Table
from consistent_core.files.ratings import read_ratings
from consistent_core.files.writing import check_output, write_tables

TABLE = Table({"user": np.array(["é", "a,b"], object), "score": np.array([-0.1, np.nan])})
CSV = 'user,score\né,-0.1\n"a,b",\n'
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def rows(path):
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.reader(lines))


@pytest.mark.parametrize("path", [None, "-"])
def test_standard_output_is_utf8(monkeypatch, path):
    monkeypatch.setattr("sys.stdout", screen := io.TextIOWrapper(io.BytesIO(), "ascii"))
    write_tables([TABLE], path)
    assert screen.buffer.getvalue() == CSV.encode()


def test_the_suffix_chooses_the_format(tmp_path):
    write_tables([TABLE], tmp_path / "out.TSV.gz")
    text = gzip.decompress((tmp_path / "out.TSV.gz").read_bytes()).decode()
    assert text == 'user\tscore\né\t-0.1\n"a,b"\t\n'


def test_whole_numbers_keep_their_point(tmp_path):
    write_tables([Table({"a": np.array([4, 1e20, 0.5]), "b": np.arange(3) > 1})], tmp_path / "o")
    assert (tmp_path / "o").read_text() == "a,b\n4.0,false\n1e+20,false\n0.5,true\n"


def test_an_empty_table_has_its_header(tmp_path):
    write_tables([Table({name: TABLE[name][:0] for name in TABLE.columns})], tmp_path / "out")
    assert rows(tmp_path / "out") == [["user", "score"]]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", '=A("b,c")', "\uff1d1"]
    safe = ["-5", "-0.5", "a=b", "'quoted"]
    table = Table({"=name": np.array(risky + safe), "n": np.full(len(risky + safe), -1)})
    write_tables([table], path := tmp_path / "out.csv")
    guarded = ["'" + text for text in risky]
    assert rows(path) == [["'=name", "n"], *([text, "-1"] for text in guarded + safe)]
    write_tables([table], path, raw=True)
    assert rows(path) == [["=name", "n"], *([text, "-1"] for text in risky + safe)]


@given(
    ids=st.sets(st.text("=a7 ,;|:\t\r\n\"'\\é", max_size=4).filter(str.strip), max_size=5),
    value=st.floats(1e-90, 1e90),
)
@example(ids={" a", "a ", "a", "\r=1", "a\r\nb", "NA", "007", '"'}, value=0.1 + 0.2)
def test_raw_csv_reads_back_exactly(tmp_path_factory, ids, value):
    ids = np.array(sorted({*ids, "z"}), object)
    table = Table({"user": ids, "item": ids, "canonical": np.full(ids.size, -value)})
    write_tables([table], path := tmp_path_factory.mktemp("raw") / "out.csv", raw=True)
    for read, written in zip(read_ratings(path).to_triples(), table.columns.values(), strict=True):
        np.testing.assert_array_equal(read, written)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_batches_are_joined_in_order(tmp_path, monkeypatch, name):
    pandas = pytest.importorskip("pandas")
    monkeypatch.setattr("consistent_core.files.writing._BATCH_ROWS", 16)
    numbers = np.arange(100)
    columns = {"n": numbers[::-1], 'a "b"': np.array([f"=x{k}" for k in numbers], object)}
    columns["odd"] = numbers % 2 == 1
    parts = np.split(numbers, [0, 1, 2, 60, 60, 99])
    tables = (Table({key: cells[part] for key, cells in columns.items()}) for part in parts)
    write_tables(tables, tmp_path / name, raw=name.endswith("csv"))
    frame = (pandas.read_csv if name.endswith("csv") else pandas.read_parquet)(tmp_path / name)
    assert frame.to_dict("list") == {key: cells.tolist() for key, cells in columns.items()}


def test_rows_are_written_before_the_stream_ends(monkeypatch):
    monkeypatch.setattr("sys.stdout", screen := io.TextIOWrapper(io.BytesIO()))
    sizes = []

    def tables():
        for _ in range(3):
            yield Table({"n": np.zeros(100_000, int)})
            sizes.append(screen.buffer.tell())

    write_tables(tables(), None)
    assert sizes == [200_002, 400_002, 600_002]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_run_keeps_the_old_file(saved, tmp_path, monkeypatch, name):
    def tables():
        yield Table({"n": np.zeros(100_000, int)})
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = saved("good", name)
    with pytest.raises(KeyboardInterrupt):
        write_tables(tables(), path)
    assert path.read_text() == "good"
    assert os.listdir(tmp_path) == [name]


@posix_only
def test_an_input_is_never_overwritten(saved, tmp_path, monkeypatch):
    path = saved("good")
    (tmp_path / "soft").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    for output in [path, tmp_path / "soft", tmp_path / "hard"]:
        with pytest.raises(InputError, match="overwrite an input"):
            write_tables([TABLE], output, inputs=[None, tmp_path / "absent", str(path)])
    with path.open("r+") as redirected, monkeypatch.context() as patch:
        patch.setattr("sys.stdin", redirected)
        patch.setattr("sys.stdout", redirected)
        for output, source in [(path, "-"), (None, path)]:
            with pytest.raises(InputError, match="overwrite an input"):
                check_output(output, [source])
    assert path.read_text() == "good"


def test_impossible_outputs_are_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="names a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match="no folder"):
        check_output(tmp_path / "absent" / "out.csv")


@posix_only
def test_devices_and_pipes():
    write_tables([TABLE], os.devnull, inputs=[os.devnull])
    assert not os.path.isfile(os.devnull)
    reading, writing = os.pipe()
    write_tables([TABLE], f"/dev/fd/{writing}")
    assert os.read(reading, 100) == CSV.encode()
    os.close(writing)
    os.close(reading)


@posix_only
def test_a_closed_pipe_is_left_to_the_caller(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w")) as screen, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", screen)
        with pytest.raises(BrokenPipeError):
            write_tables([TABLE], None)
