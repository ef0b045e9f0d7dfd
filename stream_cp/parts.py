"""The contract between the engine and its parts: a score, a calibrator and a detector.

A part declares the records it needs and a few hooks. A hook is a plain function of one argument,
`c`, in numba's subset of Python. It is compiled and cached alone, and the engine calls it by
address, so any parts combine with no further compiling. Hooks cannot allocate arrays: they have
`scratch` records, and fields in their state that own blocks of the heap: `BLOCK`, `block_of`,
`SORTED_TABLE` and `directory_of`. A block holds no such field itself. What a calibrator
freezes with a prediction may own a `block_of` one record, which goes with the prediction.

All state starts as zeros. The engine grows, saves, resets and migrates it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.drift import MOST_SEGMENTS
from stream_cp.config.guarantee import MOST_LOCAL_FEATURES
from stream_cp.native.prefetching import LOADS
from stream_cp.native.records import NOTHING, Layout, Record, record
from stream_cp.native.stored import Conditions, Stored
from stream_cp.native.tables import TABLE

MOST_FEATURES = 64
MOST_INPUTS = MOST_FEATURES + MOST_LOCAL_FEATURES + MOST_SEGMENTS
KNOTS = 32

OUTLINE = record(
    centre=np.float64,
    scale=np.float64,  # 0 if there is no outline
    knots=(np.float32, KNOTS),
    whole=np.bool_,
)
"""A calibrator's forecast of the score, as quantiles (`knots`): see `calibrators.outline`."""

LEAST_TEXT_CODE = 2.0**278  # a feature this large is the code of a text
TEXT = record(code=np.float64, text=(np.uint8, 56))

MOST_TAILS = 32
PRIOR = record(
    outline=OUTLINE,  # of the residual
    weight=np.float64,  # its share of the blend
    thresholds=(np.float64, MOST_TAILS),  # for each tail; infinite while too few labels say
    own=(np.float64, 2),  # set by the calibrator: the main level's thresholds without the pool
)
"""What a key's pool forecasts for it. The rest means nothing unless the outline has a scale."""

EVENT = record(
    prediction=np.float64,
    gives=np.int64,  # what a threshold turns into: `INTERVAL`, `CLASSES`... of config.score
    entropy=np.int64,  # `uniform(entropy, n)` is this event's noise; the engine has used n = 0
    stake=np.float64,  # this event's share of the false-alarm budget
    number=np.int64,  # which of its key's predictions, or labels, this is, from 1
    recentred=np.bool_,  # whether thresholds are on the residual, and not on the window's score
    spread=np.float64,  # if so, the output's own sense of its error; else 0
    pooled=np.bool_,  # whether its pool forecasts for the key, which then needs no model
    lean=np.bool_,  # whether it also leaves its window and watches to its shortest horizon
    prior=PRIOR,
    tails=TABLE,  # of `TAIL`
    thresholds=np.int64,  # the address of the prediction's, one for each tail
    # With a label:
    label=np.float64,
    loss=np.float64,  # the user's own loss of the issued interval; NaN if not given
    lag=np.int64,  # how many labels the key learned from while this prediction waited
    residual=np.float64,  # signed, and in the label's unit; set by the score
    error=np.float64,  # how wrong the model was, larger being worse; set by the score
    value=np.float64,  # what joins the key's window; set by the score
    score=np.float64,  # what thresholds apply to: `value`, or its size if the window is folded
    p_value=np.float64,
    covered=np.bool_,
    lower=np.float64,  # of the interval that was issued
    upper=np.float64,
    # Set by the detector:
    watched=np.float64,  # the signed error or the log loss; NaN if it is of no use to a pool
    rank=np.float64,  # of that among the key's own; NaN if it was not ranked
    evidence=np.float64,  # an alarm is due at 1
    change=np.int64,  # raises an alarm: the `number` of the event where the change began
    is_end=np.bool_,  # what it raises is the end of an incident
    # With a prediction:
    time=np.float64,  # that it is for, or else its own; NaN if it has neither
    whole=np.bool_,  # set by the calibrator: the interval's ends are rounded to whole numbers
    outline=OUTLINE,  # set by the calibrator, if it has one and a distribution is asked for
    candidate=np.float64,  # the class whose threshold is asked for, if each has its own
    features=(np.float64, MOST_INPUTS),  # those of `config.inputs`; NaN if absent
    texts=TABLE,  # of `TEXT`, for the features that are codes
    loads=LOADS,  # for `prefetch`
)

TAIL = record(
    index=np.int64,
    level=np.int64,  # 0 for the main coverage level
    side=np.int64,  # the threshold bounds `side * score` from above
    alpha=np.float64,  # the share of labels that may lie beyond it
    half_width=np.float64,  # if `recentred`, that of the output's own conformalized interval
    threshold=np.float64,  # that interval's; with a label, the one that was issued
    # With a label:
    score=np.float64,  # already times `side`
    missed=np.bool_,
    served=np.bool_,  # whether the caller handed out another interval, which `missed` is then of
)
"""One side of one coverage level. A symmetric score has only upper tails."""

BAND = record(
    lower=np.float64,
    upper=np.float64,
    empty=np.bool_,
    covered=np.bool_,
    form=np.uint8,
    uncalibrated=np.bool_,  # of a set of classes: it holds all, for want of labels
    size=np.float32,  # where that is not the width: a union's length, or a count of classes
)
"""The interval at one coverage level, or the hull of a set."""


class ScoreCall(NamedTuple):
    """What the hooks of a point forecast's score get. For other outputs, see `scores.forecast`.

    `bound`: turn `band.lower` and `band.upper`, which arrive as thresholds on the score, into
    bounds on the label. Crossed bounds mean an empty interval.
    `measure`: set the event's `residual`, `error` and `value`.
    """

    settings: Record
    state: Record  # for each key
    event: Record
    band: Record


class CalibratorCall(NamedTuple):
    """What a calibrator's hooks get. They run in this order, and only `issue` is required.

    `prefetch`: a few steps ahead, queue in `event.loads` what it will need of its blocks.
    `prepare`: once for a prediction.
    `issue`: for each tail, return its threshold; +inf covers everything, -inf nothing.
    `rank`: return a label's p-value, or NaN for its rank in the window.
    `learn`: for each tail, when the label comes.
    `absorb`: once for the label. After it the score joins `window`.
    """

    settings: Record
    state: Record  # for each key
    frozen: Record  # for each prediction, from `prepare` until its label; it does not start clear
    track: Record  # for each key and tail
    issued: Record  # like `frozen`, for each tail
    tail: Record
    event: Record
    heap: Record
    windowing: Record
    window: Record  # the key's latest scores


class DetectorCall(NamedTuple):
    """What a detector's hooks, `see_prediction` and `see_label`, get. Both are optional.

    To raise an alarm, fill in `alarm` and set `event.change`.
    """

    settings: Record
    state: Record  # for each key
    event: Record
    alarm: Record
    heap: Record
    forecast: Record  # the model's output, unless it is a point


@dataclass(frozen=True)
class Part:
    """A part, set up for one config. Each layout is that of the hooks' record of the same name."""

    hooks: Mapping[str, Callable[[Any], Any]]
    settings: Layout = NOTHING
    values: Mapping[str, Any] = field(default_factory=dict)  # of `settings`; arrays fill tables
    state: Layout = NOTHING
    frozen: Layout = NOTHING
    track: Layout = NOTHING
    issued: Layout = NOTHING
    alarm: Layout = NOTHING
    heap_words: int = 0  # the most that one event allocates, besides pushing to a few windows
    version: int = 1
    """Goes up when its layouts or their meaning change. Older state is migrated, or relearned."""
    migrations: Mapping[int, Callable[[Stored], Stored]] = field(default_factory=dict)
    """By version, what turns its stored `state` and `track`, or `frozen` and `issued`, into the
    next version's. A column that is left out starts as zeros."""
    check: Callable[[Stored], Conditions] = lambda _: iter(())
    """What must be true of a stored `state` and `track`, beside `window.count`, for its hooks to
    stay within their arrays. They must be safe with any `frozen` and `issued`."""
    gauges: Callable[[NDArray[Any], NDArray[Any]], dict[str, NDArray[Any]]] = lambda *_: {}
    """From all keys' states and tracks (keys by tails), the figures to show for each key."""
    describe: Callable[[np.void], dict[str, Any]] = lambda _: {}
    """From an `alarm` record, the fields of an `Alarm`."""
