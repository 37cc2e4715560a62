"""A table of names whose values are imported on first use."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any


class LazyTable(Mapping[str, Any]):
    """`places` maps each name to "module:attribute"."""

    def __init__(self, places: dict[str, str]) -> None:
        self._places = places
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = pkgutil.resolve_name(self._places[name])
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def name_of(self, kind: type) -> str | None:
        """The name of a class in the table, or None. It imports no other class."""
        place = f"{kind.__module__}:{kind.__qualname__}"
        return next((name for name, at in self._places.items() if at == place), None)
