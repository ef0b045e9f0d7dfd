"""The empty tables that a batch's kernels write their outputs to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine.assembly import Assembly
from stream_cp.engine.core.batch import ORIGIN
from stream_cp.engine.core.class_reports import CHANCE, CLASS_REPORT, MOST_LISTED
from stream_cp.native.records import Layout
from stream_cp.native.store import Store
from stream_cp.scores.forecast import PIECE

ALARM_ROWS = 32  # the third pass wants this much room, or it stops for more


class OutputRoom:
    """Enough for most batches. A table that turns out too small is replaced by a larger one."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        layouts: dict[str, Any] = {
            "pieces": PIECE,
            "class_reports": CLASS_REPORT,
            "chances": CHANCE,
        }
        layouts |= {"revisions": assembly.outcome, "texts": np.uint8}
        self._seldom_used = {name: np.empty(0, each) for name, each in layouts.items()}
        self.no_alarms = np.empty(0, assembly.alarm)

    def tables(self, size: int, keeps_times: bool) -> dict[str, NDArray[Any]]:
        """All output tables for a batch of `size` point forecasts."""
        assembly = self._assembly
        return self._seldom_used | {
            "verdicts": np.zeros(size, np.uint8),
            "bands": _rows(np.zeros, size, assembly.bands),
            "outcomes": _rows(np.empty, size, assembly.outcome),
            "origins": _rows(np.empty, size * keeps_times, ORIGIN),
            "alarms": _rows(np.zeros, 2 if size == 1 else ALARM_ROWS, assembly.alarm),
        }


def _rows(allocate: Callable[..., Any], count: int, layout: Layout) -> NDArray[Any]:
    """Given a layout, numpy would first look through all its fields, which takes far longer."""
    return np.ndarray(count, layout, allocate(count * layout.itemsize, np.uint8))


def add_room_for_sets(batch: Store, size: int, of_classes: bool) -> None:
    """Give a batch of other outputs the further tables that they fill."""
    batch.attach("pieces", np.empty(4 * size + 64, PIECE), 0)
    if of_classes:
        batch.attach("class_reports", np.empty(2 * size + 2, CLASS_REPORT), 0)
        batch.attach("chances", np.empty(2 * size + MOST_LISTED, CHANCE), 0)
