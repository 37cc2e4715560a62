"""Encodings, compression, pipes, odd names and limits."""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import threading

import pytest

from consistent_core import InputError
from consistent_core.files.ratings import read_ratings

TEXT = "José,Amélie,4\nZoë,\u201cUp\u201d \u2013 5 €,3\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes and limits")


def check(ratings):
    assert ratings.user_ids.tolist() == ["José", "Zoë"]
    assert ratings.item_ids.tolist() == ["Amélie", "\u201cUp\u201d \u2013 5 €"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_usual_encodings_need_no_option(saved, encoding, header):
    check(read_ratings(saved((header + TEXT).encode(encoding))))


@pytest.mark.parametrize(
    "name", ["★", "😀", "Иван", "太郎", "Ã©", "§¶", "\x1b[32m", "coding: cp437"]
)
def test_valid_utf8_is_never_taken_for_anything_else(saved, name):
    assert read_ratings(saved(f"{name},{name},4\n")).user_ids.tolist() == [name]


def test_a_byte_order_mark_wins_over_the_option(saved):
    check(read_ratings(saved(TEXT.encode("utf-8-sig")), encoding="cp1252"))


def test_one_late_stray_byte_is_refused_with_its_line(saved):
    rows = b"".join(b"%d,a,3,%s\n" % (k, b"x" * 1000) for k in range(3000))
    path = saved(rows + b"1,\xe9,4,x\n")
    with pytest.raises(InputError, match=r"line 3001: .*--encoding.*cp1252 for Excel"):
        read_ratings(path)
    assert read_ratings(path, encoding="cp1252").item_ids.tolist() == ["a", "é"]


def test_other_encodings_are_named(saved):
    path = saved("Иван,Брат,4\n".encode("cp1251"))
    assert read_ratings(path, encoding="cp1251").user_ids.tolist() == ["Иван"]
    with pytest.raises(InputError, match="line 1: this is not utf-8"):
        read_ratings(path, encoding="utf-8")
    for encoding in ["utf-16-le", "cp932"]:
        path = saved("a,\u3001,4\n".encode(encoding))
        with pytest.raises(InputError, match="--encoding"):
            read_ratings(path)
        assert read_ratings(path, encoding=encoding).item_ids.tolist() == ["\u3001"]


def test_content_decides_the_format_and_not_the_name(saved):
    check(read_ratings(saved(gzip.compress(TEXT.encode("utf-16")), "plain.txt")))
    check(read_ratings(saved(TEXT, "packed.parquet.gz")))
    with pytest.raises(InputError, match="damaged gzip"):
        read_ratings(saved(gzip.compress(TEXT.encode())[:-9]))


@posix_only
@pytest.mark.parametrize(
    "name", ["a*.csv", "a[b].csv", "a?.csv", "it's.csv", "c0=5/a", "s3://a/b", "~/a"]
)
def test_a_name_is_only_a_name(saved, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    saved("other,file,1\n", "ab.csv")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    saved(TEXT, name)
    check(read_ratings(name))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    check(read_ratings("-"))


@posix_only
def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_bytes, args=[TEXT.encode()], daemon=True)
    writer.start()
    check(read_ratings(path))
    writer.join()


def test_nothing_is_left_behind(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    check(read_ratings(saved(TEXT.encode("utf-16"))))
    with pytest.raises(InputError, match="line 3"):
        read_ratings(saved((TEXT + "a,b,c\n").encode("utf-16")))
    assert os.listdir(tmp_path) == ["input.csv"]


@pytest.mark.parametrize("before", [0, 5, 1000])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_line_past_the_limit(saved, before, pack):
    content = b"".join(b"%d,1,3\n" % k for k in range(before)) + b"7" * 5_000_000 + b",1,3\n"
    with pytest.raises(InputError, match="line of more than 2,000,000 bytes"):
        read_ratings(saved(pack(content)))


def test_too_many_columns(saved):
    with pytest.raises(InputError, match="100,001 columns"):
        read_ratings(saved("1," * 100_000 + "1"))


def test_a_stream_without_end(monkeypatch):
    class Endless(io.RawIOBase):
        def read(self, size):
            return b"1,2,3\n" * (size // 6)

    monkeypatch.setattr("sys.stdin", type("Input", (), {"buffer": Endless()}))
    monkeypatch.setattr("consistent_core.runtime.memory.memory_limit", lambda: 1e8)
    with pytest.raises(InputError, match="standard input would need"):
        read_ratings("-")


UNDER_A_CAP = """
import resource, sys
from consistent_core import InputError, set_threads
from consistent_core.files.ratings import read_ratings
from consistent_core.files.writing import write_tables
from consistent_core.data.tables import Table

class NoDataFrames:
    def find_spec(self, name, *where):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoDataFrames())
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
set_threads(2)
for path in sys.argv[1:]:
    try:
        write_tables([Table({"user": read_ratings(path).user_ids})], None)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_under_a_memory_cap_and_without_data_frames(saved):
    matrix = "%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 1\n1 1 1\n"
    paths = saved(f"{10**15},{10**18},4\n"), saved("a,b,1", "text"), saved(matrix, "m"), "/dev/zero"
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths],
        capture_output=True,
        text=True,
        check=True,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    *written, matrix, endless = run.stdout.splitlines()
    assert written == ["user", str(10**15), "user", "a"]
    assert "would need 128.0 GB" in matrix
    assert "line of more than" in endless
