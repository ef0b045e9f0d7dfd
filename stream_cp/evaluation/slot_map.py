"""From an engine's slots to the rows of a table that outlives the engine."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Name, Results

_UNKNOWN = -1


class SlotMap:
    """Asks `row_of` for the row of each slot's name, once.

    It relies on an engine only ever appending to a list of names: to renumber, it starts a new one.
    """

    def __init__(self, row_of: Callable[[Name], int]) -> None:
        self._row_of = row_of
        # A list is kept beside its rows, so that no other can take its id.
        self._known: dict[int, tuple[Sequence[Name], NDArray[np.int64]]] = {}

    def rows(self, names: Sequence[Name], *used: NDArray[Any]) -> NDArray[np.int64]:
        """A row for each slot, valid for the slots in `used`. Other names may never have lived."""
        _, rows = self._known.get(id(names), (names, np.empty(0, np.int64)))
        if len(rows) < len(names):
            rows = np.append(rows, np.full(len(names) - len(rows), _UNKNOWN))
            self._known[id(names)] = names, rows
        for slots in used:
            if (unknown := rows.take(slots) == _UNKNOWN).any():
                new = np.unique(slots[unknown]).tolist()
                rows[new] = [self._row_of(names[slot]) for slot in new]
        return rows

    def rows_for(self, results: Results) -> NDArray[np.int64]:
        """A row for each slot, valid for those that did anything in a batch."""
        slots, predicted = results.inputs["slots"], results.predicted
        issuing = slots if predicted.all() else slots[predicted]
        return self.rows(results.names, issuing, results.settled["slot"], results.alarm_slots)

    def keep_only(self, lists: Iterable[Sequence[Name]]) -> None:
        """Forget all other lists of names."""
        ids = {id(names) for names in lists}
        self._known = {key: known for key, known in self._known.items() if key in ids}
