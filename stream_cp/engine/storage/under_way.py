"""The snapshots that are being read out while their engine goes on."""

from collections.abc import Sequence
from weakref import WeakSet

import numpy as np

from stream_cp.engine.core.layout import ALL_SAVED, JOIN_UNSAVED, ROWS_UNSAVED
from stream_cp.engine.storage.saving import Saver
from stream_cp.native.store import Store


class SnapshotsUnderWay:
    """While there are any, the kernels stop before each change, so that they can save ahead."""

    def __init__(self, core: Store) -> None:
        self._core = core
        self._savers: WeakSet[Saver] = WeakSet()

    def __bool__(self) -> bool:
        return bool(self._savers)

    def add(self, saver: Saver) -> Saver:
        """Keep a snapshot whole, for as long as somebody holds its saver."""
        self._savers.add(saver)
        self._core["saving"] = JOIN_UNSAVED
        return saver

    def save_ahead(self, slots: Sequence[int] = ()) -> None:
        """Let each save these slots, and all that the planned steps change."""
        core = self._core
        for saver in self._savers:
            steps = core["steps"][: None if core["running"] else 0]
            saver.save_ahead(np.append(steps["slot"], slots).astype(np.int64), steps["ticket"])
        core["saving"] = ROWS_UNSAVED if self._savers else ALL_SAVED
