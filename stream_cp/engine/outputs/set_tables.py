"""Sets of classes and unions of intervals, from a batch's pieces to Arrow columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES, UNION
from stream_cp.engine.inputs.lists import Classes, Labels
from stream_cp.engine.outputs.tables import by_level
from stream_cp.scores.codes import class_code, plain_number
from stream_cp.values.scalars import class_name


class IssuedSets(NamedTuple):
    """A batch's pieces, what each of its events gives, and the names of their classes."""

    pieces: NDArray[np.void]
    gives: NDArray[Any]
    classes: Classes | None

    def column(self, gives: int, level: int = 0) -> Any:
        """For each event, its set's classes or its intervals; null if it gives something else."""
        pieces, wanted = self.pieces, self.gives == gives
        if not (kept := (pieces["level"] == level) & wanted[pieces["row"]]).all():
            pieces = pieces[kept]
        rows = pieces["row"]
        if (rows[1:] < rows[:-1]).any():  # the engine went key by key
            pieces = pieces[np.argsort(rows, kind="stable")]
        if gives == CLASSES:
            items = self.names(pieces["row"], pieces["index"])
        else:
            ends = np.column_stack([pieces["lower"], pieces["upper"]]).ravel()
            items = pa.LargeListArray.from_arrays(np.arange(0, len(ends) + 1, 2), ends)
        offsets = np.append(0, np.bincount(rows, minlength=len(wanted)).cumsum())
        return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(~wanted))

    def columns(self, rows: NDArray[Any], further: Sequence[float]) -> dict[str, Any]:
        """The record fields of these events, at the main level and at `further` coverages."""
        columns = {}
        for gives, name in {CLASSES: "set", UNION: "intervals"}.items():
            if (wanted := self.gives[rows] == gives).any():
                levels = [self.column(gives, level).take(rows) for level in range(len(further) + 1)]
                columns[name] = levels[0]
                if further:
                    columns[f"{name}_by_level"] = by_level(levels[1:], further, ~wanted)
        return columns

    def calibrated_columns(self, rows: NDArray[Any], announced: NDArray[np.void]) -> dict[str, Any]:
        absent = self.gives[rows] != CLASSES
        fields = {"class": self.names(rows, announced["index"], absent)}
        fields |= {name: announced[name] for name in ("probability", "error_bound")}
        column = pa.StructArray.from_arrays([*fields.values()], [*fields], mask=pa.array(absent))
        return {"calibrated": column}

    def names(self, rows: NDArray[Any], places: NDArray[Any], absent: Any = None) -> Any:
        """The name of the class at each place of each row's probabilities."""
        if not self.classes:
            return pa.nulls(len(rows), pa.string())
        starts = self.classes.codes.starts
        places = places + (starts[rows] if np.ndim(starts) else starts)
        return self.classes.names.take(pa.array(places, mask=absent))


def class_column(labels: Labels, rows: NDArray[Any], wanted: NDArray[np.bool_]) -> Any:
    """The labels in `rows` as text; numbers in one spelling, whatever their column's type was."""
    column = labels.texts
    if column is None:
        column = pa.array(labels.values, from_pandas=True).dictionary_encode()
    names = [_spelling(class_name(each)) for each in column.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(column.indices.take(pa.array(rows, mask=~wanted)))


def _spelling(name: str) -> str:
    return class_name(plain_number(name)) if class_code(name) == plain_number(name) else name
