"""The types of the options' values, and what becomes of a repeated option."""

import argparse
import ast
from typing import Any


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def literal(text: str) -> Any:
    """A Python literal, true, false or none, or else the text itself."""
    try:
        return ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), literal(value.strip())


class Once(argparse.Action):
    """Stores a value like argparse's default action, which would keep only the last of two."""

    def __call__(self, parser: Any, options: Any, value: Any, option: str | None = None) -> None:
        given = vars(options).setdefault("given", set())
        if self.dest in given and option:
            raise argparse.ArgumentError(self, "it may be given only once")
        given.add(self.dest)
        setattr(options, self.dest, value)


class Distinct(argparse.Action):
    """Collects names, or (name, value) pairs, and refuses the same name twice."""

    def __call__(self, parser: Any, options: Any, value: Any, option: str | None = None) -> None:
        values = [*(getattr(options, self.dest) or []), value]
        names = [entry[0] if isinstance(entry, tuple) else entry for entry in values]
        if names[-1] in names[:-1]:
            raise argparse.ArgumentError(self, f"{names[-1]} is given twice")
        setattr(options, self.dest, values)
