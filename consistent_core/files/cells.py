"""From the cells of a column to ids and to numbers."""

import hashlib
import re
from collections.abc import Callable, Iterable
from unicodedata import normalize

import numpy as np

from consistent_core.data.ids import Ids, factorize, id_array, sort_codes
from consistent_core.data.ratings import LARGEST_RATING
from consistent_core.errors import InputError
from consistent_core.files.rows import is_number, shortened
from consistent_core.files.sheets import Coded, Column, blank_cells
from consistent_core.runtime.arrays import Array

Complaint = Callable[[int, str], InputError]
"""Makes the error for a problem in a row."""

MISSING_MARKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "?"}

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_SWALLOWED_ROW = re.compile(r"([,;\t|]|::).*\1.*\n")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?", re.ASCII)
    for mark, group in (".,", ",.")
}


def as_ids(column: Column, axis: str, complain: Complaint, typed: bool) -> tuple[Ids, Array]:
    """The sorted ids, and each row's position among them.

    Unless the file is `typed`, text becomes integers if every id is one written plainly.
    """
    if (blank := blank_cells(column)) is not None:
        raise complain(int(blank.argmax()), f"the {axis} id is missing")
    if not isinstance(column, Coded):
        return factorize(np.ma.getdata(column), axis)
    if not typed:
        if (integers := _all_integers(column.texts)) is not None:
            return sort_codes(integers, column.codes, axis)
        for text in column.texts:
            if "\n" in text and _SWALLOWED_ROW.search(text):
                raise complain(column.first_row(text), "a stray quote joins several rows into one")
        if spellings := _other_spellings(column.texts, column.texts):
            column = column.renamed(spellings.get(text, text) for text in column.texts)
    return sort_codes(np.array(column.texts, object), column.codes, axis)


def matching(values: Array, known: Ids) -> Array:
    """Distinct ids from another file, in the type and the spelling of `known`.

    Text that is no integer cannot be among known integers. It gets an integer that is in neither,
    drawn from the text, so that it stands for the same id in every file.
    """
    if values.dtype != object:
        return values.astype(str).astype(object) if known.are_text else values
    texts = values.tolist()
    if known.are_text:
        spellings = _other_spellings(values[known.positions(values) < 0], known.values)
        present = set(texts) if spellings else set()
        spellings = {old: new for old, new in spellings.items() if new not in present}
        return np.array([spellings.get(t, t) for t in texts], object) if spellings else values
    limits = np.iinfo(known.values.dtype)
    integers = [_integer(text, limits) for text in texts]
    taken = {*integers, *known.values.tolist()}

    def stand_in(text: str) -> int:
        number = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
        while number in taken:
            number -= 1
        taken.add(number)
        return number

    pairs = zip(texts, integers, strict=True)
    return id_array([stand_in(text) if k is None else k for text, k in pairs], known.axis)


def are_known(texts: list[str], known: Ids) -> Array:
    """Which of these cells are ids in `known`."""
    if known.are_text:
        return known.positions(np.array(texts, object)) >= 0
    limits = np.iinfo(known.values.dtype)
    integers = [_integer(text, limits) for text in texts]
    found = known.positions([k or 0 for k in integers]) >= 0
    return found & np.array([k is not None for k in integers], bool)


def _all_integers(texts: list[str]) -> list[int] | None:
    """The integers, if all the texts are plainly written ones that one 64-bit type can hold."""
    if not all(map(_PLAIN_INTEGER.fullmatch, texts)):
        return None
    integers = list(map(int, texts))
    low, high = min(integers, default=0), max(integers, default=0)
    return integers if low >= -(2**63) and high < (2**63 if low < 0 else 2**64) else None


def _other_spellings(texts: Iterable[str], among: Iterable[str]) -> dict[str, str]:
    """Those texts that `among` has with accents joined or apart, as macOS saves them."""
    accented = [text for text in texts if not text.isascii()]
    if not accented:
        return {}
    chosen = {normalize("NFC", t): t for t in sorted(t for t in among if not t.isascii())}
    spellings = ((text, chosen.get(normalize("NFC", text), text)) for text in accented)
    return {old: new for old, new in spellings if old != new}


def _integer(text: str, limits: np.iinfo) -> int | None:
    plain = _PLAIN_INTEGER.fullmatch(text) and limits.min <= int(text) <= limits.max
    return int(text) if plain else None


def as_numbers(column: Column, what: str, complain: Complaint, decimal: str | None = None) -> Array:
    """Finite float64 numbers, whose decimal mark is `decimal`, or whichever the cells show."""
    if isinstance(column, Coded):
        mark = decimal or _decimal_mark(column, complain)
        distinct = [_number(text, mark, either=decimal is None) for text in column.texts]
        numbers = np.array(distinct, np.float64)[column.codes]
    else:
        numbers = np.ma.filled(column, np.nan)
    if numbers.size and not max(numbers.max(), -numbers.min()) <= LARGEST_RATING:
        row = int(np.argmin(np.abs(numbers) <= LARGEST_RATING))
        problem = f"the {what} is missing or is not a finite number"
        if np.isfinite(numbers[row]):
            problem = f"the {what} is beyond the limit of {LARGEST_RATING:g}"
        elif isinstance(column, Coded) and (text := column.texts[column.codes[row]]):
            problem = f"the {what} {shortened(text)} is not a finite number"
        raise complain(row, problem)
    return numbers


def _decimal_mark(column: Coded, complain: Complaint) -> str:
    """The mark that is decimal in cells such as 1,234, going by cells such as 3,5."""
    if not any("," in text for text in column.texts):
        return "."
    shown, doubtful = set(), []
    for text in column.texts:
        fits = [mark for mark in ".," if not np.isnan(_number(text, mark, either=False))]
        if len(fits) == 1:
            shown.add(fits[0])
        elif fits and ("," in text or "." in text):
            doubtful.append(text)
    if len(shown) == 1 and not any(set(text) & set(".,") - shown for text in doubtful):
        return shown.pop()
    if doubtful:
        row = min(map(column.first_row, doubtful[:100]))
        raise complain(
            row,
            f"{column.texts[column.codes[row]]!r} may have a decimal mark or a thousands "
            "separator: give the decimal mark as decimal=',' or '.' (--decimal on the "
            "command line)",
        )
    return "."


def _number(text: str, mark: str, either: bool) -> float:
    """The value with `mark` as the decimal mark or, if `either`, with the other; or else NaN."""
    other = "," if mark == "." else "."
    text = text.strip().replace("\u2212", "-")
    if other in text:
        if _GROUPED[mark].fullmatch(text):
            text = text.replace(other, "")
        elif not either:
            return np.nan
    return float(text.replace(",", ".")) if is_number(text) else np.nan
