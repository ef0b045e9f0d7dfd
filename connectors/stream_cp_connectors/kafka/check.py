"""`stream-cp check`: finds out whether the service could run, and changes nothing."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka.calibration import records as calibration
from stream_cp_connectors.kafka.calibration.sender import CONFIG as CALIBRATION_CONFIG
from stream_cp_connectors.kafka.clients.interface import Cluster
from stream_cp_connectors.kafka.copartitioning import diagnose, sample
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.kafka.history import History
from stream_cp_connectors.kafka.inspection import stored_shards
from stream_cp_connectors.kafka.memory import Target, container_warning, in_mib, replica_bytes
from stream_cp_connectors.kafka.ownership import fit, over_its_share
from stream_cp_connectors.kafka.preflight import check_group
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import TopicMismatch, Topology, create, prepare
from stream_cp_connectors.settings import Settings
from stream_cp_connectors.settings.kafka import OUTPUTS, KafkaSettings

USUAL_TIMEOUTS = range(6000, 900_001)  # what Apache Kafka allows by default


class Finding(NamedTuple):
    level: str  # "ok" or "warning": anything worse is raised
    text: str


def findings(cluster: Cluster, settings: Settings) -> Iterator[Finding]:
    kafka = settings.kafka
    yield Finding("ok", f"connected to {kafka.bootstrap_servers} with {kafka.client}")
    topology = prepare(cluster, settings, dry_run=True)
    for name in kafka.user_topics + kafka.own_topics:
        yield _check_topic(cluster, topology, name)
    if kafka.followers:
        yield from _check_calibration(cluster, topology)
    with closing(cluster.reader()) as reader:
        reader.poll(1, 0.3)  # librdkafka reports a forbidden group only here
        reader.checkpoints(topology.sources(0))
    check_group(cluster, topology)
    yield from _check_timeout(cluster, kafka.session_timeout_ms)
    cluster.writer(kafka.new_transactional_id()).close()
    yield Finding("ok", f"may see the group {kafka.group} and start transactions")
    if kafka.history_file:
        History(Path(kafka.history_file), settings)
        yield Finding("ok", f"can read the history in {kafka.history_file}")
    yield from _check_events(cluster, topology, MessageDecoder(settings))
    held = 0
    for shard in stored_shards(cluster, kafka):
        yield from _check_state(shard, settings, topology)
        held += shard.engine.memory_needed()
        del shard  # or two would be held at once
    if held:
        needs = in_mib(replica_bytes(held))
        yield Finding("ok", f"a replica that holds all of today's state needs {needs} of memory")
    if warning := container_warning(settings.engine):
        yield Finding("warning", warning)


def _check_timeout(cluster: Cluster, timeout: int) -> Iterator[Finding]:
    """Only joining would put it to the test, and that would disturb the running replicas."""
    setting = f"kafka.session_timeout_ms is {timeout}"
    try:
        config = cluster.broker_config()
    except KafkaFailure:
        config = {}
    if timeout <= int(config.get("broker.session.timeout.ms") or 0):
        yield Finding(
            "warning",
            f"{setting}, and broker.session.timeout.ms is {config['broker.session.timeout.ms']}: "
            "losing the group's coordinator will pause output for as long as both together",
        )
    least, most = (config.get(f"group.{end}.session.timeout.ms") for end in ("min", "max"))
    if least and most:
        most = str(min(int(most), int(config.get("transaction.max.timeout.ms") or most)))
        if not int(least) <= timeout <= int(most):
            raise ConfigError(f"{setting}, and the brokers allow only {least} to {most}")
    elif timeout not in USUAL_TIMEOUTS:
        usual = f"{USUAL_TIMEOUTS[0]} to {USUAL_TIMEOUTS[-1]}"
        yield Finding(
            "warning", f"{setting}. The brokers' limits cannot be read, but are often {usual}"
        )


def _check_state(shard: Shard, settings: Settings, topology: Topology) -> Iterator[Finding]:
    changes = fit(shard, settings, topology)
    fate = "will be carried over to these settings" if changes else "fits these settings"
    yield Finding("ok", f"the state of partition {shard.partition} is intact, and {fate}")
    needed, limit = shard.engine.memory_needed(), shard.engine.config.limits.memory_bytes
    size = f"partition {shard.partition} needs {in_mib(needed)}"
    size += f", and limits.memory gives it {in_mib(limit)}"
    if excess := over_its_share(shard, Target(settings.engine, topology.shards)):
        yield Finding("warning", excess)
    elif needed > limit:
        yield Finding("warning", f"{size}: new keys will be refused, and predictions sampled")
    else:
        yield Finding("ok", size)
    for topic, partition in topology.inputs(shard.partition):
        if shard.was_recreated(topic, topology.ids.get(topic, "")):
            news = "was deleted and created again: it will be read from its start"
            yield Finding("warning", f"{topic}, partition {partition}, {news}")


def _check_topic(cluster: Cluster, topology: Topology, name: str) -> Finding:
    size = f"{topology.counts[name]} partition{'s' * (topology.counts[name] > 1)}"
    if (topic := cluster.topic(name)) is None:
        return Finding("ok", f"{name} will be created with {size}")
    needed = _operations(topology.kafka, name)
    if topic.partitions < topology.counts[name]:
        needed.add("ALTER")
    if topic.allowed and (missing := needed - topic.allowed):  # some brokers do not tell
        raise KafkaRefusal(f"no permission on the topic {name} to {', '.join(sorted(missing))}")
    return Finding("ok", f"{name} has {size}")


def _check_calibration(cluster: Cluster, topology: Topology) -> Iterator[Finding]:
    """Only followers need this topic, so what is wrong with it is a warning."""
    name = topology.kafka.topic(calibration.TOPIC)
    try:
        if (topic := cluster.topic(name)) is None:
            create(cluster, name, topology.shards, dict(CALIBRATION_CONFIG), dry_run=True)
        elif topic.allowed and (missing := {"WRITE", "DELETE"} - topic.allowed):
            raise KafkaRefusal(f"no permission on the topic {name} to {min(missing)}")
    except KafkaFailure as failure:
        yield Finding("warning", f"{failure}. Only followers need it: see kafka.followers")


def _operations(kafka: KafkaSettings, name: str) -> set[str]:
    if name in kafka.user_topics:
        return {"READ"}
    if name in map(kafka.topic, OUTPUTS):
        return {"WRITE"}
    return {"READ", "WRITE", "DELETE"}


def _check_events(
    cluster: Cluster, topology: Topology, decoder: MessageDecoder
) -> Iterator[Finding]:
    sampled = sample(cluster, topology, decoder)
    if unusable := [each.problem for each in sampled if each.problem]:
        share = f"{len(unusable)} of {len(sampled)} recent messages"
        yield Finding("warning", f"{share} would be rejected, such as: {unusable[-1]}")
    if topology.kafka.repartition or not sampled:
        return
    diagnosis = diagnose(sampled)
    if diagnosis.misplaced:
        raise TopicMismatch(diagnosis.misplaced)
    if diagnosis.spread:
        yield Finding("warning", diagnosis.spread)
    else:
        yield Finding("ok", f"the last {len(sampled)} messages are partitioned by key")
