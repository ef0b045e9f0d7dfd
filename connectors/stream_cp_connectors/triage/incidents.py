"""Gathers alarms into incidents, and orders them.

The engine numbers incidents within each stream, pool and segment. A reader wants fewer:

1. The incidents of one key's horizons, groups and versions are one while any of them is open.
2. So are those that several engines see in their shares of one pool or segment.
3. Alarms of severity `info` open nothing. They make an incident that was never open.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_cp.drift.alarm import ALL_KEYS, Alarm, IncidentEnd
from stream_cp.engine import Name, Results
from stream_cp.engine.open_incidents import OpenIncident

CLOSED_KEPT = 20_000
_SEVERITIES = {"critical": 2, "warning": 1}

Scope = tuple[tuple[str, str], ...]  # a segment's field and value, and the name of its pool


@dataclass(eq=False)
class Incident:
    """One outage of a key, a segment or a pool.

    Attributes:
        number: From 1, in the order of their first alarms.
        first: Its first alarm that did harm, which has the onset.
        cause: The alarm that says most: the first of its most severe, a pool's before a key's.
        latest: Its newest alarm.
        keys: Those that its alarms name, the heaviest first.
        end: What ended it, unless it is open, never was, or its end was not seen.
    """

    number: int
    first: Alarm
    cause: Alarm
    latest: Alarm
    alarm_count: int = 0
    keys: dict[str, None] = field(default_factory=dict)
    end: IncidentEnd | None = None
    # By stream or engine: its own number for the incident, and how many keys it sees affected.
    _numbers: dict[Hashable, int] = field(default_factory=dict)
    _affected: dict[Hashable, int] = field(default_factory=dict)
    _open_in: set[Hashable] = field(default_factory=set)

    @property
    def is_open(self) -> bool:
        return bool(self._open_in)

    @property
    def is_shared(self) -> bool:
        """Whether it is a pool's or a segment's."""
        return _is_shared(self.first)

    @property
    def severity(self) -> int:
        """2 if critical, 1 for a warning, 0 if it did no harm."""
        return severity_of(self.cause)

    @property
    def hurts(self) -> bool:
        """Whether labels have shown harm. A change in the inputs may do none."""
        return self.severity > 0 and _is_of_labels(self.cause)

    @property
    def affected(self) -> int:
        """How many keys."""
        return max(sum(self._affected.values()), len(self.keys))

    @property
    def subject(self) -> str:
        """Whose it is: `north`, `region eu`, `pool retail` or `all keys`."""
        alarm = self.first
        if not self.is_shared:
            return alarm.key
        version = None if alarm.pool else alarm.model_version
        return subject_of(scope_of(alarm) + ((("version", version),) if version else ()))

    def _add(self, alarm: Alarm, member: Hashable) -> None:
        self.alarm_count, self.latest = self.alarm_count + 1, alarm
        self._numbers[member] = alarm.incident
        self.cause = max(self.cause, alarm, key=_weight)
        if is_of_many(alarm):
            self._affected[member] = max(self._affected.get(member, 0), alarm.keys or 0)
            self.keys = dict.fromkeys(alarm.heaviest_keys or ()) | self.keys
        elif severity_of(alarm) or not self.is_shared:
            self.keys[alarm.key] = None
        if severity_of(alarm):
            self.first = self.first if severity_of(self.first) else alarm
            self._open_in.add(member)
            self.end = None


class Filed(NamedTuple):
    """An alarm or an end in its incident, with the slot and the position of its event."""

    incident: Incident
    record: Alarm | IncidentEnd
    slot: int
    position: int


class Incidents:
    """Give it each batch, then ask for `ranked()`."""

    def __init__(self) -> None:
        self.total = 0  # with those that are no longer kept
        self._kept: list[Incident] = []
        self._latest: dict[Hashable, Incident] = {}  # by subject
        self._most = 2 * CLOSED_KEPT

    def record(self, results: Results, engine: Hashable = None) -> list[Filed]:
        """Add a batch of `engine`, which tells several apart. Returns what it filed, in order."""
        if not len(results.outputs["alarms"]):
            return []
        filed = []
        for row, slot, each in results.alarms_and_ends():
            incident = (
                self._file(each, engine) if isinstance(each, Alarm) else self._end(each, engine)
            )
            if incident:
                filed.append(Filed(incident, each, slot, results.first_position + row))
        if len(self._kept) > self._most:
            self._forget_least()
        return filed

    def ranked(self) -> list[Incident]:
        """Open ones first; then by harm, by severity, by the keys affected, and the latest."""
        return sorted(self._kept, key=_urgency, reverse=True)

    def align(
        self, streams: Collection[Name], engines: Mapping[Scope, Collection[Hashable]]
    ) -> set[Scope]:
        """Let the incidents that have had no end be open just where the engines say so.

        A partition may move away and come back, and its incidents end elsewhere meanwhile.

        Args:
            streams: Those that are in an incident now.
            engines: For each pool and segment, the engines in which it is.

        Returns:
            The pools and segments that have an open incident here.
        """
        known = set()
        for incident in self._latest.values():
            if not incident.severity or incident.end:
                continue
            if incident.is_shared:
                incident._open_in = set(engines.get(scope_of(incident.first), ()))
                known.add(scope_of(incident.first))
            else:
                incident._open_in = {each for each in incident._numbers if each in streams}
        return known

    def _file(self, alarm: Alarm, engine: Hashable) -> Incident:
        subject, member = _place_of(alarm, engine)
        incident = self._latest.get(subject)
        if not incident or not (
            incident.is_open or incident._numbers.get(member) == alarm.incident
        ):
            self.total += 1
            incident = self._latest[subject] = Incident(self.total, alarm, alarm, alarm)
            self._kept.append(incident)
        incident._add(alarm, member)
        return incident

    def _end(self, end: IncidentEnd, engine: Hashable) -> Incident | None:
        subject, member = _place_of(end, engine)
        if not (incident := self._latest.get(subject)) or not incident.is_open:
            return None
        incident._open_in.discard(member)
        incident.end = None if incident.is_open else end
        return incident

    def _forget_least(self) -> None:
        ranked = self.ranked()
        self._kept = ranked[: sum(each.is_open for each in ranked) + CLOSED_KEPT]
        self._most, kept = len(self._kept) + CLOSED_KEPT, set(self._kept)
        self._latest = {subject: each for subject, each in self._latest.items() if each in kept}


def stream_of(record: Alarm | IncidentEnd) -> Name:
    """The key, version, group and horizon that a record names."""
    return Name(record.key, record.model_version, record.group, record.horizon)


def scope_of(record: Alarm | OpenIncident) -> Scope:
    """The segment and the named pool that a record is of, if any."""
    return (*(record.segment or {}).items(), *([("pool", record.pool)] if record.pool else []))


def subject_of(scope: Scope) -> str:
    """A scope in words."""
    return ", ".join(f"{what} {value}" for what, value in scope) or "all keys"


def _place_of(record: Alarm | IncidentEnd, engine: Hashable) -> tuple[Hashable, Hashable]:
    """A record's subject, and the stream or the engine that numbered its incident."""
    if not _is_shared(record):
        return record.key, stream_of(record)
    version = None if record.pool else record.model_version  # a named pool may hold several
    return (record.pool, version, *(record.segment or {}).items()), engine


def _is_shared(record: Alarm | IncidentEnd) -> bool:
    return record.scope in ("pool", "segment")


def is_of_many(alarm: Alarm) -> bool:
    """Whether a pool or a segment raised it."""
    return _is_shared(alarm) and alarm.key == ALL_KEYS


def _is_of_labels(alarm: Alarm) -> bool:
    return alarm.kind in ("drift", "coverage")


def severity_of(alarm: Alarm) -> int:
    """As `Incident.severity`."""
    return _SEVERITIES.get(alarm.severity or "", 0)


def _weight(alarm: Alarm) -> tuple[int, ...]:
    return severity_of(alarm) > 0, is_of_many(alarm), _is_of_labels(alarm), severity_of(alarm)


def _urgency(incident: Incident) -> tuple[int, ...]:
    return incident.is_open, incident.hurts, incident.severity, incident.affected, incident.number
