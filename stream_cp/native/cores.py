"""How many cores to use."""

import os

import pyarrow as pa

from stream_cp.errors import ConfigError

LIMIT_VARIABLE = "STREAM_CP_THREADS"


def thread_limit() -> int:
    """`$STREAM_CP_THREADS`; or Arrow's limit, which heeds `$OMP_NUM_THREADS`, within our CPUs."""
    if asked := os.environ.get(LIMIT_VARIABLE):
        if not (asked.isdecimal() and int(asked) > 0):
            raise ConfigError(f"{LIMIT_VARIABLE} must be a whole number from 1 up, not {asked!r}")
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return min(pa.cpu_count(), len(os.sched_getaffinity(0)))
    return pa.cpu_count()
