"""The totals of one class of one key, and the kernel that adds outcomes to them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.evaluation.sketches import find
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.performance.bins import order_key

_LEAST_CHANCE = float(np.finfo(float).eps)

CLASS_TOTALS = record(
    owner=np.int64,  # a row of `Totals`
    key=np.int64,  # the bits of the class's code
    # Of the labels of this class:
    labels=np.int64,
    covered=np.int64,
    bounded_labels=np.int64,  # those whose set was calibrated
    bounded_covered=np.int64,
    correct=np.int64,
    log_loss=np.float64,
    brier=np.float64,
    binary=np.int64,  # those whose prediction had a positive class and one other
    unranked=np.int64,  # those whose prediction had too many classes to be ranked
    # Of all labels, with this class held against the rest:
    decisions=np.int64,  # for this class
    ranked=np.int64,  # in its sketch
    own_log_loss=np.float64,
    own_brier=np.float64,
)
USED = record(classes=np.int64, buckets=np.int64)


def add_outcomes(
    classes: NDArray[Any],
    index: NDArray[Any],
    buckets: NDArray[Any],
    cleared: NDArray[np.int64],
    used: NDArray[Any],
    rows: NDArray[np.int64],
    reports: NDArray[Any],
    chances: NDArray[Any],
    bands: NDArray[Any],
    positive: float,
    start: int,
) -> int:
    """Add the reports on labels from `start` on, and return where a table ran short of room.

    `index` is a hash table of the numbers of `classes`, and those numbers own the `buckets`.
    """
    for at in range(start, len(reports)):
        report = reports[at]
        if report.outcome < 0:
            continue
        if used[0].classes + report.listed + 2 > len(classes):
            return at
        if 2 * (used[0].buckets + report.listed) > len(buckets):
            return at
        row = rows[report.slot]
        truth = _number_of(classes, index, used[0], row, report.label)
        loss = _surprisal(report.label_chance)
        _add_label(classes[truth], report, loss, bands[report.outcome])
        decided = truth
        if report.decision != report.label:
            decided = _number_of(classes, index, used[0], row, report.decision)
        classes[decided].decisions += 1
        for place in range(report.first, report.first + report.listed):
            code, chance = chances[place].code, chances[place].chance
            number = truth
            if code != report.label:
                number = _number_of(classes, index, used[0], row, code)
                other = loss if report.classes == 2 else _surprisal(1 - chance)
                classes[number].own_log_loss += other
                classes[number].own_brier += chance * chance
            if not report.binary or code == positive:
                classes[number].ranked += 1
                key = order_key(chance) & (-1 << cleared[number])
                _count(buckets, used[0], number, key, code == report.label)
    return len(reports)


@kernel
def _add_label(totals: Record, report: Record, loss: float, band: Record) -> None:
    totals.labels += 1
    totals.covered += band.covered
    totals.bounded_labels += not band.uncalibrated
    totals.bounded_covered += band.covered and not band.uncalibrated
    totals.correct += report.decision == report.label
    totals.log_loss += loss
    totals.brier += report.brier
    totals.binary += report.binary
    totals.unranked += report.listed < report.classes
    totals.own_log_loss += loss
    totals.own_brier += (1 - report.label_chance) ** 2


@kernel
def _surprisal(chance: float) -> float:
    return -math.log(max(chance, _LEAST_CHANCE))


@kernel
def _number_of(
    classes: NDArray[Any], index: NDArray[Any], used: Record, row: int, code: float
) -> int:
    key = np.float64(code + 0.0).view(np.int64)
    entry = index[find(index, row, key)]  # type: ignore[arg-type]
    if entry.owner < 0:
        entry.owner, entry.key, entry.number = row, key, used.classes
        classes[used.classes].owner, classes[used.classes].key = row, key
        used.classes += 1
    return entry.number


@kernel
def _count(buckets: NDArray[Any], used: Record, owner: int, key: int, positive: bool) -> None:
    bucket = buckets[find(buckets, owner, key)]
    used.buckets += bucket.owner < 0
    bucket.owner, bucket.key = owner, key
    bucket.positives += positive
    bucket.negatives += not positive
