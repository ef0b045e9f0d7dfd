"""A queue of cache lines that are needed soon.

A processor stalls once it waits for more than about 16 lines, and a key's state has over 100. So
they are queued, and asked for a few at a time between stretches of other work.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import prefetch
from stream_cp.native.records import Record, record

LINE = 64  # bytes that the processor loads at once
AT_ONCE = 14
_LENGTH = 256  # a power of two; if more wait, the oldest are lost

LOADS = record(added=np.int64, started=np.int64, addresses=(np.int64, _LENGTH))


@kernel
def load_soon(loads: Record, address: int, size: int) -> None:
    """Queue the lines that hold `size` bytes. Any address is safe."""
    added, line = loads.added, address & -LINE
    while line < address + size:
        loads.addresses[added & (_LENGTH - 1)] = line
        added, line = added + 1, line + LINE
    loads.added = added


@kernel
def load_some(loads: Record) -> None:
    _start(loads, min(loads.added, loads.started + AT_ONCE))


@kernel
def load_all(loads: Record) -> None:
    _start(loads, loads.added)


@kernel
def _start(loads: Record, end: int) -> None:
    at, loads.started = loads.started, end
    while at < end:
        prefetch(loads.addresses[at & (_LENGTH - 1)])
        at += 1
