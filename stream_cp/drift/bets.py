"""The evidence: Shiryaev-Roberts sums of bets on a stream's ranks.

1. Each bet is a likelihood ratio for a change of scale or a shift, with mean 1 on a uniform rank.
2. The sums take in one stake for each event. So while the stream is exchangeable, their total
   reaches 1 at most once, on average, for each whole stake spent.
3. Lowering the sums, or asking for more than 1, keeps that bound.
4. Dependent ranks pile up evidence with no change at all. `discounted` is what it is worth on
   its own, given the dependence that was measured before it began to rise.
5. On a stream of two values, such as 0 and 1, breaking ties at random would lose half the evidence.
   There each bet is averaged over the tied ranks. Such conformal e-values multiply into a
   martingale that runs backwards, which bounds their CUSUM and not their sum; restarts can double
   that bound, so they get half the stake.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from stream_cp.native import simd
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.native.simd import joined, load, smaller, store

FACTORS = (1.2, 1.5, 2.1, 3.5, 0.8, 0.55, 0.35, 0.15)  # by which the scale may have grown
SHIFTS = (0.15, 0.4, 1.0, 2.2, -0.15, -0.4, -1.0, -2.2)  # in standard deviations
KINDS = len(FACTORS)
SCALE_CELLS, SHIFT_CELLS = 512, 256
RUN = 16  # events whose ranks are added up to measure dependence
QUIET = 0.01  # evidence under which no change is suspected

_CEILING = np.float32(1e30)  # lets evidence fade in time, and is the highest bar that can be passed
_CAUTION = 0.002  # the share of each bet that is held back, so that one value cannot ruin it
_MOST_RUNS = 512
_NORMAL = NormalDist()


def _payoffs(cdf: Callable[[float], float], cells: int) -> NDArray[np.float32]:
    """The likelihood ratio of each cell of ranks, if ranks now have this distribution function."""
    ratios = np.diff([0, *(cdf(edge / cells) for edge in range(1, cells)), 1]) * cells
    return (_CAUTION + (1 - _CAUTION) * ratios).astype(np.float32)


def _grown(factor: float) -> NDArray[np.float32]:
    def cdf(extremity: float) -> float:
        return 2 * _NORMAL.cdf(_NORMAL.inv_cdf((1 + extremity) / 2) / factor) - 1

    return _payoffs(cdf, SCALE_CELLS)


def _shifted(shift: float) -> NDArray[np.float32]:
    return _payoffs(lambda rank: _NORMAL.cdf(_NORMAL.inv_cdf(rank) - shift), SHIFT_CELLS)


SCALE_PAYOFFS = np.column_stack([_grown(factor) for factor in FACTORS])
SHIFT_PAYOFFS = np.column_stack([_shifted(shift) for shift in SHIFTS])
_PAYOFFS = np.r_[SCALE_PAYOFFS, SHIFT_PAYOFFS, SHIFT_PAYOFFS[:1]].ravel()  # a load takes two rows

# The integral of each bet, from rank 0 to the edge of each of the shifts' cells.
_BY_RANK = np.r_[SCALE_PAYOFFS[::-1], SCALE_PAYOFFS].reshape(SHIFT_CELLS, -1, KINDS).mean(axis=1)
INTEGRALS = np.r_[np.zeros((1, 2 * KINDS)), np.c_[_BY_RANK, SHIFT_PAYOFFS]].cumsum(axis=0)

# A bet's share of the stake saves it a fixed amount of evidence, which is worth most time to the
# changes that are slow to prove.
SHARES = np.array([22, 18, 10, 3, 5, 12, 3, 1, 5, 4, 3, 1, 5, 4, 3, 1], np.float32) / 100

SUMS = (np.float32, 2 * KINDS)

DEPENDENCE = record(runs=np.float32, scale=np.float32, shift=np.float32)
"""The variance ratios of runs of ranks: 1 when ranks are independent."""

BETS = record(
    sums=SUMS,
    scale_run=np.float64,
    shift_run=np.float64,
    measured=DEPENDENCE,
    settled=DEPENDENCE,  # as of the last quiet moment, so without the change now suspected
    discounts=SUMS,
    is_binary=np.bool_,
    cusums=SUMS,
)


@kernel
def bet(bets: Record, rank: float, stake: float) -> None:
    """Settle every bet on one rank. `bets` is any record with `sums`."""
    scale_cell = min(int(abs(2 * rank - 1) * SCALE_CELLS), SCALE_CELLS - 1)
    shift_cell = min(int(rank * SHIFT_CELLS), SHIFT_CELLS - 1)
    payoffs = joined(
        load(_PAYOFFS, KINDS * scale_cell), load(_PAYOFFS, KINDS * (SCALE_CELLS + shift_cell))
    )
    won = (load(bets.sums, 0) + load(SHARES, 0) * stake) * payoffs
    store(bets.sums, 0, smaller(won, _CEILING))


@kernel
def bet_on_ties(bets: Record, low: float, high: float, stake: float) -> None:
    """Settle every bet on a range of ranks. Only the best counts, and the other sums are 0."""
    start, end = low * SHIFT_CELLS, high * SHIFT_CELLS
    first, last = int(start), min(int(end), SHIFT_CELLS - 1)
    best = 0.0
    for kind in range(2 * KINDS):
        to_start = INTEGRALS[first, kind] * (first + 1 - start) + INTEGRALS[first + 1, kind] * (
            start - first
        )
        to_end = INTEGRALS[last, kind] * (last + 1 - end) + INTEGRALS[last + 1, kind] * (end - last)
        won = max(bets.cusums[kind], 1 / (2 * KINDS)) * (to_end - to_start) / (end - start)
        bets.cusums[kind] = min(won, _CEILING)
        best = max(best, bets.cusums[kind])
    bets.sums[0] = best * stake / 2


@kernel
def total(bets: Record) -> float:
    return simd.total(load(bets.sums, 0))


@kernel
def drop_sums(bets: Record) -> None:
    for kind in range(2 * KINDS):
        bets.sums[kind] = 0.0


@kernel
def add_to_run(bets: Record, rank: float) -> None:
    bets.scale_run += abs(2 * rank - 1) - 0.5
    bets.shift_run += rank - 0.5


@kernel
def end_run(bets: Record, learns: bool) -> None:
    """Call after every `RUN` events. Unless it `learns`, the run says nothing of dependence."""
    measured = bets.measured
    if learns:
        # Not yet with this run, in which a change may have begun.
        if measured.runs and _is_quiet(bets):
            bets.settled = measured
            _set_discounts(bets)
        elif measured.runs > 3 * bets.settled.runs:  # too short a history to vouch for so long
            distrust(bets)
        measured.runs = min(measured.runs + 1, _MOST_RUNS)
        measured.scale += (12 / RUN * bets.scale_run**2 - measured.scale) / measured.runs
        measured.shift += (12 / RUN * bets.shift_run**2 - measured.shift) / measured.runs
    bets.scale_run = bets.shift_run = 0.0


@kernel
def _is_quiet(bets: Record) -> bool:
    if not bets.is_binary:
        return total(bets) < QUIET
    best = 0.0
    for kind in range(2 * KINDS):
        best = max(best, bets.cusums[kind])
    return best < 2


@kernel
def _set_discounts(bets: Record) -> None:
    """Near 1 after a long independent history; vanishing for a clearly dependent one."""
    settled = bets.settled
    chance = 1 + 1.5 * math.sqrt(2 / settled.runs)  # the ratio that luck explains
    youth, scale = max(600 / settled.runs - 2, 0.0), 130 * max(settled.scale - chance, 0.0)
    # A spell of large errors also wins the bets on a shift.
    either = max(scale, 130 * (settled.shift - chance))
    # A young stream may only be in its first cycle. That is no reason to sit on larger errors.
    haste = 7 + settled.runs / 4 + either if settled.runs >= 5 else math.inf
    rise, fall = _worth(min(youth + scale, haste)), _worth(youth + scale)
    shift = _worth(youth + either)
    if bets.is_binary:  # its CUSUM has room to spare
        rise = _worth(60 * max(settled.shift - chance, 0.0))
    for kind in range(KINDS):
        bets.discounts[kind] = rise if kind < KINDS // 2 else fall
        bets.discounts[KINDS + kind] = shift


@kernel
def _worth(nats: float) -> float:
    if not nats:  # as it mostly is, and `exp` is slow
        return 1.0
    return math.exp(-nats) if nats < math.log(_CEILING) else 0.0


@kernel
def discounted(bets: Record) -> float:
    """The evidence, less what the stream's dependence could explain."""
    return simd.total(load(bets.sums, 0) * load(bets.discounts, 0))


@kernel
def distrust(bets: Record) -> None:
    """Take the ranks for dependent, until the evidence has died down."""
    for kind in range(2 * KINDS):
        bets.discounts[kind] = 0.0


@kernel
def restart_bets(bets: Record, is_binary: bool) -> None:
    """Begin a new regime. What is known of the stream's dependence outlasts a change."""
    drop_sums(bets)
    bets.is_binary = is_binary
    for kind in range(2 * KINDS):
        bets.cusums[kind] = 0.0
    bets.scale_run = bets.shift_run = 0.0
    bets.measured = bets.settled
