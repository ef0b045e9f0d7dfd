"""The one aggregator of results: for `Figures`, `replay`, `compare`, the metrics and the page.

A new figure is a field of `counting.TOTALS` and a line in its kernels. The owner of a `Totals`
decides only which keys share a row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.config.score import UNION
from stream_cp.engine import Results
from stream_cp.engine.outputs.tables import GIVES
from stream_cp.evaluation import counting
from stream_cp.evaluation.counting import ALARM_KINDS, TOTALS
from stream_cp.evaluation.performance import Performance
from stream_cp.evaluation.ranking import divide
from stream_cp.native.entries import run_compiled


class Totals:
    """Rows of running sums. `config` is that of the engines whose results are added.

    A `performance`, which only those who show it should pay for, is kept in step with the rows.
    """

    def __init__(
        self, config: Config, rows: int = 0, performance: Performance | None = None
    ) -> None:
        self._shape, self._performance = counting.shape_of(config), performance
        self._table, self._used = np.zeros(rows, TOTALS), rows

    @property
    def table(self) -> NDArray[Any]:
        """A record of `TOTALS` for each row."""
        return self._table[: self._used]

    def overall(self) -> dict[str, Any]:
        """Each field, summed over all rows."""
        return {field: self.table[field].sum(axis=0).tolist() for field in TOTALS.names or ()}

    def grouped(self, groups: NDArray[np.int64], count: int) -> NDArray[Any]:
        """The sums of `count` groups of rows. `groups` has each row's."""
        table = np.zeros(count, TOTALS)
        _add_rows(table, groups, self.table)
        return table

    def add_row(self) -> int:
        """Start a row at zero, and return its number."""
        if self._used == len(self._table):
            self._table = np.append(self._table, np.zeros(self._used + 1, TOTALS))
        self._used += 1
        return self._used - 1

    def keep(self, rows: Sequence[int]) -> None:
        """Drop all other rows, and number these from 0."""
        if self._performance:
            renumbered = np.full(self._used, -1)
            renumbered[rows] = np.arange(len(rows))
            self._performance.keep(renumbered)
        self._table, self._used = self._table.take(rows), len(rows)

    def add(self, results: Results, rows: NDArray[np.int64]) -> None:
        """Add a batch. `rows` has the row for each of its slots."""
        issued = results.predicted, results.inputs["slots"], results.bands[:, 0], results.size
        run_compiled(counting.add_predictions, self._table, rows, *issued, self._shape)
        self.add_outcomes(rows, results.settled, results.judged_bands[:, 0], results.judged_size)
        if self._performance:
            self._performance.add(results, rows, self._used)
        for alarm, row in zip(results.alarms, rows[results.alarm_slots].tolist(), strict=True):
            self._table["alarms"][row, ALARM_KINDS.index(alarm.kind)] += 1

    def add_outcomes(
        self,
        rows: NDArray[np.int64],
        outcomes: NDArray[Any],
        bands: NDArray[Any],
        sizes: NDArray[np.float64],
    ) -> None:
        """Add some outcomes alone, with the band and the size of the interval issued for each."""
        rules = self._shape, GIVES <= UNION
        run_compiled(counting.add_outcomes, self._table, rows, outcomes, bands, sizes, *rules)

    def bounded(self, results: Results) -> NDArray[np.bool_]:
        """Which of a batch's outcomes count as `bounded_labels`."""
        bands = results.judged_bands[:, 0]
        bounded = np.empty(len(bands), bool)
        run_compiled(counting.mark_bounded, bounded, bands, results.judged_size, self._shape)
        return bounded

    def merge(self, other: "Totals", rows: NDArray[np.int64]) -> None:
        """Add each of `other`'s rows to one of these."""
        _add_rows(self._table, rows, other.table)
        if self._performance and other._performance:
            self._performance.merge(other._performance, rows, self._used)


def _add_rows(table: NDArray[Any], rows: NDArray[np.int64], added: NDArray[Any]) -> None:
    for field in TOTALS.names or ():
        np.add.at(table[field], rows, added[field])


def error_figures(table: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """MAE, RMSE and bias for each record of `TOTALS`; NaN where no label was a number."""
    above, below, count = table["errors_above"], table["errors_below"], table["error_count"]
    return {
        "mae": divide(above + below, count),
        "rmse": np.sqrt(divide(table["squared_errors"], count)),
        "bias": divide(above - below, count),
    }


def ratio(part: float, whole: float) -> float | None:
    """A share or a mean, for JSON: None if there is nothing to take it of."""
    return float(part / whole) if whole else None
