"""The line that says what was read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from consistent_core.data.ratings import Ratings


@dataclass
class Account:
    """The name of the column for each role, and what else a user should hear of the file."""

    columns: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def line(self, ratings: Ratings, words: Sequence[str] = ("rating", "user", "item")) -> str:
        """One line, with these `words` for a rating, a user and an item."""
        values, users, items = (
            f" ({self.columns[role]})" if role in self.columns else ""
            for role in ("rating", "user", "item")
        )
        (low, high), cells = ratings.extremes, ratings.by_user.values
        what = f"{_counted(ratings.nnz, words[0])} from {low:g} to {high:g}{values}"
        if ratings.are_events:
            what = _counted(int(cells.sum()), "event")
        times = [f"times from {self.columns['time']}"] if "time" in self.columns else []
        zeros = ["most values are 0, and count as ratings unless --missing 0 is given"]
        whose = f"{_counted(ratings.shape[0], words[1])}{users}"
        read = f"read {what} by {whose} of {_counted(ratings.shape[1], words[2])}{items}"
        mostly_zeros = 2 * int(np.count_nonzero(cells)) < cells.size
        return "; ".join([read, *times, *zeros * mostly_zeros, *self.remarks])


def _counted(count: int, word: str) -> str:
    plural = word[:-1] + "ies" if word[-1] == "y" else word + "s"
    return f"{count:,} {word if count == 1 else plural}"
