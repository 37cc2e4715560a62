"""Ids of a second file, which mean what they mean in the ratings."""

import hashlib
import re
from collections.abc import Callable

import numpy as np

from consistent_core.data.ids import Ids, id_array
from consistent_core.files.cells import other_spellings
from consistent_core.runtime.arrays import Array

Tell = Callable[[str], object]
"""Takes a remark for the user."""

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,19})(\.0+)?")  # pandas writes 423.0 beside a blank


def matching(values: Array, known: Ids, tell: Tell | None = None) -> Array:
    """Distinct ids in the type and the spelling of `known`, where two may become one.

    Text that is no integer cannot be among known integers. It gets an integer that is in neither,
    drawn from the text, so that it stands for the same id in every file.
    """
    if known.are_text:
        ids = values.astype(str).astype(object) if values.dtype != object else values
        strange = ids[known.positions(ids) < 0].tolist()
        spellings = other_spellings(strange, known.values)
        for text in strange:
            if whole := _WHOLE.fullmatch(text):
                twin = whole[1] if whole[2] else text + ".0"
                spellings[text] = twin if known.positions(twin)[0] >= 0 else text
        ids = np.array([spellings.get(text, text) for text in ids], object) if spellings else ids
    elif values.dtype == object:
        integers = as_integers(values.tolist(), known)
        taken = {*integers, *known.values.tolist()}
        for k in (k for k, integer in enumerate(integers) if integer is None):
            digest = hashlib.blake2b(values[k].encode(), digest_size=8).digest()
            number = int.from_bytes(digest) >> 1
            while number in taken:
                number -= 1
            taken.add(number)
            integers[k] = number
        ids = id_array(integers, known.axis)
    else:
        ids = values
    if tell and (unknown := values[known.positions(ids) < 0].tolist()):
        folded = set(map(str.casefold, known.values)) if known.are_text else set()
        twins = [text for text in map(str, unknown) if text.casefold() in folded]
        share = f"{len(unknown):,} of {values.size:,}, such as {(twins or unknown)[0]!r}"
        cased = f"; ids that differ from one only in case: {len(twins):,}" if twins else ""
        tell(f"{known.axis} ids that match none in the ratings: {share}{cased}")
    return ids


def as_integers(texts: list[str], known: Ids) -> list[int | None]:
    """The integers that these cells spell, where the type of `known` can hold them."""
    low, high = np.iinfo(known.values.dtype).min, np.iinfo(known.values.dtype).max
    wholes = map(_WHOLE.fullmatch, texts)
    return [int(whole[1]) if whole and low <= int(whole[1]) <= high else None for whole in wholes]


def are_known(texts: list[str], known: Ids) -> Array:
    """Which of these cells are ids in `known`."""
    return known.positions(matching(np.array(texts, object), known)) >= 0
