"""Finding periods, in the autocorrelation of a series' changes.

A *scanner* keeps the latest scores and predictions by position, or their means over a few
positions at a time, which brings out periods that are long or smooth.
"""

from typing import Any

import numpy as np

from stream_cp.calibrators.auto.recent import RECENT, REMEMBERED, add_to, forget, get, put
from stream_cp.native.jit import kernel, macro
from stream_cp.native.pointers import address_of, clear_bytes, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd import WIDTH, clip_lanes, lanes, load, store

LAGS = 400  # enough for a year of days, a week of half hours or a day of five minutes
SCANNED = REMEMBERED - LAGS - 2  # the most that one scan adds to the autocorrelation
SCAN_MEMORY = 2000
COARSE_RATE = 0.3
LARGEST_CHANGE = 2.5  # in mean absolute changes
GRAIN = 1 / 5000  # so that the square of that fits in 16 bits
LEAST_SIGMAS, LEAST_RISE = 4.2, 0.05
LOYALTY = 0.95  # a period stays while it is this clear, beside the clearest
COMMON_PERIODS = np.array([24.0, 48, 96, 144, 168, 288, 336, 365, 672, 720, 1008, 1440, 2016])
WEEK = 7
STRIDE = 8  # of the coarse scanner

SCANNER = record(
    first=np.int64,  # the index at which it started
    end=np.int64,  # the index after the newest
    merged=np.int64,  # how many labels that one has
    scanned=np.int64,  # indices before this one are in the autocorrelation
    short=np.float64,  # periods; 0 until found
    long=np.float64,
    sigmas=np.float64,  # how clear the short one is
    chosen=np.float64,  # how many indices it had seen when they were chosen
    totals=(np.float32, 2),  # of the scores and the predictions merged into it
    autocovariances=(np.int16, 2 * LAGS),  # of the score's changes and the label's, in grains
    scores=RECENT,  # NaN where there is no label
    predictions=RECENT,
)
_SCAN = record(
    values=(np.float64, REMEMBERED), changes=(np.float32, REMEMBERED), products=(np.float32, LAGS)
)


@kernel
def start(scanner: Record, index: int) -> None:
    """Set up a cleared scanner."""
    scanner.first = scanner.end = scanner.scanned = index
    forget(scanner.scores, index - 2 * REMEMBERED, index)
    forget(scanner.predictions, index - 2 * REMEMBERED, index)


@kernel
def note(scanner: Record, index: int, score: float, prediction: float) -> None:
    totals = scanner.totals
    if index == scanner.end - 1 and scanner.merged:
        scanner.merged += 1
        totals[0], totals[1] = totals[0] + score, totals[1] + prediction
        score, prediction = totals[0] / scanner.merged, totals[1] / scanner.merged
    elif index >= scanner.end:
        forget(scanner.scores, scanner.end, index + 1)
        forget(scanner.predictions, scanner.end, index + 1)
        scanner.end, scanner.merged, totals[0], totals[1] = index + 1, 1, score, prediction
    elif index < scanner.end - REMEMBERED or not np.isnan(get(scanner.scores, index)):
        return
    put(scanner.scores, index, score)
    put(scanner.predictions, index, prediction)


@kernel
def scan(scanner: Record, coarse: bool) -> None:
    """Once in a while, add the latest changes to the autocorrelations, and choose the periods."""
    end = scanner.end - 1  # the newest may not be complete
    fresh, seen = end - scanner.scanned, end - scanner.first
    if fresh < (16 * SCANNED if seen > SCAN_MEMORY else min(max(24, seen // 5), SCANNED - 32)):
        return
    scanner.scanned, work = end, scratch(_SCAN)
    known = min(seen, REMEMBERED - 1)
    for age in range(known):
        work.values[age] = 0
    for series in range(2):  # the scores, and then the labels
        add_to(work.values, scanner.predictions if series else scanner.scores, end, known)
        _find_changes(work, known, COARSE_RATE if coarse else 1.0)
        _correlate(_covariance(scanner, series), work, min(fresh, SCANNED), seen)
    if seen > min(1.15 * scanner.chosen, scanner.chosen + SCAN_MEMORY):
        scanner.chosen = seen
        _choose_periods(scanner, seen, coarse)


@macro
def _covariance(scanner: Record, series: int) -> Any:
    return scanner.autocovariances[series * LAGS : (series + 1) * LAGS]


@kernel
def _find_changes(work: Record, count: int, rate: float) -> None:
    """The changes of the `count` newest values: newest first, scaled and clipped; 0 where unknown.

    A change is from a moving average at this `rate`.
    """
    changes, size, known, average = work.changes, 0.0, 0, np.nan
    clear_bytes(address_of(changes), 4 * REMEMBERED)
    for age in range(count - 1, -1, -1):
        value = work.values[np.uint64(age)]
        if np.isnan(average) or (np.isnan(value) and rate == 1):
            average = value
        elif not np.isnan(value):
            changes[np.uint64(age)] = value - average
            size, known = size + abs(value - average), known + 1
            average = value if rate == 1 else average + rate * (value - average)
    factor = known / size if size else 0.0
    for start in range(0, count, WIDTH):
        store(changes, start, clip_lanes(load(changes, start) * factor, LARGEST_CHANGE))


@kernel
def _correlate(covariance: Any, work: Record, fresh: int, seen: int) -> None:
    for lag in range(0, min(LAGS, seen), WIDTH):
        products = lanes(())
        for age in range(fresh):
            products = products + load(work.changes, age + lag) * work.changes[age]
        store(work.products, lag, products)
    for lag in range(min(LAGS, seen)):
        surprise = work.products[lag] / GRAIN - min(fresh, seen - lag) * covariance[lag]
        moved = covariance[lag] + surprise / min(seen - lag, SCAN_MEMORY)
        covariance[lag] = np.rint(min(max(moved, -32767), 32767))


@kernel
def _choose_periods(scanner: Record, seen: int, coarse: bool) -> None:
    """The short period is the clearest, and the long one a multiple of it that stands out."""
    short, clearest, held, chosen = 0.0, LEAST_SIGMAS, 0.0, 0
    # Coarse periods are tried so closely that their last multiples are two lags apart.
    growth = 2 / max(_farthest(seen) + 1, 100) if coarse else 1.0
    for series in range(2):
        covariance = _covariance(scanner, series)
        per_noise, period = 1 / _noise(covariance), 2.5 if coarse else 2.0
        held = max(held, per_noise * _clarity(covariance, seen, scanner.short))
        while period < _farthest(seen):
            peaks, products = _sum_at_multiples(covariance, seen, period, 0.0)
            if peaks > 0 and (per_noise * peaks) ** 2 > clearest**2 * products:  # or it cannot win
                sigmas = per_noise * _clarity(covariance, seen, period)
                if sigmas > clearest:
                    short, clearest, chosen = period, sigmas, series
            period += min(period * growth, 1.0)
    if short and not coarse:
        short, long = _multiples(_covariance(scanner, chosen), seen, short)
    else:
        short = _rounded(short)
        long = WEEK * short
    if (
        short == scanner.short
        or held < (LOYALTY * clearest if short else 0.7 * LEAST_SIGMAS)
        or (short and not coarse and not short % scanner.short)
    ):
        is_guess = short == scanner.short and long == WEEK * short
        scanner.short, scanner.long = short, scanner.long if is_guess else long
    scanner.sigmas = clearest if short else held


@kernel
def _farthest(seen: int) -> int:
    return min(LAGS - 1, seen * 4 // 5)


@kernel
def _noise(covariance: Any) -> float:
    """The standard deviation that one product adds to an autocovariance, by Bartlett's formula."""
    squares = covariance[0] ** 2 + 1.0
    for lag in range(1, 5):
        squares += 2 * covariance[lag] ** 2
    return np.sqrt(squares)


@kernel
def _clarity(covariance: Any, seen: int, period: float) -> float:
    """Chance alone makes a short period stand out more, so it must do better."""
    return _prominence(covariance, seen, period, period / 2) * period / (period + 4)


@kernel
def _prominence(covariance: Any, seen: int, period: float, before: float) -> float:
    """How far the autocovariance at a period's multiples is above 0, and above that just `before`.

    It is divided by the square root of the number of products that it sums.
    """
    peaks, products = _sum_at_multiples(covariance, seen, period, 0.0)
    troughs, _ = _sum_at_multiples(covariance, seen, period, before)
    return min(peaks, peaks - troughs) / np.sqrt(products) if products else 0.0


@kernel
def _sum_at_multiples(
    covariance: Any, seen: int, period: float, before: float
) -> tuple[float, float]:
    """The sum of the products `before` each multiple of a period, and their number."""
    total = products = 0.0
    lag = period
    while 2 <= lag < _farthest(seen):
        count = min(seen - lag, SCAN_MEMORY)
        total += count * covariance[np.uint64(int(lag - before + 0.5))]
        products, lag = products + count, lag + period
    return total, products


@kernel
def _multiples(covariance: Any, seen: int, period: float) -> tuple[float, float]:
    """The short and the long period. With no sign of a long one, the short is taken for a day."""
    for _ in range(2):
        long, clearest = 0.0, LEAST_SIGMAS * _noise(covariance)
        for times in range(2, int(_farthest(seen) / period) + 1):
            prominence = _prominence(covariance, seen, times * period, period)
            rise = covariance[int(times * period)] - covariance[int((times - 1) * period)]
            if prominence > clearest and rise > LEAST_RISE * covariance[0]:
                long, clearest = times * period, prominence
        if not long or long > 4 * period:
            break
        period, long = long, 0.0  # it was a harmonic, as the two rush hours are of a day
    return period, long or WEEK * period


@kernel
def _rounded(period: float) -> float:
    """A coarse period, or a common one that it cannot be told from."""
    for common in COMMON_PERIODS:
        if abs(STRIDE * period - common) < 0.02 * common:
            return common / STRIDE
    return period
