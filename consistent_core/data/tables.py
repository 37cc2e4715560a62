"""Results as named columns of equal length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from consistent_core.runtime.arrays import Array

_SHOWN_ROWS = 10


class Table:
    """Flat arrays of one length, each an attribute: `table.item`, or `table["item"]`."""

    def __init__(self, columns: dict[str, Array], **facts: Any) -> None:
        self.columns = columns
        vars(self).update(facts)

    @classmethod
    def concatenate(cls, tables: Sequence["Table"]) -> "Table":
        """The rows of all the tables, with the first one's other attributes."""
        first = tables[0]
        if len(tables) == 1:
            return first
        joined = {name: _joined([table[name] for table in tables]) for name in first.columns}
        return cls(**{**vars(first), "columns": joined})

    def __getattr__(self, name: str) -> Any:
        columns = vars(self).get("columns", {})
        if name not in columns:
            raise AttributeError(f"the table has no column {name!r}; it has {list(columns)}")
        return columns[name]

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame."""
        try:
            import pandas
        except ImportError:
            raise ImportError(
                "to_frame needs pandas (pip install pandas); `columns` is a dict of arrays that "
                "Polars and Arrow take as it is"
            ) from None
        return pandas.DataFrame(self.columns)

    def to_text(self, rows: int | None = None) -> str:
        """The first `rows` rows, or all, in aligned columns."""
        cells = [
            [
                name,
                *(f"{v:.4g}" if isinstance(v, float) else str(v) for v in column[:rows].tolist()),
            ]
            for name, column in self.columns.items()
        ]
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
        return "\n".join("  ".join(line) for line in zip(*padded, strict=True))

    def __repr__(self) -> str:
        more = f"\n... {len(self):,} rows in all" if len(self) > _SHOWN_ROWS else ""
        return self.to_text(_SHOWN_ROWS) + more


def _joined(parts: list[Array]) -> Array:
    """`np.concatenate` would drop a mask."""
    return np.ma.concatenate(parts) if np.ma.isMaskedArray(parts[0]) else np.concatenate(parts)
