"""The end of a round: each scope's chart gets a point, and may become due for an alarm."""

from stream_cp.drift.bets import drop_sums
from stream_cp.drift.pool.alarms import end_one, raise_best
from stream_cp.drift.pool.state import LEAST_SLOTS, forget_rise, scope_at, scope_count
from stream_cp.drift.round_chart import (
    ABOVE,
    BELOW,
    CUSUMS,
    LARGER,
    LEVEL,
    SIZE,
    deviate,
    has_settled,
    plot_round,
)
from stream_cp.drift.scopes import add_totals, extend_rise, round_mean, start_round
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.records import Record
from stream_cp.sharing import PoolCall

_LONGEST_ALARM = 100  # rounds, after which what a scope does is its new normal


def close_round(c: PoolCall) -> None:
    pool = c.pool
    if not c.roster.repeats:
        least = LEAST_SLOTS if c.roster.slots >= LEAST_SLOTS else 16 * min(scope_count(c), 16)
        pool.is_closing = pool.labels >= max(least, 1)
        if pool.is_closing:
            _plot_all(c)
    if pool.is_closing:
        c.roster.raised = raise_best(c) or end_one(c)


@kernel
def _plot_all(c: PoolCall) -> None:
    pool, whole = c.pool, scope_at(c, 0)
    pool.rounds += 1
    for index in range(scope_count(c) - 1, -1, -1):  # the pool's own round is needed until last
        scope = scope_at(c, index)
        share = scope.round.labels / (pool.labels + (scope.round.labels if scope.overlap else 0))
        scope.share += (share - scope.share) / min(scope.chart.rounds + 1, 20)
        rest = whole.round.labels - (scope.round.labels if _counts_in_pool(scope) else 0)
        if scope.round.labels and (rest or not index):
            _plot(c, scope, _charted(c, index, SIZE, rest), _charted(c, index, LEVEL, rest))
            if index and whole.alarmed:
                forget_rise(scope)
        elif scope.alarmed and scope.round.labels:  # it is now the whole pool
            scope.alarmed = 0
        start_round(scope)
    pool.labels = 0


@kernel
def _counts_in_pool(scope: Record) -> bool:
    return not (scope.alarmed or scope.overlap)


@kernel
def _charted(c: PoolCall, index: int, score: int, rest: float) -> float:
    scope, whole = scope_at(c, index), scope_at(c, 0)
    if not index:
        return round_mean(scope, score)
    others = whole.round.scores[score] - (
        scope.round.scores[score] if _counts_in_pool(scope) else 0
    )
    return round_mean(scope, score) - others / rest


@outlined_kernel
def _plot(c: PoolCall, scope: Record, size: float, level: float) -> None:
    chart, limits, is_rising = scope.chart, c.settings.limits, False
    if scope.alarmed:
        deviate(chart, size, level)
        _follow_alarmed(c, scope)
        return
    scope.due = plot_round(chart, limits, size, level) + 1
    for cusum in range(CUSUMS):
        if chart.cusums[cusum]:
            extend_rise(scope, cusum, c.pool.onset)
            is_rising = True
        else:
            scope.rises[cusum].rounds = 0
    if not is_rising:
        add_totals(scope.usual, 0.98, scope.round)
    elif (
        max(scope.rises[LARGER].rounds, scope.rises[ABOVE].rounds, scope.rises[BELOW].rounds)
        > _LONGEST_ALARM
    ):
        _start_afresh(scope)


@kernel
def _follow_alarmed(c: PoolCall, scope: Record) -> None:
    chart, cusum = scope.chart, scope.alarmed - 1
    scope.alarmed_rounds, scope.incident.calm_from = scope.alarmed_rounds + 1, c.pool.rounds
    if has_settled(chart, c.settings.limits, cusum) and has_settled(
        chart, c.settings.limits, LARGER
    ):
        scope.alarmed = 0
        forget_rise(scope)
        drop_sums(scope)
    elif scope.alarmed_rounds > _LONGEST_ALARM:
        _start_afresh(scope)
    elif chart.deviations[LARGER] > scope.reported + 0.7:  # it has got much worse
        scope.due, scope.rises[LARGER].rounds = LARGER + 1, 0
        chart.cusums[LARGER] = 1.0
        extend_rise(scope, LARGER, c.pool.onset)


@outlined_kernel
def _start_afresh(scope: Record) -> None:
    forget_rise(scope)
    scope.alarmed = 0
    scope.chart.measured.rounds = scope.chart.settled.rounds = 0
    add_totals(scope.usual, 0.0, scope.round)
