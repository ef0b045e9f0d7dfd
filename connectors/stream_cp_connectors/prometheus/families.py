"""The metrics that each key has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.evaluation.counting import ALARM_KINDS, P_VALUE_BINS
from stream_cp.native.records import record
from stream_cp_connectors.prometheus.exposition import Family, Sample

# By their names in `Engine.keys()`: the value for no slot at all, and how several slots combine.
GAUGES: dict[str, tuple[float, np.ufunc]] = {
    "pending": (0.0, np.add),
    "incident": (0.0, np.maximum),
    "evidence": (np.nan, np.fmax),
    "input_evidence": (np.nan, np.fmax),
    "level": (np.nan, np.fmax),
    "widening": (np.nan, np.fmax),
    "effective_sample_size": (np.nan, np.fmin),
}
GAUGE_ROW = record(**dict.fromkeys(GAUGES, np.float64))


def counters(totals: NDArray[Any], last_label: NDArray[np.float64]) -> list[Family]:
    """What has been added up since the process started."""

    def counter(name: str, help: str) -> Family:
        return Family(f"{name}_total", "counter", help, [Sample(totals[name])])

    def split(name: str, help: str, label: str, parts: Mapping[str, NDArray[Any]]) -> Family:
        samples = [Sample(values, "", {label: part}) for part, values in parts.items()]
        return Family(f"{name}_total", "counter", help, samples)

    def summary(name: str, help: str, field: str) -> Family:
        samples = [Sample(totals[field + suffix], suffix) for suffix in ("_sum", "_count")]
        return Family(name, "summary", help, samples)

    sides = {"above": totals["above"], "below": totals["below"]}
    sides["other"] = totals["labels"] - totals["covered"] - sides["above"] - sides["below"]
    errors = {side: totals[f"errors_{side}"] for side in ("above", "below")}
    squares = [
        Sample(totals["squared_errors"], "_sum"),
        Sample(totals["error_count"], "_count"),
    ]
    kinds = dict(zip(ALARM_KINDS, totals["alarms"].T, strict=True))
    return [
        counter("predictions", "Predictions that got an interval or set."),
        counter("unbounded", "Intervals that were issued without a bound."),
        counter("labels", "Labels that met their prediction."),
        counter("covered", "Labels inside the interval or set that was issued."),
        counter("bounded_labels", "Labels whose interval or set was not unbounded."),
        counter("bounded_covered", "Those of them that it covered."),
        split("misses", "Labels outside it, by where they fell.", "side", sides),
        split("alarms", "Alarms raised.", "kind", kinds),
        summary("width", "Width of bounded intervals, or classes in a set.", "width"),
        summary("interval_score", "Interval score of bounded intervals.", "score"),
        split("absolute_error", "Errors, by the side that the label fell on.", "side", errors),
        Family("squared_error", "summary", "Of labels that are numbers.", squares),
        summary("label_delay_seconds", "Event time from prediction to label.", "delay"),
        _p_values(totals),
        _gauge(
            "last_label_timestamp_seconds",
            "When the last label was processed; before the first, when the series began.",
            last_label,
        ),
    ]


def gauges(values: NDArray[Any]) -> list[Family]:
    """What the engines hold now."""
    return [
        _gauge("pending_predictions", "Predictions that wait for a label.", values["pending"]),
        _gauge("evidence_ratio", "Evidence of drift over its threshold.", values["evidence"]),
        _gauge("input_evidence_ratio", "The same for the inputs.", values["input_evidence"]),
        _gauge("controller_level_ratio", "Coverage the calibrator asks for.", values["level"]),
        _gauge("controller_widening_ratio", "Share it adds to the width.", values["widening"]),
        _gauge(
            "effective_sample_size",
            "What the weighted scores are worth in unweighted ones.",
            values["effective_sample_size"],
        ),
    ]


def incidents(of_keys: NDArray[np.float64], shared: int) -> Family:
    """Its label sets are the keys', and then those of so many pools and segments."""
    values = np.append(of_keys, np.ones(shared))
    return _gauge("incident_open", "1 while an incident is open.", values)


def last_alarms(times: list[float]) -> Family:
    """Its label sets are its own: one for each key and type of alarm."""
    return _gauge("last_alarm_timestamp_seconds", "When it was last raised.", np.array(times))


def _gauge(name: str, help: str, values: NDArray[Any]) -> Family:
    return Family(name, "gauge", help, [Sample(values)])


def _p_values(totals: NDArray[Any]) -> Family:
    bounds = [*(str(step / P_VALUE_BINS) for step in range(1, P_VALUE_BINS)), "+Inf"]
    counts = totals["p_values"].cumsum(axis=1).T
    samples = [Sample(n, "_bucket", {"le": le}) for le, n in zip(bounds, counts, strict=True)]
    samples += [Sample(totals["p_value_sum"], "_sum"), Sample(totals["labels"], "_count")]
    return Family("p_value", "histogram", "Conformal p-values of the labels.", samples)
