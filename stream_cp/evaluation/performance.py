"""The part of a `Totals` that is no plain sum: classes, and estimates before labels come."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Results
from stream_cp.evaluation.checks import Checks
from stream_cp.evaluation.class_estimates import ClassEstimates
from stream_cp.evaluation.classes import ClassTotals
from stream_cp.evaluation.number_estimates import NumberEstimates
from stream_cp.evaluation.set_sizes import SetSizes
from stream_cp.quantile import Floats

FEWEST_ESTIMATED = 30  # predictions
_FEWEST_OF_ONE_CLASS = 10  # labels, before the lack of the others matters


class Estimates(NamedTuple):
    """For some rows, how many predictions were estimated, and each figure's `Checks.columns`."""

    rows: NDArray[Any]
    predictions: NDArray[Any]
    figures: dict[str, dict[str, Floats]]


class Performance:
    """Its rows are those of the `Totals` that owns it."""

    def __init__(self, config: Config) -> None:
        self.classes, self.set_sizes, self.checks = ClassTotals(config), SetSizes(), Checks()
        self._of_classes = ClassEstimates(config, self.checks)
        self._of_numbers = NumberEstimates(config, self.checks)

    def add(self, results: Results, rows: NDArray[np.int64], count: int) -> None:
        """Add a batch. `rows` has the row for each of its slots, of `count` in all."""
        self.classes.add(results, rows)
        self.set_sizes.add(results, rows, count)
        self._of_classes.add(results, rows)
        if results.predicted.sum() + len(results.settled) > len(results.class_reports):
            self._of_numbers.add(results, rows, count)

    def keep(self, renumbered: NDArray[np.int64]) -> None:
        """Give each row its new number, or drop it where that is -1."""
        for part in (self.classes, self.set_sizes, self._of_classes, self._of_numbers, self.checks):
            part.keep(renumbered)

    def merge(self, other: "Performance", rows: NDArray[np.int64], count: int) -> None:
        """Add the counts of each of `other`'s rows to one of these, of which there are `count`."""
        self.classes.merge(other.classes, rows, count)
        self.set_sizes.merge(other.set_sizes, rows, count)

    def only_class(self) -> tuple[str, int] | None:
        """If there are some labels, and all of one class, its name and their number."""
        only = self.classes.only_class()
        return only if only and only[1] >= _FEWEST_OF_ONE_CLASS else None

    def estimates(self, wanted: NDArray[np.bool_]) -> list[Estimates]:
        """Of the latest predictions of the `wanted` rows: for classifiers, and for numbers."""
        found = []
        for estimator in (self._of_classes, self._of_numbers):
            if estimator is self._of_classes and self.only_class():
                continue  # probabilities that were recalibrated on one class estimate nonsense
            rows, counts, figures = estimator.latest(wanted)
            if (enough := counts >= FEWEST_ESTIMATED).any():
                columns = {
                    name: self.checks.columns(name, each.where(enough), rows[enough])
                    for name, each in figures.items()
                }
                found.append(Estimates(rows[enough], counts[enough], columns))
        return found
