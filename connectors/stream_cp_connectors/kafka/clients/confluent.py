"""The interface on confluent-kafka."""

import logging
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, Literal

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from stream_cp.errors import ConfigError
from stream_cp_connectors.kafka.clients.interface import (
    ASK_SECONDS,
    BATCH_BYTES,
    CONNECT_SECONDS,
    FETCH_WAIT_MS,
    FRUGAL_BYTES,
    LARGEST_MESSAGE,
    METADATA_AGE_MS,
    POLL_GAP_MS,
    PREFETCH_BYTES,
    REQUEST_SECONDS,
    Assignment,
    Bounds,
    Checkpoint,
    Messages,
    Place,
    Topic,
    with_schema_id,
)
from stream_cp_connectors.kafka.clients.options import client_options
from stream_cp_connectors.kafka.clients.timeouts import retried
from stream_cp_connectors.kafka.clients.tokens import tokens_for
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal, NoAnswer
from stream_cp_connectors.settings.kafka import KafkaSettings

CONSUME_AT_ONCE = 500  # few enough to stay in the CPU's cache while each column is gathered
# The client can go on waiting for a dead leader until its next routine look at the metadata.
QUICK_METADATA = {
    "topic.metadata.refresh.interval.ms": 1000,
    "metadata.max.age.ms": 3 * METADATA_AGE_MS,
}
NAMES = {
    "bootstrap_servers": "bootstrap.servers",
    "security_protocol": "security.protocol",
    "sasl_mechanism": "sasl.mechanism",
    "sasl_username": "sasl.username",
    "sasl_password": "sasl.password",
    "ssl_ca_file": "ssl.ca.location",
    "ssl_certificate_file": "ssl.certificate.location",
    "ssl_key_file": "ssl.key.location",
    "ssl_key_password": "ssl.key.password",
}
REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def _failure(error: KafkaError, doing: str) -> KafkaFailure:
    kind = KafkaRefusal if error.code() in REFUSALS else KafkaFailure
    return kind(f"cannot {doing}: {error.str()}")


@contextmanager
def _trying(doing: str, harmless: int | None = None) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        if exception.args[0].code() != harmless:
            raise _failure(exception.args[0], doing) from None


def _open(
    kind: Any,
    settings: KafkaSettings,
    role: Literal["consumer", "producer"] | None,
    defaults: dict[str, Any],
) -> Any:
    shared = {
        "client.id": "stream-cp",
        "logger": logging.getLogger("kafka"),
        "reconnect.backoff.max.ms": 1000,
        "topic.metadata.refresh.interval.ms": METADATA_AGE_MS,
        "allow.auto.create.topics": False,
    }
    if oauth := settings.oauth:
        tokens_for(oauth).current()  # here a failure can name its cause
        shared["oauth_cb"] = lambda _: (*tokens_for(oauth).current(), "stream-cp", oauth.extensions)
    options: dict[str, Any] = shared | defaults | client_options(settings, NAMES, role)
    if "batch.size" in defaults:
        options["batch.size"] = min(int(options["batch.size"]), defaults["batch.size"])
    try:
        return kind(options)
    except KafkaException as exception:
        raise ConfigError(f"kafka: {exception.args[0].str()}") from None


def _open_consumer(settings: KafkaSettings, more: dict[str, Any]) -> Any:
    defaults = {
        "group.id": settings.group,
        "group.protocol": "classic",
        "partition.assignment.strategy": "range",
        "session.timeout.ms": settings.session_timeout_ms,
        "max.poll.interval.ms": max(settings.session_timeout_ms, POLL_GAP_MS),
        "heartbeat.interval.ms": settings.session_timeout_ms // 10,
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": FETCH_WAIT_MS,
        "fetch.queue.backoff.ms": 10,
    }
    return _open(Consumer, settings, "consumer", defaults | more)


def _partitions(places: Iterable[Place]) -> list[TopicPartition]:
    return [TopicPartition(*place) for place in places]


class ConfluentMember:
    def __init__(self, settings: KafkaSettings, topics: list[str]) -> None:
        self._assignment: Assignment | None = None
        self._consumer = _open_consumer(settings, {"auto.offset.reset": "earliest"})
        self._consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)

    def poll(self) -> Assignment | None:
        with _trying("stay in the group"):
            event = self._consumer.poll(0 if self._assignment else 0.05)
        error = event.error() if event is not None else None
        if error and (error.fatal() or error.code() in REFUSALS):
            raise _failure(error, "join the group")
        return self._assignment

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _assigned(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        places = frozenset(Place(each.topic, each.partition) for each in partitions)
        consumer.assign([TopicPartition(*place, OFFSET_END) for place in places])
        consumer.pause(partitions)
        self._assignment = Assignment(places, consumer.consumer_group_metadata())

    def _revoked(self, *_: object) -> None:
        self._assignment = None


class ConfluentReader:
    def __init__(self, settings: KafkaSettings, frugal: bool) -> None:
        ahead = {"queued.max.messages.kbytes": (FRUGAL_BYTES if frugal else PREFETCH_BYTES) // 1024}
        self._consumer = _open_consumer(
            settings, {"auto.offset.reset": "error"} | QUICK_METADATA | ahead
        )
        self._reads_headers = settings.schema_registry is not None
        self._starts: dict[Place, int] = {}
        self._readable_ends: dict[Place, int] = {}
        self._drained = False

    def start(self, place: Place, offset: int) -> None:
        with _trying(f"read {place.topic}"):
            self._consumer.incremental_assign([TopicPartition(*place, offset)])
        self.resume(place)  # a pause outlives its assignment
        self._starts[place] = offset
        self._readable_ends.pop(place, None)

    def stop(self, places: Iterable[Place]) -> None:
        with _trying("stop reading"):
            self._consumer.incremental_unassign(_partitions(places))

    def pause(self, place: Place) -> None:
        self._consumer.pause(_partitions([place]))

    def resume(self, place: Place) -> None:
        self._consumer.resume(_partitions([place]))

    def poll(self, limit: int, seconds: float) -> dict[Place, Messages]:
        polled: dict[Place, Messages] = {}
        deadline, self._drained = time.monotonic() + seconds, False
        while limit > 0 and not self._drained:
            wanted = min(limit, CONSUME_AT_ONCE)
            with _trying("read"):
                messages = self._consumer.consume(wanted, max(deadline - time.monotonic(), 0))
            limit, self._drained = limit - len(messages), len(messages) < wanted
            self._gather(messages, polled)
        return polled

    def position(self, place: Place) -> int:
        [known] = self._consumer.position(_partitions([place]))
        consumed = known.offset if known.offset >= 0 else self._starts[place]
        return max(consumed, self._readable_ends.get(place, 0))

    def lag(self, place: Place) -> int | None:
        position = self.position(place)
        end_reached = self._readable_ends.get(place) == position
        if end_reached and self._drained:  # any lag is in a producer's open transaction
            return 0
        _, end = self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
        # The cached end may date from an earlier assignment, so trust it only after a fetch.
        return max(end - position, 0) if end_reached or position != self._starts[place] else None

    @retried
    def checkpoints(self, places: Collection[Place]) -> dict[Place, Checkpoint]:
        with _trying("read the group's offsets"):
            found = self._consumer.committed(_partitions(places), REQUEST_SECONDS)
        for each in found:
            if each.error:
                raise _failure(each.error, "read the group's offsets")
        return {
            Place(each.topic, each.partition): Checkpoint(each.offset, _note_of(each))
            for each in found
            if each.offset >= 0
        }

    def close(self) -> None:
        self._consumer.close()

    def _gather(self, messages: list[Any], polled: dict[Place, Messages]) -> None:
        if any(map(Message.error, messages)):
            for event in filter(Message.error, messages):
                self._handle(event)
            messages = [message for message in messages if not message.error()]
        for place, run in _runs(messages):
            columns = polled.setdefault(place, Messages([], [], []))
            columns.offsets.extend(map(Message.offset, run))  # type: ignore[arg-type]
            columns.milliseconds.extend(map(itemgetter(1), map(Message.timestamp, run)))
            values: Any = map(Message.value, run)
            if self._reads_headers:
                values = map(with_schema_id, values, map(Message.headers, run))
            columns.values.extend(values)

    def _handle(self, event: Any) -> None:
        if event.error().code() != KafkaError._PARTITION_EOF:
            raise _failure(event.error(), f"read {event.topic() or 'as the group'}")
        self._readable_ends[Place(event.topic(), event.partition())] = event.offset()


def _text_of(topic_id: Any) -> str:
    """As kafka-python spells it."""
    halves = topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits()
    number = (halves[0] % 2**64) << 64 | halves[1] % 2**64
    return str(uuid.UUID(int=number)) if number else ""


def _note_of(committed: TopicPartition) -> str:
    try:
        return committed.metadata or ""
    except UnicodeDecodeError:  # another program's, with no NUL to end it
        return ""


def _runs(messages: list[Any]) -> Iterator[tuple[Place, list[Message]]]:
    """Messages arrive in long runs from one partition, which are found without a Python loop."""
    for topic, of_topic in groupby(messages, Message.topic):
        for partition, run in groupby(of_topic, Message.partition):
            yield Place(topic, partition), list(run)  # type: ignore[arg-type]


class ConfluentWriter:
    def __init__(
        self,
        settings: KafkaSettings,
        transactional_id: str | None,
        batch_bytes: int,
        seconds: float,
    ) -> None:
        self._undelivered: KafkaFailure | None = None
        defaults = QUICK_METADATA | {
            "enable.idempotence": True,
            "message.max.bytes": LARGEST_MESSAGE,
            "batch.size": batch_bytes,
            "linger.ms": 20,  # a flush does not wait for it
            "retry.backoff.ms": 10,  # paid whenever the last commit is still being written
            "delivery.report.only.error": True,
            "on_delivery": self._report,
            "message.timeout.ms": REQUEST_SECONDS * 1000,
        }
        if transactional_id:
            defaults["transactional.id"] = transactional_id
            defaults["transaction.timeout.ms"] = settings.session_timeout_ms
            del defaults["message.timeout.ms"]  # it follows the transaction's
        self._producer = _open(Producer, settings, "producer", defaults)
        if transactional_id:
            try:
                self._producer.init_transactions(seconds)
            except KafkaException as exception:
                self.close()
                error = exception.args[0]
                failure = _failure(error, "start transactions")
                raise NoAnswer(str(failure)) if error.retriable() else failure from None

    def begin(self) -> None:
        with _trying("begin a transaction"):
            self._producer.begin_transaction()

    def send(
        self, place: Place, values: Sequence[bytes], keys: Iterable[bytes | None] | None = None
    ) -> None:
        produce, (topic, partition) = self._producer.produce, place
        with _trying(f"write to {topic}"):
            for value, key in zip(values, keys or repeat(None), strict=False):
                try:
                    produce(topic, value, key, partition)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, partition)

    def flush(self) -> None:
        with _trying("write"):
            self._producer.flush()  # ends with the messages' own timeout
        if self._undelivered:
            raise self._undelivered

    def commit(self, checkpoints: Mapping[Place, Checkpoint], assignment: Assignment) -> None:
        self.flush()
        offsets = [TopicPartition(*place, *point) for place, point in checkpoints.items()]
        with _trying("commit"):
            self._producer.send_offsets_to_transaction(
                offsets, assignment.generation, REQUEST_SECONDS
            )
            self._producer.commit_transaction(REQUEST_SECONDS)

    def close(self) -> None:
        if (producer := vars(self).pop("_producer", None)) is not None:
            producer.purge(blocking=False)

    def _report(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._undelivered:
            self._undelivered = _failure(error, f"write to {message.topic()}")


class ConfluentCluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        errors: list[KafkaError] = []
        self._admin = _open(AdminClient, settings, None, {"error_cb": errors.append})
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self._answers():
            self._admin.poll(0)
            causes = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
            refusals = [error for error in causes if error.code() in REFUSALS]
            if refusals or time.monotonic() > deadline:
                cause = (refusals or causes or [KafkaError(KafkaError._TIMED_OUT)])[-1]
                raise _failure(cause, f"reach Kafka at {settings.bootstrap_servers}")

    def member(self, topics: list[str]) -> ConfluentMember:
        return ConfluentMember(self._settings, topics)

    def reader(self, *, frugal: bool = False) -> ConfluentReader:
        return ConfluentReader(self._settings, frugal)

    def writer(
        self,
        transactional_id: str | None = None,
        batch_bytes: int = BATCH_BYTES,
        seconds: float = REQUEST_SECONDS,
    ) -> ConfluentWriter:
        return ConfluentWriter(self._settings, transactional_id, batch_bytes, seconds)

    @retried
    def group_topics(self) -> set[str]:
        with _trying("describe the group", KafkaError.GROUP_ID_NOT_FOUND):
            [group] = self._ask("describe_consumer_groups", [self._settings.group])
            shares = [member.assignment for member in group.members if member.assignment]
            return {place.topic for share in shares for place in share.topic_partitions}
        return set()

    def broker_config(self) -> dict[str, str]:
        with _trying("read a broker's config"):
            cluster = self._admin.describe_cluster(request_timeout=ASK_SECONDS).result()
            broker = ConfigResource("broker", str(cluster.nodes[0].id))
            [entries] = self._ask("describe_configs", [broker])
        return {setting: entry.value for setting, entry in entries.items()}

    @retried
    def topic(self, name: str) -> Topic | None:
        with _trying(f"describe the topic {name}", KafkaError.UNKNOWN_TOPIC_OR_PART):
            [found] = self._ask(
                "describe_topics", TopicCollection([name]), include_authorized_operations=True
            )
            allowed = frozenset(operation.name for operation in found.authorized_operations or ())
            return Topic(len(found.partitions), allowed, _text_of(found.topic_id))
        return None

    @retried
    def topic_config(self, name: str) -> dict[str, str]:
        with _trying(f"read the config of the topic {name}"):
            [entries] = self._ask("describe_configs", [ConfigResource("topic", name)])
        return {setting: entry.value for setting, entry in entries.items()}

    def create_topic(
        self, name: str, partitions: int, config: dict[str, str], *, dry_run: bool = False
    ) -> None:
        topic = NewTopic(name, partitions, config=config)
        with _trying(f"create the topic {name}", KafkaError.TOPIC_ALREADY_EXISTS):
            self._ask("create_topics", [topic], REQUEST_SECONDS, validate_only=dry_run)

    def grow_topic(self, name: str, partitions: int) -> None:
        with _trying(f"add partitions to the topic {name}", KafkaError.INVALID_PARTITIONS):
            self._ask("create_partitions", [NewPartitions(name, partitions)], REQUEST_SECONDS)

    @retried
    def bounds(self, places: Collection[Place]) -> dict[Place, Bounds]:
        starts = self._offsets(places, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        ends = self._offsets(places, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return dict(zip(places, map(Bounds, starts, ends), strict=True))

    @retried
    def offset_at(self, place: Place, milliseconds: int) -> int | None:
        [offset] = self._offsets([place], OffsetSpec.for_timestamp(milliseconds))
        return offset if offset >= 0 else None

    def delete_before(self, offsets: Mapping[Place, int]) -> None:
        with _trying("delete old records"):
            self._ask("delete_records", [TopicPartition(*p, at) for p, at in offsets.items()])

    def close(self) -> None:
        del self._admin

    def _answers(self) -> bool:
        with suppress(KafkaException):
            return bool(self._admin.describe_cluster(request_timeout=1).result())
        return False

    def _offsets(self, places: Collection[Place], which: OffsetSpec) -> list[int]:
        wanted = dict.fromkeys(_partitions(places), which)
        with _trying("list offsets"):
            found = self._ask(
                "list_offsets", wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED
            )
        return [each.offset for each in found]

    def _ask(
        self, method: str, request: object, seconds: float = ASK_SECONDS, **options: object
    ) -> list[Any]:
        # Or the request may go to a broker that is known to have died up to 10 s ago.
        self._admin.list_topics(self._settings.predictions_topic, seconds)
        futures = getattr(self._admin, method)(request, request_timeout=seconds, **options)
        self._admin.poll(0)  # hands over the client's log, which would otherwise pile up
        return [future.result() for future in futures.values()]
