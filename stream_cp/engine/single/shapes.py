"""A *shape* says what each of a prediction's fields is, for all that give the same fields."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_cp.config import Config
from stream_cp.config.score import CLASSES, THRESHOLD, Form
from stream_cp.engine.core.batch import HAS_LABEL, HAS_PREDICTION
from stream_cp.engine.core.rejections import LATEST
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.single.layout import NUMBER_TYPES
from stream_cp.engine.single.words import KNOWN_CLASSES, KNOWN_FEATURES, KNOWN_POOLS
from stream_cp.native.records import record
from stream_cp.values.times import read_time

QUALIFIERS = Name._fields[1:]  # what names a stream, besides its key
_ARGUMENTS = {"id", "key", "timestamp", "target_time", "label_time"}

# What a field can be. The first six are of the model's output.
NUMBER, VALUES, SUPPORT, CHANCES, CHANCE, DECISION = range(6)
FEATURE, SEGMENT, REQUIRED, WEIGHT, QUALIFIER, POOL, TARGET_TIME, SERVED = range(6, 14)

SHAPE = record(form=np.int64, flags=np.int64, is_binned=np.bool_, roles=np.int64)
ROLE = record(field=np.int32, kind=np.int16, place=np.int16)
"""A field is given by its position. A `SHAPE` is followed by its roles, in the order of that."""


class Shape(NamedTuple):
    """The records for the kernels; and for each field that may need it, its way to a usual type."""

    form: int
    packed: bytes
    converters: tuple[tuple[str, Callable[[Any], Any]], ...]


def shape_of(given: tuple[str, ...], config: Config) -> Shape | None:
    """None if a prediction with these fields takes the general entry."""
    is_binary = "probability" in {*given} & {*config.output_fields} and "probabilities" not in given
    outputs = {*given, "probabilities"} if is_binary else {*given}
    forms = config.forms.items()
    number, form = next((each for each in forms if {*each[1].fields} <= outputs), (0, None))
    guarantee = config.guarantee
    if not form or form.lists == ("density",) or not {*guarantee.inputs} <= {*given}:
        return None  # a density alone has its grid in the config
    roles = _output_roles(form, is_binary) + _other_roles(config)
    known = {*config.output_fields, *guarantee.bins, *(name for name, _, _ in roles)}
    if not {*given} <= known or _ARGUMENTS & {*config.inputs, *guarantee.bins}:
        return None
    roles = [role for role in roles if role[0] in given]
    rows = sorted((given.index(name), kind, place) for name, kind, place in roles)
    flags = HAS_PREDICTION | HAS_LABEL * (form.gives == THRESHOLD)  # a score is its own label
    head = np.array((number, flags, bool(guarantee.bins), len(rows)), SHAPE)
    converters = tuple((name, _CONVERTERS[kind]) for name, kind, _ in roles if kind in _CONVERTERS)
    return Shape(number, head.tobytes() + np.array(rows, ROLE).tobytes(), converters)


def _output_roles(form: Form, is_binary: bool) -> list[tuple[str, int, int]]:
    if form.gives != CLASSES:
        numbers = [(name, NUMBER, place) for place, name in enumerate(form.numbers)]
        return numbers + [(name, VALUES + place, 0) for place, name in enumerate(form.lists)]
    if is_binary:
        return [("probability", CHANCE, 0), ("prediction", DECISION, 0)]
    return [("probabilities", CHANCES, 0)]


def _other_roles(config: Config) -> list[tuple[str, int, int]]:
    required = WEIGHT if config.guarantee.covariate_shift else REQUIRED
    kinds = [FEATURE] * len(config.drift.features) + [required] * len(config.guarantee.inputs)
    kinds += [SEGMENT] * len(config.drift.segments)
    roles = [(name, kinds[place], place) for place, name in enumerate(config.inputs)]
    roles += [(name, QUALIFIER, place) for place, name in enumerate(QUALIFIERS)]
    roles += [("served_lower", SERVED, 0), ("served_upper", SERVED, 1)]
    roles += [("target_time", TARGET_TIME, 0)]
    return roles + [("pool", POOL, 0)] * ("pool" not in {*config.inputs, *config.guarantee.bins})


def seconds(time: Any) -> float | None:
    """A time as the kernels read it. Raises `Unreadable`."""
    if time is None or time is math.nan or (type(time) in NUMBER_TYPES and abs(time) < LATEST):
        return time
    return read_time(time)


def _with_known_classes(chances: Any) -> Any:
    if not isinstance(chances, dict):
        return chances
    for name in chances:
        KNOWN_CLASSES.learn(name)
    return chances if type(chances) is dict else dict(chances.items())


def _known_feature(value: Any) -> Any:
    KNOWN_FEATURES.learn(value)
    return value


def _known_pool(name: Any) -> Any:
    KNOWN_POOLS.learn(name)
    return name


_CONVERTERS: dict[int, Callable[[Any], Any]] = {
    CHANCES: _with_known_classes,
    FEATURE: _known_feature,
    SEGMENT: _known_feature,
    POOL: _known_pool,
    TARGET_TIME: seconds,
}
