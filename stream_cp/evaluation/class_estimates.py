"""A classifier's figures as its recalibrated probabilities imply them, before labels come.

Each row sums its predictions in bins of the stated probability: the latest chunk of them, and the
chunk before. Labels are summed in a third chunk, beside the probabilities as they were recalibrated
at the time of the prediction. When that is full, it checks the estimate that they gave.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Results
from stream_cp.evaluation.checks import Checks, Estimate
from stream_cp.evaluation.probabilities import surprisal
from stream_cp.evaluation.ranking import Ranking, divide
from stream_cp.native.entries import run_compiled
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.performance.bins import bin_of

BINS, DETAIL = 256, 3
_CELL = record(count=np.float32, stated=np.float32, expected=np.float32, happened=np.float32)
# The threshold cuts one bin in two, so there is one more.
_CHUNK = record(row=np.int64, count=np.int64, binary=np.int64, cells=(_CELL, BINS + 1))
_CHUNKS = record(latest=_CHUNK, earlier=_CHUNK, labelled=_CHUNK)
_CHECKED_AT_ONCE = 64


class ClassEstimates:
    """Only rows that meet a classifier take memory: 12 KB each."""

    def __init__(self, config: Config, checks: Checks) -> None:
        self._settings, self._checks = config.performance, checks
        self._chunks, self._used = np.zeros(0, _CHUNKS), 0
        self._places = np.zeros(0, np.int64)  # of each row in `_chunks`, or -1

    def add(self, results: Results, rows: NDArray[np.int64]) -> None:
        """Add a batch. `rows` has the row for each of its slots."""
        reports, done = results.class_reports, 0
        if not len(reports):
            return
        active = np.bincount(reports["slot"], minlength=len(rows)) > 0
        places = np.zeros(len(rows), np.int64)
        places[active] = self._places_of(rows[active])
        rules = self._settings.chunk, float(self._settings.threshold)
        while done < len(reports):
            full = np.zeros(min(_CHECKED_AT_ONCE, len(reports)), _CHUNK)
            done, count = run_compiled(_add, self._chunks, places, reports, full, *rules, done)
            if count:
                full = full[:count]
                estimates = self._figures(full, "expected")
                realised = {
                    name: each.value for name, each in self._figures(full, "happened").items()
                }
                self._checks.add(full["row"], estimates, realised)

    def keep(self, renumbered: NDArray[np.int64]) -> None:
        """Give each row its new number, or drop it where that is -1."""
        rows = renumbered[self._chunks["labelled"]["row"][: self._used]]
        self._chunks, rows = self._chunks[: self._used][rows >= 0], rows[rows >= 0]
        self._chunks["labelled"]["row"], self._used = rows, len(rows)
        self._places = np.full(len(renumbered), -1)
        self._places[rows] = np.arange(len(rows))

    def latest(self, wanted: NDArray[np.bool_]) -> tuple[NDArray[Any], Any, dict[str, Estimate]]:
        """Those of the `wanted` rows that have estimates, on how many predictions, and which."""
        rows = np.flatnonzero(wanted[: len(self._places)] & (self._places[: len(wanted)] >= 0))
        if not len(rows):  # so that forecasts of numbers compile nothing here
            return rows, np.zeros(0), {}
        chunks = self._chunks.take(self._places[rows])
        latest, earlier = chunks["latest"], chunks["earlier"]
        short = 2 * latest["count"] < self._settings.chunk
        for field in ("count", "binary"):
            latest[field][short] += earlier[field][short]
        for field in _CELL.names or ():
            latest["cells"][field][short] += earlier["cells"][field][short]
        return rows, latest["count"], self._figures(latest, "expected")

    def _places_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        if rows.max() >= len(self._places):
            self._places = np.append(self._places, np.full(rows.max() + 1, -1))
        new = np.unique(rows[self._places[rows] < 0])
        places = self._places[new] = self._used + np.arange(len(new))
        self._used += len(new)
        if self._used > len(self._chunks):
            larger = np.zeros(2 * self._used, _CHUNKS)
            larger[: len(self._chunks)].view(np.uint8)[:] = self._chunks.view(np.uint8)
            self._chunks = larger
        self._chunks["labelled"]["row"][places] = new
        return self._places[rows]

    def _figures(self, chunks: NDArray[Any], positives: str) -> dict[str, Estimate]:
        """Each chunk's figures, if the field `positives` of its cells counts the events."""
        chunk, bin = np.nonzero(chunks["cells"]["count"])
        cells = chunks["cells"][chunk, bin]
        count = cells["count"].astype(float)
        happened = np.minimum(cells[positives], count)
        stated = np.minimum(cells["stated"] / count, 1.0)
        ranking = Ranking(chunk, len(chunks), happened, count - happened)
        total, binary = ranking.total, chunks["binary"] == chunks["count"]
        flagged = (bin > _bin_of_threshold(self._settings.threshold)) | ~binary[chunk]
        variance = happened * (1 - happened / count)

        def estimate(value: Any, influence: Any, applies: Any = binary) -> Estimate:
            error = np.sqrt(total(variance * influence**2))
            return Estimate(np.where(applies, value, np.nan), error)

        def mean(if_so: Any, if_not: Any, among: Any = 1.0, applies: Any = binary) -> Estimate:
            labels = total(count * among)
            value = divide(total(among * (happened * if_so + (count - happened) * if_not)), labels)
            return estimate(value, among * divide(if_so - if_not, labels[chunk]), applies)

        recall = divide(total(happened * flagged), total(happened))
        return {
            "accuracy": mean(1.0 * flagged, 1.0 - flagged, applies=True),
            "auc": estimate(ranking.auc, ranking.auc_influence()),
            "average_precision": estimate(
                ranking.average_precision, ranking.average_precision_influence()
            ),
            "precision": mean(1.0, 0.0, among=flagged),
            "recall": estimate(recall, divide(flagged - recall[chunk], total(happened)[chunk])),
            "log_loss": mean(surprisal(stated), surprisal(1 - stated)),
            "brier": mean((1 - stated) ** 2, stated**2),
        }


def _bin_of_threshold(threshold: float) -> int:
    return run_compiled(_bin, float(threshold))


def _bin(chance: float) -> int:
    return bin_of(chance, BINS, DETAIL)


def _add(
    chunks: NDArray[Any],
    places: NDArray[np.int64],
    reports: NDArray[Any],
    full: NDArray[Any],
    length: int,
    threshold: float,
    start: int,
) -> tuple[int, int]:
    """Add reports until `full` has no room for chunks of labels. Returns how far both got."""
    filled = 0
    for at in range(start, len(reports)):
        report = reports[at]
        own = chunks[places[report.slot]]
        if report.outcome < 0:
            if own.latest.count == length:
                _move(own.latest, own.earlier)
            _count(own.latest, report, threshold)
        elif report.recalibrated > 0:  # a prediction from an earlier release has none
            _count(own.labelled, report, threshold)
            if own.labelled.count == length:
                _move(own.labelled, full[filled])
                filled += 1
                if filled == len(full):
                    return at + 1, filled
    return len(reports), filled


@kernel
def _count(chunk: Record, report: Record, threshold: float) -> None:
    cell = chunk.cells[bin_of(report.chance, BINS, DETAIL) + (report.chance >= threshold)]
    chunk.count += 1
    chunk.binary += report.binary
    cell.count += 1
    cell.stated += report.chance
    cell.expected += report.recalibrated
    cell.happened += report.happened


@kernel
def _move(source: Record, target: Record) -> None:
    target.row, target.count, target.binary = source.row, source.count, source.binary
    source.count = source.binary = 0
    for at in range(BINS + 1):
        cell = source.cells[at]
        target.cells[at] = cell
        cell.count = cell.stated = cell.expected = cell.happened = 0
