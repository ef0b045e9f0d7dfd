"""Deletes the records that snapshots have replaced, without holding up the loop."""

import time
from concurrent.futures import Future
from functools import partial

from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.clients.interface import Cluster, Place
from stream_cp_connectors.kafka.clients.timeouts import in_background
from stream_cp_connectors.kafka.errors import KafkaFailure
from stream_cp_connectors.prometheus.service import ServiceMetrics

RETRY_SECONDS = 60


class Pruner:
    """`replaced` has the offsets before which records are to go. Deleting is safe at any time."""

    def __init__(self, cluster: Cluster, metrics: ServiceMetrics) -> None:
        self.replaced: dict[Place, int] = {}
        self._cluster, self._metrics = cluster, metrics
        self._asked: dict[Place, int] = {}
        self._answer: Future[None] | None = None
        self._due = 0.0

    def go_on(self) -> None:
        if self._answer and self._answer.done():
            self._settle()
        if self.replaced and not self._answer and time.monotonic() >= self._due:
            self._asked, self.replaced = self.replaced, {}
            self._answer = in_background(partial(self._cluster.delete_before, self._asked))

    def finish(self) -> None:
        self._settle()
        self.go_on()
        self._settle()

    def _settle(self) -> None:
        answer, self._answer = self._answer, None
        if not answer:
            return
        try:
            answer.result()
        except KafkaFailure as failure:
            self.replaced, self._due = self._asked | self.replaced, time.monotonic() + RETRY_SECONDS
            logs.warning("old state was not deleted", error=str(failure))
        self._metrics.unpruned.set(bool(answer.exception()))
