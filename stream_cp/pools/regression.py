"""Ridge regression on 16 inputs, for examples that come in batches with a shock in common.

The differences within a batch count in full, and its mean for only a few examples, as in
generalised least squares with a random effect. A thousand series at one cutoff show well which of
them err more, and hardly at all how the next cutoff will go.
"""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, clear_bytes, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd import WIDTH, Lanes, load, store, total

_TARGET = WIDTH * WIDTH  # where the sums of inputs times the target start
_BATCH = record(
    weight=np.float64,
    residual=np.float64,
    first=(np.float32, WIDTH),  # inputs are counted from these, so that constant ones are exact
    inputs=(np.float32, WIDTH),
    sums=(np.float32, _TARGET + WIDTH),
)
_BATCH_SIZE = _BATCH.itemsize
REGRESSION = record(weights=(np.float32, WIDTH), sums=(np.float32, _TARGET + WIDTH), batch=_BATCH)
_SYSTEM = record(rows=(np.float64, (WIDTH, WIDTH + 1)))
RELATIVE_PENALTY = 1e-4  # of each input's own square: 32 bits cannot tell near twins apart


@kernel
def predict(regression: Record, inputs: Lanes) -> float:
    return total(load(regression.weights, 0) * inputs)


@kernel
def add_example(batch: Record, inputs: Lanes, residual: float, weight: float) -> None:
    """Add to the batch. `residual` is the target less what the present weights predict."""
    if not batch.weight:
        store(batch.first, 0, inputs)
    sums, moved = batch.sums, inputs - load(batch.first, 0)
    weighted = moved * weight
    for index in range(WIDTH):
        store(sums, index * WIDTH, load(sums, index * WIDTH) + weighted * moved[index])
    store(sums, _TARGET, load(sums, _TARGET) + weighted * residual)
    store(batch.inputs, 0, load(batch.inputs, 0) + weighted)
    batch.weight += weight
    batch.residual += weight * residual


@kernel
def close_batch(regression: Record, correlation: float, residual: float, gain: float) -> None:
    """Add the batch to the earlier ones.

    Args:
        regression: Its batch must have some weight.
        correlation: Between two residuals of the batch.
        residual: What to take as their mean.
        gain: A factor on their differences from it.
    """
    sums, batch, weights = regression.sums, regression.batch, load(regression.weights, 0)
    moved = load(batch.inputs, 0) * (1 / batch.weight)
    mean = moved + load(batch.first, 0)
    worth = batch.weight / (1 + correlation * max(batch.weight - 1, 0.0))
    targets = (load(batch.sums, _TARGET) - moved * batch.residual) * gain + mean * (
        worth * residual
    )
    for index in range(WIDTH):
        squares = load(batch.sums, index * WIDTH) - moved * batch.inputs[index]
        squares = squares + mean * (worth * mean[index])
        store(sums, index * WIDTH, load(sums, index * WIDTH) + squares)
        targets = targets + squares * weights[index]
    store(sums, _TARGET, load(sums, _TARGET) + targets)
    clear_bytes(address_of(batch), _BATCH_SIZE)


@kernel
def mean_prediction(regression: Record) -> float:
    """Over the examples so far. The first input must be 1."""
    count = regression.sums[0]
    return predict(regression, load(regression.sums, 0)) / count if count > 0 else 0.0


@kernel
def refit(regression: Record, prior: Any, penalties: Any, kept: float) -> None:
    """Solve for the weights, each held to its `prior` by a penalty. Then fade the examples."""
    sums, rows = regression.sums, scratch(_SYSTEM).rows
    for at in range(WIDTH):
        for column in range(WIDTH):
            rows[at, column] = sums[at * WIDTH + column]
        rows[at, at] += penalties[at] + RELATIVE_PENALTY * rows[at, at]
        rows[at, WIDTH] = sums[_TARGET + at] + penalties[at] * prior[at]
    for pivot in range(WIDTH):
        for at in range(pivot + 1, WIDTH):
            multiple = rows[at, pivot] / rows[pivot, pivot]
            for column in range(pivot, WIDTH + 1):
                rows[at, column] -= multiple * rows[pivot, column]
    for at in range(WIDTH - 1, -1, -1):
        rest = rows[at, WIDTH]
        for column in range(at + 1, WIDTH):
            rest -= rows[at, column] * regression.weights[column]
        regression.weights[at] = rest / rows[at, at]
    for start in range(0, len(sums), WIDTH):
        store(sums, start, load(sums, start) * kept)
