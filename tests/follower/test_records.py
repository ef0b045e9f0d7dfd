"""The records of the calibration topic, with no broker."""

import math
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_cp import Monitor
from stream_cp_connectors import Follower
from stream_cp_connectors.follower.copy import Copy
from stream_cp_connectors.kafka.calibration.publisher import Rounds
from stream_cp_connectors.kafka.calibration.records import pack, unpack
from stream_cp_connectors.kafka.errors import StateError

SAMPLES = Path(__file__).with_name("samples")  # never replace one


def full_round(monitor, record_bytes=10**6):
    rounds = Rounds(monitor.engine, 1, record_bytes)
    updates = rounds.next_updates()
    while not updates[-1].ends_full:
        updates += rounds.next_updates()
    return list(map(pack, updates))


def copy_of(records, copy=None):
    for record in records:
        update = unpack(record, "calibration")
        copy = copy or Copy(update.settings)
        copy.apply(0, update)
    return copy


def monitor_with(keys):
    monitor = Monitor(calibrator={"method": "window"})
    monitor.process(np.zeros(10 * len(keys)), np.tile(keys, 10), keys=np.tile(keys, 10))
    return monitor


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_stored_records_give_the_answers_that_they_gave(path):
    sample = msgspec.msgpack.decode(path.read_bytes())
    copy = copy_of(sample["records"])
    for event, answer in sample["answers"]:
        assert copy.predict(**event).to_dict() == answer


def test_records_fit_a_small_topic_and_a_copy_is_whole_only_with_the_last():
    records = full_round(monitor_with(range(2500)), record_bytes=7680)
    assert max(map(len, records)) <= 7680
    copy = copy_of(records[:-1])
    assert not copy.as_of
    assert copy_of(records[-1:], copy).as_of
    assert [copy.predict(0.0, key=key).upper for key in range(2500)] == [*range(2500)]
    assert not copy_of(records[1:]).as_of


def test_what_a_full_round_leaves_out_is_gone():
    copy = copy_of(full_round(monitor_with([1, 2])))
    copy_of(full_round(monitor_with([2, 3])), copy)
    assert [copy.predict(0.0, key=key).upper for key in (1, 2, 3)] == [math.inf, 2, 3]


@pytest.mark.parametrize("damage", [{"words": b""}, {"lengths": b"\xff" * 4}, {"words": b"123"}])
def test_tables_that_do_not_fit_are_refused_and_change_nothing(damage):
    records = full_round(monitor_with([1]))
    copy, update = copy_of(records), unpack(records[0], "calibration")
    with pytest.raises(StateError, match="damaged"):
        copy.apply(0, msgspec.structs.replace(update, **damage))
    assert copy.predict(0.0, key=1).upper == 1


def test_a_follower_reads_pools_horizons_and_target_times(monkeypatch):
    monitor, now, rng = Monitor(), time.time(), np.random.default_rng(0)
    for horizon, size in (("1h", 1), ("2h", 10)):
        keys, labels = np.arange(2000) % 20, size * rng.normal(size=2000)
        monitor.process(np.zeros(2000), labels, keys=keys, horizon=horizon, pool="retail")
    monkeypatch.setattr(Follower, "_run", lambda _: None)  # so that it connects to nothing
    monkeypatch.setattr("stream_cp_connectors.follower.follower.time", lambda: now)
    with Follower(wait=0) as follower:
        follower._copy = copy_of(full_round(monitor))
        named = follower.interval(0.0, key=3, horizon="2h")
        assert named.width == pytest.approx(33, rel=0.4)
        for times in ({"horizon": "2h"}, {}, {"timestamp": now}):
            timed = follower.interval(0.0, key=3, target_time=now + 7200, **times)
            assert timed.width == named.width
        assert 2 < follower.interval(0.0, key="new", horizon="1h", pool="retail").width < 40
        assert follower.interval(0.0, key="new", horizon="1h").width == math.inf
