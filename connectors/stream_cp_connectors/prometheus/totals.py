"""Metrics of the engines that belong to no one key."""

import collections
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Gauge

from stream_cp.config import Config
from stream_cp.engine import Engine, Results
from stream_cp.engine.core.rejections import REJECTIONS

# By their names in `Engine.counters()`.
_COUNTERS = {
    "expired": ("expired_predictions", "Predictions that waited too long for a label."),
    "unsampled": ("unsampled_predictions", "Predictions not kept, since too many were pending."),
    "unsampled_labels": ("unsampled_labels", "Labels of predictions that were not kept."),
    "unmatched": ("unmatched_labels", "Labels whose prediction never came."),
    "expired_keys": ("expired_keys", "Keys that were forgotten for being idle."),
    "evicted_keys": ("evicted_keys", "Keys that made way at limits.keys or limits.memory."),
    "repeats": ("repeated_events", "Events that only repeated an earlier one."),
    "revisions": ("revised_labels", "Labels that replaced an earlier one."),
    "defaulted": ("defaulted_labels", "Predictions that got join.default_label."),
    "clock_leaps": ("clock_leaps", "Leaps of event time that most keys did not follow."),
}
_GAUGES = {
    "keys": ("keys", "Keys held, each version, group and horizon counted."),
    "early_labels": ("early_labels", "Labels that wait for their prediction."),
    "held_labels": ("held_labels", "Labels that are held until their label time."),
}


class TotalMetrics:
    """What the join turned away, gave up on, and holds."""

    def __init__(self, config: Config, registry: CollectorRegistry) -> None:
        self._counters = {
            count: Counter(f"stream_cp_{name}", help, registry=registry)
            for count, (name, help) in _COUNTERS.items()
        }
        self._gauges = {
            count: Gauge(f"stream_cp_{name}", help, registry=registry)
            for count, (name, help) in _GAUGES.items()
        }
        self._rejected = Counter(
            "stream_cp_rejected", "Events turned away.", ["reason"], registry=registry
        )
        # A series that starts at zero shows its first increase.
        for reason in "malformed", "wrong_type", *(each.code for each in REJECTIONS.values()):
            self._rejected.labels(reason)
        self._last_event = Gauge(
            "stream_cp_last_event_timestamp_seconds",
            "When a prediction or a label was last processed; 0 before the first.",
            registry=registry,
        )
        target = Gauge("stream_cp_coverage_target_ratio", "The promise.", registry=registry)
        target.set(config.coverage)

    def record(self, results: Results) -> None:
        """Count a batch."""
        if results.counts["predictions"] or results.counts["labels"]:
            self._last_event.set_to_current_time()
        for count, counter in self._counters.items():
            if results.counts[count]:
                counter.inc(results.counts[count])
        reasons = collections.Counter(rejection.code for _, rejection in results.rejected)
        for reason, events in reasons.items():
            self._rejected.labels(reason).inc(events)

    def refresh(self, engines: Collection[Engine]) -> None:
        """Set the gauges."""
        held = [engine.counters() for engine in engines]
        for count, gauge in self._gauges.items():
            gauge.set(sum(counters[count] for counters in held))
