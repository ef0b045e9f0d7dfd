"""What a replay's summary says of its input: why events were rejected, and likely slips."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_cp.engine import Results
from stream_cp.engine.inputs.lists import read_labels
from stream_cp.tables.batch import Batch
from stream_cp.tables.reader import numbers_of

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
