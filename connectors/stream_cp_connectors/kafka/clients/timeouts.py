"""Retries for a client's passing failures, and timeouts for its calls that hang."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import wraps
from threading import Thread
from typing import ParamSpec, TypeVar

from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal, NoAnswer

RETRY_SECONDS = 15

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def retried(ask: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """For a question that fails while a partition or a coordinator is finding its leader."""

    @wraps(ask)
    def ask_again(*arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                return ask(*arguments, **options)
            except KafkaFailure as failure:
                if isinstance(failure, KafkaRefusal) or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    return ask_again


def within(seconds: float, doing: str, call: Callable[[], Answer]) -> Answer:
    """Give up on a call that does not return. It may still finish, so it must get fenced.

    kafka-python's transactional calls take no timeout, and librdkafka can ignore the one it is
    given (https://github.com/confluentinc/librdkafka/issues/5456). A replica stuck there would
    keep its place in the group, and so stall the others' rebalances too.
    """
    try:
        return in_background(call).result(seconds)
    except TimeoutError:
        raise NoAnswer(f"cannot {doing}: no answer in {seconds:g} s") from None


def in_background(call: Callable[[], Answer]) -> Future[Answer]:
    """On a thread that, unlike an executor's, does not keep the process from ending."""
    outcome: Future[Answer] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    return outcome
