"""The incidents of pools and segments that an engine's state holds open.

After a restart, nothing else tells of them until they end. `Engine.keys` has those of keys.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cp.drift.raised import END, POOL, RAISED, SEGMENT
from stream_cp.drift.scopes import SCOPE
from stream_cp.engine.engine import Engine
from stream_cp.engine.outputs.alarms import own_segment, pool_name


class OpenIncident(NamedTuple):
    """`pool` and `segment` are as in its alarms."""

    pool: str | None
    segment: dict[str, str] | None


def open_incidents(engine: Engine) -> Iterator[OpenIncident]:
    """One for each pool and each segment that is in an incident now."""
    pools, heap = engine.core["state.pools.rows"], engine.core["state.heap.words"]
    if "pool_drift" not in pools["addons"].dtype.names:
        return
    for pool in pools[pools["engine"]["slots"] > 0]:
        start, length = pool["addons"]["pool_drift"]["scopes"].item()
        scopes = heap[start : start + length].view(SCOPE)
        for index in np.flatnonzero(scopes["incident"]["is_open"]):
            end = np.zeros(1, RAISED)[0]  # as its end will name it
            end["kind"], end["scope"] = END, SEGMENT if index else POOL
            end["field"], end["value"] = scopes["field"][index], scopes["value"][index]
            described = engine.assembly.detector.describe(end).get("segment")
            segment = own_segment(engine.names.by_slot, end) or described
            yield OpenIncident(pool_name(pool["engine"]["name"]), segment)
