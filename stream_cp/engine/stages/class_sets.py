"""The default sets of classes: each class is covered as promised, and no set is empty.

One threshold for all classes keeps its promise on average, and may never cover a rare class.

1. Each class that has had a label has its own window and calibrator. They change only with that
   class's labels, so its thresholds are worked out then, and a prediction only looks them up.
2. A class is *rare* until it has `rules.own_scores` labels. Alone, it would be in every set at
   first, and in too many for long after. So where there are many, the rare classes share the
   conformal quantile of their latest scores. A class that is no longer rare withdraws its scores.
3. If a set would be empty, it holds the likeliest class.
4. The key's own calibrator does not run. Its window is kept, for a config that would use it.
"""

from typing import Any

import numpy as np

from stream_cp.buffers.directory import DIRECTORY, find_entry
from stream_cp.buffers.release import unsort_window
from stream_cp.buffers.sorted_table import add_row, column, reuse_row
from stream_cp.buffers.sorting import count_under, count_up_to
from stream_cp.buffers.window import LARGEST_UNSORTED, p_value, push
from stream_cp.config.score import CLASSES
from stream_cp.engine.core.class_state import (
    ARRIVALS,
    CODES,
    MOST_SHARED_SCORES,
    OWN_THRESHOLDS,
    SCORES,
    SHARED_COLUMNS,
    SHARED_SCORES,
)
from stream_cp.engine.core.hook_arguments import band_at, thresholds_of, window_of
from stream_cp.engine.core.state import OUTDATED, SLOT, TICKET
from stream_cp.engine.stages.classwise import class_slot
from stream_cp.engine.stages.thresholds import feed_back, rank_in_window, set_thresholds
from stream_cp.native.hashing import uniform
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, numbers_at, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import row
from stream_cp.parts import TAIL
from stream_cp.rank import conformal_rank
from stream_cp.scores.classes import add_class, find_class, scores_of, top_class
from stream_cp.scores.forecast import spare_list, support_of

FEW = 3  # this many rare classes do not share: at worst they add as many to a set
_OWN_SIZE = OWN_THRESHOLDS.itemsize


@kernel
def covers_each_class(core: Record) -> bool:
    """Whether the output in hand gets these sets."""
    return core.rules.own_scores > 0 and core.forecast.gives == CLASSES


@kernel
def _own(core: Record, own_slot: Record) -> Record:
    return record_at(address_of(own_slot) + core.wiring.own_thresholds, OWN_THRESHOLDS)


@kernel
def _own_thresholds(core: Record, own_slot: Record) -> Any:
    return numbers_at(address_of(_own(core, own_slot)) + _OWN_SIZE, np.float64)


@kernel
def ready_thresholds(core: Record, own_slot: Record) -> Any:
    """A class's own thresholds."""
    if not _own(core, own_slot).ready:  # its calibrator has relearned
        _renew(core, own_slot, row(core.state.pending.rows, 0, TICKET))
    return _own_thresholds(core, own_slot)


@kernel
def _shared(core: Record, slot: Record) -> Record:
    return record_at(address_of(slot) + core.wiring.shared_scores, SHARED_SCORES)


@kernel
def has_few_scores(core: Record, own_slot: Record) -> bool:
    return window_of(core, own_slot).sorted.count < core.rules.own_scores


@kernel
def find_levels(core: Record, slot: Record, ticket: Record) -> None:
    """Note for each listed class, in the second spare list, the first tail whose set holds it."""
    heap, forecast, tails = core.state.heap, core.forecast, core.calibration.tails.size
    codes, scores, firsts = support_of(forecast), scores_of(forecast), spare_list(forecast, 1)
    classes = record_at(address_of(slot) + core.wiring.classes, DIRECTORY)
    rare = max(classes.entries.rows - len(codes), 0)  # those that are not listed may all be
    for at in range(len(codes)):
        entry = find_entry(heap, classes, codes[at], at)
        firsts[at] = entry and entry - core.wiring.window  # its own slot, until the second loop
        rare += not entry or has_few_scores(core, record_at(int(firsts[at]), SLOT))

    shared = thresholds_of(core, ticket)
    for tail in range(tails):
        shared[tail] = shared_threshold(core, slot, tail) if rare > FEW else np.inf
    least = tails
    for at in range(len(codes)):
        thresholds = shared
        if firsts[at]:
            own_slot = record_at(int(firsts[at]), SLOT)
            own, shares = _own(core, own_slot), rare > FEW and has_few_scores(core, own_slot)
            ready = ready_thresholds(core, own_slot)
            thresholds = shared if shares else ready
            if shares or thresholds[0] == np.inf:
                own.untested_until = slot.labels.count + 1
        first = 0
        for tail in range(tails):  # they rise, so counting finds the first, with no branch
            first += scores[at] > thresholds[tail]
        firsts[at], least = first, min(least, first)
    if least:
        firsts[top_class(forecast)] = 0


@kernel
def add_classes_of(core: Record, pieces: Record, tail: int) -> None:
    """Put out one tail's set, after `find_levels`."""
    firsts = spare_list(core.forecast, 1)
    for at in range(len(firsts)):
        add_class(pieces, core.forecast, at)
        pieces.size -= firsts[at] > tail  # taken back, which saves a branch


@kernel
def shared_threshold(core: Record, slot: Record, tail: int) -> float:
    scores = column(core.state.heap, _shared(core, slot).table, SCORES)
    rank = conformal_rank(len(scores), 1 - row(core.calibration.tails, tail, TAIL).alpha)
    return scores[rank - 1] if rank <= len(scores) else np.inf


@kernel
def _renew(core: Record, own_slot: Record, ticket: Record) -> None:
    set_thresholds(core, own_slot, ticket)
    _own(core, own_slot).ready = True
    for tail in range(core.calibration.tails.size):
        _own_thresholds(core, own_slot)[tail] = thresholds_of(core, ticket)[tail]


@kernel
def teach_own_class(core: Record, slot: Record, ticket: Record, bands: int) -> float:
    """Let the true class learn. Returns the label's p-value among that class's scores."""
    heap, event = core.state.heap, core.event
    is_listed = find_class(core.forecast, event.label) >= 0
    address = class_slot(core, slot, event.label) if is_listed else 0
    if not address:
        return rank_in_window(core, slot)
    own_slot, lag = record_at(address, SLOT), event.lag
    window, is_rare = window_of(core, own_slot), has_few_scores(core, own_slot)
    if not window.sorted.count:
        _own(core, own_slot).untested_until = slot.labels.count
    noise = uniform(event.entropy, 0)
    chance = p_value(heap, window, event.score, False, noise)
    if is_rare and record_at(address_of(slot) + core.wiring.classes, DIRECTORY).entries.rows > FEW:
        chance = _shared_p_value(core, slot, noise)

    _renew(core, own_slot, ticket)
    if ticket.standing != OUTDATED:
        _recall_thresholds(core, own_slot, ticket, bands, is_rare)
    event.lag = lag * max(window.sorted.newest, 0) // max(slot.labels.count, 1)  # its share of them
    feed_back(core, own_slot, ticket, bands, ticket.standing)
    push(heap, core.calibration.windowing, window, event.value)
    event.lag = lag
    if is_rare:
        _share(core, _shared(core, slot), has_few_scores(core, own_slot))
    return chance


@kernel
def keep_score(core: Record, slot: Record) -> None:
    """Add the label's score to the key's window. Only an unlisted class needs it sorted."""
    window, windowing = window_of(core, slot), core.calibration.windowing
    if not core.event.lean:
        push(core.state.heap, windowing, window, core.event.value)
    if slot.labels.count % LARGEST_UNSORTED == 1 and windowing.size <= LARGEST_UNSORTED:
        unsort_window(core.state.heap, window)


@kernel
def _recall_thresholds(
    core: Record, own_slot: Record, ticket: Record, bands: int, is_rare: bool
) -> None:
    """A ticket does not keep each class's threshold. Take today's, moved to fit the outcome."""
    untested = np.int32(_own(core, own_slot).untested_until - ticket.labels_before) > 0
    thresholds = thresholds_of(core, ticket)
    for tail in range(core.calibration.tails.size):
        covered = band_at(bands, row(core.calibration.tails, tail, TAIL).level).covered
        if untested and (covered or is_rare):
            thresholds[tail] = np.inf
        elif not covered:
            thresholds[tail] = min(thresholds[tail], np.nextafter(core.event.score, -np.inf))


@kernel
def _shared_p_value(core: Record, slot: Record, noise: float) -> float:
    scores = column(core.state.heap, _shared(core, slot).table, SCORES)
    below, up_to = count_under(scores, core.event.score), count_up_to(scores, core.event.score)
    return (len(scores) - up_to + noise * (up_to - below + 1)) / (len(scores) + 1)


@kernel
def _share(core: Record, shared: Record, is_rare: bool) -> None:
    """Add the label's score to the shared ones, or withdraw a class that is no longer rare."""
    heap, table, event = core.state.heap, shared.table, core.event
    if not is_rare:
        _withdraw(heap, table, event.label)
        return
    if table.rows < MOST_SHARED_SCORES:
        old = add_row(heap, table, SHARED_COLUMNS, MOST_SHARED_SCORES)
    else:
        arrivals, old = column(heap, table, ARRIVALS), 0
        for at in range(len(arrivals)):
            old = at if arrivals[at] < arrivals[old] else old
    new = reuse_row(heap, table, SHARED_COLUMNS, old, event.score)
    column(heap, table, CODES)[new], column(heap, table, ARRIVALS)[new] = event.label, event.number


@kernel
def _withdraw(heap: Record, table: Record, code: float) -> None:
    kept = 0
    for at in range(table.rows):
        if column(heap, table, CODES)[at] != code:
            for index in range(SHARED_COLUMNS):
                column(heap, table, index)[kept] = column(heap, table, index)[at]
            kept += 1
    table.rows = kept
