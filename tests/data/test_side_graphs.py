import numpy as np
import pandas
import polars
import pyarrow
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.data.ids import Ids
from consistent_core.data.side_graphs import SideGraph, as_edges

EDGES = [(10, 11, 1.0), (11, 10, 2.0), (12, 10, 1.0), (12, 12, 5.0), (13, 10, 4.0), (99, 11, 2.0)]
COLUMNS = tuple(np.array(column) for column in zip(*EDGES, strict=True))
NAMED = dict(zip(["user", "friend", "weight"], COLUMNS, strict=True))
USERS, COUNTS = Ids(np.arange(10, 14), "user"), np.array([1, 2, 1, 0])


def among_users(graph):
    return SideGraph.among(as_edges(graph, "user_graph"), USERS, COUNTS)


@pytest.mark.parametrize(
    "graph",
    [
        EDGES,
        tuple(EDGES),
        [*EDGES, EDGES[0], (11, 12, 0)],
        [(a, b, 1e300 * weight) for a, b, weight in EDGES],
        COLUMNS,
        tuple(column.tolist() for column in COLUMNS),
        np.array(EDGES),
        pandas.DataFrame(NAMED),
        pandas.DataFrame(NAMED)[["weight", "user", "friend"]],
        polars.DataFrame(NAMED),
        pyarrow.table(NAMED),
        scipy.sparse.csr_matrix((COLUMNS[2], COLUMNS[:2]), (100, 100)),
        scipy.sparse.coo_array((COLUMNS[2], COLUMNS[:2]), (10**12, 10**12)),
        cc.Ratings.from_triples(*COLUMNS),
    ],
)
def test_every_form_gives_the_same_undirected_links(graph):
    found = among_users(graph)
    assert found.ignored == 2
    expected = np.array([[0, 3, 1, 0], [3, 0, 0, 0], [1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0]]) / 2
    links = found.links_of(np.array([10, 11, 12, 99, 7]))
    matrix = scipy.sparse.csr_array((links.values, links.indices, links.indptr), links.shape)
    assert_allclose(matrix.toarray(), expected)


def test_three_triples_are_not_read_as_columns():
    assert among_users(tuple(EDGES[:3])).links.nnz == 4


def test_ids_of_another_type_have_no_links():
    assert among_users(EDGES).links_of(np.array(["10"], object)).nnz == 0


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([(10, 11, -1)], "user_graph: the edge from 10 to 11 has weight -1"),
        ([(10, 11, np.nan)], "weight nan"),
        ([(10, 11, np.inf)], "weight inf"),
        (cc.Ratings.from_triples([10], [11], [-1]), "weight -1"),
        ([(10, 11, "heavy")], "real numbers"),
        ([(1, 2, 1), (13, 1, 1)], "no id in common"),
        ([], "no edges"),
        ([("10", "11", 1)], "ids are integers"),
        ([(10, "11", 1)], "mix strings and integers"),
        ([(10, 11)], "expected a list"),
        (np.eye(4), "expected a list"),
        (pandas.DataFrame({"a": [10], "b": [11]}), "three columns"),
        (7, "not this int"),
        (([10, 11], [11], [1]), "one length"),
        (scipy.sparse.eye_array(20, 30), "square"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(cc.InputError, match=message):
        among_users(graph)
