"""The fields that an event may have. Decoders are driven by this table."""

import functools
from collections.abc import Mapping
from enum import Enum

from stream_cp.config import Config
from stream_cp.config.score import CLASSES, FORMS, Form


class FieldType(Enum):
    """What a field's column holds."""

    TEXT = "text"
    NUMBER = "number"
    TIME = "time"  # seconds since the epoch
    LABEL = "label"  # a number or a text, such as a class
    NUMBERS = "list of numbers"
    CLASS_WEIGHTS = "number for each class"
    CLASSES = "list of classes"


LIST_TYPES = (FieldType.NUMBERS, FieldType.CLASS_WEIGHTS, FieldType.CLASSES)


@functools.cache
def _fields_of(*forms: Form) -> dict[str, FieldType]:
    fields: dict[str, FieldType] = {}
    for form in forms:
        lists = FieldType.CLASS_WEIGHTS if form.gives == CLASSES else FieldType.NUMBERS
        fields |= dict.fromkeys(form.numbers, FieldType.NUMBER) | dict.fromkeys(form.lists, lists)
    return fields


SERVED_FIELDS = {
    "served_lower": FieldType.NUMBER,
    "served_upper": FieldType.NUMBER,
    "served_intervals": FieldType.NUMBERS,
    "served_set": FieldType.CLASSES,
}
_COMMON_FIELDS = {
    "id": FieldType.TEXT,
    "key": FieldType.TEXT,
    "model_version": FieldType.TEXT,
    "group": FieldType.TEXT,
    "horizon": FieldType.TEXT,
    "pool": FieldType.TEXT,
    "timestamp": FieldType.TIME,
    "target_time": FieldType.TIME,
    "label_time": FieldType.TIME,
    "label": FieldType.LABEL,
    **SERVED_FIELDS,
}
_BINARY = {"probability": FieldType.NUMBER}  # stands in for `probabilities`
FIELDS = _COMMON_FIELDS | _fields_of(*FORMS) | _BINARY
"""The fields that are read with no config."""
PREDICTION_FIELDS = (
    *dict.fromkeys(form.fields[0] for form in FORMS),
    "location",
    "shape",
    *_BINARY,
)
"""An event with none of these is no prediction."""
NAME_FIELDS = ("key", "model_version", "group", "horizon")
"""Events that agree on all of these are calibrated and watched together."""


@functools.lru_cache(maxsize=64)
def event_fields(config: Config) -> Mapping[str, FieldType]:
    """All fields that an engine with this config reads."""
    features = dict.fromkeys(config.inputs, FieldType.LABEL)
    features |= dict.fromkeys((*config.guarantee.inputs, *config.guarantee.bins), FieldType.NUMBER)
    if config.calibrator.method == "rolling_risk":
        features["loss"] = FieldType.NUMBER
    if "probability" in config.output_fields:
        features |= _BINARY
    fields = features | _COMMON_FIELDS | _fields_of(*config.forms.values())
    return fields | {"pool": features.get("pool", FieldType.TEXT)}  # a feature keeps its name
