"""Writes a sample of what a crashed replica leaves in Kafka: a snapshot, a journal and outputs.

`python -m tests.kafka.samples NAME` adds one to formats/. Never replace one that a release wrote.
"""

import json
import sys
from pathlib import Path

import msgspec
import numpy as np

from stream_cp_connectors.codec.records import encode_alarms, encode_table
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.settings import load_settings

SAMPLES = Path(__file__).with_name("formats")
INPUT = Place("events", 0)
KEYS = ("calm", "drifted", "classes", "samples", "quantiles")
DELAY = 10  # rounds until a label comes


def rounds(first, last, scale=1):
    """A prediction for each key in each round, and its label. `scale` is of the drifted errors."""
    for number in range(first, last):
        rng = np.random.default_rng(number)
        chances, noise = rng.dirichlet([1, 1, 1]).round(2), rng.normal(size=7).round(2)
        outputs = [
            {"prediction": 10.0},
            {"prediction": 10.0, "model_version": "v1"},
            {"probabilities": dict(zip("123", chances.tolist(), strict=True))},
            {"samples": (10 + noise[4:]).tolist()},
            {"quantile_low": 9.0, "quantile_high": 11.0},
        ]
        truth = rng.choice([1, 2, 3], p=chances / chances.sum())
        labels = 10 + noise[0], 10 + scale * noise[1], truth, 10 + noise[2], 10 + noise[3]
        names = [{"id": f"e{number}", "key": key} for key in KEYS]
        yield (
            [name | output for name, output in zip(names, outputs, strict=True)],
            [name | {"label": label.item()} for name, label in zip(names, labels, strict=True)],
        )


def with_late_labels(played):
    """The events of these rounds, and the labels that are still to come after them."""
    predictions, labels = zip(*played, strict=True)
    late = [[]] * DELAY + list(labels)
    events = [event for pair in zip(predictions, late, strict=False) for event in pair[0] + pair[1]]
    return events, [label for each in labels[-DELAY:] for label in each]


def process(shard, events):
    """As the service would, with a message a second."""
    first = shard.offsets.get(INPUT, 0)
    offsets = list(range(first, first + len(events)))
    times = [1_700_000_000_000 + 1000 * offset for offset in offsets]
    messages = Messages(offsets, times, list(map(msgspec.json.encode, events)))
    shard.advance(INPUT, first + len(events))
    return shard.process(MessageDecoder(load_settings(None, [])).decode(INPUT, messages))


def outcomes_of(results):
    judged = ("id", "key", "lower", "upper", "empty", "covered", "levels", "covered_by_level")
    records = map(json.loads, encode_table(results.outcomes_table()))
    return [{name: each[name] for name in judged if name in each} for each in records]


def write_sample():
    shard, sample = Shard(0), {"state": [], "predictions": [], "alarms": []}
    shard.configure("group", load_settings(None, ["interval.levels=[0.5]"]).engine, 1)
    events, late = with_late_labels([*rounds(0, 400), *rounds(400, 460, scale=20)])
    early_label, its_prediction = {"id": "early", "label": 3.0}, {"id": "early", "prediction": 1.0}
    events[3000:3000] = [{"id": "slow", "key": "calm", "prediction": 10.0}]
    events += [events[-10], {"prediction": "x"}, early_label, its_prediction]
    for start in range(0, len(events), 500):
        if start == 3500:
            sample["state"] = list(shard.snapshot())
        results = process(shard, events[start : start + 500])
        sample["state"] += shard.seal()
        sample["predictions"] += encode_table(results.predictions_table()) * (start >= 3000)
        sample["alarms"] += encode_alarms(results.alarms)
    sample |= {"offset": shard.offsets[INPUT], "counters": shard.engine.counters()}
    sample["late"] = [*late, {"id": "slow", "key": "calm", "label": 10.5}]
    return sample | {"outcomes": outcomes_of(process(shard, sample["late"]))}


if __name__ == "__main__":
    with (SAMPLES / f"{sys.argv[1]}.msgpack").open("xb") as file:
        file.write(msgspec.msgpack.encode(write_sample()))
