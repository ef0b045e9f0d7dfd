"""What the service needs of a Kafka client. Every method may raise `KafkaFailure`.

Membership and reading use separate consumers. The member only holds a place in the group, so the
reader starts where our own state says, and no rebalance callback ever touches data.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

REQUEST_SECONDS = 30
ASK_SECONDS = 3  # for a request that is cheap to repeat: it may have gone to a dead broker
CONNECT_SECONDS = 10
FETCH_WAIT_MS = 100  # also how long a fetch in flight holds up a partition that was just started
LARGEST_MESSAGE = 400_000_000  # so that each topic's own limit is the one that counts
# Also how long a rebalance waits for a member: a coordinator that has restarted can fail to expire
# a dead one. It may not be less than the session timeout.
POLL_GAP_MS = 60_000
BATCH_BYTES = 1_000_000
# How much a reader fetches ahead. Parsed, small messages take several times their size.
PREFETCH_BYTES, FRUGAL_BYTES = 8 * 2**20, 4 * 2**20
METADATA_AGE_MS = 10_000  # how soon added partitions are noticed


class Place(NamedTuple):
    """One partition of one topic."""

    topic: str
    partition: int


class Messages(NamedTuple):
    """Consecutive messages of one partition, as columns."""

    offsets: list[int]
    milliseconds: list[int]  # the record's timestamp; negative if it has none
    values: list[bytes | None]


def with_schema_id(value: bytes | None, headers: Any) -> bytes | None:
    """A message's value, with the id of its schema in front if that came in a header."""
    return value if value is None else (dict(headers or ()).get("__value_schema_id") or b"") + value


class Bounds(NamedTuple):
    """A partition's first offset, and the one after its last, open transactions included."""

    start: int
    end: int


class Checkpoint(NamedTuple):
    """An offset that a group committed, with its metadata."""

    offset: int
    note: str


class Topic(NamedTuple):
    """An existing topic, and what we may do with it: READ, WRITE, DELETE and so on."""

    partitions: int
    allowed: frozenset[str]
    id: str  # new whenever a topic of this name is created; empty on older brokers


@dataclass(frozen=True, eq=False)
class Assignment:
    """What one generation of the group gave us. The broker refuses commits from an older one."""

    places: frozenset[Place]
    generation: object


class Member(Protocol):
    """A place in the consumer group."""

    def poll(self) -> Assignment | None:
        """Stay in the group. In a rebalance, wait a moment and give None; after, a new object."""

    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed messages from the partitions that it is told to."""

    def start(self, place: Place, offset: int) -> None:
        """If the offset is not in the log, now or later, `poll` fails. Nothing is skipped."""

    def stop(self, places: Iterable[Place]) -> None: ...

    def pause(self, place: Place) -> None: ...

    def resume(self, place: Place) -> None: ...

    def poll(self, limit: int, seconds: float) -> dict[Place, Messages]:
        """Gather up to `limit` messages: all that are at hand, and those that come in time."""

    def position(self, place: Place) -> int:
        """The offset after everything handed over or skipped."""

    def lag(self, place: Place) -> int | None:
        """How far the partition went beyond `position` at the last fetch. None before the first."""

    def checkpoints(self, places: Collection[Place]) -> dict[Place, Checkpoint]:
        """The group's offsets, once any transaction that holds them has ended."""

    def close(self) -> None: ...


class Writer(Protocol):
    """A producer. `begin` and `commit` need one that was given a transactional id."""

    def begin(self) -> None: ...

    def send(
        self, place: Place, values: Sequence[bytes], keys: Iterable[bytes | None] | None = None
    ) -> None: ...

    def flush(self) -> None:
        """Wait until the brokers have every message."""

    def commit(self, checkpoints: Mapping[Place, Checkpoint], assignment: Assignment) -> None:
        """Flush, then add the offsets, then commit.

        The order matters. Adding offsets is the step that checks our generation, so whatever may
        still commit after a rebalance is already in the log, where the next owner waits for it.
        """

    def close(self) -> None: ...


class Cluster(Protocol):
    """Administration, and the source of the other clients."""

    def member(self, topics: list[str]) -> Member: ...

    def reader(self, *, frugal: bool = False) -> Reader:
        """A `frugal` one fetches little ahead of what it is asked for."""

    def writer(
        self,
        transactional_id: str | None = None,
        batch_bytes: int = BATCH_BYTES,
        seconds: float = REQUEST_SECONDS,
    ) -> Writer:
        """`batch_bytes` must fit each topic's `max.message.bytes`, which applies to a batch.

        Under a transactional id, it first fences any earlier writer and ends that one's
        transaction. If that takes more than `seconds`, it raises `NoAnswer`.
        """

    def group_topics(self) -> set[str]:
        """The topics that the group's members have been assigned."""

    def broker_config(self) -> dict[str, str]:
        """That of any one broker."""

    def topic(self, name: str) -> Topic | None: ...

    def topic_config(self, name: str) -> dict[str, str]: ...

    def create_topic(
        self, name: str, partitions: int, config: dict[str, str], *, dry_run: bool = False
    ) -> None:
        """With the cluster's replication. -1 partitions is its default. It may exist already."""

    def grow_topic(self, name: str, partitions: int) -> None:
        """It may have that many partitions already."""

    def bounds(self, places: Collection[Place]) -> dict[Place, Bounds]: ...

    def offset_at(self, place: Place, milliseconds: int) -> int | None:
        """That of the first message with this timestamp or a later one."""

    def delete_before(self, offsets: Mapping[Place, int]) -> None: ...

    def close(self) -> None: ...
