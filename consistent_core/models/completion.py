"""A scorer's predictions as one dense matrix."""

from typing import Any

import numpy as np

from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

_CELLS_PER_BATCH = 1 << 21


def completed(scorer: Scorer[Any, Any]) -> Array:
    """Observed cells as given, and the rest predicted."""
    cells, (height, width) = scorer.ratings.by_user, scorer.ratings.shape
    require_memory(8 * height * width, f"the complete {height:,} x {width:,} matrix")
    full = np.empty((height, width))
    rated, unrated = np.flatnonzero(cells.row_counts), ~scorer.catalogue.is_scored[:width]
    step = 1 + _CELLS_PER_BATCH // width
    for rows in np.split(rated, range(step, rated.size, step)) if rated.size else []:
        full[rows] = scorer.score_users(rows)
    if unrated.any():
        full[np.ix_(rated, unrated)] = scorer.predict(rated, np.full(rated.size, -1))[:, None]
    if rated.size < height:
        full[cells.row_counts == 0] = scorer.predict(np.full(width, -1), np.arange(width))
    full[cells.row_positions(), cells.indices] = cells.values
    return full
