"""Where an alarm says that a change began, for slots that keep many ids and for lean ones."""

import numpy as np

from stream_cp import Monitor
from stream_cp.engine.core.state import ID_LEVELS, ID_WIDTH

SERIES, HORIZONS = 70, 60  # a crowded pool


def night(monitor, day, sizes):
    series, horizons = (each.ravel() for each in np.indices((SERIES, HORIZONS)))
    ids = [f"{day}/{number}" for number in range(len(series))]
    labels = np.random.default_rng(day).normal(size=len(series)) * sizes[series, horizons]
    monitor.process(np.zeros(len(series)), ids=ids, keys=series, horizons=horizons + 1)
    return monitor.process(labels=labels, ids=ids).alarms


def test_a_lean_slot_keeps_few_ids_and_still_says_about_when_its_coverage_fell():
    monitor, sizes, alarms = Monitor(), np.ones((SERIES, HORIZONS)), []
    for day in range(130):
        if day == 40:
            monitor = Monitor.restore(monitor.snapshot())
        sizes[3, 7] = 2.0 ** max(day - 38, 0)  # faster than any interval can follow
        alarms += night(monitor, day, sizes)
    lengths = monitor.engine.core["state.slots"]["engine"]["labels"]["ids"]["length"]
    slot = monitor.engine.names.known["3", None, None, "8"]
    assert lengths[slot] == np.median(lengths) == ID_LEVELS
    assert lengths[monitor.engine.names.known["3", None, None, "1"]] == ID_LEVELS * ID_WIDTH
    alarm = next(each for each in alarms if (each.key, each.horizon) == ("3", "8"))
    day, number = map(int, alarm.change_id.split("/"))
    assert (alarm.kind, number) == ("coverage", 3 * HORIZONS + 7)
    assert abs(day - 40) <= (130 - 40) / 2
