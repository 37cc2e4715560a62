"""The times of ratings, as numbers in the same order."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from consistent_core.data.conversion import decoded, library_of
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array

EPOCH = 1e8  # larger numbers look like Unix times: this many seconds lead to 1973
_STAMP = re.compile(
    r"([3-9]\d{8}|1\d{9})(\d{3}){0,3}(\.\d+)?|(19|20)\d\d(0\d|1[0-2])[0-3]\d(\d{6})?(\.0)?"
)
_NANOSECONDS = np.iinfo(np.int64).max  # on either side of 1970: from 1678 to 2261


class TimeError(InputError):
    """One of the times cannot be used. A reader can turn its `position` into a line."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem

    def __str__(self) -> str:
        return f"at position {self.position}, {self.problem}"


def is_stamp(number: str) -> bool:
    """Whether this is a Unix time from 1979 to 2033, in seconds or finer, or like 20240131."""
    return _STAMP.fullmatch(number) is not None


def as_times(values: Any) -> Array:
    """Numbers, datetimes or ISO 8601 text as int64 or float64, which may be the caller's own.

    Numbers stay as they are. Dates become nanoseconds since 1970 whatever their unit, so that
    those of two files can be compared; without a time zone they count as UTC.
    """
    values = decoded(values)
    if library_of(values) == "pyarrow" and "string" in str(values.type):
        return _from_text(values)
    if np.ma.is_masked(values):
        raise TimeError(int(np.argmax(values.mask)), "the time is missing")
    zoned = getattr(getattr(values, "dtype", None), "tz", None)  # pandas would make objects
    array = np.asarray(values, f"M8[{values.dtype.unit}]" if zoned else None)
    if array.ndim != 1:
        raise InputError(f"times must be a flat sequence, not of shape {array.shape}")
    if array.dtype.kind in "OUT":  # a datetime or a decimal writes itself in full
        return _from_text(list(map(str, array.tolist())))
    if array.dtype.kind not in "iufMm":
        raise InputTypeError(f"times must be numbers, datetimes or text, not {array.dtype}")
    if not (known := np.isfinite(array)).all():
        raise TimeError(int(known.argmin()), "the time is missing or not finite")
    if array.dtype.kind in "Mm":
        return _nanoseconds(array)
    if array.dtype == np.uint64 and array.max(initial=0) >= np.uint64(2**63):
        raise TimeError(int(array.argmax()), f"time {array.max()} does not fit in 63 bits")
    return np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)


def _nanoseconds(stamps: Array) -> Array:
    kind = stamps.dtype.kind
    if np.datetime_data(stamps.dtype)[0] in ("Y", "M"):  # these have no fixed length
        stamps = stamps.astype(f"{kind}8[D]")
    tick = np.ones((), f"m{stamps.dtype.str[2:]}") / np.timedelta64(1, "ns")
    ticks = stamps.astype(np.int64)
    if np.abs(ticks).max(initial=0) > _NANOSECONDS // max(int(tick), 1):
        return ticks * tick  # NumPy would wrap a year like 9999 around in silence
    return stamps.astype(f"{kind}8[ns]").view(np.int64)


def _from_text(given: Any) -> Array:
    import pyarrow
    import pyarrow.compute

    texts = pyarrow.array(given, pyarrow.string()) if isinstance(given, list) else given
    texts = pyarrow.compute.utf8_trim_whitespace(texts.cast(pyarrow.large_string()))
    texts = pyarrow.compute.replace_substring(texts, " UTC", "Z")  # as BigQuery exports them
    # Microseconds first: some versions of Arrow wrap a distant year around in nanoseconds.
    stamps = (pyarrow.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))
    for kind in (pyarrow.int64(), pyarrow.float64(), *stamps):
        with suppress(pyarrow.ArrowInvalid):
            texts[:100].cast(kind)  # Arrow is slow to fail, so try a few first
            return as_times(texts.cast(kind))
    return _from_any_iso(texts.to_pylist())


def _from_any_iso(texts: list[str | None]) -> Array:
    """The rarer forms of ISO 8601, which Arrow does not read, or the first time at fault."""
    numeric, moments = _is_number(texts[0]), []
    for position, text in enumerate(texts):
        if not text or text in ("None", "NaT", "nan", "<NA>"):
            raise TimeError(position, "the time is missing")
        if numeric:
            if not _is_number(text):
                raise TimeError(position, f"time {text!r} is not a number, as the first one is")
            continue
        try:
            moments.append(datetime.fromisoformat(re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", text)))
        except ValueError:
            raise TimeError(
                position,
                f"time {text!r} is not an ISO 8601 date: write it year first, as in 2024-01-31 or "
                "2024-01-31 18:30:00, since day and month are ambiguous in other forms",
            ) from None
        if (moments[-1].tzinfo is None) != (moments[0].tzinfo is None):
            raise TimeError(
                position, f"only one of the times {text!r} and {texts[0]!r} has a time zone"
            )
    if numeric:
        return as_times(np.array(texts, np.float64))
    epoch = datetime.fromisoformat("1970-01-01T00:00" + ("Z" if moments[0].tzinfo else ""))
    return _nanoseconds(np.array([moment - epoch for moment in moments], "m8[us]"))


def _is_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True
