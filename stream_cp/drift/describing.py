"""From an alarm as the kernels write it to the fields of an `Alarm`."""

from typing import Any

import numpy as np

from stream_cp.drift.change import ABOVE, BELOW, LARGER, SMALLER
from stream_cp.drift.raised import (
    COVERAGE,
    END,
    INPUT,
    KINDS,
    MISSING,
    MIX,
    NEW,
    OWN_FIELDS,
    PERFORMANCE,
    SCOPES,
    SEGMENT,
    SEVERITIES,
    VANISHED,
    ZERO_CODE,
)
from stream_cp.drift.texts import text_of
from stream_cp.performance.harm import FIGURES

_DRIFT_DIRECTIONS = {LARGER: "larger", SMALLER: "smaller", ABOVE: "above", BELOW: "below"}
_INPUT_DIRECTIONS = _DRIFT_DIRECTIONS | {LARGER: "wider", SMALLER: "narrower"}
_SHARE_CHANGES = {MISSING: "missing", NEW: "new", VANISHED: "vanished", MIX: "mix"}


def describe(inputs: tuple[str, ...], segments: tuple[str, ...], alarm: np.void) -> dict[str, Any]:
    """The fields that the detector knows: of an `Alarm`, or at an end of an `IncidentEnd`."""
    fields = {"incident": int(alarm["incident"]), "severity": SEVERITIES[alarm["severity"]]}
    fields |= _of_scope(segments, alarm)
    if alarm["kind"] == END:
        return fields | {"alarms": int(alarm["alarms"])}
    fields |= {"kind": KINDS[alarm["kind"]], "improved": bool(alarm["improved"])}
    if alarm["kind"] == COVERAGE:
        seen, bound = alarm["shortfall"][["coverage", "bound"]].item()
        return fields | {"direction": "below", "coverage": seen, "coverage_bound": bound}
    if alarm["kind"] == PERFORMANCE:
        fields |= {"direction": "below", "field": FIGURES[alarm["input"]]}
        return fields | _figures(alarm["finding"], estimate="value")
    return fields | (_of_input if alarm["kind"] == INPUT else _of_drift)(inputs, alarm)


def _of_scope(segments: tuple[str, ...], alarm: np.void) -> dict[str, Any]:
    """The engine names a group or a horizon, which the kernels know only by its hash."""
    fields: dict[str, Any] = {"scope": SCOPES[alarm["scope"]]}
    if alarm["scope"] == SEGMENT and alarm["field"] >= OWN_FIELDS:
        code = float(alarm["value"]["code"])
        value = text_of(alarm["value"]) or str(code * (code != ZERO_CODE)).removesuffix(".0")
        # An incident may outlast its field's place in the config.
        place = alarm["field"] - OWN_FIELDS
        fields["segment"] = {segments[place] if place < len(segments) else "": value}
    return fields


def _of_input(inputs: tuple[str, ...], alarm: np.void) -> dict[str, Any]:
    finding = alarm["finding"]
    fields: dict[str, Any] = {"field": inputs[alarm["input"]]}
    fields["direction"] = _INPUT_DIRECTIONS[finding["direction"]]
    if alarm["share"]:
        change = _SHARE_CHANGES[alarm["share"]]
        value = None if change == "missing" else text_of(alarm["text"]) or None
        return fields | {"change": change, "value": value} | _figures(finding, share="value")
    fields |= _figures(finding, mean="value")
    fields["change"] = "constant" if alarm["constant"] else None
    if alarm["has_class"]:
        return fields | {"field": "probability"}
    return fields | _figures(finding, spread="size")


def _of_drift(inputs: tuple[str, ...], alarm: np.void) -> dict[str, Any]:
    finding = alarm["finding"]
    moved = int(alarm["features_moved"]) << 1 | int(alarm["prediction_moved"])  # a bit for each
    return {
        "direction": _DRIFT_DIRECTIONS[finding["direction"]],
        "nonzero": bool(alarm["nonzero"]) or None,
        "moved_inputs": tuple(name for at, name in enumerate(inputs) if moved >> at & 1) or None,
        **_figures(finding, error="size"),
        **(_figures(finding, bias="value") if alarm["signed"] else {}),
    }


def _figures(finding: np.void, **means: str) -> dict[str, Any]:
    return {
        f"{name}_{side}": float(finding["change"][side][mean])
        for name, mean in means.items()
        for side in ("before", "after")
    }
