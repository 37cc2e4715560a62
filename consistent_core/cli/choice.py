"""From the model options to unfitted models."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from consistent_core.canonical.kind import kind_named
from consistent_core.cli.arguments import DEFAULT_MODEL, DEFAULT_SHRINKAGE
from consistent_core.cli.messages import note
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, check_number
from consistent_core.files.side_files import read_graph
from consistent_core.models.base import Model
from consistent_core.models.registry import MODELS
from consistent_core.models.wrappers.consistent import Consistent

_OPTIONS = ("model", "rank", "consistency", "shrinkage", "seed", "set", "user_graph", "item_graph")


class Choice:
    """The models that the options name, checked before any file is read.

    A setting goes to each of them that has it, and at least one must.
    """

    def __init__(self, options: Namespace, names: Sequence[str] | None = None) -> None:
        self._options = options
        self._names = list(names or [options.model or DEFAULT_MODEL])
        given = {"rank": options.rank} if options.rank is not None else {}
        if given and "rank" in dict(options.set or []):
            raise InputError("rank is given twice, by --rank and by --set")
        self._settings = given | dict(options.set or [])
        self._graphs = {
            key: path for key in ("user_graph", "item_graph") if (path := getattr(options, key))
        }
        known = list(dict.fromkeys(key for name in self._names for key in _setting_names(name)))
        for key in (*self._settings, *self._graphs):
            if key not in known:
                offer = f"choose from {', '.join(known)}" if known else "there are none"
                raise InputError(f"{key!r} is not a setting of {' or '.join(self._names)}: {offer}")
        if options.seed is not None:
            self._settings.setdefault("seed", options.seed)
        for name in self._names:
            self._build(name, self._settings)

    def models(self, ratings: Ratings) -> dict[str, Model[Any]]:
        """Each model by name, with the side graphs that go with these ratings."""
        axes = {"user_graph": ratings.users, "item_graph": ratings.items}
        graphs = {
            key: read_graph(path, axes[key], self._options.encoding)
            for key, path in self._graphs.items()
        }
        return {name: self._build(name, self._settings | graphs) for name in self._names}

    def model(self, ratings: Ratings) -> Model[Any]:
        return self.models(ratings)[self._names[0]]

    def _build(self, name: str, settings: dict[str, Any]) -> Model[Any]:
        known, options = _setting_names(name), self._options
        model = MODELS[name](**{key: value for key, value in settings.items() if key in known})
        kind = options.consistency or model.default_consistency
        shrinkage = DEFAULT_SHRINKAGE if options.shrinkage is None else options.shrinkage
        check_number("--shrinkage", shrinkage)
        # Judged by the defaults: the wrapper would undo a setting such as pool_levels.
        if kind != "none" and not kind_named(kind).user_claims <= MODELS[name]().claims:
            return Consistent(model, kind, shrinkage)
        if options.shrinkage is not None:
            note(f"--shrinkage has no effect on {name}, which is not wrapped")
        return model


def refuse_model_options(options: Namespace) -> None:
    """For a saved model, which they cannot change."""
    for name in _OPTIONS:
        if getattr(options, name) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} cannot change the saved model {options.ratings}: "
                "give it to `consistent-core fit`"
            )


def _setting_names(name: str) -> list[str]:
    kind: Any = MODELS[name]
    return [field.name for field in fields(kind)]
