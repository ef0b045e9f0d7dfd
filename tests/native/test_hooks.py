"""Hooks that are compiled ahead, in another process."""

import os
import subprocess
import sys

import pytest

HOOKS = """
def double(x):
    return 2 * x

def halve(x):
    return x // 2

print("what a module prints is no reply")
"""
PROGRAM = """
import concurrent.futures, sys, numba, users_hooks
from numba.core import event
from stream_cp.native import hooks, jit
from stream_cp.native.pointers import ask_hook_for_int

def call(address, x):
    return ask_hook_for_int(address, x)

sys.executable = sys.argv[1]
hook = hooks.Hook(users_hooks.double, numba.int64, numba.int64)
last = hooks.Hook(users_hooks.halve, numba.int64, numba.int64)
hooks.compile_ahead(hook, last)
concurrent.futures.wait(hooks._jobs.values())
caller = jit.compile_entry(call, numba.int64, numba.int64)
with event.install_recorder("numba:compile") as compiled:
    addresses = hook.address(), last.address()
print(*(caller(each, 21) for each in addresses), "here" if compiled.buffer else "elsewhere")
"""


@pytest.mark.parametrize(
    ("python", "cores", "place"),
    [(sys.executable, 2, "elsewhere"), (sys.executable, 1, "here"), ("no-such-python", 2, "here")],
    ids=["a spare core", "one core", "the other process fails"],
)
def test_a_hook_works_wherever_it_is_compiled(tmp_path, python, cores, place):
    (tmp_path / "users_hooks.py").write_text(HOOKS)
    settings = {"STREAM_CP_CACHE_DIR": str(tmp_path / "cache"), "STREAM_CP_THREADS": str(cores)}
    command = [sys.executable, "-c", PROGRAM, python]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[1:] == [f"42 10 {place}"], done.stderr
