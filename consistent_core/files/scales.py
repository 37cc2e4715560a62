"""Refusing a code for "missing", or a typo, that stands far outside a bounded scale."""

import re
from collections.abc import Sequence

import numpy as np

from consistent_core.data.columns import name_words
from consistent_core.files.cells import Complaint
from consistent_core.files.options import option
from consistent_core.runtime.arrays import Array

_SAMPLE, _MOST_ODD, _WIDEST_SCALE = 100_000, 3, 100
_AMOUNTS = re.compile(
    r"(play)?(count|time)|(play|click|view|listen|purchase|visit|hour|minute|second|unit)s?"
    r"|quantity|qty|amount|price|spend|revenue|duration|weight"
)


def check_scale(
    values: Array,
    complain: Complaint,
    scale: Sequence[float] | None = None,
    users: Array | None = None,
    name: str = "",
) -> None:
    """Refuse values outside `scale` or, without one, a few that stand far from all the others.

    NaN is ignored. Counts and amounts pass, by their long tail or by the column's `name`, and so
    do `users` whose ratings all lie outside the scale of the others.
    """
    if scale is not None:
        odd, (low, high) = (values < scale[0]) | (values > scale[1]), scale
    elif any(map(_AMOUNTS.fullmatch, name_words(name))) or not (ends := _bounded_scale(values)):
        return
    else:
        low, high = ends
        odd = (values < low) | (values > high)
        if users is not None and not (np.ptp(values[odd]) == 0 and len(set(users[odd])) > 2):
            odd &= ~_on_own_scale(values, users, odd)
        if np.unique(values[odd]).size > _MOST_ODD:
            return
    if odd.any():
        value = values[row := int(odd.argmax())].item()
        value, count = int(value) if value % 1 == 0 else value, np.count_nonzero(values == value)
        raise complain(
            row,
            f"{value} ({count:,} in all) is outside the scale of {low:g} to {high:g}: correct it "
            f"if it is a typo, give {option('missing', value)} if it stands for no rating, or "
            f"admit it with {option('scale')}, the lowest and the highest rating",
        )


def _on_own_scale(values: Array, users: Array, odd: Array) -> Array:
    """The ratings of those users with odd values who have none within the others' range."""
    suspects = np.isin(users, np.unique(users[odd]))
    others = values[~suspects & ~np.isnan(values)]
    others = others if others.size else values[~odd & ~np.isnan(values)]
    margin = 2 * np.ptp(others) / others.size  # a few ratings fall short of their scale's ends
    not_above = np.unique(users[suspects & (values <= others.max() + margin)])
    not_below = np.unique(users[suspects & (values >= others.min() - margin)])
    return ~np.isin(users, np.intersect1d(not_above, not_below))


def _bounded_scale(values: Array) -> tuple[float, float] | None:
    """The ends of a bounded scale that most values keep to, if some stand far outside it."""
    some = values[:: 1 + values.size // _SAMPLE]
    if not (some := some[~np.isnan(some)]).size:
        return None
    beyond = values[(values < some.min()) | (values > some.max())]
    distinct, counts = np.unique(np.concatenate([some, beyond]), return_counts=True)
    # The scale grows from the middle value until it meets a gap that is too wide.
    middle = (distinct.size - 1) // 2
    tops = np.arange(middle, distinct.size - 1)
    floor = distinct[max(0, min(middle - 1, int(np.searchsorted(distinct, -10))))]
    wide = tops[distinct[tops + 1] - distinct[tops] >= distinct[tops] - floor]
    bottoms = 1 + np.flatnonzero(distinct[: min(middle + 1, _MOST_ODD, distinct.size - 1)] < 0)
    for first in [*bottoms[::-1].tolist(), 0]:
        for last in [*wide[:_MOST_ODD].tolist(), distinct.size - 1]:
            scale, weights = distinct[first : last + 1], counts[first : last + 1]
            outside = [*distinct[:first].tolist(), *distinct[last + 1 :][:1].tolist()]
            is_most = 2 * scale.size > distinct.size > scale.size
            if is_most and all(_is_far(v, scale, weights) for v in outside):
                return scale[0], scale[-1]
    return None


def _is_far(value: float, scale: Array, counts: Array) -> bool:
    low, high, total = scale[0], scale[-1], counts.sum()
    span, gap = high - low, max(value - high, low - value)
    if max(high, -low) > _WIDEST_SCALE:
        return False
    # Counts thin out towards their largest value, and ratings do not.
    centred = low > span or (scale.size > 2 and (scale - low) @ counts > total * span / 3)
    bounded = (centred and total > 4) or (scale.size > 4 and counts[-1] >= max(5, 0.03 * total))
    is_code = re.fullmatch(r"-9+|99+", f"{value:g}") is not None
    if value < 0 <= low and high >= 4 and scale.size > 2 and (value == -1 or is_code):
        return True
    if gap > 2 * span and abs(value) > max(10, 2 * high, -2 * low):
        return bounded or (is_code and (value < 0 or high <= 10))
    whole = value % 1 == 0 and (gap >= span or value < 0 < low)
    return bool(bounded and whole and total >= 100 and scale.size > 3)
