"""A fleet sends the same keys in each call, and comparing them is quicker than finding them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class LastRound:
    """The latest column of keys, if it was a list or an Arrow array of text, and its slots."""

    def __init__(self) -> None:
        self._keys: Any = None
        self._slots = np.zeros(0, np.int32)

    def slots(self, keys: Any) -> NDArray[np.int32] | None:
        """The slots of these keys, if they are that column's again."""
        if type(keys) is not type(self._keys):
            return None
        try:
            is_same = keys == self._keys if type(keys) is list else keys.equals(self._keys)
        except (TypeError, ValueError):  # a cell that has no truth value, such as pandas' NA
            return None
        return self._slots.copy() if is_same else None

    def keep(self, keys: Any, slots: NDArray[np.int32]) -> None:
        """Note a column in which every key has a slot."""
        if isinstance(keys, pa.StringArray | pa.LargeStringArray):
            self._keys, self._slots = pa.concat_arrays([keys]), slots.copy()  # not its whole table
        elif type(keys) is list and set(map(type, keys)) == {str}:  # to Python, 1 equals True
            self._keys, self._slots = keys.copy(), slots.copy()
