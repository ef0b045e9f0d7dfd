"""Where in the input an alarm, its onset or an incident's end lies, so that a chart can mark it."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.drift.alarm import Alarm, IncidentEnd
from stream_cp.engine import Results

EVENTS_KEPT = 500_000


class Location(NamedTuple):
    """An event. Its time is its timestamp, or else its target time."""

    id: str
    time: float | None
    position: int | None


class _Batch(NamedTuple):
    positions: range
    ids: Any
    target_times: NDArray[np.float64]


class Locator:
    """An alarm gives only ids and timestamps, so this keeps the latest events that have no time."""

    def __init__(self) -> None:
        self._batches: deque[_Batch] = deque()

    def record(self, results: Results) -> None:
        """Add a batch."""
        first, inputs = results.first_position, results.inputs
        if np.isnan(inputs["timestamps"][:1]).any():
            targets = np.array(inputs.get("target_times", ()))
            self._batches.append(_Batch(range(first, first + len(results)), results.ids, targets))
        while self._batches and self._batches[0].positions.stop < first - EVENTS_KEPT:
            self._batches.popleft()

    def of(self, record: Alarm | IncidentEnd, position: int) -> Location:
        """That of a record which the latest batch raised at `position`."""
        return self._location(record.id, record.timestamp, position)

    def onset(self, alarm: Alarm, position: int) -> Location:
        """That of the event where the alarm's change began."""
        found = self._find(alarm.change_id, position) if alarm.change_time is None else None
        return self._location(alarm.change_id, alarm.change_time, found)

    def _location(self, id: str, time: float | None, position: int | None) -> Location:
        if time is None and position is not None:
            for positions, _, targets in reversed(self._batches):
                if position in positions and len(targets):
                    target = float(targets[position - positions.start])
                    return Location(id, None if np.isnan(target) else target, position)
        return Location(id, time, position)

    def _find(self, id: str, last: int) -> int | None:
        """The position of the latest event with an id, up to `last`."""
        for positions, ids, _ in reversed(self._batches):
            if ids is None:  # then an id is a position
                if id.isdecimal() and int(id) <= last:
                    return int(id)
                continue
            try:
                is_it = pc.equal(ids[: last + 1 - positions.start], pa.scalar(id).cast(ids.type))
            except pa.ArrowException:  # a text, among ids that are numbers
                continue
            if found := pc.indices_nonzero(is_it):
                return positions[found[-1].as_py()]
        return None
