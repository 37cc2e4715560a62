"""Reading ratings from CSV, and writing lists."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse

import consistent_core as cc
from benchmarks.harness import Entrant, case
from consistent_core.files.ratings import read_ratings
from consistent_core.files.writing import write_tables


@case("read-csv", ["small", "1m", "20m"])
def read_csv(data):
    yield from _reading(*data.triples)


@case("read-csv-sorted", ["1m", "20m"])
def read_sorted_csv(data):
    """As MovieLens ships them: in order, which spares the peer a sort, and with a time."""
    times = np.random.default_rng(data.seed).integers(8e8, 15e8, data.ratings.nnz)
    yield from _reading(*data.ratings.to_triples(), time=times)


@case("read-csv-text", ["small", "1m", "tail"])
def read_csv_text(data):
    users, items, values = data.triples
    names = np.array([f"id-{k:x}" for k in range(1 + max(users.max(), items.max()))], object)
    yield from _reading(names[users], names[items], values)


@case("read-csv-quoted", ["1m", "20m"])
def read_quoted_csv(data):
    """Text ids in quotes, as R and Arrow write them."""
    users, items, values = data.triples
    names = np.array([f"id;{k:x}" for k in range(1 + max(users.max(), items.max()))], object)
    yield from _reading(names[users], names[items], values)


def _reading(users, items, values, **more):
    def size(matrix):
        return f"{matrix.nnz:,} ratings"

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        half_stars = np.round(2 * values.astype(float)) / 2
        columns = {"user": users, "item": items, "rating": half_stars, **more}
        write_tables([cc.Table(columns)], path)
        yield Entrant("read_ratings", lambda: read_ratings(path), size)
        import pandas

        def peer():
            frame = pandas.read_csv(path)
            codes = [pandas.factorize(frame[axis], sort=True)[0] for axis in ("user", "item")]
            return scipy.sparse.csr_array((frame["rating"], codes))

        yield Entrant("pandas.read_csv + factorize + SciPy", peer, size)


@case("write-csv", ["small", "1m"])
def write_csv(data):
    users, items, values = data.triples
    table = cc.Table({"user": users, "rank": 1 + items % 10, "item": items, "score": values / 3})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lists.csv")
        yield Entrant("write_tables", lambda: write_tables([table], path))
        frame = table.to_frame()
        yield Entrant("pandas.to_csv", lambda: frame.to_csv(path, index=False))
