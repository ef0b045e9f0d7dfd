"""What a replay's summary says of its input: why events were rejected, and likely slips."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Results
from stream_cp.engine.inputs.lists import read_labels
from stream_cp.fields import FIELDS
from stream_cp.tables.batch import Batch, as_cells
from stream_cp.tables.reader import numbers_of

_UNUSED_LABELS = ("early_labels", "unmatched", "repeats", "revisions", "rejected")
_MOST_REASONS = 50
_FEWEST_LABELS = 20
_PARTICULARS = re.compile(r"""(, not | is -?\d).*|'.*'|".*"|\d+""")


_ADVICE = {
    r"must be a number, not '(True|False|true|false)'": "For a classifier, set fields.probability",
    r"needs a timestamp": "Name its column with fields.timestamp",
}


def advice_on(reason: str) -> str:
    """A sentence to follow the reason for which most events were rejected, if one is known."""
    return "".join(f". {advice}" for sign, advice in _ADVICE.items() if re.search(sign, reason))


class Example(NamedTuple):
    """The first event that was rejected for some reason."""

    file: str
    line: int
    reason: str


class Rejections:
    """Counts rejected events by their code, and by their reason less the values that it quotes."""

    def __init__(self) -> None:
        self.by_code: Counter[str] = Counter()
        self._by_reason: Counter[str] = Counter()
        self._examples: dict[str, Example] = {}

    def record(self, batch: Batch, results: Results) -> None:
        """Add one batch."""
        rejections = Counter(rejection for _, rejection in results.rejected)
        first_rows = {rejection: row for row, rejection in reversed(results.rejected)}
        for rejection, count in rejections.items():
            kind = _PARTICULARS.sub("", rejection.reason)
            if kind not in self._examples and len(self._examples) >= _MOST_REASONS:
                kind = rejection.code
            self.by_code[rejection.code] += count
            self._by_reason[kind] += count
            if kind not in self._examples:
                (origin,) = batch.origins(np.array([first_rows[rejection]])).to_pylist()
                self._examples[kind] = Example(origin["file"], origin["line"], rejection.reason)

    def total(self) -> int:
        """How many events were rejected."""
        return self.by_code.total()

    def commonest(self) -> list[tuple[int, Example]]:
        """Each reason's count and first event."""
        return [(count, self._examples[kind]) for kind, count in self._by_reason.most_common()]


class LabelsFile:
    """Notices a file of labels that is of no use. The forecasts' many rows would hide that."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._read = self._unreadable = 0
        self._first_unreadable: Example | None = None
        self._examples: dict[str, str] = {}

    def record(self, batch: Batch, results: Results) -> None:
        """Add one batch."""
        if "label" in batch.columns:
            is_label = batch.columns["label"].is_valid().to_numpy(zero_copy_only=False)
            self._read += int((is_label & ~results.predicted).sum())
            self._note_example("a label", batch, is_label & ~results.predicted)
        self._note_example("a prediction", batch, results.predicted)
        if batch.refused:
            rows = np.array(sorted(batch.refused))
            origins = batch.origins(rows)
            own = np.flatnonzero(pc.equal(origins["file"], self._name))
            self._unreadable += len(own)
            if len(own) and not self._first_unreadable:
                line, reason = origins["line"][own[0]].as_py(), batch.refused[rows[own[0]]].reason
                self._first_unreadable = Example(self._name, line, reason)

    def unreadable(self) -> str | None:
        """Why, if most of its rows could not be read."""
        if not self._first_unreadable or self._unreadable <= self._read:
            return None
        file, line, reason = self._first_unreadable
        counts = f"{self._unreadable:,} of {self._unreadable + self._read:,}"
        return f"{counts} labels could not be read, the first on line {line} of {file}: {reason}"

    def unmatched(self, counters: Mapping[str, int]) -> str | None:
        """A sentence, if none of its labels found a prediction."""
        lost = sum(counters[name] for name in _UNUSED_LABELS)
        if not 0 < self._read <= lost or counters["labels"] > counters["defaulted"]:
            return None
        examples = ", and ".join(f"{what} has {how}" for what, how in self._examples.items())
        return f"none of the {self._read:,} labels in {self._name} matches a prediction: {examples}"

    def _note_example(self, what: str, batch: Batch, rows: NDArray[np.bool_]) -> None:
        if what in self._examples or not rows.any():
            return
        values = {
            name: as_cells(FIELDS[name], batch.columns[name][rows.argmax() :][:1])[0].as_py()
            for name in ("id", "key", "target_time")
            if name in batch.columns
        }
        parts = [f"{name} {str(value)!r}" for name, value in values.items() if value is not None]
        self._examples[what] = ", ".join(parts) or "no id"


class BinaryLookalike:
    """Notices a classifier's output that is being read as a forecast of a number."""

    def __init__(self) -> None:
        self._possible = True
        self._predictions = 0
        self._labels = np.zeros(2, int)  # how many were 0, and 1

    def record(self, batch: Batch) -> None:
        """Add one batch."""
        if not self._possible or not batch.size:
            return
        columns = batch.columns
        if columns.keys() & {"probability", "probabilities"}:
            self._possible = False
            return
        if "label" in columns:
            labels = read_labels(columns["label"], {})
            codes = labels.codes[np.broadcast_to(labels.given, batch.size)]
            self._labels += (codes == 0).sum(), (codes == 1).sum()
            self._possible = bool(((codes == 0) | (codes == 1)).all())
        numbers = numbers_of(columns, "prediction" if "prediction" in columns else "score")
        self._predictions += int(np.isfinite(numbers).sum())
        self._possible &= not ((numbers < 0) | (numbers > 1)).any()

    def notes(self) -> list[str]:
        """A word on `probability`, if it seems to be wanted."""
        both = self._labels.all() and self._labels.sum() >= _FEWEST_LABELS
        if not (self._possible and self._predictions and both):
            return []
        return [
            "The labels are all 0 or 1, so these look like classes, not numbers. For sets of "
            "classes, name the column with the probability of 1: --set fields.probability=NAME."
        ]
