"""Gathers alarms into incidents, and orders them.

The engine numbers incidents within each stream, pool and segment. A reader wants fewer:

1. The incidents of one key's horizons, groups and versions are one while any of them is open.
2. So are those that several engines see in their shares of one pool or segment.
3. Alarms of severity `info` open nothing. They make an incident that was never open.
"""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from stream_cp.drift.alarm import ALL_KEYS, Alarm, IncidentEnd
from stream_cp.engine import Name, Results
from stream_cp.engine.outputs.alarms import in_order

ALARMS_KEPT = 20  # the latest of each incident
CLOSED_KEPT = 20_000
_SEVERITIES = {"critical": 2, "warning": 1}


@dataclass(eq=False)
class Incident:
    """One outage of a key, a segment or a pool.

    Attributes:
        number: From 1, in the order of their first alarms.
        first: Its first alarm that did harm, which has the onset.
        cause: The alarm that says most: the first of its most severe, a pool's before a key's.
        alarms: The latest, oldest first. `alarm_count` counts all.
        keys: Those that its alarms name, the heaviest first.
        end: What ended it, unless it is open, never was, or lost its engine.
    """

    number: int
    first: Alarm
    cause: Alarm
    alarms: deque[Alarm] = field(default_factory=lambda: deque(maxlen=ALARMS_KEPT))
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
        return _severity(self.cause)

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
        parts = {**(alarm.segment or {}), "pool": alarm.pool, "version": alarm.model_version}
        named = [f"{what} {value}" for what, value in parts.items() if value is not None]
        return ", ".join(named) or "all keys"

    def _add(self, alarm: Alarm, member: Hashable) -> None:
        self.alarms.append(alarm)
        self.alarm_count += 1
        self._numbers[member] = alarm.incident
        self.cause = max(self.cause, alarm, key=_weight)
        if _is_of_many(alarm):
            self._affected[member] = max(self._affected.get(member, 0), alarm.keys or 0)
            self.keys = dict.fromkeys(alarm.heaviest_keys or ()) | self.keys
        elif _severity(alarm) or not self.is_shared:
            self.keys[alarm.key] = None
        if _severity(alarm):
            self.first = self.first if _severity(self.first) else alarm
            self._open_in.add(member)
            self.end = None


class Incidents:
    """Give it each batch, then ask for `ranked()`."""

    def __init__(self) -> None:
        self.total = 0  # with those that are no longer kept
        self._kept: list[Incident] = []
        self._latest: dict[Hashable, Incident] = {}  # by subject
        self._most = 2 * CLOSED_KEPT

    def record(self, results: Results, engine: Hashable = None) -> list[Incident]:
        """Add a batch of `engine`, which tells several apart. Returns each alarm's incident."""
        if not len(results.outputs["alarms"]):
            return []
        ends = in_order(results.outputs["alarms"], are_ends=True)
        places = [
            place
            for each in (results.raised, ends)
            for place in each["engine"][["row", "outcome"]].tolist()
        ]
        records: list[Alarm | IncidentEnd] = [*results.alarms, *results.ended]
        filed = []
        for at in sorted(range(len(records)), key=places.__getitem__):
            if isinstance(record := records[at], Alarm):
                filed.append(self._file(record, engine))
            else:
                self._end(record, engine)
        if len(self._kept) > self._most:
            self._forget_least()
        return filed

    def ranked(self) -> list[Incident]:
        """Open ones first; then by harm, by severity, by the keys affected, and the latest."""
        return sorted(self._kept, key=_urgency, reverse=True)

    def abandon(self, members: Iterable[Hashable]) -> None:
        """Wait no longer for these streams or engines to end their incidents: they are gone."""
        if gone := set(members):
            for incident in self._latest.values():
                incident._open_in -= gone

    def _file(self, alarm: Alarm, engine: Hashable) -> Incident:
        subject, member = _place_of(alarm, engine)
        incident = self._latest.get(subject)
        if not incident or not (
            incident.is_open or incident._numbers.get(member) == alarm.incident
        ):
            self.total += 1
            incident = self._latest[subject] = Incident(self.total, alarm, alarm)
            self._kept.append(incident)
        incident._add(alarm, member)
        return incident

    def _end(self, end: IncidentEnd, engine: Hashable) -> None:
        subject, member = _place_of(end, engine)
        if (incident := self._latest.get(subject)) and incident.is_open:
            incident._open_in.discard(member)
            incident.end = None if incident.is_open else end

    def _forget_least(self) -> None:
        ranked = self.ranked()
        self._kept = ranked[: sum(each.is_open for each in ranked) + CLOSED_KEPT]
        self._most, kept = len(self._kept) + CLOSED_KEPT, set(self._kept)
        self._latest = {subject: each for subject, each in self._latest.items() if each in kept}


def stream_of(record: Alarm | IncidentEnd) -> Name:
    """The key, version, group and horizon that a record names."""
    return Name(record.key, record.model_version, record.group, record.horizon)


def _place_of(record: Alarm | IncidentEnd, engine: Hashable) -> tuple[Hashable, Hashable]:
    """A record's subject, and the stream or the engine that numbered its incident."""
    if not _is_shared(record):
        return record.key, stream_of(record)
    version = None if record.pool else record.model_version  # a named pool may hold several
    return (record.pool, version, *(record.segment or {}).items()), engine


def _is_shared(record: Alarm | IncidentEnd) -> bool:
    return record.scope in ("pool", "segment")


def _is_of_many(alarm: Alarm) -> bool:
    return _is_shared(alarm) and alarm.key == ALL_KEYS


def _is_of_labels(alarm: Alarm) -> bool:
    return alarm.kind in ("drift", "coverage")


def _severity(alarm: Alarm) -> int:
    return _SEVERITIES.get(alarm.severity or "", 0)


def _weight(alarm: Alarm) -> tuple[int, ...]:
    return _severity(alarm) > 0, _is_of_many(alarm), _is_of_labels(alarm), _severity(alarm)


def _urgency(incident: Incident) -> tuple[int, ...]:
    return incident.is_open, incident.hurts, incident.severity, incident.affected, incident.number
