"""Hooks' addresses, and compiling hooks on several cores.

numba compiles one function at a time in a process. So `compile_ahead` queues hooks for other
processes, which leave them in the cache. They take from the front of the queue, and this process
from the back. Whatever they do not leave in the cache is compiled here.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
from numba.core import serialize

from stream_cp.native.cache import begin_compiling, is_writable
from stream_cp.native.cores import thread_limit
from stream_cp.native.jit import compile_hook, is_hook_cached

MOST_PROCESSES = 4  # each takes some hundreds of megabytes
IDLE_SECONDS = 10  # after which one ends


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
_launcher = threading.local()


@functools.cache
def compile_ahead(*hooks: Hook) -> None:
    """Have other processes compile these, if cores are free. Neighbours should share kernels."""
    missing = [hook for hook in hooks if hook not in _jobs and not is_hook_cached(*hook)]
    if missing and thread_limit() > 1 and is_writable():
        begin_compiling()
        _jobs.update({hook: _launchers(os.getpid()).submit(_delegate, hook) for hook in missing})


@functools.cache
def _launchers(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(thread_limit() - 1, MOST_PROCESSES), "stream-cp-compile")


def _delegate(hook: Hook) -> None:
    """Give a hook to this thread's process, which keeps the kernels that it has translated."""
    process = getattr(_launcher, "process", None)
    if not process or process.poll() is not None:
        # Not multiprocessing, which runs the user's script again.
        process = _launcher.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        threading.Thread(target=process.wait, daemon=True).start()  # or it would stay a zombie
    assert process.stdin
    assert process.stdout
    process.stdin.write(serialize.dumps(hook))
    process.stdin.flush()
    process.stdout.read(1)


def _serve() -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # a user's module may print
    while True:
        # `os._exit`, since freeing the compiler's objects takes a second.
        timer = threading.Timer(IDLE_SECONDS, os._exit, [0])
        timer.start()
        try:
            hook = pickle.load(sys.stdin.buffer)
            timer.cancel()
            compile_hook(*hook)
            os.write(replies, b".")
        except BaseException:  # the caller has gone, or will meet the same error itself
            os._exit(0)


if __name__ == "__main__":
    _serve()
