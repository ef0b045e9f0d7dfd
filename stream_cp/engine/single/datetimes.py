"""Reading a `datetime` in place, as CPython's `datetime.h` lays it out."""

from typing import Any

import numpy as np

from stream_cp.native import objects
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, record_at
from stream_cp.native.records import Record, record
from stream_cp.values.scalars import EXACT_INTEGERS

_HEAD = {"header": (np.uint8, object.__basicsize__), "hash": np.int64}
_DATETIME = record(
    **_HEAD,
    has_zone=np.bool_,
    year=(np.uint8, 2),  # big-endian, like `microsecond`
    **dict.fromkeys(("month", "day", "hour", "minute", "second"), np.uint8),
    microsecond=(np.uint8, 3),
    zone=np.int64,  # only there if it has one
)
_TIMEDELTA = record(**_HEAD, days=np.int32, seconds=np.int32, microseconds=np.int32)
_EPOCH = 719_468  # days from 1 March of the year 0


@outlined_kernel
def epoch_seconds(known: Record, moment: Any) -> float:
    """NaN if its zone is not the standard library's, or if a float would blur it."""
    parts = record_at(address_of(moment), _DATETIME)
    days = _epoch_days(256 * np.int64(parts.year[0]) + parts.year[1], parts.month, parts.day)
    seconds = ((24 * days + parts.hour) * 60 + parts.minute) * 60 + parts.second
    micros, digits = 1_000_000 * seconds, parts.microsecond
    micros += (256 * np.int64(digits[0]) + digits[1]) * 256 + digits[2]
    if parts.has_zone and parts.zone != known.utc:
        if objects.type_of(objects.object_at(parts.zone)) not in (known.timezone, known.zone_info):
            return np.nan  # its `utcoffset` may be Python code
        micros -= _offset_micros(known, moment)
    return micros / 1e6 if abs(micros) < EXACT_INTEGERS else np.nan


@kernel
def _epoch_days(year: int, month: int, day: int) -> int:
    """Years are counted from March, so that a leap day is the last of its year."""
    year, month = year - (month < 3), (month + 9) % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 + day - 1 - _EPOCH


@kernel
def _offset_micros(known: Record, moment: Any) -> int:
    collects = objects.pause_collector()
    offset = objects.construct(known.utc_offset, (moment,))
    objects.resume_collector(collects)
    parts = record_at(address_of(offset), _TIMEDELTA)
    micros = (86_400 * np.int64(parts.days) + parts.seconds) * 1_000_000 + parts.microseconds
    objects.release(offset)
    return micros
