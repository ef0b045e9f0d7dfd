"""The kernels that thin a stream's labels to a fixed number of cells.

1. A cell stands for some labels in a row. It holds exact counts, their highest evidence, and one of
   them picked at random: a fixed one would beat against a daily cycle.
2. A new cell takes `stride` labels. When the cells are full the stride doubles, and neighbours that
   fit in it merge. At the longest stride allowed, the oldest cells are dropped instead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.native.hashing import mix
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

MISSED, COVERED, UNBOUNDED = range(3)

SAMPLE = record(
    label=np.float64,
    prediction=np.float64,
    lower=np.float64,
    upper=np.float64,
    target_time=np.float64,
    outcome=np.uint8,
)
CELL = record(
    time=np.float64,  # of the last label
    position=np.int64,  # of its event
    sample=SAMPLE,
    labels=np.uint32,
    bounded=np.uint32,  # those whose interval was; the next two are of these alone
    covered=np.uint32,
    size_sum=np.float32,
    evidence=np.float32,
)
TRACE = record(
    labels=np.int64,
    recent=record(labels=np.float64, bounded_labels=np.float64, bounded_covered=np.float64),
    last_label=np.float64,
    last_target_time=np.float64,
    first_cell=np.int64,
    capacity=np.int32,
    used=np.int32,
    stride=np.int64,
    sampled=np.int64,  # which of the last cell's labels is its sample
)


def add_outcomes(
    traces: NDArray[Any],
    cells: NDArray[Any],
    rows: NDArray[np.int64],
    outcomes: NDArray[Any],
    bands: NDArray[Any],
    bounded: NDArray[np.bool_],
    times: NDArray[np.float64],
    target_times: NDArray[np.float64],
    first_position: int,
    fade: float,
    longest_stride: int,
) -> None:
    """Add a batch's outcomes and their bands. `rows` maps its slots to `traces`."""
    for index in range(len(outcomes)):
        outcome, band, is_bounded = outcomes[index], bands[index], bounded[index]
        trace = traces[rows[outcome.slot]]
        _count(trace, is_bounded, band.covered, fade)
        trace.last_label, trace.last_target_time = outcome.label, target_times[index]
        if not trace.capacity:
            continue
        if not trace.used or cells[trace.first_cell + trace.used - 1].labels >= trace.stride:
            _open_cell(trace, cells, longest_stride)
        cell = cells[trace.first_cell + trace.used - 1]
        if cell.labels <= trace.sampled:
            _sample(cell.sample, outcome, band, is_bounded, target_times[index])
        cell.time, cell.position = times[index], first_position + outcome.row
        cell.labels += 1
        cell.evidence = max(cell.evidence, outcome.evidence)
        if is_bounded:
            cell.bounded += 1
            cell.covered += band.covered
            cell.size_sum += band.size


def move_traces(
    traces: NDArray[Any],
    cells: NDArray[Any],
    rows: NDArray[np.int64],
    first_cells: NDArray[np.int64],
    capacities: NDArray[np.int64],
) -> None:
    """Move each of `rows` in turn to other cells, and thin it if it must be."""
    for at in range(len(rows)):
        trace = traces[rows[at]]
        if not capacities[at]:
            trace.used = 0
        _thin(trace, cells, capacities[at])
        _move(trace, cells, trace.first_cell, first_cells[at])
        trace.first_cell, trace.capacity = first_cells[at], capacities[at]


@kernel
def _count(trace: Record, bounded: bool, covered: bool, fade: float) -> None:
    recent = trace.recent
    trace.labels += 1
    recent.labels = fade * recent.labels + 1
    recent.bounded_labels = fade * recent.bounded_labels + bounded
    recent.bounded_covered = fade * recent.bounded_covered + (bounded & covered)


@kernel
def _sample(sample: Record, outcome: Record, band: Record, bounded: bool, target: float) -> None:
    sample.label, sample.prediction, sample.target_time = outcome.label, outcome.prediction, target
    sample.lower, sample.upper = band.lower, band.upper
    sample.outcome = (COVERED if band.covered else MISSED) if bounded else UNBOUNDED


@kernel
def _open_cell(trace: Record, cells: NDArray[Any], longest_stride: int) -> None:
    if trace.used == trace.capacity and trace.stride < longest_stride:
        _thin(trace, cells, trace.capacity * 3 // 4)
    elif trace.used == trace.capacity:
        dropped = trace.capacity // 8
        trace.used -= dropped
        _move(trace, cells, trace.first_cell + dropped, trace.first_cell)
    cell = cells[trace.first_cell + trace.used]
    cell.labels = cell.bounded = cell.covered = 0
    cell.size_sum = cell.evidence = 0
    trace.used += 1
    trace.sampled = mix(0, trace.labels) & (trace.stride - 1)


@kernel
def _move(trace: Record, cells: NDArray[Any], source: int, target: int) -> None:
    for index in range(trace.used):
        cells[target + index] = cells[source + index]


@kernel
def _thin(trace: Record, cells: NDArray[Any], most: int) -> None:
    while trace.used > most:
        trace.stride *= 2
        last = trace.first_cell
        for index in range(last + 1, last + trace.used):
            if cells[last].labels + cells[index].labels <= trace.stride:
                _merge(cells[last], cells[index])
            else:
                last += 1
                cells[last] = cells[index]
        trace.used, trace.sampled = last + 1 - trace.first_cell, -1


@kernel
def _merge(earlier: Record, later: Record) -> None:
    earlier.time, earlier.position = later.time, later.position
    earlier.labels += later.labels
    earlier.bounded += later.bounded
    earlier.covered += later.covered
    earlier.size_sum += later.size_sum
    earlier.evidence = max(earlier.evidence, later.evidence)
    if (mix(later.position, earlier.labels) & 0xFFFFFFFF) % earlier.labels < later.labels:
        kept, other = earlier.sample, later.sample
        kept.label, kept.prediction, kept.outcome = other.label, other.prediction, other.outcome
        kept.lower, kept.upper, kept.target_time = other.lower, other.upper, other.target_time
