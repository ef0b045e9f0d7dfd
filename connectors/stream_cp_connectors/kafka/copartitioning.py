"""Looks at the newest events, to see whether labels land on their predictions' partitions."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.tables.batch import REASON
from stream_cp_connectors.kafka.clients.interface import Cluster
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.events import are_empty, fields_of, lone_labels, texts
from stream_cp_connectors.kafka.topics import REPARTITION_ADVICE, Topology

SAMPLE = 10_000
SAMPLE_SECONDS = 3
MISPLACED_SHARE = 0.1  # a few labels are misplaced whenever partitions are added
FEWEST_PREDICTIONS = 5  # that show which partition a key is on


class Diagnosis(NamedTuple):
    """What is wrong, if anything, as sentences."""

    misplaced: str | None = None  # labels miss their predictions
    spread: str | None = None  # keys are split over partitions


class SampledEvent(NamedTuple):
    key: str | None
    id: str | None  # or else its target time
    is_label: bool
    problem: str | None
    partition: int


def diagnose_newest(cluster: Cluster, topology: Topology, decoder: MessageDecoder) -> Diagnosis:
    if topology.shards == 1 or topology.kafka.repartition:
        return Diagnosis()
    return diagnose(sample(cluster, topology, decoder))


def diagnose(sampled: list[SampledEvent]) -> Diagnosis:
    """Compare the partitions of labels with those of their predictions, or else of their keys."""
    by_key: dict[str | None, Counter[int]] = defaultdict(Counter)
    by_id: dict[tuple[str | None, str | None], set[int]] = defaultdict(set)
    labels: dict[tuple[str | None, str | None], set[int]] = defaultdict(set)
    for key, id, is_label, problem, partition in sampled:
        if problem:
            continue
        if is_label:
            labels[key, id].add(partition)
        else:
            by_key[key or DEFAULT_KEY][partition] += 1
            by_id[key or DEFAULT_KEY, id].add(partition)
            by_id[None, id].add(partition)
    spread = [key for key, partitions in by_key.items() if len(partitions) > 1]
    # Labels that come days late have no prediction in the sample, but their key shows its home.
    homes = {key: set(seen) for key, seen in by_key.items() if seen.total() >= FEWEST_PREDICTIONS}
    verdicts = [
        found.isdisjoint(home)
        for (key, id), found in labels.items()
        if (home := by_id.get((key, id)) or (None if spread else homes.get(key)))
    ]
    misplaced = (
        f"{sum(verdicts)} of {len(verdicts)} recent labels are not on their prediction's "
        f"partition, so they cannot be joined: give both producers one key and partitioner, "
        f"or {REPARTITION_ADVICE}"
    )
    split = (
        f"{len(spread)} of {len(by_key)} recent keys are spread over several partitions, each of "
        f"which calibrates them alone and holds its own copy: partition by key, or "
        f"{REPARTITION_ADVICE}"
    )
    return Diagnosis(
        misplaced if sum(verdicts) > MISPLACED_SHARE * len(verdicts) else None,
        split if spread else None,
    )


def sample(cluster: Cluster, topology: Topology, decoder: MessageDecoder) -> list[SampledEvent]:
    """The newest messages of each input partition."""
    places = [place for shard in range(topology.shards) for place in topology.sources(shard)]
    bounds = {place: at for place, at in cluster.bounds(places).items() if at.start < at.end}
    sampled: list[SampledEvent] = []
    with closing(cluster.reader()) as reader:
        for place, (start, end) in bounds.items():
            reader.start(place, max(start, end - 1 - SAMPLE // len(places)))
        deadline = time.monotonic() + SAMPLE_SECONDS
        while bounds and time.monotonic() < deadline:
            for place, messages in reader.poll(SAMPLE, 0.05).items():
                sampled += _sampled_events(decoder.decode(place, messages), place.partition)
            for place in [each for each in bounds if reader.position(each) >= bounds[each].end]:
                reader.stop([place])
                del bounds[place]
    return sampled


def _sampled_events(events: pa.Table, partition: int) -> Iterator[SampledEvent]:
    fields = fields_of(events)
    advice = pc.if_else(
        are_empty(fields), "it has neither a prediction nor a label; see [fields]", None
    )
    problems = pc.coalesce(texts(events, REASON), advice)
    keys, ids = texts(events, "key"), texts(events, "id")
    keys = pc.if_else(ids.is_null(), keys.fill_null(DEFAULT_KEY), keys)  # only an id finds any key
    subjects = pc.coalesce(
        ids, pc.binary_join_element_wise("at", texts(events, "target_time"), " ")
    )
    columns = keys, subjects, lone_labels(fields), problems
    return map(SampledEvent, *(each.to_pylist() for each in columns), repeat(partition))
