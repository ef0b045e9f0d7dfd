"""The feedback that steers a tail towards its share of misses, and bounds them on any sequence.

1. *Steering* sums recent misses less the share allowed. It widens or narrows the threshold a
   little, and fades, so that one outage is soon forgotten.
2. *Debt* is the same sum, never forgotten. It does nothing up to half of a limit, and from there
   widens the threshold until, at the limit, that is infinite. So the debt can pass the limit only
   by the predictions that were already waiting for their labels.

An unbounded interval says nothing of how good the bounded ones are: it only pays off debt. One that
the caller served may be any model's, or stale, and need not answer to the controller. So its misses
steer, but raise the debt only up to where that starts to widen.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

CONTROLLER = record(
    debt=np.float64,
    last_miss=np.float64,  # by how far
    steering=np.float32,  # in misses, damped by the lag
    barrier=np.float32,  # the share of its half-width that the debt adds to the threshold
    damping=np.float32,
    pace=np.float32,
    kept=np.float32,
    limit=np.float32,
)

LIMIT, LIMIT_PER_LAG = 150, 2
MOST_CREDIT, MISS_MEMORY = 50, 500
MOST_DISCOUNT = 0.9
LEVEL_PACE = 0.05  # the share of `alpha` that one miss takes off it
MOST_NARROWING, MOST_WIDENING = 0.3, 0.75  # by steering


@kernel
def tune(controller: Record, fitted: Record, timing: Record, alpha: float, chance: float) -> None:
    """Steps shrink with the lag, and with the `chance` that a batch's misses are only its luck."""
    controller.damping = (1 - MOST_DISCOUNT * chance) / (1 + timing.lag / fitted.pace_lag)
    controller.pace = fitted.pace * np.sqrt(0.05 / alpha)
    controller.kept = 1 - 1 / (fitted.steering_memory + fitted.steering_lags * timing.lag)
    controller.limit = LIMIT + LIMIT_PER_LAG * min(2 * timing.lag, timing.largest_lag)
    _follow_debt(controller)


@kernel
def settle(controller: Record, tail: Record, missed: bool) -> None:
    """Count a label's hit or miss."""
    missed = tail.missed if tail.served else missed
    excess = missed - tail.alpha
    if tail.threshold == np.inf:
        controller.debt = max(controller.debt + excess, min(controller.debt, 0.0))
    else:
        most = max(controller.debt, LIMIT / 2) if tail.served else np.inf
        controller.debt = max(min(controller.debt + excess, most), -MOST_CREDIT)
        steering = controller.steering * controller.kept + controller.damping * excess
        if -MOST_NARROWING < steering * controller.pace < MOST_WIDENING:
            controller.steering = steering
        else:
            controller.steering *= controller.kept
    if missed:
        controller.last_miss = abs(tail.score - tail.threshold)
    elif controller.barrier:
        controller.last_miss *= 1 - 1 / MISS_MEMORY
    if controller.barrier or 2 * controller.debt > controller.limit:
        _follow_debt(controller)


@kernel
def _follow_debt(controller: Record) -> None:
    limit = max(controller.limit, LIMIT)
    used = max(2 * controller.debt / limit - 1, 0.0)
    if used >= 1:
        controller.barrier = np.inf
        return
    # With a long lag it turns steep later, since two unlucky batches use up most of the limit.
    steepness = max(min(2 * LIMIT / limit, 1.0) / (1 - used), 1.0) ** 3
    controller.barrier = steepness * used**2 / (1 - used)


@kernel
def widening(controller: Record, half_width: float) -> float:
    """What to add to a threshold. An interval of no width is widened in steps of its last miss."""
    if controller.barrier == np.inf:
        return np.inf
    steering = np.float64(controller.pace * controller.steering)
    steering *= controller.last_miss if not half_width and steering > 0 else half_width
    return steering + controller.barrier * max(half_width, controller.last_miss)


@kernel
def steered(controller: Record, alpha: float) -> float:
    """The miss rate to aim at, for a threshold that is moved by rank."""
    return alpha * (1 - LEVEL_PACE * controller.steering - 2 * controller.barrier)
