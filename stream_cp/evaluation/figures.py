"""The figures of each key, version, group and class, for Python callers and for `replay`."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Name, Results
from stream_cp.evaluation.classes import ClassFigures
from stream_cp.evaluation.performance import Performance
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp.evaluation.totals import Totals, error_figures, ratio
from stream_cp.evaluation.versions import Versions

Entry = dict[str, Any]

_COUNTS = ("predictions", "unbounded", "labels", "covered", "bounded_labels")


class Figures:
    """Adds up results, in constant memory for each key, version, group and horizon.

    Args:
        config: That of the monitor whose results are recorded: `monitor.config`.

    >>> from stream_cp import Monitor
    >>> monitor = Monitor(coverage=0.5, calibrator={"method": "window"})
    >>> figures = Figures(monitor.config)
    >>> figures.record(monitor.process([0, 0, 0, 0], [1, 1, 2, 0], keys=["a", "b", "a", "b"]))
    >>> [(each["key"], each["coverage"], each["performance"]["mae"]) for each in figures.by_key()]
    [('a', 0.5, 1.5), ('b', 1.0, 0.5)]
    """

    def __init__(self, config: Config) -> None:
        self._config, self.performance, self._versions = config, Performance(config), Versions()
        self.totals = Totals(config, performance=self.performance)
        self.rows: dict[Name, int] = {}  # of `totals`
        self._slots = SlotMap(self._row_of)

    def record(self, results: Results) -> None:
        """Add what one call of `Monitor.process` gave."""
        self.totals.add(results, self._slots.rows_for(results))
        self._versions.add(results)
        for slots in (self._slots, self._versions.slots):
            slots.keep_only([results.names])

    def merge(self, other: "Figures") -> None:
        """Add all that `other` has recorded, as for another replica. Estimates stay this one's."""
        rows = np.array([self._row_of(name) for name in other.rows], np.int64)
        self.totals.merge(other.totals, rows)
        self._versions.merge(other._versions)

    def summary(self, waiting: Container[Name] | None = None) -> Entry:
        """Everything, ready for JSON. `waiting` is as for `estimates`."""
        return self.overall() | {
            "by_version": self.by("model_version"),
            "by_group": self.by("group"),
            "by_key": self.by_key(waiting),
            "comparisons": self.comparisons(),
            "notes": self.notes(),
        }

    def overall(self) -> Entry:
        """The figures of all keys together."""
        return {"by_class": {}} | self._entries(np.zeros(len(self.rows), np.int64), 1)[0]

    def by(self, field: str) -> list[Entry]:
        """An entry for each `key`, `model_version`, `group` or `horizon`, over all the rest."""
        numbers: dict[str | None, int] = {}
        groups = [numbers.setdefault(getattr(name, field), len(numbers)) for name in self.rows]
        if set(numbers) <= {None}:
            return []
        entries = zip(numbers, self._entries(np.array(groups), len(numbers)), strict=True)
        return [{field: value} | entry for value, entry in entries if value is not None]

    def by_key(self, waiting: Container[Name] | None = None) -> list[Entry]:
        """An entry for each key, version, group and horizon. `waiting` is as for `estimates`."""
        entries = self._entries(np.arange(len(self.rows)), len(self.rows))
        for name, estimates in self.estimates(waiting).items():
            entries[self.rows[name]]["estimates"] = estimates
        return [name_fields(name) | entry for name, entry in zip(self.rows, entries, strict=True)]

    def estimates(self, waiting: Container[Name] | None = None) -> dict[Name, Entry]:
        """The figures that each key's latest predictions are likely to have, with their bounds.

        Given the names whose predictions are `waiting` for labels, only those are estimated.
        """
        names = list(self.rows)
        found: dict[Name, Entry] = {}
        wanted = np.array([waiting is None or name in waiting for name in names], bool)
        for rows, counts, figures in self.performance.estimates(wanted):
            entries: list[Entry] = [{"predictions": int(count)} for count in counts.tolist()]
            for figure, columns in figures.items():
                for entry, each in zip(entries, _known(columns), strict=True):
                    if "estimate" in each:
                        entry[figure] = each | {"checks": int(each["checks"])}
            found.update(zip(map(names.__getitem__, rows.tolist()), entries, strict=True))
        return found

    def comparisons(self) -> list[Entry]:
        """Champion and challenger: a verdict on each two versions that predicted the same ids."""
        return self._versions.summary()

    def notes(self) -> list[str]:
        """Why the figures may mislead, in sentences."""
        if not (only := self.performance.only_class()):
            return []
        advice = "If no label means the other class, set join.matures and join.default_label."
        if self._config.join.default_label is not None:
            advice = "Check that the labels of the other classes reach their predictions."
        return [
            f"Only one class has been labelled: all {only[1]:,} labels are {only[0]}, so the "
            f"figures say nothing of the others. {advice}"
        ]

    def _entries(self, groups: NDArray[np.int64], count: int) -> list[Entry]:
        table = self.totals.grouped(groups, count)
        columns = {name: table[name].tolist() for name in _COUNTS}
        columns["alarms"] = table["alarms"].sum(axis=1).tolist()
        columns["coverage"] = list(map(ratio, columns["covered"], columns["labels"]))
        bounded = table["bounded_covered"].tolist(), columns["bounded_labels"]
        columns["bounded_coverage"] = list(map(ratio, *bounded))
        classes = self.performance.classes
        of_classes = classes.figures(groups, count) if classes else None
        figures = error_figures(table) | (of_classes.by_group if of_classes else {})
        entries = _records(columns | {"performance": _known(figures)})
        if of_classes:
            _add_classes(entries, of_classes)
        return entries

    def _row_of(self, name: Name) -> int:
        if name not in self.rows:
            self.rows[name] = self.totals.add_row()
        return self.rows[name]


def name_fields(name: Name) -> Entry:
    """A key, and those of its version, group and horizon that it has."""
    return {field: part for field, part in zip(Name._fields, name, strict=True) if part is not None}


def _add_classes(entries: list[Entry], figures: ClassFigures) -> None:
    counts = figures.classes[
        ["owner", "labels", "covered", "bounded_labels", "bounded_covered"]
    ].tolist()
    classes = zip(figures.names, counts, _known(figures.by_class), strict=True)
    for name, (owner, labels, covered, bounded, bounded_covered), performance in sorted(
        classes, key=lambda each: each[0]
    ):
        if labels:
            entries[owner].setdefault("by_class", {})[name] = {
                "labels": labels,
                "covered": covered,
                "coverage": covered / labels,
                "bounded_labels": bounded,
                "bounded_covered": bounded_covered,
                "bounded_coverage": ratio(bounded_covered, bounded),
                "performance": performance,
            }


def _records(columns: Mapping[str, Sequence[Any]]) -> list[Entry]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _known(columns: Mapping[str, NDArray[Any]]) -> list[Entry]:
    """A record for each row, without the figures that it lacks."""
    records = _records({name: column.tolist() for name, column in columns.items()})
    return [{name: x for name, x in each.items() if math.isfinite(x)} for each in records]
