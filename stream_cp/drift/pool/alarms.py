"""Which scope raises an alarm and what it says; the incidents that keys' alarms join."""

import numpy as np

from stream_cp.drift import change
from stream_cp.drift.bets import drop_sums, total
from stream_cp.drift.incidents import ends, file_alarm
from stream_cp.drift.pool.state import (
    JOINED,
    JOINED_WORDS,
    LEAST_SLOTS,
    forget_rise,
    scope_at,
    scope_count,
)
from stream_cp.drift.raised import (
    DRIFT,
    END,
    HEAVIEST,
    HORIZON,
    INFO,
    OWN_FIELDS,
    POOL,
    SEGMENT,
    WITHDRAWN,
    severity_of,
    start_alarm,
)
from stream_cp.drift.round_chart import BELOW, LARGER, LEVEL, SIZE
from stream_cp.native.hashing import mix
from stream_cp.native.heap import block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import record_at
from stream_cp.native.records import Record
from stream_cp.sharing import PoolCall


@kernel
def _growth(scope: Record) -> float:
    """By what share the errors of a scope that is due have grown, each against its key's usual."""
    after, usual = scope.rises[scope.due - 1].totals, scope.usual
    return (after.relative / after.labels) / (usual.relative / usual.labels) - 1


@kernel
def _fit(c: PoolCall, index: int) -> float:
    """How well a scope accounts for a change; 0 if it may not raise an alarm."""
    scope, slots = scope_at(c, index), c.roster.slots
    if not (scope.due and total(scope) >= 1 and severity_of(_growth(scope)) > INFO):
        return 0.0
    if not index:
        return 1e-9 if slots >= LEAST_SLOTS else 0.0
    if scope.field < OWN_FIELDS and slots * scope.share < 3.5:
        return 0.0
    cusum, usual = scope.due - 1, scope.usual
    rise, score = scope.rises[cusum], min(cusum, LEVEL)
    if scope.overlap and not _outlasts_a_shock(c, scope):
        return 0.0
    own = rise.totals.scores[score] / rise.totals.labels - usual.scores[score] / usual.labels
    own, beyond_rest = -own if cusum == BELOW else own, rise.deviation / rise.rounds
    if not 2 / 3 * own <= beyond_rest <= 2 * own:
        return 0.0
    return scope.share * (1 - scope.share) * beyond_rest**2 * (1 if score == SIZE else 2)


@kernel
def _outlasts_a_shock(c: PoolCall, scope: Record) -> bool:
    rounds = scope.rises[scope.due - 1].rounds
    return c.roster.series >= LEAST_SLOTS and (scope.alarmed or rounds > 2 * scope.overlap)


@kernel
def raise_best(c: PoolCall) -> bool:
    best, best_fit = 0, 0.0
    for index in range(scope_count(c)):
        fit = _fit(c, index)
        if fit > best_fit:
            best, best_fit = index, fit
    if not best_fit:
        return False
    scope = scope_at(c, best)
    _describe(c, scope, best)
    file_alarm(scope.incident, c.alarm, c.pool.rounds, 10 * _calm(c))
    scope.alarmed, scope.alarmed_rounds, scope.reported = (
        scope.due,
        0,
        scope.chart.deviations[LARGER],
    )
    drop_sums(scope)
    for index in range(scope_count(c)):  # other values of its field may have broken too
        if index == best or not (best and index and scope_at(c, index).field == scope.field):
            forget_rise(scope_at(c, index))
    return True


@outlined_kernel
def _describe(c: PoolCall, scope: Record, index: int) -> None:
    alarm, cusum, usual = c.alarm, scope.due - 1, scope.usual
    rise, finding = scope.rises[cusum], alarm.finding
    start_alarm(alarm, DRIFT)
    _name(alarm, scope, index)
    before, after, totals = finding.change.before, finding.change.after, rise.totals
    before.size, before.value = usual.error / usual.labels, usual.bias / usual.labels
    after.size, after.value = totals.error / totals.labels, totals.bias / totals.labels
    moved = totals.scores[LEVEL] / totals.labels - usual.scores[LEVEL] / usual.labels
    finding.direction = change.LARGER
    if c.pool.signed and (cusum != LARGER or abs(moved) > 0.45):
        finding.direction = change.ABOVE if moved > 0 else change.BELOW
    finding.evidence = min(total(scope), scope.chart.cusums[cusum])
    alarm.signed, alarm.severity = c.pool.signed, severity_of(_growth(scope))
    alarm.change_id, alarm.change_time = rise.onset.id, rise.onset.time
    has_all_keys = not index or scope.field == HORIZON
    alarm.keys = c.roster.series if has_all_keys else max(round(scope.share * c.roster.series), 1)
    for place in range(HEAVIEST):
        alarm.heaviest[place], alarm.weights[place] = scope.keys[place], scope.weights[place]


@kernel
def _calm(c: PoolCall) -> int:
    """Rounds with no harm that end an incident: more where rounds are many, and so short."""
    return min(max(c.pool.rounds // 30, 10), 300)


@kernel
def end_one(c: PoolCall) -> bool:
    for index in range(scope_count(c)):
        if ends(scope_at(c, index).incident, c.alarm, c.pool.rounds, _calm(c)):
            _name(c.alarm, scope_at(c, index), index)
            c.roster.is_end = True
            return True
    return False


@outlined_kernel
def take_over(c: PoolCall, alarm: Record, troubled: int) -> None:
    """Move a key's alarm into the open incident of a scope. The key's own then has no end."""
    if troubled >= 0 and not c.pool.joined.length:
        resize(c.heap, c.pool.joined, JOINED_WORDS)
    if not c.pool.joined.length:
        return
    marks = record_at(block_address(c.heap, c.pool.joined.block), JOINED).marks
    mark = mix(c.roster.name, alarm.incident)
    place = (mark >> 32) & (len(marks) - 1)
    is_marked = marks[place] == np.int32(mark)
    if alarm.kind == END:
        alarm.kind = WITHDRAWN if is_marked else END
    elif troubled >= 0:
        scope = scope_at(c, troubled)
        if alarm.opens:
            marks[place] = mark
        alarm.incident = scope.incident.number
        scope.incident.alarms += 1
        _name(alarm, scope, troubled)
    elif is_marked and alarm.severity > INFO:
        marks[place] = 0


@kernel
def _name(alarm: Record, scope: Record, index: int) -> None:
    alarm.scope, alarm.field, alarm.value = SEGMENT if index else POOL, scope.field, scope.value
