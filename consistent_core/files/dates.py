"""Times as files have them. Dates in the usual local forms are turned into ISO 8601."""

import re

from consistent_core.data.times import TimeError, as_times, is_stamp
from consistent_core.files.arrow import from_texts
from consistent_core.files.cells import Complaint
from consistent_core.files.sheets import Coded, Column
from consistent_core.runtime.arrays import Array

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})[-/. ] ?(\d\d?|[a-z]{3,9}),?[-/. ] ?(\d{1,4})"
    r"(?:,?[ T](\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)?"
    r" ?(?:GMT|UTC|Z)?(?:([-+])(\d\d?):?(\d\d)?)?)?",
    re.I,
)


def looks_like_times(cells: list[str]) -> bool:
    return bool(cells) and all(is_stamp(cell) or _DATE.fullmatch(cell) for cell in cells)


def times_in(column: Column, complain: Complaint) -> Array:
    try:
        if not isinstance(column, Coded):
            return as_times(column)
        return as_times(from_texts(_in_iso(column.texts)))[column.codes]
    except TimeError as error:
        at = error.position
        row = column.first_row(column.texts[at]) if isinstance(column, Coded) else at
        raise complain(row, error.problem) from None


def _in_iso(texts: list[str]) -> list[str]:
    dates = {k: date for k, text in enumerate(texts) if (date := _DATE.fullmatch(text))}
    local = {k: (int(d[1]), int(d[2])) for k, d in dates.items() if _is_local(d)}
    day_first, month_first = (any(pair[k] > 12 for pair in local.values()) for k in (0, 1))
    for k, (first, second) in local.items():
        if day_first == month_first and first != second:
            problem = "cannot tell the day from the month: write dates year first, as in 2024-01-31"
            raise TimeError(k, f"{texts[k]!r} is ambiguous; {problem}")
    written = list(texts)
    for k, date in dates.items():
        a, b, c, hour, rest, half, sign, hours, minutes = date.groups()
        if a.isdigit() and len(a) == 4:
            year, month, day = a, b, c
        else:
            year, month, day = (c, b, a) if b.isalpha() or (k in local and day_first) else (c, a, b)
        if month.isalpha():
            month = str(1 + _MONTHS.find(month[:3].lower()) // 4)
        year = year if len(year) > 2 else str(1969 + (int(year) - 69) % 100)  # as POSIX has it
        hour = int(hour) % 12 + 12 * (half.upper() == "PM") if half else hour or 0
        zone = f"{sign or '+'}{hours or 0:0>2}:{minutes or '00'}"
        written[k] = f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{rest or ':00'}{zone}"
    return written


def _is_local(date: re.Match[str]) -> bool:
    return len(date[1]) < 3 and (date[1] + date[2]).isdigit()
