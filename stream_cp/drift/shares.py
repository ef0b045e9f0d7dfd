"""How often a feature is missing, and how often it has each of its text values.

1. Events are counted by category: missing, each of up to 30 texts, and all other values.
2. Every 32 events, the latest 32, 256 and 1,024 are compared with those just before. If events are
   exchangeable, a category's count among the latest is hypergeometric. Each test spends the
   false-alarm allowance (*stake*) since the last one on the tails of these counts.
3. Mixes follow the time of day, so a share must also have moved by 0.15, or by a factor of 5.
4. After four alarms, a text's share that stays near the range it has had is routine, as with a day
   of the week. A new value, and a feature that goes missing, never are.
"""

import math

import numpy as np

from stream_cp.drift.change import ABOVE, BELOW
from stream_cp.drift.inputs import ROUTINE_GAP, ROUTINE_STEPS
from stream_cp.drift.raised import INFO, INPUT, MISSING, MIX, NEW, VANISHED, WARNING, start_alarm
from stream_cp.drift.texts import copy_text
from stream_cp.native.heap import block_address, block_of, resize
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import record_at, scratch
from stream_cp.native.records import Record, record
from stream_cp.native.stored import Conditions, Stored, between
from stream_cp.parts import LEAST_TEXT_CODE, TEXT

STEP, _RING, _MOST_CATEGORIES = 32, 64, 32
_ABSENT, _OTHER = range(2)  # the categories with no text
_WINDOWS, _REFERENCES = (1, 8, 32), (24, 24, 32)  # in steps
_TESTS = 2 * len(_WINDOWS) * _MOST_CATEGORIES

CATEGORY = record(
    counts=(np.uint8, _RING),  # by step
    count=np.int64,  # in the step under way
    earlier=np.int64,  # in all the steps before it
    highest=np.float64,  # share, before or after any change
    text=TEXT,
)
SHARES = record(
    events=np.int64,  # since the last change
    stake=np.float64,
    is_absent=np.bool_,  # so far. Until that changes, or a text comes, no categories are needed
    changes=np.int32,
    changed=np.int64,  # the number of the event at the last one
    categories=block_of(CATEGORY),
)
_SIZE, _WORDS = CATEGORY.itemsize, CATEGORY.itemsize // 8
HEAP_WORDS = 2 * _MOST_CATEGORIES * _WORDS
_SHIFT = record(
    category=np.int64,
    steps=np.int64,
    before=np.float64,
    after=np.float64,
    evidence=np.float64,
    rank=np.float64,
)


def check_shares(stored: Stored) -> Conditions:
    yield between(stored["events"], 0)
    lengths = stored["categories.length"]
    yield (lengths == 0) | between(lengths, 2 * _WORDS, _MOST_CATEGORIES * _WORDS)


@kernel
def _category(heap: Record, shares: Record, index: int) -> Record:
    return record_at(block_address(heap, shares.categories.block) + index * _SIZE, CATEGORY)


@outlined_kernel
def see_share(
    heap: Record,
    shares: Record,
    event: Record,
    value: float,
    stake: float,
    alarm: Record,
    may_alarm: bool,
) -> bool:
    """Count one more event. If that raises an alarm, start it and fill in its finding."""
    is_absent = math.isnan(value)
    if not shares.categories.length:
        if not (value >= LEAST_TEXT_CODE or (shares.events and is_absent != shares.is_absent)):
            shares.events, shares.is_absent = shares.events + 1, is_absent
            return False
        _start_counting(heap, shares)
    index = _ABSENT if is_absent else _OTHER
    if value >= LEAST_TEXT_CODE:
        index = _place_of(heap, shares, event, value)
    _category(heap, shares, index).count += 1
    shares.events, shares.stake = shares.events + 1, shares.stake + stake
    if shares.events % STEP:
        return False
    for index in range(shares.categories.length // _WORDS):
        category = _category(heap, shares, index)
        category.counts[(shares.events // STEP - 1) % _RING] = category.count
        category.earlier, category.count = category.earlier + category.count, 0
    shift = scratch(_SHIFT)
    _find_shift(heap, shares, shift)
    shares.stake = 0.0
    if shift.rank > 0 and may_alarm:
        return _report(heap, shares, event.number, shift, alarm)
    return False


@kernel
def _start_counting(heap: Record, shares: Record) -> None:
    resize(heap, shares.categories, 2 * _WORDS)
    only = _category(heap, shares, _ABSENT if shares.is_absent else _OTHER)
    only.count, only.earlier = shares.events % STEP, shares.events // STEP * STEP
    for step in range(_RING):
        only.counts[step] = STEP


@kernel
def _place_of(heap: Record, shares: Record, event: Record, code: float) -> int:
    known = shares.categories.length // _WORDS
    for index in range(_OTHER + 1, known):
        if _category(heap, shares, index).text.code == code:
            return index
    if known == _MOST_CATEGORIES:
        return _OTHER
    resize(heap, shares.categories, (known + 1) * _WORDS)
    copy_text(event, code, _category(heap, shares, known).text)
    if known + 1 == _MOST_CATEGORIES:  # from now on new texts count as others, which is no change
        _restart(heap, shares)
    return known


@kernel
def _restart(heap: Record, shares: Record) -> None:
    shares.events = 0
    for index in range(shares.categories.length // _WORDS):
        _category(heap, shares, index).count = 0


@kernel
def _count(category: Record, end: int, steps: int) -> int:
    count = 0
    for step in range(end - steps, end):
        count += category.counts[step % _RING]
    return count


@kernel
def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(total - chosen + 1.0)


@kernel
def upper_tail(hits: int, drawn: int, other_hits: int, others: int) -> float:
    """A bound on the chance of `hits` or more among those `drawn`, if all were in random order."""
    all_hits = hits + other_hits
    ways = _log_choose(drawn, hits) + _log_choose(others, other_hits)
    # Each further term of the tail is smaller by at least this ratio.
    ratio = other_hits * (drawn - hits) / ((hits + 1) * (others - other_hits + 1))
    if ratio >= 1:
        return 1.0
    return math.exp(ways - _log_choose(drawn + others, all_hits)) / (1 - ratio)


@outlined_kernel
def _find_shift(heap: Record, shares: Record, best: Record) -> None:
    """The significant shift that tells most. `best.rank` is 0 if there is none."""
    end, best.rank = shares.events // STEP, 0.0
    for index in range(shares.categories.length // _WORDS):
        category = _category(heap, shares, index)
        for window in range(len(_WINDOWS)):
            steps = _WINDOWS[window]
            earlier = min(_REFERENCES[window], end - steps)
            if earlier < steps:
                break
            hits, other_hits = _count(category, end, steps), _count(category, end - steps, earlier)
            drawn, others = STEP * steps, STEP * earlier
            after, before = hits / drawn, other_hits / others
            if abs(after - before) < 0.15 and 5 * min(after, before) >= max(after, before):
                continue
            if after < before:
                hits, other_hits = drawn - hits, others - other_hits
            p_value = max(upper_tail(hits, drawn, other_hits, others), 1e-40)
            evidence = shares.stake / _TESTS / p_value
            # Missing values come first, then texts; then a share that is 0 before or after.
            rank = abs(after - before) + (not (before and after))
            rank += 4 if index == _ABSENT else 2 if index > _OTHER else 0
            if evidence >= 1 and rank > best.rank:
                best.category, best.steps, best.evidence, best.rank = index, steps, evidence, rank
                best.before, best.after = before, after


@outlined_kernel
def _report(heap: Record, shares: Record, number: int, shift: Record, alarm: Record) -> bool:
    category, end = _category(heap, shares, shift.category), shares.events // STEP
    start_alarm(alarm, INPUT)
    finding, steps = alarm.finding, _steps_since_change(category, end, shift)
    after = _count(category, end, steps) / (STEP * steps)
    finding.direction, finding.evidence = ABOVE if after > shift.before else BELOW, shift.evidence
    finding.change.before.value, finding.change.after.value = shift.before, after
    finding.began, alarm.text = number - STEP * steps + 1, category.text
    if shift.category == _ABSENT:
        alarm.share, is_harm = MISSING, after > shift.before
    elif shift.category > _OTHER and category.earlier == _count(category, end, shift.steps):
        alarm.share, is_harm = NEW, True
    else:
        alarm.share, is_harm = MIX if after or shift.category == _OTHER else VANISHED, False
    alarm.severity = WARNING if is_harm or alarm.share != MISSING else INFO

    if number - shares.changed > ROUTINE_GAP:
        shares.changes = 0
    category.highest = max(category.highest, shift.before)
    is_routine = shares.changes >= ROUTINE_STEPS and after <= category.highest + 0.25
    category.highest = max(category.highest, after)
    shares.changes, shares.changed = min(shares.changes + 1, ROUTINE_STEPS), number
    _restart(heap, shares)
    return is_harm or not is_routine


@kernel
def _steps_since_change(category: Record, end: int, shift: Record) -> int:
    """How many of a window's latest steps fit the earlier share worst."""
    best, worst, count = 1, 0.0, 0
    for steps in range(1, shift.steps + 1):
        count += category.counts[(end - steps) % _RING]
        misfit = (count - shift.before * STEP * steps) ** 2 / steps
        if misfit > worst:
            best, worst = steps, misfit
    return best
