"""What the page remembers, in memory that does not grow with the length of the stream."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.drift.alarm import Alarm
from stream_cp.engine import Engine, Name, Results
from stream_cp.engine.open_incidents import open_incidents
from stream_cp.evaluation.totals import Totals
from stream_cp_connectors.triage.incidents import (
    Incident,
    Incidents,
    Scope,
    is_of_many,
    scope_of,
    severity_of,
)
from stream_cp_connectors.web.forecasts import LatestForecasts
from stream_cp_connectors.web.locations import Location, Locator
from stream_cp_connectors.web.traces import MOST_CELLS, Traces

LIVE_CELLS, REPORT_CELLS, FAVOURITES = 1 << 19, 1 << 20, 128  # a cell takes 88 bytes
LIVE_STRIDE = 64  # then old labels scroll away
ALARMS_KEPT = 100  # the latest of each key
RECENT_MISSES = 25  # "recent" is about as many labels as should have this many misses

KeyTable = Mapping[str, Any]  # what `Engine.keys` gives


class Mark(NamedTuple):
    """An alarm, and the event that raised it."""

    alarm: Alarm
    raised: Location


@dataclass
class Span:
    """Where an incident began, was first told of, and ended."""

    onset: Location
    raised: Location
    end: Location | None = None


class History:
    """The traces, forecasts and incidents that go with some `totals`.

    Args:
        config: That of the engines whose results are recorded.
        totals: Its owner adds each batch to it first.
        rows: Each stream's row of `totals`, in order.
        live: Whether old labels give way to new ones.
        pinned: Keys whose pictures must be as full as can be.
    """

    def __init__(
        self,
        config: Config,
        totals: Totals,
        rows: Mapping[Name, int],
        *,
        live: bool,
        pinned: Collection[str] = (),
    ) -> None:
        self.config, self.totals, self.live, self.pinned = config, totals, live, pinned
        self.recent_labels = round(RECENT_MISSES / (1 - config.coverage))
        self.names: list[Name] = []
        self.traces = Traces(LIVE_CELLS if live else REPORT_CELLS, FAVOURITES)
        self.together = Traces(MOST_CELLS)  # all streams as one
        self.together.grow(1)
        self.forecasts = LatestForecasts(config)
        self.incidents = Incidents()
        self.spans: WeakKeyDictionary[Incident, Span] = WeakKeyDictionary()
        self.marks: dict[str, deque[Mark]] = defaultdict(lambda: deque(maxlen=ALARMS_KEPT))
        # Keys, pools and segments in an incident whose alarms came before this history began.
        self.inherited_keys: list[str] = []
        self.inherited_scopes: list[Scope] = []
        self.rejected, self.latest_time, self.has_classes = 0, -np.inf, False
        self._rows, self._locator, self._has_horizons = rows, Locator(), False
        self._in_incidents: set[str] = set()  # keys, by the last `align` and the alarms since
        self._first_rows: dict[str, int] = {}
        self._troubles: dict[int, tuple[Incident, float]] = {}

    def record(self, results: Results, rows: NDArray[np.int64], engine: Hashable = None) -> None:
        """Add a batch of `engine`. `rows` has the row for each of its slots."""
        self.adopt_new_streams()
        self.rejected += results.counts["rejected"]
        self.has_classes |= bool(len(results.class_reports))
        self._locator.record(results)
        for incident, record, slot, position in self.incidents.record(results, engine):
            location = self._locator.of(record, position)
            if isinstance(record, Alarm):
                self._note(incident, Mark(record, location), int(rows[slot]))
            else:
                self.spans[incident].end = location
        if self._has_horizons:
            self.forecasts.record(results, rows, len(self.names))
        if len(results.settled):
            self._trace(results, rows)

    def adopt_new_streams(self) -> None:
        """Catch up with `rows`."""
        if (known := len(self.names)) == len(self._rows):
            return
        self.names += islice(self._rows, known, None)
        self.traces.grow(len(self.names))
        for row, name in enumerate(self.names[known:], known):
            self._first_rows.setdefault(name.key, row)
            self._has_horizons |= name.horizon is not None
            if name.key in self.pinned:
                self.traces.favour(row, self._trouble)

    def align(self, engines: Mapping[Hashable, tuple[Engine, KeyTable]]) -> None:
        """Take the engines' word for which incidents are open. They outlive a process."""
        streams = {
            table["names"][slot]
            for _, table in engines.values()
            for slot in np.flatnonzero(table["live"] & table["incident"]).tolist()
        }
        holders: dict[Scope, set[Hashable]] = defaultdict(set)
        for name, (engine, _) in engines.items():
            for each in open_incidents(engine):
                holders[scope_of(each)].add(name)
        known = self.incidents.align(streams, holders)
        self.inherited_scopes = [scope for scope in holders if scope not in known]
        keys = {name.key for name in streams}
        unexplained = (keys - self._in_incidents) | keys.intersection(self.inherited_keys)
        for incident in self.incidents.ranked() if unexplained else ():
            unexplained.difference_update(incident.keys if incident.is_open else ())
        self.inherited_keys, self._in_incidents = sorted(unexplained), keys

    def _trace(self, results: Results, rows: NDArray[np.int64]) -> None:
        outcomes, origins = results.settled, results.outcome_origins.rows
        if len(origins):
            targets = origins["target_time"]
            times = np.where(np.isnan(origins["timestamp"]), targets, origins["timestamp"])
        else:
            times = results.inputs["timestamps"].take(outcomes["row"])
            targets = np.full(len(outcomes), np.nan)
        self.latest_time = times[-1]
        judged = outcomes, results.judged_bands[:, 0], self.totals.bounded(results)
        batch = *judged, times, targets, int(results.first_position), 1 - 1 / self.recent_labels
        longest = LIVE_STRIDE if self.live else 1 << 30
        self.traces.add(rows, *batch, longest)
        self.together.add(np.zeros_like(rows), *batch, min(longest * len(self.names), 1 << 30))

    def _note(self, incident: Incident, mark: Mark, row: int) -> None:
        alarm, raised = mark
        if alarm is incident.first or incident not in self.spans:
            self.spans[incident] = Span(self._locator.onset(alarm, raised.position or 0), raised)
        troubled: Sequence[int] = [row]
        if is_of_many(alarm):
            heaviest = (self._first_rows.get(key) for key in alarm.heaviest_keys or ())
            troubled = [each for each in heaviest if each is not None]
        else:
            self.marks[alarm.key].append(mark)
        if severity_of(alarm):
            self._in_incidents.add(alarm.key)
            growth = (alarm.error_after or 0) / (alarm.error_before or np.inf)
            for each in troubled:
                self._troubles[each] = incident, np.inf if is_of_many(alarm) else growth
                self.traces.favour(each, self._trouble)

    def _trouble(self, row: int) -> tuple[float, ...]:
        if self.names[row].key in self.pinned:
            return (np.inf,)
        incident, growth = self._troubles[row]
        return incident.is_open, incident.hurts, incident.severity, growth
