"""Figures of the state as it is now, with a row for each slot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine.assembly import Assembly
from stream_cp.native.store import Store


def slot_gauges(core: Store, assembly: Assembly) -> dict[str, NDArray[Any]]:
    """`live`, counts and the parts' gauges, as copies."""
    members, slots = core["state.members"], core["state.slots"]
    columns = {
        "live": members["live"],
        "pending": members["pending"],
        "last_seen": members["last_seen"],
        "predictions": slots["engine"]["predictions"]["count"],
        "labels": slots["engine"]["labels"]["count"],
        "covered": slots["engine"]["covered"],
        "scores": slots["window"]["sorted"]["count"],
        "level": np.full(len(slots), np.nan),
        "evidence": np.zeros(len(slots)),
        "incident": np.zeros(len(slots), bool),
        **assembly.calibrator_gauges(slots, members["form"]),
        **assembly.detector.gauges(slots["detector"], slots["tracks"]),
    }
    return {name: each.copy() for name, each in columns.items()}
