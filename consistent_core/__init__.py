"""Rating-matrix completion that no user's or item's choice of scale can alter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from consistent_core.runtime import forks as _forks  # noqa: F401  (guards the first import too)

if TYPE_CHECKING:
    from consistent_core.api import *  # noqa: F403

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # The public names load on first use, so that `--help` does not wait for Numba.
    if (name == "__all__" or not name.startswith("_")) and not _is_submodule(name):
        api = import_module("consistent_core.api")
        globals().update(
            {public: getattr(api, public) for public in api.__all__}, __all__=api.__all__
        )
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module 'consistent_core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))


def _is_submodule(name: str) -> bool:
    from importlib.util import find_spec

    return name.isidentifier() and find_spec(f"consistent_core.{name}") is not None
