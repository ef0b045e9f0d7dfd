"""EWMA control charts whose limits come from the stream's own past.

1. Each block score is charted at eight spans, from 4 to 512 values. A score at a span is a *lane*.
2. A lane's deviation is its moving average less a slow average of that, the baseline.
3. Its control limit is about seven standard deviations of its past deviations, up to a cap: a
   volatile stream gets more room, but a large, lasting change passes the limit on any stream.
4. A limit is renewed only while its lane is within a standard deviation, and an alarm discards what
   was learned since. So a change never raises its own limit, nor that of its next recurrence.

`python -m benchmarks.fit_chart` fits `TUNING`, on simulated streams and on public series.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_cp.drift.block_scores import BLOCK, SCORES
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.native.simd import (
    WIDTH,
    Lanes,
    joined,
    larger,
    largest,
    load,
    smaller,
    store,
    where_less,
)

SPANS = 1 << np.arange(8)  # in blocks
COUNT = len(SPANS)
LANES = SCORES * COUNT
_LANES = (np.float32, LANES)
_RATES = np.tile(2 / (1 + SPANS), SCORES).astype(np.float32)
_READY = np.tile(1.5 * SPANS + 1, SCORES).astype(np.float32)  # blocks until a deviation has meaning


class Tuning(NamedTuple):
    """A limit is so many standard deviations, between a floor and a cap.

    A figure is given for a few spans, in values, and those of other spans lie between.
    """

    sigmas: tuple[float, float, float]  # of size and roughness, at spans of 4, 32 and 512
    caps: tuple[float, float, float, float]  # of size, at 4, 32, 128 and 512
    roughness_caps: tuple[float, float, float, float]
    level_sigmas: tuple[float, float]  # of level and jump, at 4 and 512
    level_caps: tuple[float, float]
    level_floor: float
    jump_floors: tuple[float, float]  # most streams have no jumps from which to learn a limit
    floor: float  # of size and roughness
    falls: float  # what a fall in size or roughness counts for, beside a rise
    youth: tuple[float, float]  # blocks of history at which a limit is doubled
    level_youth: float
    baseline: tuple[float, float]  # its memory: so many blocks, and so many spans
    memory: float  # of the variance, in blocks


TUNING = Tuning(
    sigmas=(6.39, 7.885, 10.548),
    caps=(1.867, 1.285, 0.853, 0.635),
    roughness_caps=(1.255, 0.839, 0.376, 0.291),
    level_sigmas=(4.625, 6.067),
    level_caps=(1.069, 1.057),
    level_floor=0.372,
    jump_floors=(0.668, 0.015),
    floor=0.272,
    falls=0.818,
    youth=(7.219, 32.758),
    level_youth=33.021,
    baseline=(50.66, 3.16),
    memory=547.158,
)

LIMITS = record(
    sigmas=_LANES,
    floors=_LANES,
    caps=_LANES,
    falls=_LANES,
    youth=_LANES,
    baseline_rates=_LANES,
    memory=np.float32,
)
"""A `Tuning`, lane by lane."""

_HISTORY = record(variance=_LANES, blocks=_LANES)
CHART = record(
    average=_LANES,
    baseline=_LANES,
    per_limit=_LANES,  # 0 until a limit is known
    per_low_limit=_LANES,
    measured=_HISTORY,
    settled=_HISTORY,  # as of when each lane was last within a standard deviation
)


def limits_of(tuning: Tuning) -> dict[str, Any]:
    """The fields of `LIMITS`."""

    def by_span(given: tuple[float, ...]) -> list[float]:
        places = {2: (0, 7), 3: (0, 3, 7), 4: (0, 3, 5, 7)}[len(given)]
        return np.exp(np.interp(range(COUNT), places, np.log(given))).tolist()

    blocks, spans = tuning.baseline
    return {
        "sigmas": 2 * by_span(tuning.sigmas) + 2 * by_span(tuning.level_sigmas),
        "floors": [tuning.floor] * 2 * COUNT
        + [tuning.level_floor] * COUNT
        + by_span(tuning.jump_floors),
        "caps": by_span(tuning.caps)
        + by_span(tuning.roughness_caps)
        + 2 * by_span(tuning.level_caps),
        "falls": np.repeat([tuning.falls, 1], 2 * COUNT),
        "youth": 2 * by_span(tuning.youth) + [tuning.level_youth] * 2 * COUNT,
        "baseline_rates": np.tile(1 / (blocks + spans * SPANS), SCORES),
        "memory": tuning.memory,
    }


@kernel
def plot(chart: Record, limits: Record, scores: Any, blocks: int, learns: bool) -> None:
    """Take in the scores of a regime's `blocks`-th block. Limits change only if it `learns`."""
    measured, settled = chart.measured, chart.settled
    least_rate, age = np.float32(1 / blocks), np.float32(blocks * learns)
    for at in range(0, LANES, WIDTH):
        score = joined(scores[at // COUNT], scores[at // COUNT + 1])
        average, baseline = load(chart.average, at), load(chart.baseline, at)
        average = average + larger(load(_RATES, at), least_rate) * (score - average)
        baseline = baseline + larger(load(limits.baseline_rates, at), least_rate) * (
            average - baseline
        )
        store(chart.average, at, average)
        store(chart.baseline, at, baseline)

        apart, weight = average - baseline, where_less(age, load(_READY, at), 0.0, 1.0)
        square, variance = apart * apart + 1e-12, load(measured.variance, at)
        count = smaller(load(measured.blocks, at) + weight, limits.memory)
        variance = variance + weight * (square - variance) / larger(count, 1.0)
        store(measured.variance, at, variance)
        store(measured.blocks, at, count)
        kept, counted = load(settled.variance, at), load(settled.blocks, at)
        # Choosing by weights is exact. A plain choice compiles to masked stores, which are slow.
        wild, calm = where_less(variance, square, 1.0, 0.0), where_less(variance, square, 0.0, 1.0)
        store(settled.variance, at, wild * kept + calm * variance)
        store(settled.blocks, at, wild * counted + calm * count)


@kernel
def renew_limits(chart: Record, limits: Record) -> None:
    for lane in range(LANES):
        blocks, usual = chart.settled.blocks[lane], np.sqrt(chart.settled.variance[lane])
        limit = min(max(limits.sigmas[lane] * usual, limits.floors[lane]), limits.caps[lane])
        chart.per_limit[lane] = blocks / (limit * (blocks + limits.youth[lane]))
        chart.per_low_limit[lane] = -limits.falls[lane] * chart.per_limit[lane]


@kernel
def deviation(chart: Record, score: int, span: int) -> float:
    lane = score * COUNT + span
    return chart.average[lane] - chart.baseline[lane]


@kernel
def _reaches(chart: Record, at: int) -> Lanes:
    """The deviations of the lanes from `at` on, as shares of their limits."""
    apart = load(chart.average, at) - load(chart.baseline, at)
    return larger(apart * load(chart.per_limit, at), apart * load(chart.per_low_limit, at))


@kernel
def farthest(chart: Record) -> float:
    """The largest deviation, as a share of its limit."""
    return largest(larger(_reaches(chart, 0), larger(_reaches(chart, WIDTH), 0.0)))


@kernel
def span_out_of_control(chart: Record) -> int:
    """The shortest span, in values, with a deviation beyond its limit; or 0."""
    for span in range(COUNT):
        for lane in range(span, LANES, COUNT):
            if _reaches(chart, lane - lane % WIDTH)[lane % WIDTH] >= 1:
                return BLOCK << span
    return 0


@kernel
def restart_chart(chart: Record) -> None:
    """Begin a new regime, with nothing learned from the change that ended the last one."""
    chart.measured = chart.settled
    for lane in range(LANES):
        chart.average[lane] = chart.baseline[lane] = 0
