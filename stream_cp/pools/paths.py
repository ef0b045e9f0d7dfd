"""Bands for whole paths, and intervals for the sums of their first horizons.

1. A *path* is a series' forecasts from one origin. A new one starts when a horizon comes again.
2. Its score is the farthest that any of its labels lay beyond its interval, in half-widths. The
   band widens each interval by the pool's quantile of those scores. Unlike Bonferroni's
   correction, that pays nothing for horizons that miss together.
3. A total's score is the sum of the labels less that of the intervals' middles, in summed
   half-widths. A total of n sums the n shortest horizons that the series has had, in any order of
   arrival. If no path has had them all, and they always come shortest first, it sums the first n.
4. Each series then widens or narrows both a little, by its own misses.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.buffers.sorting import count_under
from stream_cp.calibrators.auto import histogram
from stream_cp.config import MOST_TOTALS, Config
from stream_cp.config.score import UNION
from stream_cp.native.heap import BLOCK, block_address, block_of, floats, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import clear_bytes, move_bytes, record_at
from stream_cp.native.records import Record, record
from stream_cp.sharing import PoolCall, PoolPart

FIRST_PATHS, MOST_PATHS = 8, 1024  # that a series can have waiting; powers of two
MOST_HORIZONS = 1024
NO_TOTAL = -2 * MOST_HORIZONS  # a count of forecasts that no path can raise to a total's
ZOOM = 4.0  # scores are small beside a histogram's bins
PACE, MOST_STEERING = 0.015, 1.0  # of the logarithm of a width
MEMORY_ROUNDS, LEAST_MEMORY = 10, 1000

_PER_TOTAL = (np.float64, MOST_TOTALS)
SETTINGS = record(
    alpha=np.float64,
    below=np.float64,  # the shares of labels that may lie beyond each end; 0 if it has none
    above=np.float64,
    minimum=np.float64,
    maximum=np.float64,
    totals=(np.int64, MOST_TOTALS),  # how many horizons each sums; 0 for none
)
PATH = record(
    number=np.int64,
    issued=np.int32,
    settled=np.int32,
    score=np.float64,
    has_band=np.bool_,
    missed=np.bool_,
    is_void=np.bool_,  # it had an unbounded interval, or has been counted
    summed=(np.int16, MOST_TOTALS),  # forecasts so far
    labelled=(np.int16, MOST_TOTALS),
    middles=_PER_TOTAL,
    units=_PER_TOTAL,
    labels=_PER_TOTAL,
    ends=(np.float32, 2 * MOST_TOTALS),  # of each total's score, as issued
)
PATH_SIZE, PATH_WORDS = PATH.itemsize, PATH.itemsize // 8
SERIES = record(
    paths=block_of(PATH),  # a ring
    number=np.int64,  # of the newest path, from 1
    horizons=BLOCK,  # all that it has had, in order of length
    timestamp=np.float64,  # of the newest path
    last_horizon=np.float64,  # its longest
    most_issued=np.int32,  # in one path
    is_shuffled=np.bool_,  # whether a horizon has ever come after a longer one
    steering=np.float64,
    total_steering=_PER_TOTAL,
)
HORIZON = record(rank=np.int32)  # among the pool's, from 1; 0 until the first epoch ends
STATE = record(path=np.int64, labels=np.float32, usual_error=np.float64)
FROZEN = record(path=np.int64, unit=np.float64, widening=np.float32, totals=np.uint8)  # a bit each
_SCORES = record(
    folded=histogram.HISTOGRAM, fresh=np.float64, known=np.bool_, low=np.float64, high=np.float64
)
POOL = record(paths=_SCORES, totals=(_SCORES, MOST_TOTALS), horizons=(np.int64, MOST_TOTALS))
NOTE = record(path=np.float64, totals=_PER_TOTAL)  # scores; NaN unless this label completes one
ANNOUNCED = record(
    lower=np.float64, upper=np.float64, ends=(np.float64, 2 * MOST_TOTALS), given=np.uint8
)
HAS_BAND = 1 << MOST_TOTALS  # in `given`, after a bit for each total


@kernel
def _path_at(c: PoolCall, number: int) -> Record:
    place = number % (c.series.paths.length // PATH_WORDS)
    return record_at(block_address(c.heap, c.series.paths.block) + place * PATH_SIZE, PATH)


@kernel
def _double_ring(c: PoolCall) -> None:
    """Both halves start as the old ring, so each path is where its number now leads."""
    ring, words = c.series.paths, c.series.paths.length
    if words < MOST_PATHS * PATH_WORDS:
        resize(c.heap, ring, max(2 * words, FIRST_PATHS * PATH_WORDS))
        start = block_address(c.heap, ring.block)
        move_bytes(start + 8 * words, start, 8 * words)


@kernel
def _starts_path(c: PoolCall) -> bool:
    series = c.series
    if c.state.path >= series.number or (not c.state.path and c.event.number > 1):
        return True
    # A horizon that the last path lacked is of the next one, if it is both shorter and later.
    has_risen = not series.is_shuffled and _path_at(c, series.number).issued > 1
    is_later = c.roster.timestamp > series.timestamp
    return has_risen and is_later and c.roster.horizon < series.last_horizon


@kernel
def _join_path(c: PoolCall) -> Record:
    series = c.series
    if not series.paths.length or _starts_path(c):
        series.number += 1
        series.last_horizon, series.timestamp = -np.inf, c.roster.timestamp
        if not series.paths.length:
            _double_ring(c)
        # Forecasts that go h steps ahead keep about h paths waiting.
        while series.paths.length // PATH_WORDS < min(
            _path_at(c, series.number - 1).issued + 2, MOST_PATHS
        ):
            _double_ring(c)
        start = block_address(c.heap, series.paths.block)
        clear_bytes(
            start + series.number % (series.paths.length // PATH_WORDS) * PATH_SIZE, PATH_SIZE
        )
        _path_at(c, series.number).number, _path_at(c, series.number).has_band = series.number, True
    c.state.path = c.frozen.path = series.number
    return _path_at(c, series.number)


@kernel
def _add_horizon(c: PoolCall, at: int) -> bool:
    """Insert this horizon among the series' own. False if it is there, or there is no room."""
    horizons, horizon = c.series.horizons, c.roster.horizon
    count = horizons.length
    if count == MOST_HORIZONS or (at < count and floats(c.heap, horizons)[at] == horizon):
        return False
    resize(c.heap, horizons, count + 1)
    start = block_address(c.heap, horizons.block) + 8 * at
    move_bytes(start + 8, start, 8 * (count - at))
    floats(c.heap, horizons)[at] = horizon
    return True


@kernel
def _rank(c: PoolCall, path: Record) -> int:
    """Which horizon of its path this is, from 0. A path whose ranks prove wrong has no totals."""
    series, horizon = c.series, c.roster.horizon
    if np.isnan(horizon):
        return path.issued
    at = count_under(floats(c.heap, series.horizons), horizon)
    is_new = _add_horizon(c, at)
    # Horizons that follow a calendar, such as working days, differ from path to path.
    by_arrival = not series.is_shuffled and series.horizons.length > series.most_issued
    is_late = horizon < series.last_horizon
    series.is_shuffled |= is_late
    # Only the pool can tell a new series that shorter horizons are still to come.
    is_early = series.number == 1 and c.horizon.rank > at + 1
    if is_early or (is_late and (is_new or by_arrival)):
        for total in range(MOST_TOTALS):
            path.summed[total] = path.labelled[total] = NO_TOTAL
    return path.issued if by_arrival else at


@kernel
def _middle_and_half(c: PoolCall) -> tuple[float, float]:
    band, prediction = c.band, c.event.prediction
    if c.settings.below and c.settings.above:
        return (band.lower + band.upper) / 2, (band.upper - band.lower) / 2
    return prediction, abs((band.lower if c.settings.below else band.upper) - prediction)


def announce(c: PoolCall) -> None:
    settings, band, shown, frozen = c.settings, c.band, c.announced, c.frozen
    shown.given = 0
    if c.event.gives > UNION:
        return
    path, scores = _join_path(c), c.pool.paths
    rank = _rank(c, path) if settings.totals[0] else 0
    middle, half = _middle_and_half(c)
    frozen.unit = max(half, c.state.usual_error)
    path.issued += 1
    c.series.most_issued = max(c.series.most_issued, path.issued)
    c.series.last_horizon = np.fmax(c.series.last_horizon, c.roster.horizon)
    path.is_void |= not half < np.inf
    path.has_band &= scores.known
    shown.given, shown.lower, shown.upper = HAS_BAND, settings.minimum, settings.maximum
    if scores.known and half < np.inf:
        frozen.widening = max((1 + scores.high) * np.exp(c.series.steering) - 1, 0.0)
        shown.lower = max(band.lower - frozen.widening * frozen.unit, settings.minimum)
        shown.upper = min(band.upper + frozen.widening * frozen.unit, settings.maximum)
    for total in range(MOST_TOTALS):
        if rank < settings.totals[total]:
            frozen.totals |= 1 << total
            path.summed[total] += 1
            path.middles[total] += middle
            path.units[total] += frozen.unit
            if path.summed[total] == settings.totals[total]:
                _announce_total(c, path, total)
    if c.series.number == 1 and not c.horizon.rank:  # nothing yet says which horizons are first
        shown.given &= HAS_BAND


@kernel
def _announce_total(c: PoolCall, path: Record, total: int) -> None:
    settings, scores, count = c.settings, c.pool.totals[total], c.settings.totals[total]
    lower, upper, low, high = -np.inf, np.inf, -np.inf, np.inf
    if scores.known and c.pool.horizons[total] == count and path.units[total] < np.inf:
        both = settings.below and settings.above
        half = (
            (scores.high - scores.low) / 2
            if both
            else abs(scores.low if settings.below else scores.high)
        )
        added = half * np.expm1(c.series.total_steering[total])
        if settings.below:
            low = scores.low - added
            lower = path.middles[total] + path.units[total] * low
        if settings.above:
            high = scores.high + added
            upper = path.middles[total] + path.units[total] * high
    path.ends[2 * total], path.ends[2 * total + 1] = low, high
    least, most = count * settings.minimum, count * settings.maximum
    c.announced.given |= 1 << total
    c.announced.ends[2 * total] = min(max(lower, least), most)
    c.announced.ends[2 * total + 1] = min(max(upper, least), most)


def see_label(c: PoolCall) -> None:
    note, frozen, own = c.note, c.frozen, c.state
    note.path = np.nan
    for total in range(MOST_TOTALS):
        note.totals[total] = np.nan
    if not (frozen.path and c.series.paths.length):
        return
    own.labels = min(own.labels + 1, 50)
    own.usual_error += (abs(c.event.residual) - own.usual_error) / own.labels
    path = _path_at(c, frozen.path)
    if path.number != frozen.path:  # it waited so long that a newer path took its place
        if c.series.number - frozen.path >= c.series.paths.length // PATH_WORDS:
            _double_ring(c)
        return
    beyond = max(c.band.lower - c.event.label, c.event.label - c.band.upper, 0.0)
    score = beyond / frozen.unit if beyond else 0.0
    path.settled, path.score = path.settled + 1, max(path.score, score)
    path.missed |= score > frozen.widening
    for total in range(MOST_TOTALS):
        if frozen.totals >> total & 1:
            _settle_total(c, path, total)
    # The newest path may yet grow, so it is counted with a label of the next.
    if not _complete(c, path):
        _complete(c, _path_at(c, frozen.path - 1))


@kernel
def _steered(steering: float, missed: bool, alpha: float) -> float:
    return min(max(steering + PACE * (missed - alpha), -MOST_STEERING), MOST_STEERING)


@kernel
def _complete(c: PoolCall, path: Record) -> bool:
    if path.is_void or path.settled != path.issued or not 0 < path.number < c.series.number:
        return False
    c.note.path, path.is_void = path.score, True
    if path.has_band and (path.missed or c.frozen.widening):
        c.series.steering = _steered(c.series.steering, path.missed, c.settings.alpha)
    return True


@kernel
def _settle_total(c: PoolCall, path: Record, total: int) -> None:
    path.labelled[total] += 1
    path.labels[total] += c.event.label
    if path.labelled[total] != c.settings.totals[total] or not path.units[total] < np.inf:
        return
    error = path.labels[total] - path.middles[total]
    score = c.note.totals[total] = error / path.units[total] if error else 0.0
    low, high, steering = path.ends[2 * total], path.ends[2 * total + 1], c.series.total_steering
    if low > -np.inf or high < np.inf:
        steering[total] = _steered(steering[total], not low <= score <= high, c.settings.alpha)


@kernel
def _count(scores: Record, score: float) -> None:
    if not np.isnan(score):
        histogram.count(scores.folded, ZOOM * score, 1.0)
        scores.fresh += 1


def fold(c: PoolCall) -> None:
    _count(c.pool.paths, c.note.path)
    for total in range(MOST_TOTALS):
        scores = c.pool.totals[total]
        if c.pool.horizons[total] == c.settings.totals[total]:
            _count(scores, c.note.totals[total])


@kernel
def _find_ends(scores: Record, below: float, above: float, series: int) -> None:
    memory = max(MEMORY_ROUNDS * series, LEAST_MEMORY, 10 / max(below + above, 1e-6))
    histogram.fade(scores.folded, max(1 - scores.fresh / memory, 0.5))
    scores.low = -histogram.bound(scores.folded, -1, below) / ZOOM if below else 0.0
    scores.high = histogram.bound(scores.folded, 1, above) / ZOOM if above else 0.0
    scores.fresh, scores.known = 0, scores.high - scores.low < np.inf


def publish_horizon(c: PoolCall) -> None:
    c.horizon.rank = c.shorter.rank + 1


def publish(c: PoolCall) -> None:
    settings, pool = c.settings, c.pool
    _find_ends(pool.paths, 0.0, settings.alpha, c.roster.series)
    for total in range(MOST_TOTALS):
        scores = pool.totals[total]
        if pool.horizons[total] != settings.totals[total]:  # it is new, or the config has changed
            pool.horizons[total] = settings.totals[total]
            histogram.fade(scores.folded, 0.0)
        if settings.totals[total]:
            _find_ends(scores, settings.below, settings.above, c.roster.series)


def build(config: Config) -> PoolPart:
    shape, alpha = config.interval, 1 - config.coverage
    below = {"both": shape.below_share, "upper": 0.0, "lower": 1.0}[shape.sides]

    def announced_columns(rows: NDArray[Any]) -> dict[str, Any]:
        ends = {"path": (HAS_BAND, rows["lower"], rows["upper"])} if shape.paths else {}
        for at, count in enumerate(shape.totals):
            ends[f"total_{count}"] = 1 << at, rows["ends"][:, 2 * at], rows["ends"][:, 2 * at + 1]
        return {
            f"{name}_{side}": pa.array(values, mask=rows["given"] & bit == 0)
            for name, (bit, *both) in ends.items()
            for side, values in zip(("lower", "upper"), both, strict=True)
        }

    return PoolPart(
        {hook.__name__: hook for hook in (announce, see_label, fold, publish_horizon, publish)},
        SETTINGS,
        {
            "alpha": alpha,
            "below": alpha * below,
            "above": alpha * (1 - below),
            "minimum": shape.bounds[0],
            "maximum": shape.bounds[1],
            "totals": (*shape.totals, *[0] * (MOST_TOTALS - len(shape.totals))),
        },
        state=STATE,
        frozen=FROZEN,
        series=SERIES,
        horizon=HORIZON,
        pool=POOL,
        note=NOTE,
        announced=ANNOUNCED,
        version=2,
        announced_columns=announced_columns,
        heap_words=3 * MOST_PATHS * PATH_WORDS + 2 * MOST_HORIZONS,
    )
