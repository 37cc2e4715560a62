"""From the cells of a column to ids and to numbers."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np

from consistent_core.data.checks import LARGEST_RATING
from consistent_core.data.ids import Ids, factorize, sort_codes
from consistent_core.errors import InputError
from consistent_core.files.options import Reading, option
from consistent_core.files.rows import MISSING_MARKS, is_number, shortened
from consistent_core.files.sheets import Coded, Column, Sheet
from consistent_core.runtime.arrays import Array

Complaint = Callable[[int, str], InputError]
"""Makes the error for a problem in a row."""

TRUTHS = {"true": 1.0, "false": 0.0}

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_SWALLOWED_ROW = re.compile(r"([,;\t|]|::).*\1.*\n")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?", re.ASCII)
    for mark, group in (".,", ",.")
}


def read_columns(
    sheet: Sheet, ids: Mapping[int, str], numbers: Sequence[int] = (), texts: Sequence[int] = ()
) -> dict[int, Array]:
    """Columns by position: ids of the axis named, numbers with NaN for blanks, and texts."""
    kinds = (
        dict.fromkeys(texts, "text") | dict.fromkeys(numbers, "number") | dict.fromkeys(ids, "id")
    )
    arrays = {}
    for k, column in zip(kinds, sheet.read(kinds), strict=True):
        if k in ids:
            distinct, codes = as_ids(column, ids[k], sheet.error, sheet.is_typed)
            arrays[k] = distinct.values[codes]
        elif k in numbers:
            arrays[k] = as_numbers(column, sheet.label(k), sheet.error, sheet.reading, blanks=True)
        elif isinstance(column, Coded):
            arrays[k] = np.array(column.texts, object)[column.codes]
    return arrays


def as_ids(column: Column, axis: str, complain: Complaint, typed: bool) -> tuple[Ids, Array]:
    """The sorted ids, and each row's position among them.

    Unless the file is `typed`, text becomes integers if every id is one written plainly.
    """
    if not isinstance(column, Coded):
        if np.ma.is_masked(column):
            raise complain(int(np.ma.getmask(column).argmax()), f"the {axis} id is missing")
        return factorize(np.ma.getdata(column), axis)
    if "" in column.texts:
        raise complain(column.first_row(""), f"the {axis} id is missing")
    if not typed:
        if (integers := _all_integers(column.texts)) is not None:
            return sort_codes(integers, column.codes, axis)
        for text in column.texts:
            if "\n" in text and _SWALLOWED_ROW.search(text):
                raise complain(column.first_row(text), "a stray quote joins several rows into one")
        if spellings := other_spellings(column.texts, column.texts):
            column = column.renamed(spellings.get(text, text) for text in column.texts)
    return sort_codes(np.array(column.texts, object), column.codes, axis)


def _all_integers(texts: list[str]) -> list[int] | None:
    """The integers, if all the texts are plainly written ones that one 64-bit type can hold."""
    if not all(map(_PLAIN_INTEGER.fullmatch, texts)):
        return None
    integers = list(map(int, texts))
    low, high = min(integers, default=0), max(integers, default=0)
    return integers if low >= -(2**63) and high < (2**63 if low < 0 else 2**64) else None


def other_spellings(texts: Collection[str], among: Iterable[str]) -> dict[str, str]:
    """Those texts that `among` has with accents joined or apart, or with no-break spaces."""
    if all(map(str.isascii, texts)):
        return {}
    chosen = {_normal(text): text for text in sorted(among, key=lambda t: ("\xa0" not in t, t))}
    spellings = ((text, chosen.get(_normal(text), text)) for text in texts)
    return {old: new for old, new in spellings if old != new}


def _normal(text: str) -> str:
    return normalize("NFC", text).replace("\xa0", " ")


def are_words(cells: list[str]) -> bool:
    """Whether there are several cells, and all are words that cannot be read as numbers."""
    return len(cells) > 1 and all(c[0].isalpha() and c.lower() not in TRUTHS for c in cells)


def as_numbers(
    column: Column, what: str, complain: Complaint, reading: Reading, blanks: bool = False
) -> Array:
    """Float64 numbers, with NaN for what is given as missing and, if allowed, for `blanks`."""
    marks = {*reading.missing, *(MISSING_MARKS if blanks else ())}
    if isinstance(column, Coded):
        mark = reading.decimal or _decimal_mark(column, complain, reading.delimiter == ";")
        distinct = np.array([_number(text, mark, not reading.decimal) for text in column.texts])
        distinct[np.isnan(distinct)] = np.inf
        distinct[[text.strip().casefold() in marks for text in column.texts]] = np.nan
        numbers = distinct[column.codes]
    else:
        numbers = np.ma.filled(column, np.nan)
        if not marks & MISSING_MARKS and np.isnan(numbers.sum()):
            numbers = np.where(np.isnan(numbers), np.inf, numbers)
    if codes := [_number(text, ".", True) for text in reading.missing if is_number(text)]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    if numbers.size and max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) > LARGEST_RATING:
        row = int(np.argmax(np.abs(numbers) > LARGEST_RATING))
        text = column.texts[column.codes[row]] if isinstance(column, Coded) else ""
        problem = f"{shortened(text)} is not" if text else "is missing or is not"
        problem += f" a finite number; if it means no rating, give {option('missing', text[:40])}"
        if np.isfinite(numbers[row]):
            problem = f"is beyond the limit of {LARGEST_RATING:g}"
        elif re.search(r"^(?!#).*[\d\u2605]", text):  # a number in disguise must not be dropped
            problem = f"{shortened(text)} is not a finite number, plainly written"
        raise complain(row, f"the {what} {problem}")
    return numbers


def _decimal_mark(column: Coded, complain: Complaint, has_semicolons: bool) -> str:
    """The mark that is decimal in cells such as 1,234, going by cells such as 3,5."""
    if not has_semicolons and not any("," in text for text in column.texts):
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
            f"separator: give the decimal mark, a comma or a point, as {option('decimal')}",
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
    return float(text.replace(",", ".")) if is_number(text) else TRUTHS.get(text.lower(), np.nan)
