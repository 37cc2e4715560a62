"""The order form beside the affine form, which does the same without ranking."""

from dataclasses import replace

import consistent_core as cc
from benchmarks.harness import Entrant, case


@case("order-form", ["1m", "20m", "tail", "dense"])
def order_form(data):
    for kind in ("order", "affine"):
        # A fresh Ratings, or repeats would skip the users' moments.
        yield Entrant(kind, lambda kind=kind: cc.canonicalize(replace(data.ratings), kind, 5))
