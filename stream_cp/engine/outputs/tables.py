"""The columns of names and intervals, from which `records` builds its tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES, FORMS, THRESHOLD
from stream_cp.engine.inputs.names import NameList

GIVES = np.array([form.gives for form in FORMS], np.uint8)
HAS_POINT = np.array(["prediction" in form.fields for form in FORMS])


def masked(values: NDArray[Any], absent: NDArray[np.bool_]) -> Any:
    """A column for Arrow, with a null in each `absent` row."""
    return pa.array(values, mask=absent) if absent.any() else values


def by_level(columns: Sequence[Any], coverages: Sequence[float], absent: NDArray[np.bool_]) -> Any:
    """One column for each further coverage, as an object whose keys are the coverages."""
    return pa.StructArray.from_arrays(columns, list(map(repr, coverages)), mask=pa.array(absent))


def name_columns(names: NameList, slots: NDArray[Any]) -> dict[str, Any]:
    """`key`, and those of the version, group and horizon that any stream has."""
    return {
        field: column.take(slots)
        for field, column in names.columns().items()
        if column.null_count < len(column)
    }


def _interval_columns(bands: NDArray[np.void], judged: bool) -> dict[str, Any]:
    columns: dict[str, Any] = {"lower": bands["lower"], "upper": bands["upper"]}
    if judged:
        columns["covered"] = bands["covered"]
    return columns


def band_columns(
    bands: NDArray[np.void], coverages: Sequence[float], *, judged: bool
) -> dict[str, Any]:
    """The main interval's fields, and `levels`: a list with the same for each further coverage."""
    gives = GIVES[bands["form"][:, 0]]
    columns, of_classes = _interval_columns(bands[:, 0], judged), gives == CLASSES
    if (empty := bands["empty"][:, 0]).any():
        columns["empty"] = masked(empty, ~empty)
    if (given := gives == THRESHOLD).any():
        columns["threshold"] = masked(columns["upper"], ~given)
    columns |= {end: masked(columns[end], of_classes) for end in ("lower", "upper")}
    if further := coverages[1:]:
        fields = {"coverage": np.tile(further, len(bands))}
        fields |= _interval_columns(bands[:, 1:].ravel(), judged)
        fields["empty"] = bands["empty"][:, 1:].ravel()
        levels = pa.record_batch(fields).to_struct_array()
        columns["levels"] = pa.ListArray.from_arrays(
            np.arange(len(bands) + 1) * len(further), levels, mask=pa.array(of_classes)
        )
        if judged and of_classes.any():
            columns["covered_by_level"] = by_level(
                list(bands["covered"].T[1:]), further, ~of_classes
            )
    return columns
