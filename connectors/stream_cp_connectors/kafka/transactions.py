"""Commits transactions, through the loss of a broker too.

Both clients can wait for ever on a coordinator that has died. So a commit that gets no answer is
handed to a new producer with the same transactional id, whose start settles the old one's
transaction either way. A receipt in the group's offsets says which way. The replica keeps its place
in the group and its shards, so the pause does not grow with the state.
"""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import NamedTuple

from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.clients.interface import (
    REQUEST_SECONDS,
    Assignment,
    Checkpoint,
    Cluster,
    Place,
    Reader,
    Writer,
)
from stream_cp_connectors.kafka.clients.timeouts import within
from stream_cp_connectors.kafka.errors import NoAnswer
from stream_cp_connectors.kafka.topics import Topology

COMMIT_SECONDS = 2  # the timeout of one try, unless commits have been slow


class Records(NamedTuple):
    place: Place
    values: Sequence[bytes]
    keys: list[bytes] | None


class Transactions:
    """A transactional producer, which is replaced when it does not answer."""

    def __init__(
        self, cluster: Cluster, reader: Reader, topology: Topology, transactional_id: str
    ) -> None:
        self._reader, self._timeout = reader, float(COMMIT_SECONDS)
        self._longest = topology.kafka.session_timeout_ms / 1000  # a transaction's own timeout
        self._new_writer = partial(cluster.writer, transactional_id, topology.batch_bytes)
        self._writer = self._new_writer(REQUEST_SECONDS)

    def commit(
        self,
        records: list[Records],
        checkpoints: Mapping[Place, Checkpoint],
        assignment: Assignment,
    ) -> None:
        """Once, however many tries it takes. After a `KafkaFailure` it may have happened or not."""
        place, (offset, note) = list(checkpoints.items())[-1]
        receipt = Checkpoint(offset, f"{note} {secrets.token_hex(8)}")
        checkpoints = {**checkpoints, place: receipt}
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            started = time.monotonic()
            write = partial(_write, self._writer, records, checkpoints, assignment)
            try:
                within(min(self._timeout, self._longest), "commit", write)
            except NoAnswer as silence:
                logs.warning("trying again with a new producer", error=str(silence))
                self._timeout *= 2
                self._replace_writer(deadline)
                if self._reader.checkpoints([place]).get(place) == receipt:
                    return
            else:
                self._timeout = max(COMMIT_SECONDS, 2 * (time.monotonic() - started))
                return

    def close(self) -> None:
        self._writer.close()

    def _replace_writer(self, deadline: float) -> None:
        """The new one cannot start until the cluster has got over its loss."""
        Thread(target=self._writer.close, daemon=True).start()
        while time.monotonic() < deadline:
            with suppress(NoAnswer):
                self._writer = self._new_writer(self._timeout)
                return
        raise NoAnswer(f"cannot commit: no answer in {REQUEST_SECONDS} s")


def _write(
    writer: Writer,
    records: list[Records],
    checkpoints: Mapping[Place, Checkpoint],
    assignment: Assignment,
) -> None:
    writer.begin()
    for each in records:
        writer.send(*each)
    writer.commit(checkpoints, assignment)
