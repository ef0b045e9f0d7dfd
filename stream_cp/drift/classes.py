"""Drift in a classifier: its log loss, overall and for each true class; and its probabilities.

With a rare class, the next few labels say nothing of the loss: scores that collapse to zero look
like an improvement until the positives come. So:

1. Each class's loss is watched on its own. A material rise is reported at once. A fall is not,
   since every shift of the scores towards a class gives one.
2. A change in the overall loss is reported at once only if it is a clear rise. Otherwise a *trial*
   gathers labels until the loss, or some class's, is clearly worse; or until it is clearly better,
   every class has been seen, and none is worse.
3. While some classes' labels come much sooner than others', the overall loss speaks of the order of
   arrival and not of the model, so only the classes are reported.
"""

import math

import numpy as np

from stream_cp.buffers.directory import BLOCKS, directory_of, entry_for, find_entry
from stream_cp.buffers.sorted_table import column
from stream_cp.drift.block_scores import quick_log
from stream_cp.drift.change import ABOVE, BELOW, LARGER, SMALLER
from stream_cp.drift.errors import PART_SHARE
from stream_cp.drift.inputs import HISTORY, see_input
from stream_cp.drift.journal import JOURNAL, mean_of_last, note
from stream_cp.drift.raised import CRITICAL, DRIFT, INFO, WARNING, severity_of, start_alarm
from stream_cp.drift.watch import WATCH, find, held_watch, restart, see
from stream_cp.native.hashing import mix
from stream_cp.native.heap import block_address, block_of, resize
from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import numbers_at, record_at
from stream_cp.native.records import Record, record
from stream_cp.parts import DetectorCall

MOST_CLASSES = 16  # an output with more is watched by its overall loss and its top probability
_LEAST_CHANCE = 1e-6
_ENOUGH, _LONGEST_TRIAL = 30, 50_000  # labels: of each class to end a trial; in all

_LOSS = record(
    count=np.float64,  # before the trial, like `mean` and `variance`
    mean=np.float64,
    variance=np.float64,
    tried=np.float64,  # the trial's labels, and their summed loss
    total=np.float64,
)
CLASS_LOSS = record(
    loss=_LOSS,
    lag=np.float64,  # the mean delay of its labels
    staked=np.float64,  # the overall `staked` at its last label
    watch=WATCH,
)
CLASS_CHANCE = record(count=np.int64, journal=JOURNAL, history=HISTORY, watch=WATCH)
_OVERALL = record(
    loss=_LOSS,
    staked=np.float64,  # the false-alarm allowance set aside for the classes, so far
    began=np.int64,  # the number of the label where the change on trial began; 0 with no trial
    evidence=np.float64,
)

CLASSES = record(
    overall=block_of(_OVERALL), losses=directory_of(CLASS_LOSS), chances=directory_of(CLASS_CHANCE)
)
_OVERALL_WORDS, _LOSS_WORDS, _CHANCE_WORDS = (
    layout.itemsize // 8 for layout in (_OVERALL, CLASS_LOSS, CLASS_CHANCE)
)
HEAP_WORDS = 2 * (_OVERALL_WORDS + _LOSS_WORDS + MOST_CLASSES * (_CHANCE_WORDS + 64))


@kernel
def _entry(heap: Record, directory: Record, code: float, guess: int, words: int, most: int) -> int:
    """The address of a class's entry, or 0 if it has none and the directory has the `most`."""
    address = find_entry(heap, directory, code, guess)
    if address or directory.entries.rows >= most:
        return address
    return entry_for(heap, directory, code, words)


@kernel
def _class_at(c: DetectorCall, at: int) -> Record:
    block = column(c.heap, c.state.classes.losses.entries, BLOCKS)[at]
    return record_at(block_address(c.heap, int(block)), CLASS_LOSS)


@outlined_kernel
def see_chances(c: DetectorCall, reading: Record) -> bool:
    """Watch each class's log-odds. Of two classes, only the positive or the less likely one."""
    source, directory, is_raised = c.forecast.source, c.state.classes.chances, False
    codes, chances = numbers_at(source.support, np.float64), numbers_at(source.values, np.float64)
    first, most = 0, MOST_CLASSES
    if source.length == 2:
        positive, most = c.settings.positive_class, 1
        is_named = positive in (codes[0], codes[1])
        first = int(codes[1] == positive if is_named else chances[1] <= chances[0])
    else:
        reading.stake /= source.length
    for turn in range(source.length):
        at = turn ^ first
        address = _entry(c.heap, directory, codes[at], at, _CHANCE_WORDS, most)
        if not address:
            continue
        own, chance = record_at(address, CLASS_CHANCE), chances[at]
        chance = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        note(own.journal, own.count, chance)
        own.count += 1
        reading.value, reading.magnitude = quick_log(chance / (1 - chance)), 1.0
        reading.entropy = mix(c.event.entropy, 1000 + at)
        if see_input(own.watch, own.history, c.settings.limits, reading, c.alarm, not is_raised):
            _report_as_chances(own, c.alarm)
            is_raised, c.alarm.has_class, c.alarm.class_place = True, True, at
        if most == 1:
            break
    return is_raised


@kernel
def _chance_of_label(c: DetectorCall) -> float:
    source, chance = c.forecast.source, 0.0
    codes, chances = numbers_at(source.support, np.float64), numbers_at(source.values, np.float64)
    for at in range(source.length):
        chance = chances[at] if codes[at] == c.event.label else chance
    return min(max(chance, _LEAST_CHANCE), 1.0)


@kernel
def _report_as_chances(own: Record, alarm: Record) -> None:
    """Restate a change in a class's log-odds as one in its mean probability."""
    change = alarm.finding.change
    since = change.after.events
    if since:  # a step, which the journal reaches
        whole = min(own.count, since + max(change.before.events, since))
        after = mean_of_last(own.journal, own.count, since)
        before = mean_of_last(own.journal, own.count, whole) * whole - after * since
        change.before.value, change.after.value = min(max(before / (whole - since), 0), 1), after
    else:
        change.before.value = 1 / (1 + math.exp(-change.before.value))
        change.after.value = 1 / (1 + math.exp(-change.after.value))
    alarm.finding.direction = ABOVE if change.after.value > change.before.value else BELOW


@outlined_kernel
def see_class(c: DetectorCall, reading: Record) -> bool:
    """Take a label, whose `reading` lacks only its value. Returns whether it raises an alarm."""
    event, heap, classes, stake = c.event, c.heap, c.state.classes, reading.stake
    if not classes.overall.length:
        resize(heap, classes.overall, _OVERALL_WORDS)
    overall = record_at(block_address(heap, classes.overall.block), _OVERALL)
    reading.value, reading.magnitude = -math.log(_chance_of_label(c)), 0.0
    reading.stake = stake * (1 - PART_SHARE)
    watch = held_watch(heap, c.state.errors.all)
    is_due = see(watch, c.settings.limits, reading)
    event.rank, event.evidence = reading.rank, watch.evidence
    event.watched = reading.value if _arrive_evenly(c) else np.nan
    _add(overall.loss, reading.value, overall.began > 0, 8192)
    overall.staked += stake * PART_SHARE

    most = MOST_CLASSES if c.forecast.source.length <= MOST_CLASSES else 0
    address = _entry(heap, classes.losses, event.label, 0, _LOSS_WORDS, most)
    if address:
        own = record_at(address, CLASS_LOSS)
        if _see_own(c, overall, own, reading):
            return True
        if overall.began > 0 and _judge_class_in_trial(c, overall, own):
            return True
    if is_due and _judge_change(c, overall, watch):
        return True
    return overall.began > 0 and event.number % 16 == 0 and _judge_trial(c, overall)


@kernel
def _add(loss: Record, value: float, on_trial: bool, memory: int) -> None:
    if on_trial:
        loss.tried, loss.total = loss.tried + 1, loss.total + value
    else:
        loss.count, apart = min(loss.count + 1, memory), value - loss.mean
        loss.mean += apart / loss.count
        loss.variance += (apart * (value - loss.mean) - loss.variance) / loss.count


@kernel
def _see_own(c: DetectorCall, overall: Record, own: Record, reading: Record) -> bool:
    """Watch the loss of the label's class. Returns whether it has risen materially."""
    event, alarm, watch = c.event, c.alarm, own.watch
    _add(own.loss, reading.value, overall.began > 0, 1024)
    own.lag += (event.lag - own.lag) / min(own.loss.count + own.loss.tried, 32)
    # Each class gets an equal part of all labels' stakes, so that a rare one is not the slowest.
    classes = c.state.classes.losses.entries.rows
    reading.stake = (overall.staked - own.staked) / max(c.forecast.source.length, classes)
    own.staked, reading.entropy = overall.staked, mix(event.entropy, 2)
    if not see(watch, c.settings.limits, reading):
        return False
    start_alarm(alarm, DRIFT)
    find(watch, event.number, alarm.finding)
    restart(watch)
    before, after = alarm.finding.change.before.value, alarm.finding.change.after.value
    if after <= before:
        return False
    share = alarm.finding.change.after.events / (event.number - alarm.finding.began + 1)
    _report(alarm, before, after)
    _attribute_to_class(alarm, severity_of(share * (after - before) / overall.loss.mean))
    if alarm.severity == INFO:
        return False
    _end_trial(c, overall)
    own.loss.count = 0
    return True


@kernel
def _report(alarm: Record, before: float, after: float) -> None:
    finding = alarm.finding
    finding.change.before.size, finding.change.after.size = before, after
    finding.direction, alarm.improved = LARGER if after > before else SMALLER, after <= before
    alarm.severity = severity_of((after - before) / before)


@kernel
def _attribute_to_class(alarm: Record, least: int) -> None:
    """Name the label's class. A loss that grows by 0.4 has taken a third of its probability."""
    grown = alarm.finding.change.after.size - alarm.finding.change.before.size
    alarm.severity = max(CRITICAL if grown >= 0.4 else WARNING if grown >= 0.1 else INFO, least)
    alarm.has_class = True


@kernel
def _arrive_evenly(c: DetectorCall) -> bool:
    """Whether all classes' labels have about the same delay."""
    shortest, longest = math.inf, 0.0
    for at in range(c.state.classes.losses.entries.rows):
        shortest, longest = min(shortest, _class_at(c, at).lag), max(longest, _class_at(c, at).lag)
    return longest <= 2 * shortest + _ENOUGH


@kernel
def _judge_change(c: DetectorCall, overall: Record, watch: Record) -> bool:
    """Report the change that `watch` has found if it is a clear rise, or else start a trial."""
    finding, before = c.alarm.finding, overall.loss.mean
    start_alarm(c.alarm, DRIFT)
    find(watch, c.event.number, finding)
    restart(watch)
    after = finding.change.after
    if overall.loss.count > 2 * after.events and not overall.began:  # take the change back out
        before += (before - after.value) * after.events / (overall.loss.count - after.events)
        before = max(before, 0.0)
    is_clear = after.value >= 1.5 * before and (after.value - before) * after.events >= 12
    if is_clear and _arrive_evenly(c):
        _report(c.alarm, before, after.value)
        _end_trial(c, overall)
        overall.loss.count = 0
        return True
    if not overall.began:
        overall.began, overall.evidence = finding.began, finding.evidence
    return False


@kernel
def _growth(loss: Record) -> float:
    return loss.total / loss.tried - loss.mean if loss.tried and loss.count else 0.0


@kernel
def _is_clear(loss: Record) -> bool:
    """Whether the trial's mean differs by 5%, and by more than chance explains."""
    noise = math.sqrt(loss.variance * (1 / loss.tried + 1 / loss.count))
    return loss.tried >= _ENOUGH and abs(_growth(loss)) > max(2.5 * noise, 0.05 * loss.mean)


@kernel
def _judge_class_in_trial(c: DetectorCall, overall: Record, own: Record) -> bool:
    """End the trial if the label's class is clearly worse."""
    if _growth(own.loss) < 0.1 or not _is_clear(own.loss):
        return False
    _report_trial(c, overall, own.loss)
    _attribute_to_class(c.alarm, INFO)
    restart(own.watch)
    return True


@kernel
def _judge_trial(c: DetectorCall, overall: Record) -> bool:
    """End the trial if the overall loss has clearly changed, or if it has gone on too long."""
    loss, is_over, none_is_worse = overall.loss, overall.loss.tried >= _LONGEST_TRIAL, True
    for at in range(c.state.classes.losses.entries.rows):
        own = _class_at(c, at).loss
        none_is_worse &= _growth(own) < 0.1 and (own.tried >= _ENOUGH or is_over)
    if _is_clear(loss) and (_growth(loss) > 0 or none_is_worse) and _arrive_evenly(c):
        _report_trial(c, overall, loss)
        return True
    if is_over:
        _end_trial(c, overall)
    return False


@kernel
def _report_trial(c: DetectorCall, overall: Record, loss: Record) -> None:
    start_alarm(c.alarm, DRIFT)
    c.alarm.finding.began, c.alarm.finding.evidence = overall.began, overall.evidence
    _report(c.alarm, loss.mean, loss.mean + _growth(loss))
    _end_trial(c, overall)


@outlined_kernel
def _end_trial(c: DetectorCall, overall: Record) -> None:
    overall.began = 0
    _rebase(overall.loss)
    for at in range(c.state.classes.losses.entries.rows):
        _rebase(_class_at(c, at).loss)


@kernel
def _rebase(loss: Record) -> None:
    """Take the trial's mean as the usual one."""
    if loss.tried >= _ENOUGH:
        loss.count, loss.mean = loss.tried, loss.total / loss.tried
    loss.tried = loss.total = 0.0
