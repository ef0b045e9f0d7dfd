"""A binary classifier's one probability, as probabilities for both of its classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.columns import Refusals, read_numbers
from stream_cp.engine.inputs.lists import Classes, Lists, read_classes
from stream_cp.scores.codes import class_code
from stream_cp.values.scalars import LONE_CLASS

_NO_LISTS = Lists(np.zeros(0), 0, 0, False)
_NO_CLASSES = Classes(_NO_LISTS, _NO_LISTS, pa.array([], pa.string()))


def read_probabilities(
    columns: Mapping[str, Any], size: int, both: tuple[str, str], refused: Refusals
) -> Classes:
    """Each row's classes, from `probabilities` or else `probability`.

    One number alone, in either, is the chance of the second of `both` classes.
    """
    listed = _NO_CLASSES
    if columns.get("probabilities") is not None:
        listed = read_classes(columns["probabilities"], refused)
    rows, chances = _lone_numbers(listed, size)
    if "probability" in columns:
        faults: Refusals = {}
        numbers = read_numbers(columns["probability"], "probability", faults)
        asked = ~np.broadcast_to(listed.chances.given, size) & _outranks(columns, numbers.values)
        refused.update({row: fault for row, fault in faults.items() if asked[row]} | refused)
        rows, chances = rows | (asked & numbers.given), np.where(asked, numbers.values, chances)
    if not rows.any():
        return listed
    pairs = np.column_stack([1 - chances, chances]).ravel()
    return Classes(
        _with_pairs(listed.chances, rows, pairs, 2 * np.arange(size)),
        _with_pairs(listed.codes, rows, np.array([*map(class_code, both)]), 0),
        pa.concat_arrays([listed.names, pa.array(both, listed.names.type)]),
    )


def _lone_numbers(listed: Classes, size: int) -> tuple[NDArray[np.bool_], Any]:
    """Which rows list one number with no class, and that number."""
    chances, codes, _ = listed
    rows = np.broadcast_to((chances.lengths == 1) & chances.given, size)
    if not rows.any():
        return rows, np.nan
    rows = rows & (codes.values.take(codes.starts, mode="clip") == class_code(LONE_CLASS))
    return rows, chances.values.take(chances.starts, mode="clip")


def _outranks(columns: Mapping[str, Any], chances: NDArray[np.float64]) -> Any:
    """Beside the forecast of a number, a column called `probability` is a mere feature."""
    if "prediction" not in columns:
        return True
    return is_no_forecast(read_numbers(columns["prediction"], "prediction", {}).values, chances)


def is_no_forecast(point: Any, chance: Any) -> Any:
    """Whether a `prediction` is absent, or only a classifier's decision or its `chance` again."""
    return (point != point) | (point == 0) | (point == 1) | (point == chance)


def _with_pairs(lists: Lists, rows: NDArray[np.bool_], pairs: NDArray[Any], starts: Any) -> Lists:
    """`lists`, in which these rows now have two of the `pairs`, from `starts` on."""
    if rows.all() and not len(lists.values):
        return Lists(pairs, starts, 2, True)
    return Lists(
        np.append(lists.values, pairs),
        np.where(rows, len(lists.values) + starts, lists.starts),
        np.where(rows, 2, lists.lengths),
        rows | lists.given,
    )
