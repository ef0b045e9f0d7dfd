"""Tells which of a table's columns of dates is the time of issue, and which the target."""

import numpy as np
from numpy.typing import NDArray

from stream_cp.fields import FieldType
from stream_cp.tables.header import plain_name
from stream_cp.tables.layouts.layout import Layout

ISSUE_NAMES = (
    *("cutoff", "reference_date", "origin_date", "origin", "forecast_origin", "forecast_date"),
    *("issue_time", "issue_date", "issued_at", "init_time"),
)
TARGET_NAMES = ("target_end_date", "target_date", "valid_time")
_PAIR = ("timestamp", "target_time")
_PLAIN_NAMES = ("datetime", "date_time", "time", "ds", "date")
_CALENDAR_NAMES = ("date", "day", "week", "month", "quarter", "year")  # the time, rounded down


def adopt_times(layout: Layout) -> None:
    """Give the time fields their columns, and note a further time that bears on labels."""
    if layout.found.keys() >= set(_PAIR):
        return
    issue, target = _dates_named(layout, *ISSUE_NAMES), _dates_named(layout, *TARGET_NAMES)
    first = layout.header.names[:1]
    plain = layout.found.get("timestamp") or _dates_named(layout, *_PLAIN_NAMES, *first)
    target = layout.found.get("target_time", target)
    if not _adopt_pair(layout, issue or plain, target or plain):
        if "target_time" not in layout.found and layout.is_unassigned("timestamp"):
            _adopt_lone_time(layout, plain if plain is not None else issue or target)
        layout.other_time = _other_time(layout)


def adopt_only_time(layout: Layout) -> None:
    """Where the settings need a timestamp, the only column of dates is it, whatever its name."""
    dates = list(layout.header.dates)
    if len(dates) == 1 and dates[0] in layout.unused() and layout.is_unassigned("timestamp"):
        _adopt_lone_time(layout, dates[0])


def join_by_time_if_needed(layout: Layout) -> None:
    """Forecasts with no id and one time can only meet their labels if that is the target."""
    if (
        layout.is_unassigned("id")
        and layout.is_unassigned("target_time")
        and "timestamp" in layout.found
    ):
        layout.adopt("target_time", time := layout.found["timestamp"])
        layout.drop("timestamp")
        layout.notes[:] = [f"With no id, labels are joined to forecasts by key and {time!r}."]


def assign_pair(layout: Layout, issue: str, target: str) -> None:
    """Read the two times from these columns."""
    if layout.found.get("timestamp") == target:
        layout.notes.append(f"Forecasts were issued at {issue!r}, and are for {target!r}.")
    layout.assign("timestamp", FieldType.TIME, issue)
    layout.assign("target_time", FieldType.TIME, target)


def longest_step(times: NDArray[np.float64]) -> float:
    """The usual time from one forecast to the next, and a little more, since months differ."""
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    return 1.15 * float(np.median(steps)) if len(steps) else 0


def _dates_named(layout: Layout, *spellings: str) -> str | None:
    found = (layout.find_unused(spelling) for spelling in spellings)
    return next((name for name in found if name is not None and name in layout.header.dates), None)


def _adopt_lone_time(layout: Layout, column: str | None) -> None:
    """Dates that can be read in two ways are not worth a stop, if the rows are in their order."""
    if column is None:
        return
    if column not in layout.header.ambiguous or (np.diff(layout.header.dates[column]) < 0).any():
        layout.adopt("timestamp", column)
        name = f"column {column!r}" if column.strip() else "first column"
        layout.notes.append(f"The {name} is read as the timestamp.")


def _adopt_pair(layout: Layout, issue: str | None, target: str | None) -> bool:
    """Take two columns if their gaps look like horizons: few, and not negative."""
    if issue is None or target is None or issue == target:
        return False
    if layout.found.get("timestamp", issue) not in (issue, target):
        return False
    if not all(field in layout.found or layout.is_unassigned(field) for field in _PAIR):
        return False
    gaps = _gaps(layout, issue, target)
    if adopted := bool(len(gaps) and np.median(gaps) >= 0 and gaps.any() and _recur(gaps)):
        assign_pair(layout, issue, target)
    return adopted


def _other_time(layout: Layout) -> str | None:
    """A column of dates that always lies on one side of the known time, and over a step away."""
    unused = [name for name in layout.unused() if name in layout.header.dates]
    known = layout.found.get("timestamp", layout.found.get("target_time", [*unused, None][0]))
    if known is None:
        return None
    step = longest_step(layout.header.times(known))
    for name in unused:
        if not len(gaps := _gaps(layout, known, name)):
            continue
        later = gaps.min() >= 0 and np.quantile(gaps, 0.9) > step
        earlier = gaps.max() <= 0 and gaps.min() < -step and _recur(gaps)  # unlike dates of birth
        if later or (earlier and plain_name(name) not in _CALENDAR_NAMES):
            return name
    return None


def _gaps(layout: Layout, start: str, end: str) -> NDArray[np.float64]:
    gaps = layout.header.times(end) - layout.header.times(start)
    return gaps[np.isfinite(gaps)]


def _recur(gaps: NDArray[np.float64]) -> bool:
    """Whether a few values make up the gaps, or they are whole hours within two months."""
    if 2 * len(np.unique(gaps)) <= len(gaps):
        return True
    return bool(np.abs(gaps).max() < 62 * 86_400 and not (gaps % 3600).any())
