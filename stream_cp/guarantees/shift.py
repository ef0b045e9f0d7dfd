"""Weighted conformal prediction, for a known shift.

Under covariate shift each event brings its likelihood ratio (Tibshirani, Barber, Candès and Ramdas
2019). Under label shift the ratio is its class's, so each candidate class has its own threshold
(Podkopaev and Ramdas 2021). Either way the test point's weight sits at infinity.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.sorted_table import (
    SORTED_TABLE,
    add_row,
    check_table,
    column,
    oldest_row,
    reuse_row,
    table_words,
)
from stream_cp.buffers.sorting import count_under
from stream_cp.buffers.window import oldest_score, spare_weight
from stream_cp.config import Config
from stream_cp.guarantees.fixed import tail_coverages
from stream_cp.guarantees.weights import count_within
from stream_cp.native.jit import kernel, summing_kernel
from stream_cp.native.records import Record, record
from stream_cp.native.stored import Conditions, Stored
from stream_cp.native.tables import TABLE, cell, cells
from stream_cp.parts import CalibratorCall, Part
from stream_cp.scores.codes import class_code

SCORES, WEIGHTS, COLUMNS = range(3)
SETTINGS = record(coverages=TABLE, feature=np.int64, classes=TABLE, ratios=TABLE)
STATE = record(table=SORTED_TABLE, total=np.float64, squares=np.float64)
FROZEN = record(weight=np.float64)


@kernel
def _ratio(settings: Record, code: float) -> float:
    classes = cells(settings.classes, np.float64)
    at = count_under(classes, code)
    listed = at < len(classes) and classes[at] == code
    return cell(settings.ratios, at, np.float64) if listed else 1.0


def prepare(c: CalibratorCall) -> None:
    c.frozen.weight = 1.0 if c.settings.classes.size else c.event.features[c.settings.feature]


def issue(c: CalibratorCall) -> float:
    scores, weights = column(c.heap, c.state.table, SCORES), column(c.heap, c.state.table, WEIGHTS)
    own = c.frozen.weight * _ratio(c.settings, c.event.candidate)
    spare = spare_weight(c.state.total, own, cell(c.settings.coverages, c.tail.index, np.float64))
    if spare < 0 or not c.state.total:
        return np.inf
    skipped = min(count_within(weights, c.tail.side, spare), len(scores) - 1)
    return scores[len(scores) - 1 - skipped] if c.tail.side > 0 else -scores[skipped]


def absorb(c: CalibratorCall) -> None:
    heap, table = c.heap, c.state.table
    if table.rows < c.windowing.size:
        old = add_row(heap, table, COLUMNS, c.windowing.size)
    else:
        old = oldest_row(heap, table, oldest_score(heap, c.windowing, c.window))
    new, weights = reuse_row(heap, table, COLUMNS, old, c.event.score), column(heap, table, WEIGHTS)
    weights[new] = c.frozen.weight * _ratio(c.settings, c.event.label)
    # Summed afresh: a running total would keep the rounding error of a huge weight for good.
    c.state.total, c.state.squares = _sums(weights)


@summing_kernel
def _sums(weights: Any) -> tuple[float, float]:
    total = squares = 0.0
    for at in range(len(weights)):
        total += weights[at]
        squares += weights[at] * weights[at]
    return total, squares


def _gauges(states: NDArray[Any], _: NDArray[Any]) -> dict[str, NDArray[Any]]:
    squares = np.where(states["squares"] > 0, states["squares"], np.inf)
    return {"effective_sample_size": states["total"] ** 2 / squares}


def build(config: Config) -> Part:
    ratios = sorted(
        (class_code(name), ratio) for name, ratio in config.guarantee.class_ratios.items()
    )
    values = {
        "coverages": tail_coverages(config),
        "feature": len(config.drift.features),
        "classes": np.array([code for code, _ in ratios], np.float64),
        "ratios": np.array([ratio for _, ratio in ratios], np.float64),
    }

    def check(stored: Stored) -> Conditions:
        yield from check_table(stored.under("state.table"), COLUMNS, config.window_size)
        yield stored["state.table.rows"] == stored["window.count"]
        yield (stored["window.count"] > 0) | (stored["state.total"] == 0)

    hooks = {"prepare": prepare, "issue": issue, "absorb": absorb}
    words = table_words(COLUMNS, config.window_size)
    return Part(
        hooks, SETTINGS, values, STATE, FROZEN, heap_words=words, check=check, gauges=_gauges
    )
