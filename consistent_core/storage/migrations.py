"""The steps that bring the content of an older file up to the current format.

A step changes the nodes in place, and goes by the names in the file, never by today's classes.
A new field with a default needs no step. Any other change to settings or state needs one more.
"""

from collections.abc import Callable, Iterator
from typing import Any

Node = dict[str, Any]


def _from_version_1(node: Node) -> None:
    if node["type"] == "ratings":
        kinds = {None: None, 0: ["shift", 0.0], 1: ["unit", 1.0]}
        node["canonical"] = kinds[node.pop("neutral")]
    if node["type"] == "model" and "state" in node:
        renamed = {"svd": "fill_factors", "bayes": "pooling_shift"}.get(node["name"])
        if renamed:
            fields = node["state"]["fields"]
            fields[renamed] = fields.pop("lift")


_STEPS: list[Callable[[Node], None]] = [_from_version_1]
VERSION = 1 + len(_STEPS)


def migrate(content: Any, version: int) -> Any:
    """The `content` of a file of this `version`, as the current format has it."""
    for step in _STEPS[version - 1 :]:
        for node in list(_nodes(content)):
            step(node)
    return content


def _nodes(value: Any) -> Iterator[Node]:
    """Every dict that has a "type", outermost first."""
    if isinstance(value, dict) and isinstance(value.get("type"), str):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _nodes(part)
