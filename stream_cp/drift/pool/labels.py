"""Scoring each label, and counting it in its pool and its segments."""

import math

import numpy as np

from stream_cp.drift.detector import POOL_SHARE
from stream_cp.drift.pool.alarms import take_over
from stream_cp.drift.pool.state import (
    LEAST_SLOTS,
    PLACES,
    SCOPE_WORDS,
    TABLES,
    TABLES_WORDS,
    TEXT_WORDS,
    scope_at,
    scope_count,
)
from stream_cp.drift.raised import GROUP, HORIZON, OWN_FIELDS, RAISED, ZERO_CODE
from stream_cp.drift.round_chart import score_label
from stream_cp.drift.scopes import add_label
from stream_cp.drift.texts import copy_text, keep_id
from stream_cp.native.hashing import mix
from stream_cp.native.heap import block_address, resize
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, record_at
from stream_cp.native.records import Record
from stream_cp.parts import TEXT
from stream_cp.sharing import PoolCall

_MANY_SLOTS = 16  # from which a key counts only once in a round
_TEXT_SIZE = TEXT.itemsize


def see_prediction(c: PoolCall) -> None:
    for index in range(c.settings.segments):
        code = c.event.features[c.settings.first_feature + index]
        if not math.isnan(code):
            copy_text(c.event, code or ZERO_CODE, _value(c.frozen, index))


def see_label(c: PoolCall) -> None:
    note, event = c.note, c.event
    note.error, note.rank, note.stake = event.watched, event.rank, event.stake * POOL_SHARE
    if event.lean:  # its key's detector has not seen it
        note.error, note.rank = event.residual, np.nan
    note.is_scored = not math.isnan(note.error) and score_label(c.state, note.error, note.scored)
    note.signed = not math.isnan(event.residual)
    note.overlap = _overlap(c)
    for word in range(c.settings.segments * TEXT_WORDS):
        note.values[word] = c.frozen.values[word]


@kernel
def _overlap(c: PoolCall) -> int:
    """How many more labels the forecast waited for than that of its series' shortest horizon."""
    series = c.series
    if series.is_known and c.roster.horizon > series.shortest:
        return max(c.event.lag - series.lag, 0)
    series.shortest, series.lag, series.is_known = c.roster.horizon, c.event.lag, True
    return 0


@kernel
def _value(holder: Record, index: int) -> Record:
    """The value of one of `drift.segments`. Its code is 0 if the prediction had none."""
    return record_at(address_of(holder.values) + index * _TEXT_SIZE, TEXT)


@kernel
def _segment_of(c: PoolCall, field: int, most: int) -> int:
    """The scope of the label's value of a field; 0 if it has none, or the pool has no room."""
    if field < OWN_FIELDS:
        code = float((c.roster.group if field == GROUP else c.roster.horizon_name) >> 11)
    else:
        code = _value(c.note, field - OWN_FIELDS).code
    if not code:
        return 0
    places = record_at(block_address(c.heap, c.pool.tables.block), TABLES).places
    place = mix(np.float64(code).view(np.int64), field) & (PLACES - 1)  # type: ignore[arg-type]
    while places[place]:
        scope = scope_at(c, places[place])
        if scope.field == field and scope.value.code == code:
            return int(places[place])
        place = (place + 1) & (PLACES - 1)
    index = scope_count(c)
    if index >= most:
        return 0
    resize(c.heap, c.pool.scopes, (index + 1) * SCOPE_WORDS)
    places[place], scope = index, scope_at(c, index)
    if field >= OWN_FIELDS:
        scope.value = _value(c.note, field - OWN_FIELDS)
    scope.field, scope.value.code = field, code
    return index


def fold(c: PoolCall) -> None:
    pool, note, fields = c.pool, c.note, OWN_FIELDS + c.settings.segments
    if c.roster.slots < LEAST_SLOTS and not c.settings.segments:
        return
    if not pool.scopes.length:
        resize(c.heap, pool.scopes, SCOPE_WORDS)
        resize(c.heap, pool.tables, TABLES_WORDS)
    alarmed, troubled, scopes = 0, 0 if scope_at(c, 0).incident.is_open else -1, 1
    most = min(scope_count(c) + 1, c.settings.most_scopes)  # one new scope at a time
    for field in range(fields):
        index = _segment_of(c, field, most)
        note.scopes[field] = index
        if index:
            scopes += 1
            alarmed = index if scope_at(c, index).alarmed else alarmed
            if scope_at(c, index).incident.is_open and (troubled < 0 or not scope_at(c, 0).alarmed):
                troubled = index
    if c.roster.key_alarm:
        take_over(c, record_at(c.roster.key_alarm, RAISED), troubled)
    if not note.is_scored or _was_counted(c):
        return
    if note.overlap:
        index = note.scopes[HORIZON]
        if index and (not alarmed or alarmed == index):
            scope_at(c, index).overlap = note.overlap
            add_label(scope_at(c, index), note, c.roster.key, note.stake)
        return
    if not pool.labels:
        keep_id(c.roster, pool.onset.id)
        pool.onset.time = c.roster.label_time
    pool.labels, pool.signed = pool.labels + 1, note.signed
    add_label(scope_at(c, alarmed), note, c.roster.key, note.stake / scopes)
    for field in range(0 if alarmed else fields):
        if note.scopes[field]:
            add_label(scope_at(c, note.scopes[field]), note, c.roster.key, note.stake / scopes)


@kernel
def _was_counted(c: PoolCall) -> bool:
    counted = record_at(block_address(c.heap, c.pool.tables.block), TABLES).counted
    place, mark = c.roster.name & (PLACES - 1), np.int32(mix(c.roster.name, c.pool.rounds))
    was_counted, counted[place] = counted[place] == mark, mark
    return was_counted and c.roster.slots >= _MANY_SLOTS
