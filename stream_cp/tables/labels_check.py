"""Notices a table of labels that is of no use, which the forecasts' many rows would hide.

Under `join.default_label` every prediction would then get the default, with no sign of trouble.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Results
from stream_cp.fields import FIELDS
from stream_cp.tables.batch import Batch, as_cells

_UNUSED_LABELS = ("early_labels", "unmatched", "repeats", "revisions", "rejected")


class LabelsCheck:
    """Give it each batch. `name` is what messages, and `Batch.origins`, call the table."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._read = self._unreadable = 0
        self._first_unreadable = ""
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
                self._first_unreadable = f"line {line} of {self._name}: {reason}"

    def fault(self, counters: Mapping[str, int]) -> str | None:
        """Why the labels of a whole history are of no use, or None."""
        return self.unreadable() or self.unmatched(counters)

    def unreadable(self) -> str | None:
        """Why, if most of its rows could not be read."""
        if self._unreadable <= self._read:
            return None
        counts = f"{self._unreadable:,} of {self._unreadable + self._read:,}"
        return f"{counts} labels could not be read, the first on {self._first_unreadable}"

    def unmatched(self, counters: Mapping[str, int]) -> str | None:
        """A sentence, if none of its labels found a prediction."""
        lost = sum(counters[name] for name in _UNUSED_LABELS)
        if not 0 < self._read <= lost or counters["labels"] > counters["defaulted"]:
            return None
        if not counters["early_labels"] + counters["unmatched"]:  # only predictions were lost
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
