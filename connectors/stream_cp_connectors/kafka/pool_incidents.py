"""Makes one incident of an outage that every partition's engine sees in its share of a pool.

1. An engine's alarms and ends for a pool or segment are not published. They are *reported*, in its
   transaction, to partition 0 of the commands topic.
2. That partition's owner numbers them: all that come while any partition's incident is open belong
   to one incident. It publishes them, in a transaction of its own.
3. The incident ends when the last partition's does, and reopens if any of theirs does.

A report stays in the commands topic until a snapshot has the offset after it. So a stop or a
rebalance only leaves it to the partition's next owner.
"""

from typing import Any, Self

import msgspec

from stream_cp.drift.alarm import ALL_KEYS, Alarm, IncidentEnd
from stream_cp.drift.raised import SEVERITIES

HOME = 0  # the partition whose owner merges
_SEVERITIES = (None, *SEVERITIES)

Record = dict[str, Any]


class Report(msgspec.Struct):
    partition: int
    output: str  # "alarms", or "incidents" for an end
    record: Record

    @classmethod
    def of(cls, partition: int, raised: Alarm | IncidentEnd) -> Self:
        output = "alarms" if isinstance(raised, Alarm) else "incidents"
        return cls(partition, output, msgspec.to_builtins(raised))


class PoolIncident(msgspec.Struct):
    """The latest incident of one pool or segment."""

    number: int = 0
    keys: dict[int, int] = {}  # how many are affected, in each partition where it is open
    alarms: int = 0
    severity: str | None = None
    own_numbers: dict[int, int] = {}  # what each partition's engine calls it


def is_shared(record: Record) -> bool:
    """Whether an alarm or an end is in the incident of a pool or a segment."""
    return record.get("scope") not in (None, "key")


def subject_of(record: Record) -> str:
    """What an incident is numbered within."""
    fields = ("scope", "pool", "model_version", "segment")
    return msgspec.json.encode([record.get(field) for field in fields], order="sorted").decode()


def merge(incidents: dict[str, PoolIncident], report: Report) -> Record | None:
    """Take a report into `incidents`. Gives the record to publish, if there is one."""
    record = report.record
    incident = incidents.setdefault(subject_of(record), PoolIncident())
    if report.output != "alarms":
        if incident.keys.pop(report.partition, None) is None or incident.keys:
            return None
        totals = {"alarms": incident.alarms, "severity": incident.severity}
        return record | totals | {"incident": incident.number}
    if not incident.keys:
        incident.severity = None
        if incident.own_numbers.get(report.partition) != record["incident"]:
            incident.number, incident.alarms, incident.own_numbers = incident.number + 1, 0, {}
    incident.own_numbers[report.partition] = record["incident"]
    incident.keys.setdefault(report.partition, 0)
    incident.alarms += 1
    incident.severity = max(incident.severity, record.get("severity"), key=_SEVERITIES.index)
    if record["key"] == ALL_KEYS:  # and not one key's alarm that joined the incident
        incident.keys[report.partition] = record.get("keys") or 0
        record = record | {"keys": sum(incident.keys.values())}
    return record | {"incident": incident.number}
