import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import consistent_core as cc

pytest.register_assert_rewrite("contract", "neighbourly")

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=25, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=1000, derandomize=False, **_COMMON)
settings.load_profile("quick")  # --hypothesis-profile=long overrides this


@pytest.fixture(scope="session")
def data():
    """The folder of real ratings. Tests that ask for it skip without it."""
    if not os.environ.get("CONSISTENT_CORE_DATA"):
        pytest.skip("CONSISTENT_CORE_DATA is not set")
    return Path(os.environ["CONSISTENT_CORE_DATA"])


@pytest.fixture(scope="session")
def published_split(data):
    """A function from a data set's name to its (train, test) Ratings."""

    def load(name):
        with np.load(data / name / "ratings.npz") as saved:
            columns, is_test = [saved[key] for key in ("user", "item", "rating")], saved["is_test"]
        return tuple(
            cc.Ratings.from_triples(*(column[part] for column in columns))
            for part in (~is_test, is_test)
        )

    return load


@pytest.fixture
def threads(monkeypatch):
    """A function that sets the thread count, and makes even tiny jobs use them all."""
    monkeypatch.setattr("consistent_core.runtime.threads._WORTH_A_THREAD", 1)
    yield cc.set_threads
    cc.set_threads(None)
