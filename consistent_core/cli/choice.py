"""From the model options to unfitted models."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from consistent_core.canonical.kind import kind_named
from consistent_core.cli.arguments import DEFAULT_MODEL, DEFAULT_SHRINKAGE, LISTS_ALONE
from consistent_core.cli.files import features_in, graph_in
from consistent_core.cli.messages import note
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, check_number
from consistent_core.models.base import Model
from consistent_core.models.registry import MODELS
from consistent_core.models.wrappers.consistent import Consistent

_FILES = {"user_graph": graph_in, "item_graph": graph_in, "item_features": features_in}
_OPTIONS = ("model", "rank", "consistency", "shrinkage", "seed", "set", *_FILES)


class Choice:
    """The models that the options name, checked before any file is read.

    A setting goes to each of them that has it, and at least one must.
    """

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._names = [options.model] if isinstance(options.model, str) else options.model
        given = {"rank": options.rank} if options.rank is not None else {}
        if given and "rank" in dict(options.set or []):
            raise InputError("rank is given twice, by --rank and by --set")
        self._settings = given | dict(options.set or [])
        self.files = {key: path for key in _FILES if (path := getattr(options, key))}
        self._check(self._names or [DEFAULT_MODEL])

    def models(self, ratings: Ratings, for_lists: bool = True) -> dict[str, Model[Any]]:
        """Each model by name, with the side files that go with these ratings."""
        names = self._names or [self._default(ratings, for_lists)]
        axes = {"user": ratings.users, "item": ratings.items}
        sides = {
            key: _FILES[key](path, axes[key.partition("_")[0]], self._options)
            for key, path in self.files.items()
        }
        models = {name: self._build(name, self._settings | sides) for name in names}
        for name, model in models.items():
            if self._options.shrinkage is not None and not isinstance(model, Consistent):
                note(f"--shrinkage has no effect on {name}, which is not wrapped")
        return models

    def model(self, ratings: Ratings, for_lists: bool = True) -> Model[Any]:
        (model,) = self.models(ratings, for_lists).values()
        return model

    def _default(self, ratings: Ratings, for_lists: bool) -> str:
        """A model of ratings learns nothing from counts of events, or values that never vary."""
        if not (ratings.are_events or (for_lists and _are_flat(ratings))):
            return DEFAULT_MODEL
        cause = "these are events" if ratings.are_events else "no user's ratings vary"
        if unused := [*self._settings, *self.files]:
            raise InputError(
                f"{cause}, so the default model is {LISTS_ALONE}, which has no {unused[0]!r}: "
                "leave that out, or choose a model with --model"
            )
        note(f"{cause}, so the model is {LISTS_ALONE}")
        return LISTS_ALONE

    def _check(self, names: Sequence[str]) -> None:
        known = list(dict.fromkeys(key for name in names for key in _setting_names(name)))
        for key in (*self._settings, *self.files):
            if key not in known:
                offer = f"choose from {', '.join(known)}" if known else "there are none"
                raise InputError(f"{key!r} is not a setting of {' or '.join(names)}: {offer}")
        for name in names:
            self._build(name, self._settings)

    def _build(self, name: str, settings: dict[str, Any]) -> Model[Any]:
        known, options = _setting_names(name), self._options
        settings = settings if options.seed is None else {"seed": options.seed} | settings
        model = MODELS[name](**{key: value for key, value in settings.items() if key in known})
        kind = options.consistency or model.default_consistency
        shrinkage = DEFAULT_SHRINKAGE if options.shrinkage is None else options.shrinkage
        check_number("--shrinkage", shrinkage)
        # Judged by the defaults: the wrapper would undo a setting such as pool_levels.
        if kind != "none" and not kind_named(kind).user_claims <= MODELS[name]().claims:
            return Consistent(model, kind, shrinkage)
        return model


def refuse_model_options(options: Namespace) -> None:
    """For a saved model, which they cannot change."""
    for name in _OPTIONS:
        if getattr(options, name) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} cannot change the saved model {options.ratings}: "
                "give it to `consistent-core fit`"
            )


def _are_flat(ratings: Ratings) -> bool:
    """Whether each user gave all their items the same value."""
    cells = ratings.by_user
    rated = cells.row_counts > 0
    firsts = cells.values[cells.indptr[:-1][rated]]
    return np.array_equal(firsts.repeat(cells.row_counts[rated]), cells.values)


def _setting_names(name: str) -> list[str]:
    kind: Any = MODELS[name]
    return [field.name for field in fields(kind)]
