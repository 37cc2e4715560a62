"""A model's settings by name, for the parameter searches of other libraries."""

from dataclasses import fields, replace
from typing import Any

from consistent_core.errors import InputError
from consistent_core.models.base import Model
from consistent_core.models.wrappers.consistent import Consistent


def settings_of(model: Any) -> dict[str, Any]:
    """The settings of one of our models; those of a wrapped model count as the wrapper's."""
    if not isinstance(model, Model):
        return {}
    declared: Any = model
    own = {field.name: getattr(model, field.name) for field in fields(declared) if field.init}
    return settings_of(model.model) | own if isinstance(model, Consistent) else own


def with_settings(model: Any, settings: dict[str, Any]) -> Any:
    """A new model with these settings changed, or `model` itself if there are none."""
    known = settings_of(model)
    for name in settings:
        if name not in known:
            offer = f": its settings are {', '.join(known)}" if known else ""
            raise InputError(f"{type(model).__name__} has no setting {name!r}{offer}")
    if not settings:
        return model
    own = {field.name: settings[field.name] for field in fields(model) if field.name in settings}
    if inner := {name: value for name, value in settings.items() if name not in own}:
        own["model"] = with_settings(own.get("model", model.model), inner)
    return replace(model, **own)
