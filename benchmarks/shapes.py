"""Seeded rating sets in the shapes that the benchmarks use."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    ratings: int
    user_skew: float = 1.0
    item_skew: float = 1.4
    window: int | None = None  # if set, each user rates within this many items of one spot
    singles: float = 0.0  # the share of the items that have one rating


SHAPES = {
    "small": Shape(300, 200, 9_000, 0.7, 0.9),
    "100k": Shape(950, 1_700, 100_000, 0.9, 1.3),
    "1m": Shape(6_000, 3_700, 1_000_000),
    "20m": Shape(138_000, 27_000, 20_000_000, 1.1, 1.8),
    "100m": Shape(480_000, 18_000, 100_000_000, 1.1, 1.6),
    "tail": Shape(1_400_000, 330_000, 5_000_000, 1.0, 1.6),
    "band": Shape(200_000, 50_000, 1_400_000, 0.5, window=20),
    "wide": Shape(22_000, 300_000, 900_000, 1.2, 1.0, singles=0.7),
    "few-users": Shape(3_000, 200_000, 2_000_000),
    "dense": Shape(25_000, 100, 1_800_000, 0.3, 0.4),
    "lists": Shape(35_000, 10_000, 2_000_000),
    "25k-users": Shape(25_000, 5_000, 1_000_000),
    "50k-users": Shape(50_000, 5_000, 2_000_000),
    "100k-users": Shape(100_000, 5_000, 4_000_000),
}


def draw(name, seed):
    """Return (users, items, values) in random order; ids are positions."""
    shape, rng = SHAPES[name], np.random.default_rng(seed)
    cells = _distinct_cells(shape, rng)
    users, items = (part.astype(np.int32) for part in np.divmod(cells, shape.items))
    del cells
    return users, items, _values(shape, users, items, rng)


def _distinct_cells(shape, rng):
    user_share = _shares(shape.users, shape.user_skew, rng)
    singles = int(shape.singles * shape.items)
    item_share = _shares(shape.items - singles, shape.item_skew, rng)
    spots, item_names = rng.integers(shape.items, size=shape.users), rng.permutation(shape.items)
    cells = np.empty(0, np.int64)
    wanted = shape.ratings - singles
    while cells.size < wanted:
        count = int(1.3 * (wanted - cells.size)) + wanted // 10
        users = np.repeat(np.arange(shape.users), rng.multinomial(count, user_share))
        if shape.window is None:
            items = np.repeat(np.arange(item_share.size), rng.multinomial(count, item_share))
            rng.shuffle(items)
        else:
            near = spots[users] + rng.integers(-shape.window, shape.window + 1, count)
            items = item_names[near.clip(0, shape.items - 1)]
        cells = np.concatenate([cells, users * shape.items + items])
        cells.sort()
        cells = cells[np.append(True, cells[1:] != cells[:-1])]
    rng.shuffle(cells)
    if not singles:
        return cells[:wanted]
    # As in real reviews, the items that nobody else has rated belong mostly to a few users.
    collectors = user_share * _shares(shape.users, shape.user_skew, rng)
    owners = rng.choice(shape.users, singles, p=collectors / collectors.sum())
    lone = owners * shape.items + np.arange(item_share.size, shape.items)
    users, items = np.divmod(rng.permutation(np.append(cells[:wanted], lone)), shape.items)
    return users * shape.items + item_names[items]


def _shares(count, skew, rng):
    activity = rng.lognormal(0, skew, count)
    return activity / activity.sum()


def _values(shape, users, items, rng, rank=40):
    """Offsets, a slowly decaying low-rank part and noise, as half stars from 0.5 to 5."""
    values = rng.normal(3.5, 0.7, users.size)
    values += rng.normal(0, 0.4, shape.users)[users]
    values += rng.normal(0, 0.5, shape.items)[items]
    for k in range(rank):
        taste = rng.normal(0, 0.3 / (k + 1) ** 0.5, shape.users).astype(np.float32)
        values += taste[users] * rng.standard_normal(shape.items, np.float32)[items]
    return (np.round(2 * values) / 2).clip(0.5, 5)
