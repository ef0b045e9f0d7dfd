"""The evaluation of a whole run of the engine, in constant memory."""

from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.config.distribution import WIDTH_CONFIDENCES
from stream_cp.evaluation.pit import PitCounts
from stream_cp.evaluation.probabilities import RARE_EVENT_EDGES, ReliabilityCounts, surprisal
from stream_cp.evaluation.sharpness import WidthCounts

if TYPE_CHECKING:
    from stream_cp.engine import Results


def evaluated(config: Config) -> Config:
    """`config`, also keeping what `Evaluation` reads. The records stay as they were."""
    return replace(config, distribution=replace(config.distribution, evaluate=True))


class Evaluation:
    """Sums up the results of an engine whose config has `distribution.evaluate`.

    >>> from stream_cp import Monitor
    >>> monitor, evaluation = Monitor(distribution={"evaluate": True}), Evaluation()
    >>> evaluation.record(monitor.process(predictions=[0, 0, 0], labels=[0, 2, 1]))
    >>> evaluation.summary()["distribution"]["crps"]
    1.25
    """

    def __init__(self) -> None:
        self._sizes, self._pits = WidthCounts(), PitCounts()
        # By whether the classifier is binary.
        self._reliability = {True: ReliabilityCounts(RARE_EVENT_EDGES), False: ReliabilityCounts()}
        self._widths = [WidthCounts() for _ in WIDTH_CONFIDENCES]
        self._numbers = np.zeros(2)  # labels, CRPS
        self._classes = np.zeros(3)  # labels, Brier loss, log loss

    def record(self, results: "Results") -> None:
        sizes = results.size  # NaN where there is no set, or only a threshold
        if len(results.class_reports):  # a set issued before calibration counts as unbounded
            sizes = np.where(results.bands["uncalibrated"][:, 0], np.inf, sizes)
        self._sizes.add(_where(~np.isnan(sizes), sizes))
        announced = results.announced("distribution")
        widths = _where(announced["tau"] > 0, announced["widths"])
        for counts, column in zip(self._widths, widths.T, strict=True):
            counts.add(column)

        numbers = results.judged("distribution")
        if (known := numbers["known"]).any():
            self._pits.add(_where(known, numbers["pit"]))
            self._numbers += known.sum(), numbers["crps"].sum()
        if len(classes := results.labelled_class_reports):
            for binary, table in self._reliability.items():
                if len(own := _where(classes["binary"] == binary, classes)):
                    table.add(own["chance"], own["happened"])
            log_loss = surprisal(classes["label_chance"]).sum()
            self._classes += len(classes), classes["brier"].sum(), log_loss

    def merge(self, other: "Evaluation") -> None:
        self._sizes.merge(other._sizes)
        self._pits.merge(other._pits)
        for binary, counts in self._reliability.items():
            counts.merge(other._reliability[binary])
        for mine, theirs in zip(self._widths, other._widths, strict=True):
            mine.merge(theirs)
        self._numbers += other._numbers
        self._classes += other._classes

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON. A section with no labels is left out."""
        summary: dict[str, Any] = {"size": self._sizes.summary()}
        labels, crps = self._numbers.tolist()
        if labels:
            boxes = zip(WIDTH_CONFIDENCES, self._widths, strict=True)
            summary["distribution"] = {
                "labels": int(labels),
                "crps": crps / labels,
                **self._pits.summary(),
                "widths": [{"confidence": level, **box.summary()} for level, box in boxes],
            }
        labels, brier, log_loss = self._classes.tolist()
        if labels:
            binary = max(self._reliability, key=lambda each: self._reliability[each].sums[0].sum())
            summary["probabilities"] = {
                "labels": int(labels),
                "brier": brier / labels,
                "log_loss": log_loss / labels,
                "reliability": self._reliability[binary].summary(),
                "reliability_of": "positive" if binary else "likeliest",
            }
        return summary


def _where(rows: NDArray[np.bool_], values: NDArray[Any]) -> NDArray[Any]:
    return values if rows.all() else values[rows]
