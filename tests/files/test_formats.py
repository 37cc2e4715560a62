"""Parquet, Matrix Market and NumPy archives."""

import gzip
from decimal import Decimal

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from consistent_core import InputError, TooLargeError
from consistent_core.files.ratings import read_ratings

MATRIX = scipy.sparse.coo_array(([4.5, 0.0, -1e-7], ([0, 0, 2], [1, 3, 0])), shape=(4, 5))
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def columns(ratings):
    return [column.tolist() for column in ratings.to_triples()]


def check(ratings):
    assert ratings.shape == MATRIX.shape
    assert columns(ratings) == [[0, 0, 2], [1, 3, 0], [4.5, 0.0, -1e-7]]


@pytest.fixture
def parquet(tmp_path):
    arrow = pytest.importorskip("pyarrow")

    def save(**cells):
        pytest.importorskip("pyarrow.parquet").write_table(arrow.table(cells), tmp_path / "t")
        return tmp_path / "t"

    return save


def test_parquet_keeps_its_types(parquet):
    path = parquet(time=[1, 2], score=np.float32([4, 0.5]), movieId=["7", " 8"], userId=[10**15, 3])
    assert columns(read_ratings(path)) == [[3, 10**15], [" 8", "7"], [0.5, 4]]
    assert columns(read_ratings(path, user="time", item=3)) == [[1, 2], [10**15, 3], [4, 0.5]]
    for rating in [Decimal("4.5"), "4,5"]:
        path = parquet(a=[1.0], b=np.uint64([2**64 - 1]), c=[rating])
        assert columns(read_ratings(path)) == [[1], [2**64 - 1], [4.5]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"user": [1, None]}, "row 2: the user id is missing"),
        ({"item": ["a", None]}, "row 2: the item id is missing"),
        ({"user": [1, 1.5]}, r"user id 1\.5"),
        ({"rating": [1, None]}, "row 2: the rating is missing"),
        ({"rating": [1, np.nan]}, "row 2: the rating"),
        ({"rating": ["1", "good"]}, "row 2: the rating 'good'"),
        ({"user": np.zeros(0, int), "item": np.zeros(0, str), "rating": np.zeros(0)}, "no ratings"),
    ],
)
def test_bad_parquet_cells(parquet, cells, message):
    with pytest.raises(InputError, match=message):
        read_ratings(parquet(**{"user": [1, 2], "item": [1, 2], "rating": [1, 2], **cells}))


def test_truncated_parquet(parquet, saved):
    with pytest.raises(InputError, match="as Parquet"):
        read_ratings(saved(parquet(a=[1], b=[1], c=[1]).read_bytes()[:-20]))


def test_matrix_market(tmp_path, saved):
    scipy.io.mmwrite(path := tmp_path / "m.mtx", MATRIX, comment="made by\na test")
    check(read_ratings(path))
    check(read_ratings(saved(gzip.compress(path.read_bytes().replace(b"\n", b"\r\n")))))
    check(read_ratings(saved(path.read_text().encode("utf-8-sig"), "marked.gz")))
    scipy.io.mmwrite(path, np.array([[1, np.nan], [0, 2.5]]))
    assert columns(read_ratings(path)) == [[0, 1, 1], [0, 0, 1], [1, 0, 2.5]]
    pattern = saved("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n")
    assert columns(read_ratings(pattern)) == [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "2 2 2\n1 1 4\n1 1 5\n", "--duplicates"),
        (BANNER + "2 2 2\n1 1 4\n", "Matrix Market"),
        (BANNER + "2 2 1\n1 1 4\n2 2 4\n", "Matrix Market"),
        (BANNER + "2 2 1\n0 1 4\n", "Matrix Market"),
        (BANNER + "2 2 1\n1 1 4,5\n", r"line 3 \('1 1 4,5'\)"),
        (BANNER.replace("real", "integer") + "2 2 1\n1 1 4.5\n", "line 3"),
        (BANNER + f"{10**12} {10**12} 0\n", "would need"),
        (BANNER + f"9 9 {10**13}\n1 1 1\n", "would need"),
        (BANNER.replace("coordinate", "array") + "10000000 10000000\n1\n", "would need"),
    ],
)
def test_bad_matrix_market(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(text))


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_scipy_archives(tmp_path, form):
    scipy.sparse.save_npz(tmp_path / "m.npz", MATRIX.asformat(form))
    check(read_ratings(tmp_path / "m.npz"))
    with pytest.raises(InputError, match="holds a matrix"):
        read_ratings(tmp_path / "m.npz", user="a")


def test_archives_of_columns(tmp_path):
    np.savez(path := tmp_path / "m.npz", is_test=[True], rating=[4], item=["a"], user=[7])
    assert columns(read_ratings(path)) == [[7], ["a"], [4]]
    np.savez(path, np.array([[np.nan, 2.0]]))
    assert columns(read_ratings(path)) == [[0], [1], [2]]


def test_bad_archives(tmp_path, saved):
    path = tmp_path / "m.npz"
    scipy.sparse.save_npz(path, scipy.sparse.coo_array((10**12, 10**12)))
    with pytest.raises(TooLargeError, match="would need"):
        read_ratings(path)
    with pytest.raises(InputError, match="damaged"):
        read_ratings(saved(path.read_bytes()[:100]))
    np.savez(path, format="csc", shape=[2, 2], data=[1.0], indices=[99], indptr=[0, 1, 1])
    with pytest.raises(InputError, match="NumPy archive"):
        read_ratings(path)
    np.savez(path, user=np.array([{}]), item=[1], rating=[1])
    with pytest.raises(InputError, match="allow_pickle"):
        read_ratings(path)


def test_a_real_archive(data):
    assert read_ratings(data / "flixster" / "ratings.npz").nnz == 26_173
