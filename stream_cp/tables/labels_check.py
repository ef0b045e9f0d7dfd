"""Notices a table of labels that is of no use, which the forecasts' many rows would hide.

Under `join.default_label` every prediction would then get the default, with no sign of trouble.
"""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.engine import Results
from stream_cp.fields import FIELDS
from stream_cp.tables.batch import Batch, as_cells

_UNUSED = ("early_labels", "unmatched", "unsampled_labels", "repeats", "revisions", "rejected")


class LabelsCheck(msgspec.Struct):
    """Give it each batch. `name` is what messages, and `Batch.origins`, call the table."""

    name: str
    received: int = 0  # labels on rows of their own
    copies: int = 0  # those of them that another engine received too
    refused: int = 0
    first_refusal: str = ""
    examples: dict[str, str] = {}

    def record(self, batch: Batch, results: Results) -> None:
        """Add one batch."""
        if "label" in batch.columns:
            is_label = batch.columns["label"].is_valid().to_numpy(zero_copy_only=False)
            self.received += int((is_label & ~results.predicted).sum())
            self._note_example("a label", batch, is_label & ~results.predicted)
        self._note_example("a prediction", batch, results.predicted)
        if batch.refused:
            rows = np.array(sorted(batch.refused))
            origins = batch.origins(rows)
            if len(own := np.flatnonzero(pc.equal(origins["file"], self.name))):
                line, reason = origins["line"][own[0]].as_py(), batch.refused[rows[own[0]]].reason
                self.record_refused(len(own), f"the first on line {line} of {self.name}: {reason}")

    def record_refused(self, count: int, example: str) -> None:
        """Add rows that could not be read. `example` ends the sentence about them."""
        self.refused += count
        self.first_refusal = self.first_refusal or example

    def merge(self, other: "LabelsCheck") -> None:
        """Add what another engine received of the same table."""
        self.received += other.received
        self.copies += other.copies
        self.record_refused(other.refused, other.first_refusal)
        self.examples = other.examples | self.examples

    def fault(self, counters: Mapping[str, int]) -> str | None:
        """Why the labels of a whole history are of no use, or None."""
        return self.unreadable() or self.unmatched(counters)

    def unreadable(self) -> str | None:
        """Why, if most of its rows could not be read."""
        read = self.received - self.copies
        if self.refused <= read:
            return None
        counts = f"{self.refused:,} of {self.refused + read:,}"
        return f"{counts} labels could not be read, {self.first_refusal}"

    def unmatched(self, counters: Mapping[str, int]) -> str | None:
        """A sentence, if none of its labels found a prediction."""
        unused = sum(counters[name] for name in _UNUSED)
        if not 0 < self.received <= unused or counters["labels"] > counters["defaulted"]:
            return None
        if not counters["early_labels"] + counters["unmatched"]:  # only predictions were lost
            return None
        examples = ", and ".join(f"{what} has {how}" for what, how in sorted(self.examples.items()))
        labels = f"{self.received - self.copies:,} labels in {self.name}"
        return f"none of the {labels} matches a prediction: {examples}"

    def _note_example(self, what: str, batch: Batch, rows: NDArray[np.bool_]) -> None:
        if what in self.examples or not rows.any():
            return
        values = {
            name: as_cells(FIELDS[name], batch.columns[name][rows.argmax() :][:1])[0].as_py()
            for name in ("id", "key", "target_time")
            if name in batch.columns
        }
        parts = [f"{name} {str(value)!r}" for name, value in values.items() if value is not None]
        self.examples[what] = ", ".join(parts) or "no id"
