"""Collects the metrics of the keys from results and engines."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.drift.alarm import ALL_KEYS, Alarm
from stream_cp.engine import Name, Results
from stream_cp.engine.open_incidents import OpenIncident
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp.evaluation.versions import Versions
from stream_cp_connectors.prometheus import families, forecasts, performance
from stream_cp_connectors.prometheus.alarm_series import (
    MOST_SHARED,
    AlarmSeries,
    incident_labels,
    shared_labels,
)
from stream_cp_connectors.prometheus.exposition import expose
from stream_cp_connectors.prometheus.series import OVERFLOW, Quota, SeriesTable
from stream_cp_connectors.settings.metrics import MetricsSettings
from stream_cp_connectors.web.models import ModelFigures


class KeyMetrics:
    """One thread records and refreshes; any may call `text`."""

    def __init__(
        self, settings: MetricsSettings, config: Config, clock: Callable[[], float] = time.time
    ) -> None:
        self._clock, self._target = clock, config.coverage
        self._series = SeriesTable(settings, config)
        self._slots = SlotMap(lambda name: self._series.row_of(name, clock()))
        self._versions = Versions()
        self._shared_alarms = AlarmSeries()
        self._shared_incidents: list[str] = []
        self._keeps_forecasts, self._predictions = settings.forecasts, 0
        self._lock = threading.Lock()

    def record(self, results: Results) -> None:
        """Count a batch."""
        now = self._clock()
        with self._lock:
            if results.alarms:
                self._export_troubled(
                    results.names, results.alarm_slots, self._slots.rows_for(results)
                )
            rows = self._slots.rows_for(results)
            self._series.totals.add(results, rows)
            self._versions.add(results)
            self._series.last_label[rows.take(results.settled["slot"])] = now
            if self._keeps_forecasts:
                forecasts.note_latest(self._series.forecasts, results, rows, self._predictions)
                self._predictions += results.counts["predictions"]
            for alarm, row in zip(results.alarms, rows[results.alarm_slots], strict=True):
                self._note_alarm(alarm, int(row), now)

    def refresh(
        self, tables: Sequence[Mapping[str, Any]], shared: Sequence[OpenIncident] = ()
    ) -> None:
        """Set the gauges from each engine's `keys()`, and from the open incidents of its pools."""
        with self._lock:
            self._shared_incidents = sorted(set(map(incident_labels, shared)))[:MOST_SHARED]
            now = self._clock()
            for table in tables:
                rows = self._live_rows(table)
                self._series.renew(rows[table["live"]], Quota.KEYS, now)
                self._export_troubled(
                    table["names"], np.flatnonzero(table["live"] & table["incident"]), rows
                )
            changed = self._series.retire(now)
            self._slots.keep_only([] if changed else [table["names"] for table in tables])
            self._versions.slots.keep_only(table["names"] for table in tables)
            self._set_gauges(tables)

    def text(self) -> list[bytes | memoryview]:
        """The exposition, in pieces."""
        with self._lock:
            series, rows = self._series, self._series.exported()
            totals, gauges = series.totals.table.take(rows), series.gauges.take(rows)
            last_label = series.last_label.take(rows)
            labels = [series.labels[row] for row in rows.tolist()]
            groups = np.full(len(series.labels), -1)
            groups[rows] = np.arange(len(rows))
            alarms = self._shared_alarms.times()
            for row, each in series.alarms.items():
                alarms |= each.times() if groups[row] >= 0 else {}
            waiting = (groups >= 0) & (series.gauges["pending"][: len(groups)] > 0)
            estimates = series.performance.estimates(waiting)
            classes, comparisons = series.performance.classes.copy(), self._versions.summary()
            shared, horizons = self._shared_incidents, series.horizons()
            sizes = series.performance.set_sizes.table(len(series.labels))
            sizes = np.zeros((len(rows), 1), np.int64) if sizes is None else sizes.take(rows, 0)
            latest = self._latest_forecasts(horizons)
        each_key = expose(
            [*families.counters(totals, last_label), *families.gauges(gauges)], labels
        )
        return [
            *each_key,
            *expose([families.incidents(gauges["incident"], len(shared))], labels + shared),
            *forecasts.length_metrics(set(horizons.values())),
            *forecasts.latest_metrics(*latest),
            *expose([families.last_alarms(list(alarms.values()))], list(alarms)),
            *performance.class_metrics(classes, groups, labels),
            *performance.size_metrics(sizes, labels),
            *performance.estimate_metrics(estimates, groups, labels),
            *performance.version_metrics(comparisons),
        ]

    @contextmanager
    def models(self) -> Iterator[ModelFigures]:
        """Lend the figures of classes and versions to the live page."""
        with self._lock:
            series, comparisons = self._series, self._versions.summary()
            yield ModelFigures(series.performance, len(series.labels), series.own_row, comparisons)

    def _latest_forecasts(self, rows: Iterable[int]) -> tuple[NDArray[np.void], list[str]]:
        """With their labels. A key that has left for another replica has no level, and none."""
        series = self._series
        is_shown = (series.forecasts["position"] > 0) & ~np.isnan(series.gauges["level"])
        shown = list(filter(is_shown.__getitem__, rows)) if self._keeps_forecasts else []
        return series.forecasts[shown], [series.labels[row] for row in shown]

    def _live_rows(self, table: Mapping[str, Any]) -> NDArray[np.int64]:
        return self._slots.rows(table["names"], np.flatnonzero(table["live"]))

    def _export_troubled(
        self, names: Sequence[Name], troubled: NDArray[Any], rows: NDArray[Any]
    ) -> None:
        """Give series to the troubled slots that have none, while their quota lasts."""
        now = self._clock()
        self._series.renew(rows[troubled], Quota.TROUBLED_KEYS, now)
        for slot in troubled[rows[troubled] == OVERFLOW].tolist():
            if self._series.row_of(names[slot], now, Quota.TROUBLED_KEYS) == OVERFLOW:
                break
            self._slots.keep_only([])

    def _note_alarm(self, alarm: Alarm, row: int, now: float) -> None:
        if alarm.key == ALL_KEYS and alarm.scope != "key":
            self._shared_alarms.note(alarm, shared_labels(alarm), now)
        else:
            self._series.alarms[row].note(alarm, self._series.labels[row], now)

    def _set_gauges(self, tables: Sequence[Mapping[str, Any]]) -> None:
        live_rows = [self._live_rows(table)[table["live"]] for table in tables]  # may add rows
        columns = {
            name: np.full(len(self._series.gauges), start)
            for name, (start, _) in families.GAUGES.items()
        }
        for table, rows in zip(tables, live_rows, strict=True):
            live = table["live"]
            # A calibrator with no such feedback asks for the target, and adds nothing.
            level = np.where(np.isnan(table["level"]), self._target, table["level"])
            values = {"widening": np.zeros(len(live)), **table, "level": level}
            for name, (_, combine) in families.GAUGES.items():
                if name in values:
                    combine.at(columns[name], rows, values[name][live].astype(float))
        for name, column in columns.items():
            self._series.gauges[name] = column
