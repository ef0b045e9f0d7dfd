"""A batch's alarms and ends of incidents, from the kernels' records."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.drift.alarm import ALL_KEYS, Alarm, IncidentEnd
from stream_cp.drift.raised import END, GROUP, KEY, OWN_FIELDS, SEGMENT
from stream_cp.drift.texts import text_of
from stream_cp.engine.inputs.names import NameList
from stream_cp.engine.outputs.records import id_column

if TYPE_CHECKING:
    from stream_cp.engine.outputs.results import Results


def in_order(raised: NDArray[np.void], *, are_ends: bool) -> NDArray[np.void]:
    """The records of the alarms, or of the ends, in the order of their events."""
    if not len(raised):
        return raised
    kinds = raised["detector"]["kind"]
    raised = raised[kinds == END if are_ends else kinds < END]
    return raised[np.lexsort((raised["engine"]["outcome"], raised["engine"]["row"]))]


def end_of(results: "Results", raised: np.void) -> IncidentEnd:
    return IncidentEnd(**_common_fields(results, raised))


def alarm_of(results: "Results", raised: np.void) -> Alarm:
    common = raised["engine"]
    text = common["change_text"][: common["change_length"]].tobytes().decode()
    fields: dict[str, Any] = {
        "change_id": text if common["change_id"] < 0 else str(common["change_id"]),
        "change_time": _time(common["change_time"]),
        "evidence": float(common["evidence"]),
        "keys": 1,
        "class_": _class_of(results, raised) if raised["detector"]["has_class"] else None,
    }
    if common["shared"]:
        fields |= _of_pool(results, raised["detector"])
    return Alarm(**fields | _common_fields(results, raised))


def _of_pool(results: "Results", own: np.void) -> dict[str, Any]:
    id = int(own["change_id"]["code"].view(np.int64))
    order = np.argsort(-own["weights"], kind="stable")
    heaviest = own["heaviest"][order[own["weights"][order] > 0]]
    keys = results.names.by_hash("key")
    return {
        "change_id": text_of(own["change_id"]) if id < 0 else str(id),
        "change_time": _time(own["change_time"]),
        "evidence": float(own["finding"]["evidence"]),
        "keys": int(own["keys"]),
        "heaviest_keys": tuple(keys[each] for each in heaviest.tolist() if each in keys) or None,
    }


def _scope_fields(results: "Results", raised: np.void) -> dict[str, Any]:
    """Whose alarm it is, if its incident is a pool's or a segment's."""
    fields: dict[str, Any] = {"pool": pool_name(raised["engine"]["pool"])}
    if raised["engine"]["shared"]:
        fields |= {"key": ALL_KEYS, "group": None, "horizon": None}
        if fields["pool"]:  # a named pool may hold several versions
            fields["model_version"] = None
    if segment := own_segment(results.names, raised["detector"]):
        fields["segment"] = segment
    return fields


def pool_name(kept: np.void) -> str | None:
    return kept["text"][: kept["length"]].tobytes().decode() or None


def own_segment(names: NameList, alarm: np.void) -> dict[str, str] | None:
    """The group or the horizon that a detector's alarm is of, which it knows only by a hash."""
    if alarm["scope"] != SEGMENT or alarm["field"] >= OWN_FIELDS:
        return None
    field = "group" if alarm["field"] == GROUP else "horizon"
    values = {hash >> 11: value for hash, value in names.by_hash(field).items()}
    return {field: values.get(int(alarm["value"]["code"]), "")}


def _time(seconds: float) -> float | None:
    return None if math.isnan(seconds) else float(seconds)


def _common_fields(results: "Results", raised: np.void) -> dict[str, Any]:
    row, slot, outcome = raised["engine"][["row", "slot", "outcome"]].item()
    ids, timestamp = id_column(results, np.array([row])), results.inputs["timestamps"][row]
    if outcome >= 0 and len(results.outcome_origins.rows):
        origin = results.outcome_origins.where(np.array([outcome]))
        ids, timestamp = origin.ids(), origin.rows["timestamp"][0]
    return {
        "id": ids[0].as_py(),
        "timestamp": _time(timestamp),
        **results.names[slot]._asdict(),
        **results.assembly.detector.describe(raised["detector"]),
        **(_scope_fields(results, raised) if raised["detector"]["scope"] != KEY else {}),
    }


def _class_of(results: "Results", raised: np.void) -> str:
    """The class of the label that raised an alarm, or the one whose probability did."""
    row, outcome = raised["engine"][["row", "outcome"]].item()
    if outcome >= 0:
        return results.label_classes[outcome].as_py()
    places = np.array([raised["detector"]["class_place"]])
    return results.issued_sets.names(np.array([row]), places)[0].as_py()
