"""Running a large segment's steps on several threads.

The threads last only as long as the segment. So none is ever idle, and a process may fork.
"""

import threading

import numba
import numpy as np

from stream_cp.engine.core.steps import STEPS_PER_THREAD
from stream_cp.engine.stages import workers
from stream_cp.native.entries import run_compiled
from stream_cp.native.jit import compile_entry
from stream_cp.native.store import Store


def share_steps(core: Store, batch: Store, limit: int) -> None:
    """Run the segment at hand on up to `limit` threads; or leave it to the caller, if on one."""
    core["segment.wants_threads"] = False
    count = min(limit, len(core["segment.order"]) // STEPS_PER_THREAD)
    if count < 2:
        return
    team = Store(workers.TEAM, {"batch": batch.address, "workers": np.zeros(count, workers.WORKER)})
    while True:
        while not run_compiled(workers.begin_turn, team.address):
            core.grow()
            batch.grow()
        _take_turn(team, count)
        if run_compiled(workers.end_turn, team.address):
            return


def _take_turn(team: Store, count: int) -> None:
    work = compile_entry(workers.work, numba.int64, numba.int64, free_gil=True)
    errors: list[BaseException] = []

    def run(number: int) -> None:
        try:
            work(team.address, number)
        except BaseException as error:
            errors.append(error)

    started, own = [], [0]
    try:
        for number in range(1, count):
            thread = threading.Thread(target=run, args=(number,), name=f"stream_cp-{number}")
            try:
                thread.start()
                started.append(thread)
            except RuntimeError:  # at a limit on threads, or while Python exits
                own.append(number)
        for number in own:
            run(number)
    finally:
        for thread in started:
            thread.join()
    if errors:
        raise errors[0]
