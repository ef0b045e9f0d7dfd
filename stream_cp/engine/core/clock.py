"""Event time: a clock driven by the events' timestamps, which one faulty producer cannot upset.

1. It moves forward to a time that five of the last eight timestamps have reached, so a few wild
   ones move nothing. A run of predictions from far behind brings it back.
2. A move of more than a sixteenth of the shortest wait is a *leap*. A leap is in *doubt*: for all
   that came before it, it counts as no time, so nothing expires or matures because of it.
3. The doubt ends when most keys have followed, when the clock returns, or when it has run on for as
   long again as it leapt. It also ends after `MOST_LEAPS` in a row, which is a stream that comes in
   batches.
4. One key alone cannot confirm a leap while another key still sends the earlier time.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.records import Record, record

VOTERS = 8
MAJORITY = VOTERS // 2 + 1
LEAPS_PER_WAIT = 16
MOST_LEAPS = 8

CLOCK = record(
    now=np.float64,  # NaN until timestamps have come
    recent=(np.float64, VOTERS),
    timestamps=np.int64,
    far_behind=np.int64,
    doubt=np.float64,  # how far `now` is ahead of the time that is believed
    landing=np.float64,  # where the latest leap ended
    leaps=np.int64,
    poll=np.int32,  # numbers the doubts
    followers=np.int64,
    sole_key=np.int64,  # that of the followers, while they all have one; or else 0
    disputed=np.float64,  # how far past the landing the clock was when a key last kept its old time
)


@kernel
def tick(clock: Record, timestamp: float, is_prediction: bool, far: float, leap: float) -> float:
    """Take in a timestamp. Returns by how many seconds the clock has moved, either way."""
    clock.recent[clock.timestamps & (VOTERS - 1)] = timestamp
    clock.timestamps += 1
    if is_prediction:  # labels do not count, since they may carry their predictions' times
        clock.far_behind = clock.far_behind + 1 if timestamp < clock.now - far else 0
    if clock.timestamps < VOTERS or (timestamp <= clock.now and clock.far_behind < VOTERS):
        return 0.0
    agreed = _majority_time(clock)
    step = agreed - clock.now
    if np.isnan(step):
        clock.now, clock.far_behind = agreed, 0
        return 0.0
    if step <= 0:
        if clock.far_behind < VOTERS:
            return 0.0
        clock.far_behind = 0
    clock.now = agreed
    if abs(step) > leap:
        _doubt(clock, step, leap)
    elif clock.doubt and agreed - clock.landing - clock.disputed >= abs(clock.doubt):
        clock.doubt = 0
    return step


@outlined_kernel
def _doubt(clock: Record, step: float, leap: float) -> None:
    if clock.doubt <= 0 or step < 0:
        clock.poll += 1
        clock.leaps = clock.followers = clock.sole_key = 0
    clock.doubt += step
    clock.landing, clock.disputed = clock.now, 0.0
    clock.leaps += 1
    if abs(clock.doubt) <= leap or clock.leaps > MOST_LEAPS:
        clock.doubt = 0


@kernel
def _majority_time(clock: Record) -> float:
    latest = -np.inf
    for candidate in range(VOTERS):
        time, votes = clock.recent[candidate], 0
        for voter in range(VOTERS):
            votes += clock.recent[voter] >= time
        latest = max(latest, time if votes >= MAJORITY else -np.inf)
    return latest


@kernel
def follows(clock: Record, timestamp: float, leap: float) -> bool:
    """Whether a timestamp is on the far side of the leap that is in doubt."""
    if clock.doubt < 0:
        return timestamp <= clock.now + leap
    return timestamp >= max(clock.landing - leap, clock.now - clock.doubt / 2)


@kernel
def dispute(clock: Record, timestamp: float, leap: float) -> None:
    """Take in the time of a slot that does not follow the leap."""
    ahead = timestamp - (clock.now - clock.doubt)
    if clock.sole_key and abs(ahead) <= leap:
        clock.disputed, clock.leaps = clock.now - clock.landing, 0
        if clock.doubt > 0:  # the believed time goes on with this slot's
            clock.doubt -= max(ahead, 0.0)


@kernel
def stamp(clock: Record, timestamp: float) -> float:
    """When an event counts as having come: not before the believed time. NaN if none is known."""
    if np.isnan(timestamp):
        return clock.now - min(clock.doubt, 0.0)
    earliest = clock.now - max(clock.doubt, 0.0)
    if clock.doubt > 0 and max(timestamp, earliest) >= clock.landing:
        earliest = clock.now  # or `elapsed` would count the leap against it
    return earliest if timestamp < earliest else timestamp


@kernel
def elapsed(clock: Record, since: float) -> float:
    """How much time is believed to have passed."""
    return clock.now - since - (max(clock.doubt, 0.0) if since < clock.landing else 0.0)
