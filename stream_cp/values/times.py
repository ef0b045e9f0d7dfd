"""Timestamps, as seconds since the epoch. One without a zone is in UTC."""

import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.values import TIME_UNITS, USUAL, Notation
from stream_cp.values.scalars import Unreadable, plain, read_number, read_text, shown

LATEST = 1e11  # seconds; the year 5138. As milliseconds it is 1973, so size tells a number's unit.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH, _SECOND = datetime(1970, 1, 1), timedelta(seconds=1)
_SPREADSHEET_EPOCH = 25569  # 1970-01-01, as a spreadsheet counts days
_ISO_DATE = re.compile(r"\d{4}-?\d\d-?\d\d[Tt ]|\d{4}-\d\d-\d\d$|\d{4}-?W\d\d")
_COMPACT_DATE = r"^(19|20)\d{6}$"
_OUT_OF_RANGE = "is too far from 1970 to be a time"
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d{4}( \d\d?(:\d\d){1,2})?")
_RANGE_END = " [-\N{EN DASH}] | to |/[12][0-9]{3}-"  # the last is ISO 8601's
_ZONE = re.compile(r"[T ].*[Z+-]")
_DAY_AND_MONTH = re.compile(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)(.*)")


class BadTime(Unreadable):
    """A timestamp cannot be read, or can be read in two ways."""

    code = "bad_timestamp"


def read_time(value: object, notation: Notation = USUAL) -> float | None:
    """One timestamp: a date and time, ISO 8601 text, text in the `time_format`, or a number."""
    value, time_format = value if type(value) is datetime else plain(value), notation.time_format
    if isinstance(value, date):
        return _seconds(value)
    if moment := _parse(value, notation) or _parse(_start_of_range(value), notation):
        return _seconds(moment)
    try:
        number = read_number(value, notation.decimal)
    except Unreadable:
        raise BadTime(_advice(value, time_format)) from None
    return None if number is None else float(as_seconds(np.array(number), time_format))


def read_times(column: pa.Array, notation: Notation) -> pa.Array:
    """A column of timestamps that are all written in one ordinary way; else `ValueError`."""
    if not pa.types.is_temporal(column.type):
        column = _parse_all(column, notation)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        if getattr(column.type, "unit", None) != "us":
            column = column.cast(pa.timestamp("us", "UTC"), safe=False)
        seconds = _in_range(column.view(pa.int64()).to_numpy(zero_copy_only=False) / 1e6)
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        seconds = as_seconds(numbers, notation.time_format)
    else:
        raise ValueError(column.type)
    absent = column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None
    return pa.array(seconds, mask=absent)


def _parse_all(column: pa.Array, notation: Notation) -> pa.Array:
    """Reads the column in the way that fits its first value."""
    first, time_format = column.drop_null()[0].as_py(), notation.time_format
    if (start := _start_of_range(first)) and not _parse(first, notation):
        column, first = pc.replace_substring_regex(column, f"(?:{_RANGE_END}).*", ""), start
    if _parse_pattern(first, pattern := time_format or _dotted_pattern(first, notation)):
        return _parse_all_by_pattern(column.cast(pa.string()), str(pattern))
    if isinstance(first, str) and _ISO_DATE.match(first):
        unit = "ns" if re.search(r"\.\d{7}", first) else "us"
        return column.cast(pa.timestamp(unit, "UTC" if _ZONE.search(first) else None))
    if time_format not in (None, *TIME_UNITS):
        raise ValueError(time_format)  # other numbers in the column may fit the pattern
    if not isinstance(first, str):
        return column
    if notation == USUAL and pc.any(pc.match_substring_regex(column, _COMPACT_DATE)).as_py():
        raise ValueError(first)
    return column.cast(pa.float64())


def _parse_all_by_pattern(column: pa.Array, pattern: str) -> pa.Array:
    import polars as pl  # slow to import; Arrow's strptime would take 31 February

    if re.search("%[^YmdHMS]", pattern):  # polars and Python differ on the rarer codes
        raise ValueError(pattern)
    try:
        moments = pl.Series(column).str.to_datetime(pattern, time_unit="us", cache=False)
    except pl.exceptions.PolarsError:
        raise ValueError(pattern) from None
    if not moments.dt.year().is_between(1000, 9999).all():
        raise ValueError(pattern)
    return moments.to_arrow()


def _parse(value: object, notation: Notation) -> datetime | None:
    moment = _parse_pattern(value, notation.time_format) or _parse_iso(value, notation)
    return moment or _parse_pattern(value, _dotted_pattern(value, notation))


def _start_of_range(value: object) -> str | None:
    if not isinstance(value, str) or not (found := re.search(_RANGE_END, value)):
        return None
    return value[: found.start()]


def _dotted_pattern(value: object, notation: Notation) -> str | None:
    """The pattern of a date such as 31.12.2024. With points, the day always comes first."""
    found = (
        notation.time_format is None and isinstance(value, str) and _DOTTED.fullmatch(value.strip())
    )
    return "%d.%m.%Y" + ("", " %H:%M", " %H:%M:%S")[found[0].count(":")] if found else None


def _parse_pattern(value: object, time_format: str | None) -> datetime | None:
    if time_format is None or time_format in TIME_UNITS:
        return None
    try:
        return datetime.strptime((read_text(value) or "").strip(), time_format)
    except ValueError:
        return None


def _parse_iso(value: object, notation: Notation) -> datetime | None:
    if not isinstance(value, str):
        return None
    text = value.strip().removesuffix(" UTC").upper()
    if text[4:5] == "/":  # with the year first, slashes leave no doubt
        text = text.replace("/", "-")
    # Where numbers are written as text too, 20240102 may be one of them.
    compact = notation == USUAL and re.match(_COMPACT_DATE, text)
    try:
        return datetime.fromisoformat(text) if compact or _ISO_DATE.match(text) else None
    except ValueError:
        return None


def _seconds(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    seconds = (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) / _SECOND
    if seconds >= LATEST:
        raise BadTime(_OUT_OF_RANGE)
    return seconds


def as_seconds(numbers: NDArray[np.float64], time_format: str | None = None) -> NDArray[np.float64]:
    """Epoch times in seconds. Unless `time_format` names their unit, each one's size tells it."""
    if time_format == "spreadsheet":
        with np.errstate(over="ignore"):
            return _in_range(np.round((numbers - _SPREADSHEET_EPOCH) * 86400, 3))
    if time_format in TIME_UNITS:
        return _in_range(numbers / (1e3 if time_format == "milliseconds" else 1))
    if not _too_late(numbers):
        return numbers
    units = [np.abs(numbers) < LATEST * ticks for ticks in (1, 1e3, 1e6)]
    return _in_range(numbers / np.select(units, [1, 1e3, 1e6], 1e9))


def _too_late(seconds: NDArray[np.float64]) -> bool:
    return bool(np.count_nonzero(seconds >= LATEST) or np.count_nonzero(seconds <= -LATEST))


def _in_range(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    if _too_late(seconds):
        raise BadTime(_OUT_OF_RANGE)
    return seconds


def day_and_month_patterns(value: object) -> list[str]:
    """For a date such as 02/01/2024, its pattern with the day first, and with the month first."""
    if not isinstance(value, str) or not (parts := _DAY_AND_MONTH.fullmatch(value.strip())):
        return []
    mark, year, clock = parts.groups()
    clock = _start_of_range(clock) or clock
    rest = mark + ("%Y" if len(year) == 4 else "%y")
    rest += ("", " %H:%M", " %H:%M:%S")[min(clock.count(":"), 2)]
    if clock.upper().endswith("M"):
        rest = rest.replace("%H", "%I") + " %p"
    return [f"%d{mark}%m{rest}", f"%m{mark}%d{rest}"]


def _advice(value: object, time_format: str | None) -> str:
    if time_format is not None:
        return f"{shown(value)} does not fit input.time_format, {time_format!r}"
    if patterns := day_and_month_patterns(value):
        return (
            f"{shown(value)} is in an ambiguous format: set input.time_format to "
            f'"{patterns[0]}" for the day first or "{patterns[1]}" for the month first'
        )
    return f"{shown(value)} is not ISO 8601 or an epoch time: input.time_format sets another format"
