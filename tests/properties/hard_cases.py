"""Hypothesis strategies for awkward ratings, and for the changes that a form must undo."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components

import consistent_core as cc

as_ratings = cc.Ratings.from_dense  # a small table of whole numbers could be taken for triples
KINDS = ["shift", "unit", "affine", "order"]
UNDONE = {
    "shift": {"user_shift", "item_shift"},
    "unit": {"user_scale", "item_scale"},
    "affine": {"user_shift", "user_scale"},
    "order": {"user_shift", "user_scale", "user_order"},
}
generators = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.sampled_from([1.0, 0.1, 1e-9, 1e-3, 1e3, 1e9])


@st.composite
def patterns(draw, longest):
    """Who rated what. Sinkhorn scaling has no finite answer for the triangular ones."""
    shape = draw(st.integers(1, longest)), draw(st.integers(1, longest))
    rng, (rows, columns) = draw(generators), np.indices(shape)
    match draw(st.sampled_from(["random", "triangular", "chain", "components", "single", "full"])):
        case "random":
            rated = rng.random(shape) < draw(st.sampled_from([0.6, 0.3, 0.85]))
        case "triangular":
            rated = columns <= rows
        case "chain":
            rated = np.abs(columns - rows * shape[1] // shape[0]) <= 1
        case "components":
            rated = (rows % 3 == columns % 3) & (rng.random(shape) < 0.8)
        case "single":  # one user rated everything, and the others one item each
            rated = (rows == 0) | (columns == rng.integers(shape[1], size=(shape[0], 1)))
        case "full":
            rated = rng.random(shape) < 1.0 - draw(st.sampled_from([1, 0])) / rows.size
    if draw(st.booleans()):
        rated[rng.integers(shape[0])] = rated[:, rng.integers(shape[1])] = False
    rated[0, 0] |= not rated.any()
    return rated


@st.composite
def tables(draw, negatives=False, zeros=True, longest=12):
    """Ratings with NaN for missing cells: tied, zero, constant, exactly fitted, and of any size."""
    rated, rng = draw(patterns(longest)), draw(generators)
    users, items = rng.integers(1, 4, (len(rated), 1)), rng.integers(1, 4, rated.shape[1])
    values = {
        "stars": rng.integers(1, 6, rated.shape),
        "two values": rng.choice([1, 5], rated.shape),
        "continuous": rng.lognormal(0, 1, rated.shape),
        "sums": users + items,
        "products": users * items,
        "constant users": users + 0 * items,
    }
    table = values[draw(st.sampled_from(list(values)))].astype(float)
    if draw(st.booleans()):  # so that part of the table is fitted exactly and part is not
        table[rng.integers(len(table))] = values["stars"][0]
    if negatives and draw(st.booleans()):
        table -= 3
    if zeros and draw(st.booleans()):
        table[rng.random(table.shape) < 0.2] = 0
    return np.where(rated, table * draw(sizes), np.nan)


def tables_for(kind, **options):
    return tables(negatives=kind != "unit", **options)


@dataclass
class Change:
    """M becomes gain * M + shift, cell by cell."""

    gain: np.ndarray
    shift: np.ndarray

    def apply(self, table):
        return self.gain * table + self.shift

    def undo(self, table):
        return (table - self.shift) / self.gain


@st.composite
def changes(draw, table, names):
    """Scales from 1e-9 to 1e9, and shifts of up to 100 times the ratings' size."""
    change = Change(np.ones(table.shape), np.zeros(table.shape))
    for name in sorted(names - {"user_order"}):  # that one cannot be undone: see `bends`
        shape = (len(table), 1) if name.startswith("user") else table.shape[1]
        amounts = draw(arrays(np.int64, shape, elements=st.integers(-90, 90), fill=st.nothing()))
        if name.endswith("scale"):
            change.gain *= 10.0 ** (amounts / draw(st.sampled_from([100, 10])))
        else:
            change.shift += size_of(table) * amounts / draw(st.sampled_from([70, 0.9]))
    change.shift *= change.gain  # a shift that dwarfs the ratings would round them away
    return change


@st.composite
def bends(draw, table):
    """Who bends, and the table in which they give any new values at all, in the same order."""
    rng, bent = draw(generators), table.copy()
    benders = rng.random(len(table)) < draw(st.sampled_from([0.5, 0.2, 1]))
    for row in np.flatnonzero(benders):
        rated = ~np.isnan(table[row])
        levels, places = np.unique(table[row, rated], return_inverse=True)
        powers = rng.uniform(-1, 1, levels.size) * draw(st.sampled_from([1, 9, 90]))
        bent[row, rated] = np.sort(rng.choice([-1, 1], levels.size) * 10**powers)[places]
    return benders, bent


def size_of(table):
    return np.nanmax(np.abs(table)) or 1.0


def links_of(table, kind):
    return ~np.isnan(table) & ((table != 0) | (kind != "unit"))


def linked(table, kind):
    """For each pair, whether a chain of ratings joins the user to the item."""
    height, width = table.shape
    graph = np.zeros((height + width, height + width))
    graph[:height, height:] = links_of(table, kind)
    labels = connected_components(graph, directed=False)[1]
    return labels[:height, None] == labels[height:]
