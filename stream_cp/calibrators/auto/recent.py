"""A series' latest values by index, in about two bytes each.

Each is kept to three digits, as its distance from the first to come in its run of 16. So the
changes from one to the next stay clear, however far the series has moved.
"""

import numpy as np

from stream_cp.native.jit import kernel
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
            recent.origins[index // _RUN % _RUNS] = np.nan


@kernel
def put(recent: Record, index: int, value: float) -> None:
    run = index // _RUN % _RUNS
    if np.isnan(recent.origins[run]):
        recent.origins[run] = value
    bits = np.float32(value - recent.origins[run]).view(np.int32)
    recent.distances[index & (REMEMBERED - 1)] = (bits + 0x8000) >> 16


@kernel
def get(recent: Record, index: int) -> float:
    """NaN if nothing was put there."""
    distance = np.int32(recent.distances[index & (REMEMBERED - 1)] << 16).view(np.float32)
    return np.float64(recent.origins[index // _RUN % _RUNS]) + distance
