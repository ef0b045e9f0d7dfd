"""Columns with a second axis, as neural networks give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_cp.fields import LIST_TYPES, FieldType


def flattened(columns: Mapping[str, Any], types: Mapping[str, FieldType]) -> dict[str, Any]:
    """The columns with one value for each event.

    An `(n, 1)` column loses its second axis. A matrix of steps gives an event for each cell, row by
    row: `horizon` then names its columns, and any other column holds one value for each row.
    """
    flat, steps = dict(columns), None
    for field, column in columns.items():
        if len(getattr(column, "shape", ())) > 1 and types[field] not in LIST_TYPES:
            array = np.asanyarray(column)
            array = array.squeeze(tuple(at for at in range(1, array.ndim) if array.shape[at] == 1))
            flat[field] = array
            if array.ndim == 2:
                steps = steps or (field, array.shape)
    return flat if steps is None else _by_cell(flat, *steps)


def _by_cell(columns: dict[str, Any], matrix: str, shape: tuple[int, ...]) -> dict[str, Any]:
    def is_matrix(field: str) -> bool:
        return np.shape(columns.get(field, 0)) == shape

    named = np.shape(columns.get("horizon", 0)) in (shape, shape[1:])
    if not (named or (is_matrix("target_time") and "timestamp" in columns)):
        raise ValueError(
            f"{matrix} is a matrix of {shape[1]} steps: name the `horizon` of each of its columns, "
            f"as in horizon=range(1, {shape[1] + 1})"
        )
    timed = "timestamp" in columns and (is_matrix("target_time") or is_matrix("label_time"))
    if "label" in columns and not timed:
        raise ValueError(
            "a label at a later `horizon` is not known when the next row is forecast: give each "
            "row's timestamp, and a matrix of target_time"
        )
    cells = {}
    for field, column in columns.items():
        if is_matrix(field):
            cells[field] = np.asanyarray(column).ravel()
        elif field in ("id", "label", "target_time") or np.ndim(column) > 1:
            raise ValueError(f"{field} must have a value for each `horizon`, in the shape {shape}")
        elif field == "horizon":
            cells[field] = np.tile(column, shape[0])
        else:
            cells[field] = np.asanyarray(column).repeat(shape[1]) if np.ndim(column) else column
    return cells
