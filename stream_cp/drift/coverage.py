"""A confidence sequence for recent coverage, and the alarm when it falls short of the promise.

Whatever the dependence between labels, if the misses of a window of n labels had chances that
average m or less, a share x > m of them miss with probability at most exp(-n KL(x, m)). Each look
at each window spends part of the stakes since the last look as that probability. So, over all
looks, the bound is wrong no more often than the budget allows.
"""

import math

import numpy as np

from stream_cp.config import Config
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

STEP = 32  # labels between looks
WINDOWS = np.array([8, 32, 128])  # in steps; the shortest keeps a brief run of misses from paging
_STEPS = int(WINDOWS[-1])

COVERAGE = record(
    steps=np.int64,
    labels=np.int32,  # in the step under way, like `missed` and `stake`
    missed=np.int32,
    stake=np.float64,
    misses=(np.uint8, _STEPS),  # a ring
    totals=(np.int32, len(WINDOWS)),
    least_missed=np.float64,  # the lower bound on the recent chance of a miss
    is_short=np.bool_,  # an alarm was raised, and coverage has not recovered
)

PROMISE = record(
    missed=np.float64,
    tolerated=np.float64,
    two_sided=np.bool_,
    minimum=np.float64,  # of a label
    maximum=np.float64,
)
SHORTFALL = record(labels=np.int64, coverage=np.float64, bound=np.float64, evidence=np.float64)


def promise_of(config: Config) -> dict[str, float]:
    """The fields of `PROMISE`."""
    return {
        "missed": 1 - config.coverage,
        "tolerated": 1 - config.coverage + config.drift.tolerance_at(config.coverage),
        "two_sided": config.interval.sides == "both",
        "minimum": config.interval.bounds[0],
        "maximum": config.interval.bounds[1],
    }


@kernel
def divergence(observed: float, chance: float) -> float:
    """The Kullback-Leibler divergence between two coins, the first of which can come up."""
    tails = (1 - observed) * math.log((1 - observed) / (1 - chance)) if observed < 1 else 0.0
    return observed * math.log(observed / chance) + tails


@kernel
def least_chance(observed: float, allowance: float) -> float:
    """The chance below `observed` whose divergence from it is `allowance`, or slightly less."""
    chance = observed * math.exp(-1 - allowance / observed)
    if chance < 1e-12:
        return 0.0
    for _ in range(5):  # Newton's steps on a convex function never pass its root
        slope = (observed - chance) / (1 - chance)
        step = (divergence(observed, chance) - allowance) / slope
        chance *= math.exp(step)
        if step < 1e-3:  # the next is about its square
            break
    return chance


@kernel
def count(state: Record, promise: Record, covered: bool, stake: float) -> bool:
    """Take one more label. Returns whether an alarm is due."""
    state.labels += 1
    state.missed += not covered
    state.stake += stake
    if state.labels == STEP:
        _look(state)
        if state.is_short and state.totals[0] <= promise.missed * WINDOWS[0] * STEP:
            _forget(state)
    return state.least_missed > promise.tolerated and not state.is_short


@kernel
def _look(state: Record) -> None:
    surprise = math.log(len(WINDOWS) / state.stake)
    state.least_missed = 0.0
    for index in range(len(WINDOWS) - 1, -1, -1):  # the longest mostly gives the highest bound
        window, least = WINDOWS[index], state.least_missed
        state.totals[index] += state.missed - state.misses[(state.steps - window) % _STEPS]
        # Labels from before the first count as covered, with no chance of a miss.
        labels = STEP * max(min(window, state.steps + 1), WINDOWS[0])
        observed, allowance = state.totals[index] / labels, surprise / labels
        # The divergence is at most the chi-squared distance, which needs no logarithm.
        may_be_higher = (observed - least) ** 2 >= allowance * least * (1 - least)
        if observed > least and surprise > 0 and may_be_higher:
            state.least_missed = max(least, least_chance(observed, allowance))
    state.misses[state.steps % _STEPS] = state.missed
    state.steps, state.labels, state.missed, state.stake = state.steps + 1, 0, 0, 0.0


@kernel
def _forget(state: Record) -> None:
    """Else the longer windows would report the same shortfall again."""
    state.steps, state.least_missed, state.is_short = 0, 0.0, False
    for step in range(_STEPS):
        state.misses[step] = 0
    for index in range(len(WINDOWS)):
        state.totals[index] = 0


@kernel
def report(state: Record, promise: Record, shortfall: Record) -> None:
    """Describe the stretch of latest labels that fits the promise worst."""
    missed, worst = 0, -1.0
    for steps in range(1, min(state.steps, _STEPS) + 1):
        missed += state.misses[(state.steps - steps) % _STEPS]
        observed = missed / (steps * STEP)
        misfit = steps * divergence(observed, promise.missed) if observed > promise.missed else 0.0
        if misfit > worst:
            worst, shortfall.labels, shortfall.coverage = misfit, steps * STEP, 1 - observed
    shortfall.labels += state.labels
    shortfall.bound = 1 - state.least_missed
    shortfall.evidence = state.least_missed / promise.tolerated
    state.is_short = True
