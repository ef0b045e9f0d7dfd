"""Checked mode: what it catches, and the engine's own tests run in it."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from stream_cp.native import heap
from stream_cp.native.checked import CHECKED
from stream_cp.native.jit import compile_entry
from stream_cp.native.pointers import clear_bytes, move_bytes, numbers_at, record_at
from stream_cp.native.records import record
from stream_cp.native.store import Store
from stream_cp.native.tables import TABLE, cell, cells, row

PAIR = record(first=np.int64, second=np.int64)
MEMORY = record(pairs=TABLE, numbers=TABLE, heap=heap.HEAP, owner=heap.BLOCK, few=(np.int8, 4))
RUN_CHECKED = ["native/test_checked.py", "buffers", "engine/test_join.py"]
RUN_CHECKED += ["guarantees/test_references.py::test_each_class_has_its_own_threshold"]
RUN_CHECKED += ["engine/test_determinism.py", "engine/test_single.py", "storage/test_snapshots.py"]


def touch(address, way, at):
    memory = record_at(address, MEMORY)
    heap.resize(memory.heap, memory.owner, 4)
    block = heap.block_address(memory.heap, memory.owner.block)
    heap.allocate(memory.heap, 4)  # a neighbour, so that the heap goes on beyond the block
    if way == 0:
        row(memory.pairs, at, PAIR).second = 1
    elif way == 1:
        memory.few[0] = cell(memory.numbers, at, np.int64)
    elif way == 2:
        cells(memory.numbers, np.int64)[at] = 1
    elif way == 3:
        numbers_at(block, np.float64)[at] = 1
    elif way == 4:
        heap.floats(memory.heap, memory.owner)[at] = 1
    elif way == 5:
        record_at(block + 8 * at - 8, PAIR).first = 1
    elif way == 6:
        move_bytes(block, memory.numbers.address, 8 * (at + 1))
    elif way == 7:
        clear_bytes(block + 8 * at, 8)
    elif way == 8:
        memory.few[at] = 1
    else:
        numbers_at(heap.block_address(memory.heap, 1 + 100 * (at - 3)), np.int64)[0] = 1


@pytest.mark.skipif(not CHECKED, reason="the next test runs it in checked mode")
@pytest.mark.parametrize("way", range(10))
@pytest.mark.parametrize("outside", [4, -5, 2**40])
def test_the_last_place_is_reached_and_none_beyond(way, outside):
    tables = {"pairs": np.zeros(4, PAIR), "numbers": np.zeros(4, np.int64)}
    memory = Store(MEMORY, tables)
    memory.attach("heap.words", np.zeros(100, np.int64), 0)
    entry = compile_entry(touch, *[numba.int64] * 3)
    entry(memory.address, way, 3)
    with pytest.raises(IndexError, match="bounds"):
        entry(memory.address, way, outside)


@pytest.mark.skipif(CHECKED, reason="all tests are running in it")
@pytest.mark.timeout(900)
def test_the_engine_passes_its_tests_in_checked_mode():
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "--timeout=0", "-pno:cacheprovider", *RUN_CHECKED],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"STREAM_CP_CHECKED": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
