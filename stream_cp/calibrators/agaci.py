"""`agaci`: aggregated ACI (Zaffran, Féron, Goude, Josse and Dieuleveut, 2022).

Several copies of ACI run with different steps. Bernstein online aggregation averages their
thresholds, by the gradient of the pinball loss. An infinite one counts as the most extreme score.
"""

import numpy as np

from stream_cp.buffers.window import quantile, ranked
from stream_cp.calibrators.dtaci import with_experts
from stream_cp.calibrators.lag import damping, follow_lag
from stream_cp.config import Config
from stream_cp.config.calibrator import MOST_STEPS
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.parts import CalibratorCall, Part
from stream_cp.rank import conformal_rank

_EACH = (np.float64, MOST_STEPS)
# An expert's noise is the inverse of its learning rate.
TRACK = record(lag=np.float64, shifts=_EACH, regrets=_EACH, noises=_EACH)


@kernel
def _finite(c: CalibratorCall, threshold: float) -> float:
    if np.isinf(threshold):
        end = 1 if threshold > 0 else -1
        threshold = end * ranked(c.heap, c.window, end * c.tail.side, 0)
    return threshold


@kernel
def _log_weight(track: Record, expert: int) -> float:
    return track.regrets[expert] / track.noises[expert] - np.log(track.noises[expert])


def issue(c: CalibratorCall) -> float:
    track, count = c.track, c.window.sorted.count
    if conformal_rank(count, 1 - c.tail.alpha) > count:
        return np.inf
    best, total, mean = -np.inf, 0.0, 0.0
    for expert in range(c.settings.experts):
        if track.noises[expert]:
            best = max(best, _log_weight(track, expert))
    for expert in range(c.settings.experts):
        coverage = 1 - c.tail.alpha - track.shifts[expert]
        c.issued.advice[expert] = quantile(c.heap, c.windowing, c.window, c.tail.side, coverage)
        # An expert that has never differed from the mean is as good as the best.
        weight = np.exp(_log_weight(track, expert) - best) if track.noises[expert] else 1.0
        if weight:
            total += weight
            mean += weight / total * (_finite(c, c.issued.advice[expert]) - mean)
    return mean


def learn(c: CalibratorCall) -> None:
    track, tail = c.track, c.tail
    if tail.threshold == np.inf:
        return
    track.lag = follow_lag(track.lag, c.event.lag)
    for expert in range(c.settings.experts):
        advice = c.issued.advice[expert]
        regret = (tail.alpha - tail.missed) * (tail.threshold - _finite(c, advice))
        if regret:
            track.noises[expert] = np.hypot(track.noises[expert], np.sqrt(2.2) * regret)
            track.regrets[expert] += regret * (1 - regret / track.noises[expert])
        step = c.settings.steps[expert] * damping(track.lag)
        track.shifts[expert] += step * (tail.alpha - (tail.score > advice))


def build(config: Config) -> Part:
    return with_experts(config, Part({"issue": issue, "learn": learn}, track=TRACK))
