"""Each stream's labels over time, within a budget of cells that goes to the worst streams first.

1. All streams have an equal share of the budget, which halves as they double.
2. A few *favourites* have the most cells that a picture can use, and record every label again from
   the moment that they are chosen. One in more trouble takes the place of the one in least.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_cp.native.entries import run_compiled
from stream_cp_connectors.web.cells import CELL, TRACE, add_outcomes, move_traces

MOST_CELLS, FEWEST_CELLS = 1024, 8  # of one stream; those past the budget have none


class Traces:
    """`table` has a row for each stream.

    Args:
        budget: The cells that all share.
        favourites: How many streams may have `MOST_CELLS` beside that.
    """

    def __init__(self, budget: int, favourites: int = 0) -> None:
        self._budget, self._share = budget, MOST_CELLS
        # Memory is taken up only as cells are written.
        self._cells = np.zeros(budget + favourites * MOST_CELLS, CELL)
        self._table, self._count = np.zeros(0, TRACE), 0
        self._free = list(range(budget, len(self._cells), MOST_CELLS))
        self._favourites: set[int] = set()

    @property
    def table(self) -> NDArray[Any]:
        return self._table[: self._count]

    def grow(self, count: int) -> None:
        """Have this many rows."""
        if count > len(self._table):
            self._table = np.append(self._table, np.zeros(count, TRACE))
        moved, self._count = self._count, count
        self.table["stride"][moved:] = 1
        while count * self._share > self._budget and self._share > FEWEST_CELLS:
            moved, self._share = 0, self._share // 2
        self._move_home(np.setdiff1d(np.arange(moved, count), list(self._favourites)))

    def add(self, rows: NDArray[np.int64], *batch: Any) -> None:
        """Add outcomes, as `cells.add_outcomes` takes them."""
        run_compiled(add_outcomes, self._table, self._cells, rows, *batch)

    def favour(self, row: int, trouble: Callable[[int], Any]) -> None:
        """Make a stream a favourite, unless all of them are in as much `trouble`."""
        if row in self._favourites:
            return
        if not self._free:
            if trouble(least := min(self._favourites, key=trouble)) >= trouble(row):
                return
            self._favourites.remove(least)
            self._free.append(int(self._table["first_cell"][least]))
            self._move_home(np.array([least]))
        self._favourites.add(row)
        _move(self._table, self._cells, [row], [self._free.pop()], [MOST_CELLS])
        if 2 * self._table["used"][row] < MOST_CELLS:
            self._table["stride"][row] = 1

    def cells(self, row: int, most: int = MOST_CELLS) -> NDArray[Any]:
        """A copy of a stream's cells, oldest first, thinned to at `most` so many."""
        trace = self._table[[row]]
        cells = self._cells[trace["first_cell"][0] :][: trace["used"][0]].copy()
        trace["first_cell"] = 0
        _move(trace, cells, [0], [0], [most])
        return cells[: trace["used"][0]]

    def _move_home(self, rows: NDArray[np.int64]) -> None:
        homes = rows * self._share
        _move(self._table, self._cells, rows, homes, self._share * (homes < self._budget))


def _move(table: NDArray[Any], cells: NDArray[Any], *columns: ArrayLike) -> None:
    run_compiled(move_traces, table, cells, *(np.asarray(each, np.int64) for each in columns))
