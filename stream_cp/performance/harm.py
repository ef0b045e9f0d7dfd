"""The watch for a shift in a classifier's probabilities that is likely to do harm.

1. Each block of predictions implies an accuracy and an AUC, if its recalibrated probabilities hold.
2. So do the key's usual predictions, under the same recalibration. Labels therefore move both
   alike, and only a shift in the predictions can part them.
3. A block is suspect if a figure is off by a material amount, and by far more than blocks usually
   are. `PATIENCE` suspect blocks in a row become the usual ones; if worse, they are reported.
"""

import math

import numpy as np

from stream_cp.native.jit import kernel, summing_kernel
from stream_cp.native.records import Record, record
from stream_cp.performance.bins import bin_of
from stream_cp.performance.recalibration import (
    BINS,
    DETAIL,
    LEAST,
    mean_chance,
    recalibrate,
    tail_of,
)

FIGURES = ("accuracy", "auc")
ACCURACY, AUC = range(2)
BLOCK_LENGTH = 500
PATIENCE = 2
FEWEST_BLOCKS, MOST_BLOCKS = 4, 200  # that the usual predictions rest on
MATERIAL, LEAST_MATERIAL = 0.05, 0.001
UNUSUAL = 4.0  # standard deviations

Figures = tuple[float, float]

_PREDICTIONS = record(count=(np.float32, BINS), stated=(np.float32, BINS))
HARM_WATCH = record(
    predictions=np.int64,
    blocks=np.int64,
    suspects=np.int64,  # in a row
    variance=(np.float64, len(FIGURES)),
    block=_PREDICTIONS,
    suspect=_PREDICTIONS,
    usual=_PREDICTIONS,
)
HARM = record(
    predictions=np.int64, figure=np.int64, before=np.float64, after=np.float64, evidence=np.float64
)
"""A likely fall in one of `FIGURES`, over so many of the latest predictions; 0 if there is none."""


@kernel
def see(
    watch: Record, recalibration: Record, chance: float, threshold: float, harm: Record
) -> None:
    """Take a prediction. `threshold` decides for the positive class; it is NaN if there is none."""
    at, harm.predictions = bin_of(chance, BINS, DETAIL), 0
    watch.block.count[at] += 1
    watch.block.stated[at] += tail_of(chance)
    watch.predictions += 1
    if watch.predictions % BLOCK_LENGTH == 0:
        _close_block(watch, recalibration, threshold, harm)


@kernel
def _close_block(watch: Record, recalibration: Record, threshold: float, harm: Record) -> None:
    usual = _implied(watch.usual, recalibration, threshold)
    latest = _implied(watch.block, recalibration, threshold)
    is_suspect = False
    for figure in range(len(FIGURES)):
        is_suspect |= abs(usual[figure] - latest[figure]) > _tolerance(watch, figure, usual, latest)
    if not is_suspect or watch.blocks < FEWEST_BLOCKS:
        _accept(watch, usual, latest)
        return
    _move(watch.block, watch.suspect, 1.0)
    watch.suspects += 1
    if watch.suspects < PATIENCE:
        return
    latest = _implied(watch.suspect, recalibration, threshold)
    for figure in range(len(FIGURES)):
        tolerance = _tolerance(watch, figure, usual, latest)
        if usual[figure] - latest[figure] > tolerance:
            harm.predictions, harm.figure = PATIENCE * BLOCK_LENGTH, figure
            harm.evidence = (usual[figure] - latest[figure]) / tolerance
            harm.before, harm.after = usual[figure], latest[figure]
    _move(watch.suspect, watch.usual, 0.0)
    watch.suspects = 0


@kernel
def _tolerance(watch: Record, figure: int, usual: Figures, latest: Figures) -> float:
    material = MATERIAL
    if figure == ACCURACY:  # with a rare class, twice the errors is far less than `MATERIAL`
        material = min(MATERIAL, max(1 - max(usual[figure], latest[figure]), LEAST_MATERIAL))
    return max(material, UNUSUAL * math.sqrt(watch.variance[figure]))


@kernel
def _accept(watch: Record, usual: Figures, latest: Figures) -> None:
    """Add the block to the usual ones, and with it a lone suspect that came before."""
    for figure in range(len(FIGURES)):
        gap = usual[figure] - latest[figure]
        if watch.suspects:
            gap = _tolerance(watch, figure, usual, latest)
        if not math.isnan(gap):
            weight = 1 / min(watch.blocks, MOST_BLOCKS)
            watch.variance[figure] += weight * (gap * gap - watch.variance[figure])
    _move(watch.suspect, watch.usual, 1.0)
    _move(watch.block, watch.usual, 1 - 1 / MOST_BLOCKS)
    watch.blocks, watch.suspects = watch.blocks + 1, 0


@kernel
def _move(source: Record, target: Record, kept: float) -> None:
    for at in range(BINS):
        target.count[at] = kept * target.count[at] + source.count[at]
        target.stated[at] = kept * target.stated[at] + source.stated[at]
        source.count[at] = source.stated[at] = 0


@summing_kernel
def _implied(predictions: Record, recalibration: Record, threshold: float) -> Figures:
    """The expected value of each of `FIGURES`; NaN where there is none."""
    right = positives = negatives = ordered_pairs = 0.0
    for at in range(BINS):
        count = predictions.count[at]
        if count > LEAST:
            stated = mean_chance(at, count, predictions.stated[at])
            happen = count * recalibrate(recalibration, stated)
            right += count - happen if stated < threshold else happen
            ordered_pairs += happen * (negatives + (count - happen) / 2)
            positives, negatives = positives + happen, negatives + count - happen
    auc = math.nan if math.isnan(threshold) else ordered_pairs / (positives * negatives)
    return right / (positives + negatives), auc
