"""The series that tell Prometheus of the latest alarms, with the facts that a page needs."""

from datetime import UTC, datetime

from stream_cp.drift.alarm import ALL_KEYS, Alarm
from stream_cp.drift.raised import SEVERITIES
from stream_cp.engine.open_incidents import OpenIncident
from stream_cp_connectors.prometheus.exposition import label_text

MOST_SHARED = 1000  # series for the alarms of pools and segments
_SHOWN_SECONDS = 1800  # for which an alarm pages; until then, no milder one replaces it


class AlarmSeries:
    """The last alarm of each type, for one key or for all pools."""

    def __init__(self) -> None:
        self._by_type: dict[str, tuple[str, float, int]] = {}

    def note(self, alarm: Alarm, key_labels: str, now: float) -> None:
        """Show an alarm in place of the last one of its type."""
        type_labels = _labels(
            kind=alarm.kind,
            direction=alarm.direction,
            field=alarm.field,
            improved="true" if alarm.improved else None,
            joined="true" if alarm.is_joined else None,
            scope=None if alarm.scope == "key" else alarm.scope,
            pool=alarm.pool,
            segment=_segment(alarm.segment),
        )
        type_labels = f"{key_labels},{type_labels}"
        rank = SEVERITIES.index(alarm.severity or "critical")
        _, last_time, last_rank = self._by_type.get(type_labels, ("", now, rank))
        if last_rank > rank and now - last_time < _SHOWN_SECONDS:
            return
        facts = _labels(
            level=alarm.severity,
            incident=str(alarm.incident),
            summary=alarm.summary,
            onset=_onset(alarm),
        )
        self._by_type.pop(type_labels, None)
        self._by_type[type_labels] = f"{type_labels},{facts}", now, rank
        if len(self._by_type) > MOST_SHARED:
            del self._by_type[next(iter(self._by_type))]

    def times(self) -> dict[str, float]:
        """When each was raised, by its labels."""
        return {labels: time for labels, time, _ in self._by_type.values()}


def shared_labels(alarm: Alarm) -> str:
    """In place of a key's labels, for the alarm of a pool or a segment."""
    return _labels(key=ALL_KEYS, model_version=alarm.model_version)


def incident_labels(incident: OpenIncident) -> str:
    """Those that the alarms of a pool's or a segment's incident have too."""
    scope, segment = "segment" if incident.segment else "pool", _segment(incident.segment)
    return _labels(key=ALL_KEYS, scope=scope, pool=incident.pool, segment=segment)


def _segment(segment: dict[str, str] | None) -> str:
    return ", ".join(map("=".join, (segment or {}).items()))


def _labels(**labels: str | None) -> str:
    return label_text({name: value for name, value in labels.items() if value})


def _onset(alarm: Alarm) -> str | None:
    if alarm.change_time is None or not 0 <= alarm.change_time < 2.5e11:
        return None
    return f"{datetime.fromtimestamp(alarm.change_time, UTC):%Y-%m-%d %H:%M:%S} UTC"
