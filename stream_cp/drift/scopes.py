"""A scope is a whole pool, or a segment of it: the labels that share one value of one field."""

import math

import numpy as np

from stream_cp.drift.bets import SUMS, bet
from stream_cp.drift.incidents import INCIDENT
from stream_cp.drift.raised import HEAVIEST
from stream_cp.drift.round_chart import CUSUMS, LEVEL, ROUND_CHART, SIZE
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.parts import TEXT

TOTALS = record(
    labels=np.float64,
    scores=(np.float64, 2),
    relative=np.float64,  # errors over their keys' usual ones
    error=np.float64,
    bias=np.float64,
)

ONSET = record(id=TEXT, time=np.float64)
"""A round's first label. The `code` of its id is the id itself, if that is a number."""

_RISE = record(
    onset=ONSET,
    rounds=np.int64,
    totals=TOTALS,
    deviation=np.float64,  # the sum over its rounds, of the figure that is charted
)
"""The rounds since a CUSUM left zero."""

SCOPE = record(
    round=TOTALS,
    highest=(np.float64, 2),  # of the round's scores
    lowest=(np.float64, 2),
    least_weight=np.float64,
    sums=SUMS,
    field=np.int64,
    value=TEXT,
    keys=(np.int64, HEAVIEST),  # hashes of those whose errors have lately grown most
    weights=(np.float64, HEAVIEST),
    usual=TOTALS,  # fading sums over rounds with no rise
    share=np.float64,  # of the pool's labels
    overlap=np.int64,  # of a horizon: for how many more rounds one shock stays in its errors
    chart=ROUND_CHART,
    rises=(_RISE, CUSUMS),
    due=np.int64,  # a CUSUM past its limit, plus 1
    alarmed=np.int64,  # the same, from its alarm until it has settled
    alarmed_rounds=np.int64,
    reported=np.float64,  # the deviation at its last alarm
    incident=INCIDENT,
)


@kernel
def add_label(scope: Record, note: Record, key: int, stake: float) -> None:
    totals, scored = scope.round, note.scored
    for score in (SIZE, LEVEL):
        value = scored.scores[score]
        totals.scores[score] += value
        scope.highest[score] = max(scope.highest[score], value) if totals.labels else value
        scope.lowest[score] = min(scope.lowest[score], value) if totals.labels else value
    totals.labels, totals.relative = totals.labels + 1, totals.relative + scored.relative
    totals.error, totals.bias = totals.error + abs(note.error), totals.bias + note.error
    if not math.isnan(note.rank):
        bet(scope, note.rank, stake)
    if scored.excess > scope.least_weight:
        _weigh(scope, key, scored.excess)


@kernel
def _weigh(scope: Record, key: int, excess: float) -> None:
    place = 0
    for index in range(HEAVIEST):
        place = index if scope.weights[index] < scope.weights[place] else place
    for index in range(HEAVIEST):
        if scope.keys[index] == key:
            place, excess = index, excess + scope.weights[index]
    scope.keys[place], scope.weights[place], scope.least_weight = key, excess, excess
    for index in range(HEAVIEST):
        scope.least_weight = min(scope.least_weight, scope.weights[index])


@kernel
def round_mean(scope: Record, score: int) -> float:
    """Without the two extremes, so that one key cannot pass for all."""
    total, labels = scope.round.scores[score], scope.round.labels
    if labels < 4:
        return total / labels
    return (total - scope.highest[score] - scope.lowest[score]) / (labels - 2)


@kernel
def add_totals(totals: Record, kept: float, added: Record) -> None:
    totals.labels = kept * totals.labels + added.labels
    totals.relative = kept * totals.relative + added.relative
    totals.error, totals.bias = kept * totals.error + added.error, kept * totals.bias + added.bias
    for score in (SIZE, LEVEL):
        totals.scores[score] = kept * totals.scores[score] + added.scores[score]


@kernel
def extend_rise(scope: Record, cusum: int, onset: Record) -> None:
    rise = scope.rises[cusum]
    if not rise.rounds:
        rise.onset, rise.deviation = onset, 0.0
    add_totals(rise.totals, 1.0 if rise.rounds else 0.0, scope.round)
    rise.rounds, rise.deviation = rise.rounds + 1, rise.deviation + scope.chart.deviations[cusum]


@kernel
def start_round(scope: Record) -> None:
    totals = scope.round
    totals.labels = totals.relative = totals.error = totals.bias = 0.0
    totals.scores[SIZE] = totals.scores[LEVEL] = 0.0
    scope.least_weight /= 2
    for index in range(HEAVIEST):
        scope.weights[index] /= 2
