"""The cache must recompile for each change that reaches the machine code, and for no other."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

from stream_cp.native import jit
from stream_cp.native.fingerprint import Fingerprints
from stream_cp.native.jit import compile_entry

HELPERS = """
import enum
from typing import NamedTuple
import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from stream_cp.native.jit import kernel, macro

LIMIT = 10
UNUSED = 20
WEIGHTS = np.arange(2000.0)
LAYOUT = np.dtype([("inner", [("count", np.int32)])])

class Pair(NamedTuple):
    first: int
    second: int

class Color(enum.IntEnum):
    RED = 30

@macro
def deepest(x, step=40):
    return x + step

@kernel
def middle(x):
    '''Says little.'''
    return deepest(x) * LIMIT  # a remark

class Emitter:
    def emit(self, context):
        from PACKAGE import late
        return context.get_constant(types.int64, 50 + late.OFFSET)

@intrinsic
def constant(_):
    return types.int64(), lambda context, *_: Emitter().emit(context)

def stub(x): ...

@overload(stub)
def _stub(x):
    return lambda x: x + 60

def make(factor):
    return kernel(lambda x: x * factor)

scaled = make(70)

def unused():
    return 80
"""
ENTRY = """
import PACKAGE.helpers
from PACKAGE import helpers
from stream_cp.native.pointers import scratch

def entry(x):
    total = PACKAGE.helpers.middle(x) + helpers.constant() + helpers.stub(x) + helpers.scaled(x)
    total += helpers.WEIGHTS[1000] + helpers.Pair(1, 2).first + helpers.Color.RED.value
    scratch(helpers.LAYOUT).inner.count = 0
    return total
"""


def write_package(folder, old="", new=""):
    sources = {"__init__": "", "helpers": HELPERS, "entry": ENTRY, "late": "OFFSET = 90"}
    assert any(old in source for source in sources.values())
    (folder / "users_parts").mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        text = source.replace(old, new).replace("PACKAGE", "users_parts")
        (folder / "users_parts" / f"{name}.py").write_text(text)


@pytest.fixture
def fingerprint(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registry = numba.core.typing.templates.builtin_registry

    def after_edit(old="", new=""):
        write_package(tmp_path, old, new)
        importlib.invalidate_caches()
        with monkeypatch.context() as patch:
            patch.setattr(registry, "functions", list(registry.functions))
            digest = Fingerprints().of(importlib.import_module("users_parts.entry").entry)
        for name in [name for name in sys.modules if name.startswith("users_parts")]:
            del sys.modules[name]
        return digest

    return after_edit


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIMIT = 10", "LIMIT = 11"),
        ("LIMIT = 10", "LIMIT = 10.0"),
        ("np.arange(2000.0)", "np.where(np.arange(2000) == 1000, 0, np.arange(2000.0))"),
        ("np.int32", "np.int64"),
        ("first: int\n    second: int", "second: int\n    first: int"),
        ("RED = 30", "RED = 31"),
        ("step=40", "step=41"),
        ("x + step", "x - step"),
        ("@macro", "@kernel"),
        ("50 +", "51 +"),
        ("x + 60", "x + 61"),
        ("make(70)", "make(71)"),
        ("OFFSET = 90", "OFFSET = 91"),
    ],
)
def test_a_change_that_is_reached_changes_the_fingerprint(fingerprint, old, new):
    assert fingerprint(old, new) != fingerprint()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a remark", "# another\n\n"),
        ("Says little.", "Says more."),
        ("import enum", "\n\nimport enum, json"),
        ("UNUSED = 20", "UNUSED = 21"),
        ("return 80", "return 81"),
    ],
)
def test_any_other_change_leaves_it(fingerprint, old, new):
    assert fingerprint(old, new) == fingerprint()


def test_a_later_process_reuses_the_code_until_a_callee_is_edited(tmp_path):
    program = (
        "import numba, users_parts.entry as module, stream_cp.native.jit as jit;"
        "print(jit.compile_entry(module.entry, numba.int64)(1))"
    )

    def run(old="", new=""):
        write_package(tmp_path, old, new)
        environment = os.environ | {"STREAM_CP_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", program]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return float(done.stdout), b"Compiling" in done.stderr

    assert run() == (1712, True)
    assert run("# a remark", "# another") == (1712, False)
    assert run("step=40", "step=41") == (1722, True)


STEP = 1


def add_step(x):
    return x + STEP


def test_code_is_not_kept_once_a_global_has_changed_under_it(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_CP_CACHE_DIR", str(tmp_path))
    compile_entry(add_step, numba.int64)
    monkeypatch.setitem(globals(), "STEP", 2)
    compile_entry(add_step, numba.float64)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_file_cut_short_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_CP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_dispatcher", jit._dispatcher.__wrapped__)
    compile_entry.__wrapped__(add_step, numba.int32)
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    assert compile_entry.__wrapped__(add_step, numba.int32)(1) == 2
    assert kept.stat().st_size > 100
