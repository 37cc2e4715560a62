"""What a kind of canonical form supplies. The kinds themselves are in `forms/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from consistent_core.canonical.forms import KINDS
from consistent_core.data.blocks import Blocks
from consistent_core.data.ratings import Ratings
from consistent_core.errors import check_choice
from consistent_core.kernels.restoring import AFFINE
from consistent_core.runtime.arrays import Array

Solve = Callable[[Blocks], tuple[Array, Array, Blocks]]
"""Splits values into row offsets, column offsets and residuals."""


class Parts(NamedTuple):
    """Ratings split into canonical values and what a choice of scale can alter."""

    canonical: Blocks
    row: Array
    col: Array
    spread: Array | None = None


class Kind(ABC):
    """One way to split ratings, and all that follows from it. The defaults suit additive forms."""

    formula: ClassVar[int]  # the way back: one of those in `kernels.restoring`
    user_claims: ClassVar[frozenset[str]]
    item_claims: ClassVar[frozenset[str]] = frozenset()  # they hold without shrinkage only
    neutral: ClassVar[float] = 0.0  # what a missing canonical cell stands for
    floor: ClassVar[float | None] = None  # the least canonical value, if there is one
    kind_of_subsets: ClassVar[str] = "shift"  # makes some of the canonical cells canonical again
    multiplicative: ClassVar[bool] = False  # if so, it takes no negatives and leaves zeros out
    suits_tensors: ClassVar[bool] = False

    @abstractmethod
    def decompose(self, ratings: Ratings, solve: Solve, fixed_col: Array | None) -> Parts:
        """Split the ratings. For new users `solve` holds the items at `fixed_col`."""

    def links(self, blocks: Blocks) -> Blocks:
        """The cells that tie a user's scale to an item's."""
        return blocks

    def counted(self, values: Array, describe: Callable[[int], str]) -> Any:
        """An index of the flat `values` that enter the least squares."""
        return slice(None)

    def to_additive(self, values: Array) -> Array:
        """Values or scales as the least squares see them."""
        return values

    def from_additive(self, offsets: Array) -> Array:
        return offsets

    def item_part(self, col: Array) -> tuple[Array | None, Array | float]:
        """The gain (None for 1) and offset that turn a canonical score into a prediction which
        lacks only the user's own scale, measured from neutral."""
        return None, col


class Standardising(Kind):
    """A kind that gives each user's ratings mean 0 and variance 1, and then shifts."""

    formula = AFFINE

    @abstractmethod
    def standardise(self, ratings: Ratings) -> tuple[Blocks, Array]:
        """The standard scores, and as two columns each user's mean and spread, which undo them."""

    def decompose(self, ratings: Ratings, solve: Solve, fixed_col: Array | None) -> Parts:
        scores, lines = self.standardise(ratings)
        row, col, canonical = solve(scores)
        spread = lines[:, 1].copy()
        return Parts(canonical, lines[:, 0] + spread * row, col, spread)


def kind_named(name: object) -> Kind:
    """The kind with this name; InputError if there is none."""
    return KINDS[check_choice("kind", name, KINDS)]
