"""Incidents and alarms, ready for JSON. The page formats their times and numbers."""

from itertools import islice

from stream_cp.drift.alarm import Alarm
from stream_cp_connectors.triage.incidents import Incident, severity_of, stream_of
from stream_cp_connectors.web.history import History, Mark
from stream_cp_connectors.web.pictures import View

KEYS_NAMED = 5


def incident_view(history: History, incident: Incident) -> View:
    """What happened, to whom, since when, and whether it is over."""
    span, first = history.spans[incident], incident.first
    view = _alarm_view(history, incident.cause) | {
        "number": incident.number,
        "subject": incident.subject,
        "shared": incident.is_shared,
        "open": incident.is_open,
        "affected": incident.affected,
        "keys": list(islice(incident.keys, KEYS_NAMED)),
        "onset": span.onset._asdict(),
        "raised": span.raised._asdict(),
        "end": span.end._asdict() if incident.end and span.end else None,
    }
    if incident.is_shared:  # what all its streams have in common
        segment = first.segment or {}
        version = None if first.pool else first.model_version
        view["stream"] = version, segment.get("group"), segment.get("horizon")
    return view


def mark_view(history: History, mark: Mark) -> View:
    """One alarm of one key."""
    return _alarm_view(history, mark.alarm) | {"raised": mark.raised._asdict()}


def _alarm_view(history: History, alarm: Alarm) -> View:
    words = {"mean error": "log loss"} if history.has_classes and alarm.bias_after is None else {}
    view = {
        "headline": alarm.headline,
        "tone": _tone(alarm),
        "severity": "improved" if alarm.improved else alarm.severity,
        "changes": [
            (words.get(figure, figure), *(float(f"{each:.4g}") for each in values))
            for figure, *values in alarm.changes
        ],
        "coverage": alarm.coverage,
        "moved": alarm.moved_inputs,
        "stream": stream_of(alarm)[1:],
    }
    return {name: each for name, each in view.items() if each is not None}


def _tone(alarm: Alarm) -> str:
    """A change in the inputs may do no harm, and a change in the errors may be for the better."""
    if not severity_of(alarm):
        return "good" if alarm.improved else "none"
    return "warn" if alarm.kind in ("input", "performance") else "bad"
