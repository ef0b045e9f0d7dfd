"""State that was once written still opens. Kafka's state holds an engine snapshot, so both count.

`samples.py` writes the `crashed` samples. Never replace one that a release wrote.
"""

import json
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from stream_cp.config import parse_config
from stream_cp_connectors.kafka.errors import StateError
from stream_cp_connectors.kafka.format_1 import Since
from stream_cp_connectors.kafka.published import incident_of
from stream_cp_connectors.kafka.shard import Shard
from tests.kafka.samples import INPUT, SAMPLES, outcomes_of, process, rounds, with_late_labels
from tests.kafka.test_recovery import rebuild

CRASHES = sorted(path.stem for path in SAMPLES.glob("crashed-*"))


@dataclass
class Outputs:
    predictions: list
    alarms: list
    deleted: int = 0
    may_forget: bool = False

    def since(self, output, _):
        return Since(getattr(self, output), self.deleted)


def sample(name):
    return msgspec.msgpack.decode((SAMPLES / f"{name}.msgpack").read_bytes())


def reopened(stored, **changes):
    outputs = {name: stored[name] for name in ("predictions", "alarms")}
    return rebuild(stored["state"], outputs=Outputs(**outputs | changes))


def last_incident(shard):
    """That of the drifted key."""
    slot = shard.engine.names.known["drifted", "v1", None, None]
    return shard.engine.core["state.slots"]["detector"]["incident"]["number"][slot]


@pytest.mark.parametrize("name", CRASHES)
def test_after_a_crash_labels_meet_what_was_issued_and_the_state_goes_on(name):
    stored = sample(name)
    shard = reopened(stored)
    assert shard.offsets == {INPUT: stored["offset"]}
    del stored["counters"]["rejected"]  # which is no part of the state
    assert shard.engine.counters().items() >= stored["counters"].items()
    assert outcomes_of(process(shard, stored["late"])) == stored["outcomes"]

    results = process(shard, with_late_labels(rounds(460, 960, scale=20))[0])
    assert np.isfinite(results.size[results.predicted]).all()
    assert [alarm for alarm in results.alarms if alarm.key != "drifted"] == []
    assert 0.87 < results.counts["covered"] / results.counts["labels"] < 0.94


@pytest.mark.parametrize("name", CRASHES)
def test_an_incident_number_is_not_used_again(name):
    stored = sample(name)
    sent = [
        each["incident"] for each in map(json.loads, stored["alarms"]) if each["key"] == "drifted"
    ]
    assert last_incident(reopened(stored)) >= max(sent)


def test_incident_numbers_are_skipped_when_their_alarms_are_gone():
    stored = sample("crashed-1")
    kept, gone = reopened(stored), reopened(stored, alarms=[], deleted=4)
    assert last_incident(gone) > last_incident(kept)


@pytest.mark.parametrize("damage", [lambda _: [], lambda _: [b"{"], lambda each: each[:-5]])
def test_a_journal_of_format_1_is_refused_without_its_records(damage):
    stored = sample("crashed-1")
    with pytest.raises(StateError, match=r"no longer in the predictions output.*SIGTERM"):
        reopened(stored, predictions=damage(stored["predictions"]))


def test_if_told_to_it_forgets_only_the_pending_predictions_that_it_cannot_judge():
    stored = sample("crashed-1")
    shard = reopened(stored, predictions=[], may_forget=True)
    assert shard.engine.counters()["labels"] >= stored["counters"]["labels"] - 1  # the early one
    assert outcomes_of(process(shard, stored["late"])) == stored["outcomes"][-1:]  # the snapshot's


def test_the_first_sample_opens_whole():
    """Its journal has 150 labelled predictions. The records that they gave were not kept."""
    records, expected = sample("format-1")
    shard = rebuild(records, outputs=Outputs([], [], may_forget=True))
    assert shard.offsets == {INPUT: 301}
    events = {"key": ["eu"] * 2, "id": ["late", "new"], "prediction": [None, 2], "label": [0.5, 2]}
    late, new = shard.process(pa.table(events)).outcomes[["lower", "upper"]].tolist()
    counters = shard.engine.counters()
    assert [counters["predictions"], counters["labels"]] == expected[:2]
    assert late == pytest.approx(expected[-6:-4], rel=1e-4)
    assert new[0] < 2 < new[1]
    assert new[1] - new[0] < expected[-2] - expected[-3]  # the width that the release gave


def journal_replayed_under(first, second):
    """As by a release whose calibrator and detector have changed: with other settings."""
    writer, reader = Shard(0), Shard(0)
    writer.configure("group", parse_config(first), 1)
    reader.configure("group", parse_config(second), 1)
    writer.seal()
    events, late = with_late_labels([*rounds(0, 400), *rounds(400, 460, scale=20)])
    alarms = process(writer, events).alarms
    records = reader.seal() + writer.seal()
    return writer, alarms, records, late


def test_any_later_release_is_held_to_what_the_journal_says_was_published():
    other = {"calibrator": {"method": "window"}, "drift": {"kinds": ["input"]}}
    writer, alarms, records, late = journal_replayed_under({}, other)
    reader = rebuild(records)
    for name in ("predictions", "labels", "covered", "alarms", "pending"):
        assert reader.engine.counters()[name] == writer.engine.counters()[name]
    assert outcomes_of(process(reader, late)) == outcomes_of(process(writer, late))
    slots = reader.engine.keys()
    opened = {
        name for name, is_open in zip(slots["names"], slots["incident"], strict=True) if is_open
    }
    assert opened == {incident_of(alarm)[0] for alarm in alarms} != set()


def test_an_incident_that_only_the_replay_finds_is_sent_once():
    _, alarms, records, _ = journal_replayed_under({"drift": {"kinds": ["input"]}}, {})
    reader = rebuild(records)
    found = reader.take_unsent_alarms()
    assert (alarms, {alarm.key for alarm in found}) == ([], {"drifted"})
    again = rebuild(records + reader.seal())
    assert again.take_unsent_alarms() == []
    assert again.engine.counters()["alarms"] == len(found)
