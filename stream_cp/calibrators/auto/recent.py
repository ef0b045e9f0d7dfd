"""A series' latest values by index, in about two bytes each.

Each is kept to three digits, as its distance from the first to come in its run of 16. So the
changes from one to the next stay clear, however far the series has moved.
"""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of
from stream_cp.native.prefetching import load_soon
from stream_cp.native.records import Record, record

REMEMBERED = 512  # a power of two
_RUN = 16
_RUNS = REMEMBERED // _RUN + 1  # the oldest and the newest may both be incomplete
_UNKNOWN = 0x7FC0  # NaN

RECENT = record(
    origins=(np.float32, _RUNS),
    distances=(np.uint16, REMEMBERED),  # the upper halves of 32-bit floats
)


@kernel
def forget(recent: Record, start: int, end: int) -> None:
    """Make way for the indices from `start` to before `end`, which are the next to come."""
    for index in range(max(start, end - REMEMBERED - _RUN), end):
        recent.distances[index & (REMEMBERED - 1)] = _UNKNOWN
        if not index % _RUN:
            recent.origins[_run_of(index)] = np.nan


@kernel
def put(recent: Record, index: int, value: float) -> None:
    run = _run_of(index)
    if np.isnan(recent.origins[run]):
        recent.origins[run] = value
    bits = np.float32(value - recent.origins[run]).view(np.int32)
    recent.distances[index & (REMEMBERED - 1)] = (bits + 0x8000) >> 16


@kernel
def get(recent: Record, index: int) -> float:
    """NaN if nothing was put there."""
    return np.float64(recent.origins[_run_of(index)]) + _distance(recent, index)


@kernel
def add_to(totals: Any, recent: Record, end: int, count: int) -> None:
    """Add the `count` values before `end`, newest first."""
    age = 0
    while age < count:
        origin, stop = (
            np.float64(recent.origins[_run_of(end - 1 - age)]),
            age + (end - 1 - age) % _RUN + 1,
        )
        for each in range(age, min(stop, count)):
            totals[np.uint64(each)] += origin + _distance(recent, end - 1 - each)
        age = stop


@kernel
def load_index(loads: Record, recent: Record, index: int) -> None:
    load_soon(loads, address_of(recent.origins) + 4 * _run_of(index), 4)
    load_soon(loads, address_of(recent.distances) + 2 * (index & (REMEMBERED - 1)), 2)


@kernel
def _run_of(index: int) -> int:
    return index // _RUN % _RUNS


@kernel
def _distance(recent: Record, index: int) -> np.float32:
    return np.int32(recent.distances[index & (REMEMBERED - 1)] << 16).view(np.float32)
