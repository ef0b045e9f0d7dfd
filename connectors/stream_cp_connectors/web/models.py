"""What the library's aggregator knows of the model, as the page draws it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_cp.engine import Name
from stream_cp.evaluation.performance import Performance
from stream_cp.evaluation.totals import ratio
from stream_cp_connectors.triage.series import Counts, judge
from stream_cp_connectors.web.pictures import View

CLASSES_SHOWN = 24
ESTIMATED = ("auc", "accuracy")  # those that the `performance` alarm watches


class ModelFigures(NamedTuple):
    """A `Performance` with so many `rows`, perhaps not for every stream; and versions compared."""

    performance: Performance
    rows: int
    row_of: Callable[[Name], int | None]
    comparisons: list[dict[str, Any]]

    def classifier(self, target: float, names: Iterable[Name] | None = None) -> View | None:
        """Set sizes and the classes, worst first, of some streams or of all. None for numbers."""
        if (sizes := self.performance.set_sizes.table(self.rows)) is None:
            return None
        wanted = np.full(self.rows, names is None)
        wanted[[row for row in map(self.row_of, names or ()) if row is not None]] = True
        if not (sizes := sizes[wanted].sum(axis=0)).any():
            return None
        classes = self.performance.classes.counts(wanted)
        views = [_class(*each, target, len(classes)) for each in classes.items()]
        views = sorted(
            (each for each in views if each["labels"]), key=lambda each: each["coverage"]
        )
        return {
            "sizes": sizes.tolist(),
            "classes": views[:CLASSES_SHOWN],
            "accuracy": ratio(
                *(sum(each[field] for each in classes.values()) for field in ("correct", "labels"))
            ),
            "class_count": len(views),
        }

    def estimates(self, name: Name) -> View:
        """By figure: what was estimated and then realised, and the estimate that stands now."""
        if (row := self.row_of(name)) is None or self.performance.set_sizes.table(0) is None:
            return {}
        views = {
            figure: {
                "checks": self.performance.checks.past(row, figure).round(4).tolist(),
                "latest": [float(columns[each][0]) for each in ("estimate", "lower", "upper")],
                "predictions": int(predictions[0]),
            }
            for _, predictions, figures in self.performance.estimates(np.arange(self.rows) == row)
            for figure, columns in figures.items()
            if figure in ESTIMATED and np.isfinite(columns["estimate"][0])
        }
        return {figure: views[figure] for figure in ESTIMATED if figure in views}


def _class(name: str, totals: np.void, target: float, tests: int) -> View:
    counts = Counts(*(int(totals[field]) for field in Counts._fields))
    return {
        "name": name,
        "status": int(judge(counts, target, tests)),
        "labels": counts.bounded_labels,
        "coverage": ratio(counts.bounded_covered, counts.bounded_labels),
        "recall": ratio(totals["correct"], counts.labels),
    }
