"""A classifier's ordinary figures, for each class of each row of a `Totals`."""

import copy
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Results
from stream_cp.evaluation import class_counting
from stream_cp.evaluation.class_counting import CLASS_TOTALS, USED
from stream_cp.evaluation.ranking import Ranking, divide
from stream_cp.evaluation.sketches import BUCKET, MOST_BUCKETS, coarsened, hash_table, summed
from stream_cp.native.entries import run_compiled
from stream_cp.native.records import record
from stream_cp.quantile import Floats
from stream_cp.scores.codes import class_code
from stream_cp.values.scalars import class_name

_INDEX = record(owner=np.int64, key=np.int64, number=np.int64)
_SPARE_CLASSES, _FEWEST_BUCKETS = 64, 8192
_KEY_OF_ZERO = -int(np.float64(0.5).view(np.int64))


class Sums(NamedTuple):
    """Classes; their sketches' buckets, owned by their positions; the bits each has cleared."""

    classes: NDArray[Any]
    buckets: NDArray[Any]
    cleared: NDArray[np.int64]

    def regrouped(self, groups: NDArray[np.int64]) -> "Sums":
        """Add up the classes of each group of rows, and sort. Group -1 is dropped."""
        classes = self.classes.copy()
        classes["owner"] = groups[classes["owner"]]
        kept = classes["owner"] >= 0
        targets = np.full(len(kept), -1)
        classes, targets[kept] = summed(classes[kept])
        cleared = np.zeros(len(classes), np.int64)
        np.maximum.at(cleared, targets[kept], self.cleared[kept])
        buckets = self.buckets.compress(kept[self.buckets["owner"]])
        buckets["owner"] = targets[buckets["owner"]]
        return Sums(classes, coarsened(buckets, cleared), cleared)


class ClassFigures(NamedTuple):
    """Columns of figures, in which NaN is none."""

    classes: NDArray[Any]  # `CLASS_TOTALS`, owned by groups and in their order
    names: list[str]
    by_class: dict[str, Floats]
    by_group: dict[str, Floats]


class ClassTotals:
    """Counts, losses and a sketch of scores for each class that a row has met."""

    def __init__(self, config: Config) -> None:
        self._positive = class_code(config.score.binary_classes[1])
        self._names: dict[float, str] = {}
        self._used = np.zeros(1, USED)
        self._classes, self._cleared = np.zeros(0, CLASS_TOTALS), np.zeros(0, np.int64)
        self._buckets, self._index = np.zeros(0, BUCKET), np.zeros(0, _INDEX)

    def __bool__(self) -> bool:
        return bool(self._used["classes"][0])

    def add(self, results: Results, rows: NDArray[np.int64]) -> None:
        """Add a batch. `rows` has the row for each of its slots."""
        reports, chances = results.class_reports, results.outputs["chances"]
        self._learn_names(results)
        batch, done = (rows, reports, chances, results.judged_bands[:, 0], self._positive), 0
        while done < len(reports):
            tables = self._classes, self._index, self._buckets, self._cleared, self._used
            done = run_compiled(class_counting.add_outcomes, *tables, *batch, done)
            if done < len(reports):
                self._make_room()

    def copy(self) -> "ClassTotals":
        """One to take `figures` from, while this one goes on."""
        other = copy.copy(self)
        classes, other._buckets, cleared = self._sums()
        other._classes, other._cleared = classes.copy(), cleared.copy()
        other._used, other._names = self._used.copy(), self._names.copy()
        return other

    def keep(self, renumbered: NDArray[np.int64]) -> None:
        """Give each row its new number, or drop it where that is -1."""
        if self:
            self._load(self._sums().regrouped(renumbered))

    def merge(self, other: "ClassTotals", rows: NDArray[np.int64], count: int) -> None:
        """Add each of `other`'s rows to one of these, of which there are `count`."""
        if other:
            mine, theirs = self._sums(), other._sums().regrouped(rows)
            theirs.buckets["owner"] += len(mine.classes)
            both = Sums(*(np.concatenate(pair) for pair in zip(mine, theirs, strict=True)))
            self._load(both.regrouped(np.arange(count)))
            self._names = other._names | self._names

    def figures(self, groups: NDArray[np.int64], count: int) -> ClassFigures:
        """The figures of `count` groups of rows. `groups` has each row's."""
        classes, buckets, _ = self._sums().regrouped(groups)
        owners, codes = classes["owner"], np.ascontiguousarray(classes["key"]).view(float)

        def total(values: Any) -> Floats:
            return np.bincount(owners, values, count).astype(float)

        labels, ranked = total(classes["labels"]), total(classes["unranked"]) == 0
        binary = total(classes["binary"]) == labels
        ranking = _ranking(classes, buckets, labels[owners])
        own_labels = np.where(ranked, labels, 0)[owners]
        has_sketch = ranked[owners] & (classes["ranked"] > 0)
        by_class = {
            "auc": np.where(has_sketch, ranking.auc, np.nan),
            "average_precision": np.where(has_sketch, ranking.average_precision, np.nan),
            "precision": divide(classes["correct"], classes["decisions"]),
            "recall": divide(classes["correct"], classes["labels"]),
            "log_loss": divide(classes["own_log_loss"], own_labels),
            "brier": divide(classes["own_brier"], own_labels),
        }
        by_group = {"accuracy": divide(total(classes["correct"]), labels)}
        met = (classes["labels"] > 0) | (classes["decisions"] > 0)
        for name in ("auc", "average_precision", "precision", "recall"):
            known = ~np.isnan(by_class[name])
            # As in scikit-learn's macro average, a class with no precision or recall counts as 0.
            averaged = met if name in ("precision", "recall") else known
            counted = np.where(binary[owners], known & (codes == self._positive), averaged)
            by_group[name] = divide(
                total(np.where(counted & known, by_class[name], 0)), total(counted)
            )
        by_group |= {name: divide(total(classes[name]), labels) for name in ("log_loss", "brier")}
        names = list(map(self._name_of, codes.tolist()))
        return ClassFigures(classes, names, by_class, by_group)

    def counts(self, wanted: NDArray[np.bool_]) -> dict[str, np.void]:
        """Each class's `CLASS_TOTALS` over the `wanted` rows. It is much quicker than `figures`."""
        classes = self._classes[: self._used["classes"][0]]
        classes = classes[wanted[classes["owner"]]]
        classes["owner"] = 0
        classes, _ = summed(classes)
        codes = np.ascontiguousarray(classes["key"]).view(float).tolist()
        return dict(zip(map(self._name_of, codes), classes, strict=True))

    def only_class(self) -> tuple[str, int] | None:
        """If all labels are of one class, its name and their number."""
        labels = self._classes["labels"][: self._used["classes"][0]]
        keys = self._classes["key"][np.flatnonzero(labels)]
        if not len(keys) or (keys != keys[0]).any():
            return None
        return self._name_of(float(keys.view(float)[0])), int(labels.sum())

    def _name_of(self, code: float) -> str:
        return self._names.get(code) or class_name(code)

    def _learn_names(self, results: Results) -> None:
        texts = [pc.unique(results.classes.names)] if results.classes else []
        has_classes = self or texts or len(results.class_reports)
        if has_classes and results.labels and results.labels.texts is not None:
            texts.append(results.labels.texts.dictionary)
        for name in (class_name(name) for each in texts for name in each.drop_null().to_pylist()):
            self._names.setdefault(class_code(name), name)

    def _sums(self) -> Sums:
        count, buckets = self._used["classes"][0], self._buckets
        return Sums(
            self._classes[:count], buckets.compress(buckets["owner"] >= 0), self._cleared[:count]
        )

    def _make_room(self) -> None:
        classes, buckets, cleared = self._sums()
        if self._used["buckets"][0] + _SPARE_CLASSES > len(self._buckets) // 2:
            crowded = (np.bincount(buckets["owner"]) > MOST_BUCKETS)[buckets["owner"]]
            fewer = coarsened(buckets.compress(crowded), cleared)
            self._load_buckets(np.append(buckets.compress(~crowded), fewer))
        if len(classes) + _SPARE_CLASSES > len(self._classes):
            self._load_classes(classes, cleared)

    def _load(self, sums: Sums) -> None:
        self._load_classes(sums.classes, sums.cleared)
        self._load_buckets(sums.buckets)

    def _load_classes(self, classes: NDArray[Any], cleared: NDArray[np.int64]) -> None:
        index, spare = np.zeros(len(classes), _INDEX), len(classes) + _SPARE_CLASSES
        index["owner"], index["key"] = classes["owner"], classes["key"]
        index["number"] = np.arange(len(classes))
        self._classes = np.append(classes, np.zeros(spare, CLASS_TOTALS))
        self._cleared = np.append(cleared, np.zeros(spare, np.int64))
        self._index, self._used["classes"] = hash_table(index, 2 * len(self._classes)), len(classes)

    def _load_buckets(self, buckets: NDArray[Any]) -> None:
        self._buckets, self._used["buckets"] = hash_table(buckets, _FEWEST_BUCKETS), len(buckets)


def _ranking(classes: NDArray[Any], buckets: NDArray[Any], labels: Floats) -> Ranking:
    """Where a prediction did not list a class, it gave that class no chance."""
    unlisted = np.zeros(len(classes), BUCKET)
    unlisted["owner"], unlisted["key"] = np.arange(len(classes)), _KEY_OF_ZERO
    listed = np.bincount(buckets["owner"], buckets["positives"], len(classes))
    unlisted["positives"] = classes["labels"] - listed
    unlisted["negatives"] = labels - classes["ranked"] - unlisted["positives"]
    unlisted = unlisted[labels > classes["ranked"]]
    if unlisted[classes["ranked"][unlisted["owner"]] > 0].size:
        buckets, _ = summed(np.append(buckets, unlisted))
    return Ranking(buckets["owner"], len(classes), buckets["positives"], buckets["negatives"])
