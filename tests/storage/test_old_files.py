"""Files that earlier releases saved, which every release must open.

Running this file saves, in the current format, a sample of each model that has none. A released
sample is never replaced.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import consistent_core as cc
from consistent_core.canonical.forms import KINDS
from consistent_core.models.registry import MODELS
from consistent_core.storage.migrations import VERSION

FOLDER = Path(__file__).with_name(f"version_{VERSION}")
SAMPLES = sorted(Path(__file__).parent.glob("version_*/*.model"))
USERS = [f"user-{k}" for k in range(7)]
FEATURES = {
    "user_features": {user: [k % 2, k] for k, user in enumerate([*USERS, "new"])},
    "item_features": {item: [item % 3] for item in range(6)},
}
GRAPHS = {
    "user_graph": [("user-0", "user-3", 1.0), ("user-1", "new", 2.0)],
    "item_graph": [(0, 4, 1.0), (1, 2, 0.5)],
}
OPTIONS = {
    "without-users": lambda: cc.WithoutUsers(cc.Consistent(cc.SVD(rank=2)), USERS[:2]),
    "features": lambda: cc.BayesianFactors(rank=2, **FEATURES),
    "pooling": lambda: cc.BayesianFactors(rank=2, pool_levels=True),
    "side-graphs": lambda: cc.PageRank(**GRAPHS),
}
FOLDED_OPTIONS = [f"{name}-folded-in" for name in OPTIONS]
NAMES = [
    *MODELS,
    "times",
    *KINDS,
    "folded-in",
    *OPTIONS,
    *FOLDED_OPTIONS,
]


def scores(model):
    users, items = np.meshgrid(model.ratings.user_ids, model.ratings.item_ids)
    return model.predict(users.ravel(), items.ravel())


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_it_opens_and_predicts_as_it_did(path):
    expected, model = np.array(json.loads(path.with_suffix(".json").read_text())), cc.load(path)
    assert_allclose(scores(model), expected, atol=1e-5 * np.abs(expected).max())
    assert len(model.recommend()) >= np.prod(model.ratings.shape) - model.ratings.nnz


def test_every_model_has_a_sample_in_the_current_format():
    assert {path.stem for path in FOLDER.glob("*.model")} >= set(NAMES)


def fitted(name):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((7, 5)) < 0.7)
    ratings = cc.Ratings.from_triples(
        [f"user-{k}" for k in users], items, rng.integers(1, 6, users.size)
    )
    if name == "times":
        return cc.TopN().fit(cc.Ratings.from_triples(users, items, times=rng.random(users.size)))
    if name in MODELS:
        small = {"rank": 2} if hasattr(MODELS[name](), "rank") else {}
        return MODELS[name](**small).fit(ratings)
    if build := OPTIONS.get(name.removesuffix("-folded-in")):
        model = build().fit(ratings)
    else:
        model = cc.Consistent(cc.SVD(rank=2), name if name in KINDS else "shift").fit(ratings)
    newcomer = cc.Ratings.from_triples(["new", "new"], [0, 1], [5, 2])
    return model.fold_in(newcomer) if name.endswith("folded-in") else model


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in NAMES:
        if not (FOLDER / f"{name}.model").exists():
            model = fitted(name)
            model.save(FOLDER / f"{name}.model")
            (FOLDER / f"{name}.json").write_text(json.dumps(scores(model).tolist()) + "\n")
