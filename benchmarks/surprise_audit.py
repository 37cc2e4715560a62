"""Audit Surprise's algorithms, alone and inside Consistent: python -m benchmarks.surprise_audit

Surprise takes a Python call for each prediction, so the audits use a corner of MovieLens 100K.
The RMSE is that of the whole u1 split.
"""

import argparse

import numpy as np
import surprise

import consistent_core as cc
from benchmarks.data import Data
from consistent_bindings.surprise import wrap
from consistent_core.evaluation.audit import PROPERTIES, ROUNDING

KINDS = {
    "BaselineOnly": "shift",
    "SVD": "shift",
    "SVDpp": "shift",
    "NMF": "unit",
    "KNNBasic": "shift",
    "KNNWithMeans": "shift",
    "KNNWithZScore": "affine",
    "KNNBaseline": "shift",
    "SlopeOne": "shift",
    "CoClustering": "shift",
}


def corner(ratings, users, items):
    """The first users' ratings of the most rated items."""
    rows, columns, values = ratings.with_position_ids().to_triples()
    popular = np.argsort(-np.bincount(columns), kind="stable")[:items]
    keep = (rows < users) & np.isin(columns, popular)
    return cc.Ratings.from_triples(rows[keep], columns[keep], values[keep])


def gap_text(gap):
    return "inconclusive" if np.isnan(gap) else "holds" if gap < ROUNDING else f"{gap:.2f}"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.surprise_audit", description=__doc__)
    parser.add_argument("names", nargs="*", default=KINDS, help="Surprise's class names")
    parser.add_argument("--users", type=int, default=120)
    parser.add_argument("--items", type=int, default=150)
    options = parser.parse_args()
    data = Data("ml-100k")
    train, test = (cc.Ratings.from_triples(*part) for part in (data.train, data.test))
    audited = corner(data.ratings, options.users, options.items)
    print(f"Audited on {audited}\n")
    print("| algorithm | form | user shift | user scale | item shift | item scale | RMSE |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        plain, kind = wrap(getattr(surprise, name)()), KINDS.get(name, "shift")
        for form, model in [("none", plain), (kind, cc.Consistent(plain, kind, 0))]:
            audit = cc.audit(model, audited)
            gaps = " | ".join(gap_text(getattr(audit, change)) for change in PROPERTIES[:4])
            rmse = cc.evaluate(model.fit(train), test).rmse
            print(f"| {name} | {form} | {gaps} | {rmse:.4f} |", flush=True)


if __name__ == "__main__":
    main()
