"""How to read a file, checked once, and how messages name these options."""

import shlex
from dataclasses import dataclass
from numbers import Real
from typing import Any

from consistent_core.errors import InputError, check_choice, check_count

Choice = str | int | None
"""A column's name, its position from 0, or None to find it."""

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Reading:
    """See `read_ratings`. Unless `strict`, a sheet or a skipped column may be absent."""

    encoding: str | None = None
    delimiter: str | None = None
    header: int | None = None
    decimal: str | None = None
    sheet: str | None = None
    wide: bool = False
    missing: Any = None
    scale: Any = None
    skip: Any = None
    strict: bool = True

    def __post_init__(self) -> None:
        if self.header is not None:
            self.header = check_count("header", self.header, least=0)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if (given := self.delimiter) is not None:
            self.delimiter = mark = _DELIMITER_NAMES.get(given, given) if type(given) is str else ""
            if not 1 <= len(mark.encode()) <= 4 or set(mark) & set('"\r\n0123456789'):
                raise InputError(
                    f"{option('delimiter')} must be 'tab', 'space' or one to four bytes other than "
                    f"digits, quotes and line ends, not {given!r}"
                )
        self.skip, missing = _listed(self.skip), _listed(self.missing)
        if not all(isinstance(value, str | Real) for value in missing):
            raise InputError(f"missing must be numbers or words, not {self.missing!r}")
        self.missing = [str(value).strip().casefold() for value in missing]
        if self.scale is not None:
            ends = _listed(self.scale)
            if [isinstance(end, Real) for end in ends] != [True, True] or not ends[0] < ends[1]:
                raise InputError(f"{option('scale')} must be a low and a high number, not {ends}")


def option(name: str, value: object = None) -> str:
    """An option as Python and as the command line spell it."""
    flag = name + "-column" * (name in ("user", "item", "rating", "time", "skip"))
    typed = "" if value is None or value is True else " none" if value is False else None
    typed = f" {shlex.quote(str(value))}" if typed is None else typed
    return f"{name}={'' if value is None else repr(value)} (--{flag}{typed})"


def _listed(given: Any) -> list[Any]:
    single = isinstance(given, str | bytes) or not hasattr(given, "__iter__")
    return [] if given is None else [given] if single else list(given)
