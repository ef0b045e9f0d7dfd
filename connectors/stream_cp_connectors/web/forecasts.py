"""The latest forecast of each stream, for a fan chart over a series' horizons."""

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Results
from stream_cp.native.records import record


class LatestForecasts:
    """`table` has a row for each stream, with the ends of its interval at each coverage level."""

    def __init__(self, config: Config) -> None:
        ends = (np.float64, (len(config.coverages),))
        times = dict.fromkeys(("timestamp", "target_time"), np.float64)
        layout = record(known=np.bool_, prediction=np.float64, lower=ends, upper=ends, **times)
        self.table = np.zeros(0, layout)
        self._last_event = np.zeros(0, np.int64)

    def record(self, results: Results, rows: NDArray[np.int64], count: int) -> None:
        """Add a batch. `rows` has the row for each of its slots, of `count` in all."""
        if count > len(self.table):
            self.table = np.append(self.table, np.zeros(count, self.table.dtype))
            self._last_event = np.zeros(len(self.table), np.int64)
        events, inputs = np.flatnonzero(results.predicted), results.inputs
        rows = rows[inputs["slots"][events]]
        self._last_event[rows] = events
        is_last = self._last_event[rows] == events
        events, rows = events[is_last], rows[is_last]
        self.table["known"][rows] = True
        for field in ("prediction", "timestamp", "target_time"):
            column = inputs.get(f"{field}s", ())
            self.table[field][rows] = column[events] if len(column) else np.nan
        for end in ("lower", "upper"):
            self.table[end][rows] = results.bands[end][events]
