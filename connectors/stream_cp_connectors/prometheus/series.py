"""Which keys get series of their own.

The first `max_keys` keys to appear do. The rest share the overflow series, but one that raises an
alarm gets its own out of a second quota, `max_troubled_keys`. Counts never move between series, so
no counter falls or jumps: such a key starts from zero, and what it had stays in the overflow.
"""

from collections import defaultdict
from enum import IntEnum
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Name
from stream_cp.evaluation.performance import Performance
from stream_cp.evaluation.totals import Totals
from stream_cp.native.records import record
from stream_cp_connectors.prometheus.alarm_series import AlarmSeries
from stream_cp_connectors.prometheus.exposition import label_text
from stream_cp_connectors.prometheus.families import GAUGE_ROW, GAUGES
from stream_cp_connectors.prometheus.forecasts import FORECAST
from stream_cp_connectors.settings.metrics import MetricsSettings

OVERFLOW = 0  # the row of all keys without series of their own
# The second label keeps it apart from a key that is really called __other__.
OVERFLOW_LABELS = label_text({"key": "__other__", "overflow": "true"})
GRACE_SECONDS = 3600
MEMORY_SECONDS = 86400  # how long a retired series can resume from its old counts


class Quota(IntEnum):
    """The limit that an exported key counts against."""

    RETIRED = 0  # it is not exported
    KEYS = 1
    TROUBLED_KEYS = 2


_USE = record(quota=np.uint8, needed_at=np.float64, last_label=np.float64)
_NO_GAUGES = np.array([tuple(start for start, _ in GAUGES.values())], GAUGE_ROW)


class SeriesTable:
    """Rows of `totals` and `gauges`, each with its labels and the times of its alarms."""

    def __init__(self, settings: MetricsSettings, config: Config) -> None:
        self._free = {
            Quota.KEYS: settings.max_keys,
            Quota.TROUBLED_KEYS: settings.max_troubled_keys,
        }
        self._rows: dict[tuple[str, ...], int] = {}
        self._uses = np.zeros(1, _USE)
        self._overflowed = False
        self.performance = Performance(config)
        self.totals = Totals(config, 1, self.performance)
        self.gauges = _NO_GAUGES.copy()
        self.forecasts = np.zeros(1, FORECAST)
        self.labels = [OVERFLOW_LABELS]
        self.alarms: dict[int, AlarmSeries] = defaultdict(AlarmSeries)  # of rows that had one

    @property
    def last_label(self) -> NDArray[np.float64]:
        """For each row, when its last label came; before the first, when it was given out."""
        return self._uses["last_label"]

    def row_of(self, name: Name, now: float, quota: Quota = Quota.KEYS) -> int:
        """Where `name` is counted. If it has no series, it gets them while `quota` lasts."""
        parts = _parts(name)
        row = self._rows.get(parts)
        if row is not None and self._uses["quota"][row] != Quota.RETIRED:
            return row
        if not self._free[quota]:
            if not self._overflowed:
                self._overflowed = True
                self.last_label[OVERFLOW] = now
            return OVERFLOW
        self._free[quota] -= 1
        if row is None:
            row = self._add(parts)
        self._uses[row] = quota, now, now
        return row

    def own_row(self, name: Name) -> int | None:
        """That of `name`, if it has series of its own now."""
        row = self._rows.get(_parts(name))
        return row if row and self._uses["quota"][row] != Quota.RETIRED else None

    def exported(self) -> NDArray[np.intp]:
        """The rows that a scrape shows."""
        is_shown = self._uses["quota"] != Quota.RETIRED
        is_shown[OVERFLOW] = self._overflowed
        return np.flatnonzero(is_shown)

    def horizons(self) -> dict[int, str]:
        """Those of the exported rows that have one."""
        quotas = self._uses["quota"].tolist()
        return {row: parts[-1] for parts, row in self._rows.items() if parts[-1] and quotas[row]}

    def renew(self, rows: NDArray[np.int64], quota: Quota, now: float) -> None:
        """Note that those of `rows` that count against `quota` are still needed."""
        self._uses["needed_at"][rows[self._uses["quota"][rows] == quota]] = now

    def retire(self, now: float) -> bool:
        """Where a quota has run out, end the series not needed lately. True if any has ended."""
        changed, uses = False, self._uses
        for quota, free in self._free.items():
            idle = (uses["quota"] == quota) & (uses["needed_at"] < now - GRACE_SECONDS)
            if self._overflowed and not free and idle.any():
                uses["quota"][idle], uses["needed_at"][idle] = Quota.RETIRED, now
                self._free[quota] = int(idle.sum())
                changed = True
        if changed:
            self._forget(before=now - MEMORY_SECONDS)
        return changed

    def _add(self, parts: tuple[str, ...]) -> int:
        row = self._rows[parts] = self.totals.add_row()
        if row == len(self._uses):
            self._uses = np.append(self._uses, np.zeros_like(self._uses))
            self.gauges = np.append(self.gauges, _NO_GAUGES.repeat(row))
            self.forecasts = np.append(self.forecasts, np.zeros_like(self.forecasts))
        labels = {label: part for label, part in zip(Name._fields, parts, strict=True) if part}
        if (encoded := quote(parts[0], safe="")) != parts[0]:
            labels["key_encoded"] = encoded  # by which a dashboard can ask for any key
        self.labels.append(label_text({"key": ""} | labels))
        return row

    def _forget(self, before: float) -> None:
        wanted = (self._uses["quota"] != Quota.RETIRED) | (self._uses["needed_at"] > before)
        kept = {name: row for name, row in self._rows.items() if wanted[row]}
        rows = [OVERFLOW, *kept.values()]
        self._rows = {name: row for row, name in enumerate(kept, start=1)}
        self._uses, self.gauges = self._uses[rows], self.gauges[rows]
        self.forecasts = self.forecasts[rows]
        self.totals.keep(rows)
        self.labels = [self.labels[row] for row in rows]
        alarms = {new: self.alarms[old] for new, old in enumerate(rows) if old in self.alarms}
        self.alarms = defaultdict(AlarmSeries, alarms)


def _parts(name: Name) -> tuple[str, ...]:
    return tuple(part or "" for part in name)  # to Prometheus, empty is the same as absent
