"""Which topics and partitions the service uses, and what it requires of them."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka.clients.interface import (
    BATCH_BYTES,
    REQUEST_SECONDS,
    Cluster,
    Place,
)
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.settings import Settings
from stream_cp_connectors.settings.kafka import OUTPUTS, KafkaSettings

# Only the service knows which of these topics' records are still needed, so only it deletes any.
KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
SEGMENT_BYTES = 64 * 2**20  # the disk is freed a segment at a time
LEAST_MESSAGE_BYTES = 8192  # a record with the longest names fits
BATCH_OVERHEAD = 512  # a batch's header, and a message's header and key
REPARTITION_ADVICE = "set kafka.repartition = true"


class TopicMismatch(ConfigError):
    """The input topics are missing, or do not fit together."""


@dataclass(frozen=True)
class Topology:
    """The partition count of each topic. There is one shard for each partition of `lead`."""

    kafka: KafkaSettings
    counts: Mapping[str, int]
    ids: Mapping[str, str] = field(default_factory=dict)
    batch_limits: Mapping[str, int] = field(default_factory=dict)  # `max.message.bytes`

    @property
    def batch_bytes(self) -> int:
        """The size of a batch of messages that all our topics take."""
        return min([BATCH_BYTES, *(each - BATCH_OVERHEAD for each in self.batch_limits.values())])

    def record_bytes(self, own_topic: str) -> int:
        """The size of the largest record that one of our topics takes."""
        return self.batch_limits[self.kafka.topic(own_topic)] - BATCH_OVERHEAD

    @property
    def lead(self) -> str:
        kafka = self.kafka
        return kafka.topic("repartitioned") if kafka.repartition else kafka.predictions_topic

    @property
    def shards(self) -> int:
        return self.counts[self.lead]

    def place(self, own_topic: str, shard: int) -> Place:
        """A shard's partition of one of our topics. An output may have been made with fewer."""
        topic = self.kafka.topic(own_topic)
        return Place(topic, shard % self.counts[topic])

    def sources(self, shard: int) -> list[Place]:
        """The partitions of the users' topics whose offsets a shard keeps, predictions first."""
        return [
            Place(topic, partition)
            for topic in self.kafka.user_topics
            for partition in range(shard, self.counts[topic], self.shards)
        ]

    def private_inputs(self, shard: int) -> list[Place]:
        names = ["commands", "repartitioned"] if self.kafka.repartition else ["commands"]
        return [self.place(name, shard) for name in names]

    def inputs(self, shard: int) -> list[Place]:
        return self.sources(shard) + self.private_inputs(shard)


def plan(cluster: Cluster, kafka: KafkaSettings) -> tuple[Topology, dict[str, int]]:
    """The topology to run on, and the partition counts that the topics have now."""
    found = {name: cluster.topic(name) for name in kafka.user_topics + kafka.own_topics}
    existing = {name: topic.partitions for name, topic in found.items() if topic}
    shards = _count_shards(kafka, existing)
    counts = dict.fromkeys(kafka.own_topics, shards) | existing
    for name in kafka.private_topics:
        counts[name] = max(counts[name], shards)
    ids = {name: topic.id for name, topic in found.items() if topic}
    return Topology(kafka, counts, ids), existing


def prepare(cluster: Cluster, settings: Settings, *, dry_run: bool = False) -> Topology:
    """Create or extend our own topics, once it is clear that those which exist will do."""
    kafka = settings.kafka
    topology, existing = plan(cluster, kafka)
    configs = {name: cluster.topic_config(name) for name in kafka.own_topics if name in existing}
    for name, config in configs.items():
        _check_config(kafka, name, config)
    missing = [name for name in kafka.own_topics if name not in existing]
    for name in missing:
        create(cluster, name, topology.counts[name], _topic_config(settings, name), dry_run)
    if not dry_run:
        for name in configs:
            if existing[name] < topology.counts[name]:
                cluster.grow_topic(name, topology.counts[name])
        await_topics(cluster, {name: topology.counts[name] for name in kafka.own_topics})
        for name in missing:  # the cluster may have put its own values in place of ours
            configs[name] = cluster.topic_config(name)
            _check_config(kafka, name, configs[name])
        ids = {name: topic.id for name in missing if (topic := cluster.topic(name))}
        topology = replace(topology, ids={**topology.ids, **ids})
    return replace(topology, batch_limits={name: batch_limit(c) for name, c in configs.items()})


def batch_limit(config: Mapping[str, str]) -> int:
    return int(config.get("max.message.bytes") or 2**20)


def create(
    cluster: Cluster, name: str, partitions: int, config: dict[str, str], dry_run: bool
) -> None:
    """Managed clusters keep some settings to themselves, and the sizes are only preferences."""
    for size in ("segment.bytes", "max.message.bytes"):
        if size in config:
            with suppress(KafkaFailure):
                return cluster.create_topic(name, partitions, config, dry_run=dry_run)
            del config[size]
    return cluster.create_topic(name, partitions, config, dry_run=dry_run)


def await_topics(cluster: Cluster, counts: Mapping[str, int]) -> dict[str, int]:
    """Wait for new partitions to be announced. Gives the counts that the topics then have."""
    deadline, found = time.monotonic() + REQUEST_SECONDS, {}
    for name, count in counts.items():
        while (topic := cluster.topic(name)) is None or topic.partitions < count:
            if time.monotonic() > deadline:
                raise KafkaFailure(f"the topic {name} did not get its {count} partitions")
            time.sleep(0.05)
        found[name] = topic.partitions
    return found


def _count_shards(kafka: KafkaSettings, existing: dict[str, int]) -> int:
    for setting in ("predictions_topic", "labels_topic"):
        if (name := getattr(kafka, setting)) not in existing:
            raise TopicMismatch(
                f"the topic {name} does not exist: create it or set kafka.{setting}"
            )
    predictions, labels = existing[kafka.predictions_topic], existing[kafka.labels_topic]
    state = existing.get(kafka.topic("state"))
    if kafka.repartition:  # once fixed, the number never changes, so no key ever moves
        return existing.get(kafka.topic("repartitioned")) or state or max(predictions, labels)
    if predictions != labels:
        raise TopicMismatch(
            f"{kafka.predictions_topic} has {predictions} partitions and {kafka.labels_topic} has "
            f"{labels}, so labels would miss their predictions: match them or {REPARTITION_ADVICE}"
        )
    if state and state > predictions:
        raise TopicMismatch(
            f"{kafka.topic('state')} has {state} partitions and {kafka.predictions_topic} only "
            f"{predictions}, so state would be left behind: match them or {REPARTITION_ADVICE}"
        )
    return predictions


def _topic_config(settings: Settings, name: str) -> dict[str, str]:
    if name in map(settings.kafka.topic, OUTPUTS):
        return {"cleanup.policy": "delete"}
    largest = 2**20
    if name == settings.kafka.topic("repartitioned"):  # as an array, "0," takes eight bytes
        largest += 5 * settings.input.max_event_bytes
    return KEEP_EVERYTHING | {
        "segment.bytes": str(SEGMENT_BYTES),
        "max.message.bytes": str(largest),
    }


def _check_config(kafka: KafkaSettings, name: str, config: dict[str, str]) -> None:
    if batch_limit(config) < LEAST_MESSAGE_BYTES:
        raise ConfigError(
            f"the topic {name} has max.message.bytes={batch_limit(config)}, which is too small for "
            f"its records: set it to {LEAST_MESSAGE_BYTES} or more"
        )
    for setting, value in KEEP_EVERYTHING.items() if name in kafka.private_topics else ():
        if config.get(setting, value) != value:
            raise ConfigError(
                f"the topic {name} has {setting}={config[setting]}, under which Kafka would delete "
                f"records that are still needed: set {setting}={value}"
            )
