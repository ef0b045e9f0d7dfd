"""The interface on kafka-python 3."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from logging.handlers import BufferingHandler
from typing import Any, Literal

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition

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
from stream_cp_connectors.kafka.clients.timeouts import retried, within
from stream_cp_connectors.kafka.clients.tokens import tokens_for
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.settings.kafka import KafkaSettings, OAuth

NAMES = {
    "bootstrap_servers": "bootstrap_servers",
    "security_protocol": "security_protocol",
    "sasl_mechanism": "sasl_mechanism",
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "ssl_ca_file": "ssl_cafile",
    "ssl_certificate_file": "ssl_certfile",
    "ssl_key_file": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
}
REFUSALS = (
    errors.AuthorizationError,
    errors.InvalidConfigurationError,
    errors.InvalidSessionTimeoutError,
    errors.PolicyViolationError,
    errors.SaslAuthenticationFailedError,
)
REQUEST_MS = REQUEST_SECONDS * 1000
# confluent-kafka ends an offset's metadata so, and reads on into stray memory where it does not.
END_OF_NOTE = "\0"


@contextmanager
def _trying(doing: str, *harmless: type[Exception]) -> Iterator[None]:
    try:
        yield
    except harmless:
        pass
    except (errors.KafkaError, OSError) as error:
        kind = KafkaRefusal if isinstance(error, REFUSALS) else KafkaFailure
        raise kind(f"cannot {doing}: {error}") from None


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    """A failed bootstrap only says that time ran out. The reason is in the client's log."""
    logger, records = logging.getLogger("kafka.net.manager"), BufferingHandler(10_000)
    logger.addHandler(records)
    try:
        yield
    except errors.KafkaTimeoutError as timeout:
        logged = (argument for record in records.buffer for argument in record.args or ())
        causes = [each for each in logged if isinstance(each, errors.KafkaError | OSError)]
        telling = [each for each in causes if isinstance(each, REFUSALS) or "SSL" in str(each)]
        raise (telling or causes or [timeout])[0] from None
    finally:
        logger.removeHandler(records)


class _TokenProvider(AbstractTokenProvider):
    def __init__(self, settings: OAuth) -> None:
        self._settings = settings
        self.token()  # here a failure can name its cause

    def token(self) -> str:
        return tokens_for(self._settings).current().text

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions


def _open(
    kind: Any,
    settings: KafkaSettings,
    role: Literal["consumer", "producer"] | None,
    **defaults: object,
) -> Any:
    shared = {
        "client_id": "stream-cp",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "metadata_max_age_ms": METADATA_AGE_MS,
    }
    if settings.oauth:
        shared["sasl_oauth_token_provider"] = _TokenProvider(settings.oauth)
    options = shared | defaults | client_options(settings, NAMES, role)
    if "batch_size" in defaults:
        options["batch_size"] = min(options["batch_size"], defaults["batch_size"])  # type: ignore[call-overload]
    if unknown := options.keys() - kind.DEFAULT_CONFIG.keys():
        raise ConfigError(f"kafka: {kind.__name__} has no setting {min(unknown)}")
    options["bootstrap_servers"] = str(options["bootstrap_servers"]).replace(" ", "").split(",")
    with _trying(f"reach Kafka at {settings.bootstrap_servers}"), _naming_the_cause():
        try:
            return kind(**options)
        except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
            raise ConfigError(f"kafka: {error}") from None


def _open_consumer(settings: KafkaSettings, **more: object) -> Any:
    return _open(
        KafkaConsumer,
        settings,
        "consumer",
        group_id=settings.group,
        partition_assignment_strategy=[RangePartitionAssignor],
        session_timeout_ms=settings.session_timeout_ms,
        max_poll_interval_ms=max(settings.session_timeout_ms, POLL_GAP_MS),
        heartbeat_interval_ms=settings.session_timeout_ms // 10,
        isolation_level="read_committed",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        fetch_max_wait_ms=FETCH_WAIT_MS,
        metrics_enabled=False,
        **more,
    )


class KafkaPythonMember(ConsumerRebalanceListener):
    """The callbacks run on the client's I/O thread, but only while `poll` waits for it."""

    def __init__(self, settings: KafkaSettings, topics: list[str]) -> None:
        self._assignment: Assignment | None = None
        self._consumer = _open_consumer(settings, auto_offset_reset="earliest")
        self._consumer.subscribe(topics, listener=self)

    def poll(self) -> Assignment | None:
        with _trying("stay in the group"):
            if self._assignment:
                self._consumer.poll(timeout_ms=0)
            if not self._assignment:  # the client forgets a join that completes between two polls
                self._consumer.poll(timeout_ms=300)
        return self._assignment

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)  # or every poll would look for a position
        # Keep this generation: once it is lost, the client reports -1, which brokers never fence.
        generation: ConsumerGroupMetadata = self._consumer.group_metadata()
        if generation.generation_id >= 0:
            self._assignment = Assignment(frozenset(Place(*each) for each in assigned), generation)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._assignment = None


class KafkaPythonReader:
    def __init__(self, settings: KafkaSettings, frugal: bool) -> None:
        ahead = {"fetch_max_bytes": FRUGAL_BYTES if frugal else PREFETCH_BYTES}
        # An incremental fetch says nothing of a quiet partition, whose lag would then stay unknown.
        whole = {"enable_incremental_fetch_sessions": False}
        self._consumer = _open_consumer(settings, auto_offset_reset="none", **whole, **ahead)
        self._reads_headers = settings.schema_registry is not None
        self._silent: set[TopicPartition] = set()  # those that the last poll waited for in vain

    def start(self, place: Place, offset: int) -> None:
        partition = TopicPartition(*place)
        self._consumer.assign([*self._consumer.assignment(), partition])
        self._consumer.seek(partition, offset)

    def stop(self, places: Iterable[Place]) -> None:
        self._consumer.assign(list(self._consumer.assignment().difference(places)))

    def pause(self, place: Place) -> None:
        self._consumer.pause(TopicPartition(*place))

    def resume(self, place: Place) -> None:
        self._consumer.resume(TopicPartition(*place))

    def poll(self, limit: int, seconds: float) -> dict[Place, Messages]:
        polled: dict[Place, Messages] = {}
        deadline = time.monotonic() + seconds
        while limit > 0:
            left = max(deadline - time.monotonic(), 0)
            with _trying("read"):
                fetched = self._consumer.poll(timeout_ms=left * 1000, max_records=limit)
            if not fetched:
                break
            for partition, records in fetched.items():
                columns = polled.setdefault(Place(*partition), Messages([], [], []))
                columns.offsets.extend([record.offset for record in records])
                columns.milliseconds.extend([record.timestamp for record in records])
                values = [record.value for record in records]
                if self._reads_headers:
                    values = [with_schema_id(record.value, record.headers) for record in records]
                columns.values.extend(values)
                limit -= len(records)
        wanted = self._consumer.assignment() - self._consumer.paused()
        self._silent = wanted - polled.keys() if limit > 0 else set()
        return polled

    def position(self, place: Place) -> int:
        with _trying(f"read {place.topic}"):
            return self._consumer.position(TopicPartition(*place), timeout_ms=REQUEST_MS) or 0

    def lag(self, place: Place) -> int | None:
        partition = TopicPartition(*place)
        if (end := self._consumer.highwater(partition)) is None:
            return None
        position = self.position(place)
        if end > position and partition in self._silent:  # a producer's transaction may be open
            with _trying(f"read {place.topic}"):
                end = self._consumer.end_offsets([partition])[partition]
        return max(end - position, 0)

    @retried
    def checkpoints(self, places: Collection[Place]) -> dict[Place, Checkpoint]:
        with _trying("read the group's offsets"):
            found = {
                place: self._consumer.committed(TopicPartition(*place), True, REQUEST_MS)
                for place in places
            }
        return {
            place: Checkpoint(at.offset, (at.metadata or "").removesuffix(END_OF_NOTE))
            for place, at in found.items()
            if at
        }

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2000)


class KafkaPythonWriter:
    def __init__(
        self,
        settings: KafkaSettings,
        transactional_id: str | None,
        batch_bytes: int,
        seconds: float,
    ) -> None:
        self._sent: list[Any] = []
        self._producer = _open(
            KafkaProducer,
            settings,
            "producer",
            transactional_id=transactional_id,
            transaction_timeout_ms=settings.session_timeout_ms,
            max_block_ms=REQUEST_MS,
            batch_size=min(batch_bytes, 256 * 1024),
            max_request_size=LARGEST_MESSAGE,
            linger_ms=20,
            retry_backoff_ms=10,
            allow_auto_create_topics=False,
            metrics_enabled=False,
        )
        if transactional_id:
            try:
                with _trying("start transactions"):
                    within(seconds, "start transactions", self._producer.init_transactions)
            except KafkaFailure:
                self.close()
                raise

    def begin(self) -> None:
        with _trying("begin a transaction"):
            self._producer.begin_transaction()

    def send(
        self, place: Place, values: Sequence[bytes], keys: Iterable[bytes | None] | None = None
    ) -> None:
        send, (topic, partition) = self._producer.send, place
        with _trying(f"write to {topic}"):
            if partition not in self._producer.partitions_for(topic):
                raise KafkaFailure(f"partition {partition} of {topic} is not known yet")
            pairs = zip(values, keys or repeat(None), strict=False)
            self._sent += [send(topic, value, key, partition=partition) for value, key in pairs]

    def flush(self) -> None:
        sent, self._sent = self._sent, []
        with _trying("write"):
            self._producer.flush(REQUEST_SECONDS)
            for future in sent:
                if not future.succeeded():
                    future.get(REQUEST_SECONDS)

    def commit(self, checkpoints: Mapping[Place, Checkpoint], assignment: Assignment) -> None:
        self.flush()
        offsets = {
            TopicPartition(*place): OffsetAndMetadata(offset, note + END_OF_NOTE)
            for place, (offset, note) in checkpoints.items()
        }
        with _trying("commit"):
            self._producer.send_offsets_to_transaction(offsets, assignment.generation)
            self._producer.commit_transaction()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=1)


class KafkaPythonCluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._admin = _open(KafkaAdminClient, settings, None)

    def member(self, topics: list[str]) -> KafkaPythonMember:
        return KafkaPythonMember(self._settings, topics)

    def reader(self, *, frugal: bool = False) -> KafkaPythonReader:
        return KafkaPythonReader(self._settings, frugal)

    def writer(
        self,
        transactional_id: str | None = None,
        batch_bytes: int = BATCH_BYTES,
        seconds: float = REQUEST_SECONDS,
    ) -> KafkaPythonWriter:
        return KafkaPythonWriter(self._settings, transactional_id, batch_bytes, seconds)

    @retried
    def group_topics(self) -> set[str]:
        with _trying("describe the group"):
            [group] = self._admin.describe_groups([self._settings.group]).values()
        shares = [member["member_assignment"] for member in group["members"]]
        return {each["topic"] for share in shares if share for each in share["assigned_partitions"]}

    def broker_config(self) -> dict[str, str]:
        with _trying("read a broker's config"):
            broker = str(self._admin.describe_cluster()["brokers"][0]["broker_id"])
        return self._config("broker", broker)

    @retried
    def topic(self, name: str) -> Topic | None:
        with _trying(f"describe the topic {name}", errors.UnknownTopicOrPartitionError):
            [found] = self._admin.describe_topics([name])
            if found["error_code"]:
                raise errors.for_code(found["error_code"])()
            allowed = frozenset(found["authorized_operations"] or ())
            return Topic(len(found["partitions"]), allowed, str(found.get("topic_id") or ""))
        return None

    @retried
    def topic_config(self, name: str) -> dict[str, str]:
        return self._config("topic", name)

    def create_topic(
        self, name: str, partitions: int, config: dict[str, str], *, dry_run: bool = False
    ) -> None:
        topics = {name: {"num_partitions": partitions, "configs": config}}
        with _trying(f"create the topic {name}", errors.TopicAlreadyExistsError):
            self._admin.create_topics(topics, validate_only=dry_run)

    def grow_topic(self, name: str, partitions: int) -> None:
        with _trying(f"add partitions to the topic {name}", errors.InvalidPartitionsError):
            self._admin.create_partitions({name: partitions})

    @retried
    def bounds(self, places: Collection[Place]) -> dict[Place, Bounds]:
        partitions = [TopicPartition(*place) for place in places]
        with _trying("list offsets"):
            starts, ends = (
                self._admin.list_partition_offsets(dict.fromkeys(partitions, which))
                for which in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        return {Place(*each): Bounds(starts[each].offset, ends[each].offset) for each in partitions}

    @retried
    def offset_at(self, place: Place, milliseconds: int) -> int | None:
        with _trying("list offsets"):
            [found] = self._admin.list_partition_offsets(
                {TopicPartition(*place): milliseconds}
            ).values()
        return found.offset if found.offset >= 0 else None

    def delete_before(self, offsets: Mapping[Place, int]) -> None:
        with _trying("delete old records"):
            records = {TopicPartition(*place): at for place, at in offsets.items()}
            self._admin.delete_records(records, timeout_ms=ASK_SECONDS * 1000)

    def close(self) -> None:
        self._admin.close()

    def _config(self, kind: str, name: str) -> dict[str, str]:
        with _trying(f"read the config of the {kind} {name}"):
            found = self._admin.describe_configs([ConfigResource(kind, name)], config_filter="all")
        if not (entries := found[kind][name]):  # the client drops the broker's error
            raise KafkaFailure(f"cannot read the config of the {kind} {name}")
        return {setting: entry["value"] for setting, entry in entries.items()}
