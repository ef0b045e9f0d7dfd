"""`native.simd`, under the name that `pools` imports."""

from stream_cp.native.simd import (
    WIDTH,
    Lanes,
    clip_lanes,
    lanes,
    larger,
    load,
    one_hot,
    rough_log1p,
    store,
    total,
)

__all__ = [
    "WIDTH",
    "Lanes",
    "clip_lanes",
    "lanes",
    "larger",
    "load",
    "one_hot",
    "rough_log1p",
    "store",
    "total",
]
