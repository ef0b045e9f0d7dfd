"""Hooks' addresses, and compiling hooks on several cores.

numba compiles one function at a time in a process. So `compile_ahead` gives hooks to other
processes, which leave them in the cache. Whatever they do not leave there is compiled here.
"""

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
from numba.core import serialize

from stream_cp.native.cache import begin_compiling, is_writable
from stream_cp.native.jit import compile_hook, is_hook_cached

MOST_PROCESSES = 4  # each takes some hundreds of megabytes


class Hook(NamedTuple):
    """A function that kernels call by its address, with its argument's and result's types."""

    function: Callable[..., Any]
    argument: Any
    result: Any = numba.void

    def address(self) -> int:
        """Load the hook, or compile it."""
        job = _jobs.pop(self, None)
        if job and not job.cancel():
            for hook, waiting in reversed(list(_jobs.items())):  # in place of standing idle
                if not job.done() and waiting.cancel():
                    hook.address()
            job.exception()
        return compile_hook(*self)


_jobs: dict[Hook, Future[None]] = {}


@functools.cache
def compile_ahead(*hooks: Hook) -> None:
    """Have another process compile these, if a core is free. They should share most kernels."""
    missing = [hook for hook in hooks if hook not in _jobs and not is_hook_cached(*hook)]
    if missing and _spare_cores() and is_writable():
        begin_compiling()
        _jobs.update(dict.fromkeys(missing, _launchers(os.getpid()).submit(_launch, missing)))


def _spare_cores() -> int:
    return min(numba.config.NUMBA_NUM_THREADS - 1, MOST_PROCESSES)


@functools.cache
def _launchers(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_spare_cores(), "stream-cp-compile")


def _launch(hooks: list[Hook]) -> None:
    # Not multiprocessing, which runs the user's script again.
    subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=serialize.dumps(hooks),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        capture_output=True,
        check=True,
    )


if __name__ == "__main__":
    for wanted in pickle.load(sys.stdin.buffer):
        compile_hook(*wanted)
    os._exit(0)  # freeing the compiler's objects takes a second
