"""All that `auto` keeps: for a key, for each of its tails, and for a prediction that waits."""

import numpy as np

from stream_cp.calibrators.auto.constants import CONSTANTS
from stream_cp.calibrators.auto.controller import CONTROLLER
from stream_cp.calibrators.auto.cycles import CELL
from stream_cp.calibrators.auto.dependence import DEPENDENCE
from stream_cp.calibrators.auto.features import FEATURE
from stream_cp.calibrators.auto.forecaster import EXAMPLE, FORECAST, FORECASTER
from stream_cp.calibrators.auto.histogram import HISTOGRAM
from stream_cp.calibrators.auto.periods import SCANNER
from stream_cp.calibrators.auto.timing import MOMENT, TIMING
from stream_cp.native.hashing import uniform
from stream_cp.native.heap import block_address, block_of
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Layout, Record, record
from stream_cp.native.simd import WIDTH
from stream_cp.parts import CalibratorCall

SETTINGS = record(
    fitted=CONSTANTS,
    coverages=(np.float64, 16),
    below_share=np.float64,  # of the misses
    signed=np.bool_,  # whether scores of points are residuals
    outlines=np.bool_,  # whether predictions need their outline
    minimum=np.float64,
    maximum=np.float64,
    rarest=np.float64,  # the least alpha
    features=np.int64,
)

MODEL = record(
    forecaster=FORECASTER,
    errors=HISTOGRAM,  # in scales, from the centre
    burst=np.float64,  # how many of a run of errors beyond a rare tail have been counted there
    is_far=np.bool_,  # whether the label being learned is one of them
    scores=HISTOGRAM,  # in its own unit, from its own origin:
    origin=np.float64,
    unit=np.float64,
)

STATE = record(
    model=block_of(MODEL),  # none until the scores show a spread
    fine=block_of(SCANNER),
    coarse=block_of(SCANNER),
    short=block_of(CELL),
    long=block_of(CELL),
    features=block_of(FEATURE),
    timing=TIMING,
    dependence=DEPENDENCE,
    fits=np.int64,
    ranked=np.int64,  # `fits` when the window's ranks were last needed
    # Labels in a row, up to `LONGEST_RUN`:
    scored=np.int32,  # whose scores it has seen
    exact_run=np.int32,
    calm_run=np.int32,  # within `spread` of `median`
    whole_run=np.int32,  # that were whole numbers; a fraction sets it below 0
    repeats=np.float32,  # the recent share of scores that equal the one before
    trust=np.float32,  # that of the main level
    last_score=np.float64,
    median=np.float64,
    spread=np.float64,  # about three times the usual distance from the median
    # The extremes of recent scores, of labels' sizes and of the model's own spread:
    lowest=np.float64,
    highest=np.float64,
    largest_label=np.float64,
    largest_spread=np.float64,
)
LONGEST_RUN = 1 << 20

TRACK = record(
    fits=np.int64,  # `state.fits` when the next seven were worked out
    plain=np.float64,
    half_width=np.float64,
    floor=np.float64,
    bound=np.float32,  # on the forecast's errors
    trust=np.float32,  # the forecast's share of the blend
    symmetry=np.float32,  # see `dependence`
    redundancy=np.float32,  # how many of the forecast's errors are worth one independent error
    compared=np.float32,
    losses=(np.float32, WIDTH),  # of each trust, from 0 to 1
    controller=CONTROLLER,
)

ISSUED = record(plain=np.float32, bound=np.float32)
"""Both thresholds, in the forecast's scales. `bound` is infinite if they are not to be compared."""


def frozen_with(features: int) -> Layout:
    """What a prediction keeps. Sizes are few, since each is compiled for."""
    kept = -(-features // WIDTH) * WIDTH
    return record(
        forecast=FORECAST,
        example=block_of(EXAMPLE),  # none without a model, as for most horizons of a large pool
        moment=MOMENT,
        trust=np.float32,
        whole=np.bool_,
        features=(np.int8, kept or 1),
    )


@kernel
def model_of(c: CalibratorCall) -> Record:
    return record_at(block_address(c.heap, c.state.model.block), MODEL)


@kernel
def example_of(c: CalibratorCall) -> Record:
    return record_at(block_address(c.heap, c.frozen.example.block), EXAMPLE)


@kernel
def scanner_of(c: CalibratorCall, owner: Record) -> Record:
    return record_at(block_address(c.heap, owner.block), SCANNER)


@kernel
def smoothed_score(c: CalibratorCall) -> float:
    """The score, spread over the unit around it if it is whole, as rounding will undo."""
    score = c.event.score
    if c.frozen.whole and score == np.floor(score):
        return score + uniform(c.event.entropy, 0) - 0.5
    return score
