"""`Follower`: the copy, the thread that keeps it current, and what both do at a fork."""

import atexit
import ctypes
import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from math import inf, nan
from pathlib import Path
from time import time
from typing import Any, Self

import msgspec
from prometheus_client.core import GaugeMetricFamily

from stream_cp.answers import Interval
from stream_cp.engine.preview.replica import ReplicaSettings
from stream_cp_connectors.follower.copy import Copy
from stream_cp_connectors.follower.reading import follow
from stream_cp_connectors.kafka.calibration.records import TOPIC, Update
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.settings import load_settings

RETRY_SECONDS, REFUSED_SECONDS, CLOSE_SECONDS = 0.5, 10, 2

_logger = logging.getLogger("stream_cp")
_open: set["Follower"] = set()
_updating = threading.Lock()  # a fork waits for it, so that the child's copies are whole


class Follower:
    """Gives intervals in microseconds, from a read-only copy of the service's calibration.

    A background thread keeps the copy current. If Kafka or the service goes away, answers go on
    from the last copy. Threads may share a follower, and a forked process may go on using one.

    Args:
        config: The service's config file. `[kafka]` says where the copy comes from. The settings
            that shape intervals come with the copy.
        overrides: Settings as for `--set`, such as `"kafka.bootstrap_servers=kafka:9092"`.
        wait: How many seconds to wait for the first copy. With 0 it returns at once, and answers
            are unbounded until `is_ready`.

    Raises:
        ConfigError: The config is wrong, or asks for a guarantee that a copy cannot give.
        Failure: No copy came in time. The message says why.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        overrides: Iterable[str] = (),
        wait: float = 60.0,
    ) -> None:
        settings = load_settings(None if config is None else Path(config), overrides)
        self._kafka = settings.kafka
        self._copy = Copy(msgspec.json.encode(ReplicaSettings.of(settings.engine)))
        self._next: Copy | None = None  # under other settings, until it is whole
        self._problem: Exception | None = None
        self._is_ready = False
        self._start()
        _open.add(self)
        if wait and not (self._settled.wait(wait) and self._is_ready):
            self.close()
            topic = self._kafka.topic(TOPIC)
            silence = f"no whole copy came from {topic} in {wait:g} s: is the service running?"
            raise self._problem or KafkaFailure(silence)

    def interval(
        self, prediction: Any = None, *, key: Any = None, timestamp: Any = nan, **fields: Any
    ) -> Interval:
        """The interval or set for one prediction. Nothing is sent or kept.

        Args:
            prediction: The model's point forecast. Other outputs go in `fields`.
            key: The series that it belongs to. One that the service has not seen gets its pool's.
            timestamp: When it was made, if that is not now. It tells how stale the key's copy is.
            **fields: The event's other fields, as for `Monitor.predict`.

        Raises:
            RejectedEvent: The service would reject the event too.
        """
        copy = self._copy
        copy.clock[0] = now = time()
        if not fields:
            return copy.predict(prediction, None, key, timestamp)
        if fields.get("target_time") is not None:
            if fields.get("horizon") is not None:  # then it only tells the time, the quick way
                timestamp = fields.pop("target_time")
            elif timestamp is nan or timestamp is None:  # the horizon follows from both
                timestamp = now
        arguments = prediction, fields.pop("id", None), key, timestamp
        if (pool := fields.pop("pool", None)) is None:
            return copy.predict(*arguments, **fields)
        return copy.predict_in_pool(pool, *arguments, **fields)

    @property
    def is_ready(self) -> bool:
        """Whether it has had a whole copy."""
        return self._is_ready

    @property
    def staleness(self) -> float:
        """Seconds since the copy was last known to be current; infinite before the first."""
        return max(time() - self._copy.as_of, 0.0) if self._is_ready else inf

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Its metrics, for `prometheus_client.REGISTRY.register(follower)`."""
        yield GaugeMetricFamily(
            "stream_cp_follower_staleness_seconds",
            "Time since the copy of the calibration was last known to be current.",
            self.staleness,
        )
        yield GaugeMetricFamily(
            "stream_cp_follower_tables", "Keys and pools in the copy.", len(self._copy.replica)
        )

    def close(self) -> None:
        """Stop following. It goes on answering from the last copy."""
        _open.discard(self)
        self._closed.set()
        self._thread.join(CLOSE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._closed, self._settled = threading.Event(), threading.Event()
        self._clients: list[object] = []
        self._thread = threading.Thread(target=self._run, name="stream_cp follower", daemon=True)
        self._thread.start()

    def _restart_in_child(self) -> None:
        """The parent's clients have lost their threads, and would wait for them if freed."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._clients))
        for copy in filter(None, (self._copy, self._next)):
            copy.reopen()
        self._start()

    def _run(self) -> None:
        while not self._closed.is_set():
            pause = RETRY_SECONDS
            try:
                self._follow()
            except Exception as problem:  # whatever it is, the server must go on getting updates
                if str(problem) != str(self._problem):
                    _logger.warning("the follower's copy is not being updated: %s", problem)
                self._problem = problem
                if isinstance(problem, KafkaRefusal) or not isinstance(problem, KafkaFailure):
                    pause = REFUSED_SECONDS
                    self._settled.set()
            self._closed.wait(pause)

    def _follow(self) -> None:
        with (
            closing(connect(self._kafka)) as cluster,
            closing(follow(cluster, self._kafka)) as polls,
        ):
            self._clients[:] = cluster, polls
            for updates, has_caught_up in polls:
                if self._closed.is_set():
                    return
                for partition, update in updates:
                    with _updating:
                        self._copy_for(update).apply(partition, update)
                if has_caught_up:
                    self._use_newest()

    def _copy_for(self, update: Update) -> Copy:
        if update.settings == self._copy.settings:
            return self._copy
        if not self._next or self._next.settings != update.settings:
            self._next = Copy(update.settings)
        return self._next

    def _use_newest(self) -> None:
        if self._next and self._next.as_of > self._copy.as_of:
            self._copy, self._next = self._next, None
        if self._copy.as_of:
            self._is_ready, self._problem = True, None
            self._settled.set()


def _after_fork_in_child() -> None:
    _updating.release()
    for follower in _open:
        follower._restart_in_child()


@atexit.register
def _close_all() -> None:
    for follower in list(_open):
        follower.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_updating.acquire,
        after_in_parent=_updating.release,
        after_in_child=_after_fork_in_child,
    )
