"""How many sets of each size a classifier has issued, for each row of a `Totals`."""

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES
from stream_cp.engine import Results
from stream_cp.engine.outputs.tables import GIVES

LARGEST = 10  # larger sets are counted with it


class SetSizes:
    """It takes no memory until it meets a classifier."""

    def __init__(self) -> None:
        self._counts = np.zeros((0, LARGEST + 1), np.int64)

    def add(self, results: Results, rows: NDArray[np.int64], count: int) -> None:
        """Add a batch. `rows` has the row for each of its slots, of `count` in all."""
        if len(results.class_reports):
            bands = results.bands[:, 0]
            is_set = results.predicted & (GIVES[bands["form"]] == CLASSES)
            sizes = np.minimum(bands["size"][is_set], LARGEST).astype(np.int64)
            owners = rows[results.inputs["slots"][is_set]]
            np.add.at(self._reserve(count).ravel(), owners * (LARGEST + 1) + sizes, 1)

    def table(self, count: int) -> NDArray[np.int64] | None:
        """By row and by size from 0, for `count` rows; None if there has been no classifier."""
        return self._reserve(count) if len(self._counts) else None

    def keep(self, renumbered: NDArray[np.int64]) -> None:
        """Give each row its new number, or drop it where that is -1."""
        if (table := self.table(len(renumbered))) is not None:
            kept = np.flatnonzero(renumbered >= 0)
            self._counts = table[kept[np.argsort(renumbered[kept])]]

    def merge(self, other: "SetSizes", rows: NDArray[np.int64], count: int) -> None:
        """Add each of `other`'s rows to one of these, of which there are `count`."""
        if (theirs := other.table(len(rows))) is not None:
            np.add.at(self._reserve(count), rows, theirs)

    def _reserve(self, count: int) -> NDArray[np.int64]:
        if count > len(self._counts):
            self._counts = np.pad(self._counts, ((0, count), (0, 0)))
        return self._counts[:count]
