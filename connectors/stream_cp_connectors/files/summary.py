"""What a replay found, gathered batch by batch in constant memory."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Engine, Name, Results
from stream_cp.engine.open_incidents import open_incidents
from stream_cp.evaluation import Evaluation, Figures
from stream_cp.evaluation.totals import ratio
from stream_cp.tables.batch import Batch
from stream_cp.tables.delay_check import Assumption
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp_connectors.files.remarks import BinaryLookalike, Rejections, advice_on
from stream_cp_connectors.triage.incidents import Incidents, scope_of, subject_of

_MAX_MARKS = 2048
_HOPELESS_EVENTS = 100_000


class Summary:
    """The counts of one replay, and enough detail to say where things went wrong."""

    def __init__(
        self, source: str, engine: Engine, evaluation: Evaluation | None, for_people: bool
    ) -> None:
        self.source, self.engine = source, engine
        self.events = 0
        self.incidents = Incidents()
        self.rejections = Rejections()
        self.notes: list[str] = []
        self.assumption: Assumption | None = None
        self.labels_file: LabelsCheck | None = None
        self.whole_history = True  # or else other runs have the predictions of some labels
        self._lookalike = BinaryLookalike()
        self._counts: Counter[str] = Counter()
        self.folder: Path | None = None
        self.report: Path | None = None
        self.table: Path | None = None
        self.state: Path | None = None
        self.sets = False  # of classes, rather than intervals
        self.figures = Figures(engine.config)
        self._evaluation = evaluation
        self._for_people = for_people
        self._labels = self._covered = 0
        # How many labels were covered by each multiple of `_spacing` labels.
        self._marks, self._spacing = np.zeros(1, np.int64), 1

    def record(self, batch: Batch, results: Results) -> None:
        """Add one batch."""
        self.events += batch.size
        self.sets |= not batch.columns.keys().isdisjoint(("probabilities", "probability"))
        self.incidents.record(results)
        self.figures.record(results)
        self.rejections.record(batch, results)
        self._lookalike.record(batch)
        if self.labels_file:
            self.labels_file.record(batch, results)
        self._counts.update(results.counts)
        if self._evaluation:
            self._evaluation.record(results)
        if self._for_people:
            self._extend_timeline(results)

    def _extend_timeline(self, results: Results) -> None:
        bounded = self.figures.totals.bounded(results)
        totals = self._covered + results.judged_bands["covered"][bounded, 0].cumsum()
        first = self._spacing - 1 - self._labels % self._spacing
        self._marks = np.append(self._marks, totals[first :: self._spacing])
        self._labels += len(totals)
        self._covered = int(totals[-1]) if len(totals) else self._covered
        while len(self._marks) > _MAX_MARKS:
            self._marks, self._spacing = self._marks[::2], 2 * self._spacing

    def timeline(self, stretches: int) -> tuple[NDArray[np.float64], int]:
        """The coverage of that many equal stretches of bounded intervals, and the length of one."""
        edges = np.linspace(0, len(self._marks) - 1, stretches + 1).round().astype(int)
        lengths = np.diff(edges) * self._spacing
        return np.diff(self._marks[edges]) / lengths, int(lengths.mean())

    def evaluate(self) -> dict[str, Any] | None:
        """PIT, CRPS and the like, if they were asked for."""
        return self._evaluation.summary() if self._evaluation else None

    def waiting(self) -> set[Name]:
        """The keys with predictions that have no label yet."""
        keys = self.engine.keys()
        return {keys["names"][slot] for slot in np.flatnonzero(keys["pending"])}

    def open_from_earlier_runs(self) -> list[str]:
        """The pools, segments and keys whose incident stays open, with no alarm in this run."""
        if self.whole_history:
            return []
        told = [each for each in self.incidents.ranked() if each.is_open]
        shared = {scope_of(each.first) for each in told if each.is_shared}
        scopes = map(scope_of, open_incidents(self.engine))
        subjects = [subject_of(scope) for scope in scopes if scope not in shared]
        table, named = self.engine.keys(), {key for each in told for key in each.keys}
        keys = (table["names"][at].key for at in np.flatnonzero(table["live"] & table["incident"]))
        return list(dict.fromkeys([*subjects, *(key for key in keys if key not in named)]))

    @property
    def failed(self) -> bool:
        """Whether the results would mislead. `failure` says why."""
        no_prediction = not self.engine.counters()["predictions"]
        return self._mostly_rejected or no_prediction or bool(self._labels_fault())

    def _labels_fault(self) -> str | None:
        if not self.labels_file:
            return None
        if self.whole_history:
            return self.labels_file.fault(self.counters())
        return self.labels_file.unreadable()

    @property
    def _mostly_rejected(self) -> bool:
        return 2 * self.rejections.total() > self.events

    def counters(self) -> dict[str, int]:
        """The totals of this run alone, and how much is waiting at its end."""
        return self.engine.counters() | dict(self._counts)

    def remarks(self) -> list[str]:
        """What was assumed, left out or perhaps misread, in sentences."""
        found = self._lookalike.notes() + self.figures.notes()
        if self.labels_file and (unmatched := self.labels_file.unmatched(self.counters())):
            found += [f"{unmatched[0].upper()}{unmatched[1:]}."] * (not self.whole_history)
        return self.notes + found + [str(self.assumption)] * bool(self.assumption)

    @property
    def hopeless(self) -> bool:
        """Whether so many events have come, all rejected, that reading on would waste time."""
        return self.rejections.total() == self.events >= _HOPELESS_EVENTS

    def failure(self) -> str:
        """Why the replay failed."""
        if not self._mostly_rejected:
            if self.engine.counters()["predictions"]:
                return str(self._labels_fault())
            advice = "Name the model's output under [fields], such as fields.probability"
            return f"none of the {self.events:,} events of {self.source} has a prediction. {advice}"
        file, line, reason = self.rejections.commonest()[0][1]
        return (
            f"{self.rejections.total():,} of {self.events:,} events were rejected, "
            f"most for the same reason as line {line} of {file}: {reason}{advice_on(reason)}"
        )

    def as_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        counters = self.counters()
        still_open = [each.subject for each in self.incidents.ranked() if each.is_open]
        return {
            "events": self.events,
            **self.figures.summary(self.waiting()),
            **counters,
            "coverage": ratio(counters["covered"], counters["labels"]),
            "target": self.engine.config.coverage,
            "open_incidents": still_open + self.open_from_earlier_runs(),
            "rejected_by_code": dict(self.rejections.by_code),
            "notes": self.remarks(),
            "assumption": self.assumption and self.assumption._asdict(),
            "evaluation": self.evaluate(),
        }
