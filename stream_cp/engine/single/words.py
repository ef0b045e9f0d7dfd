"""What the engine makes of a text that is a class, a feature's value or a pool.

Python reads each text once, by the rules for columns, and the kernels look the result up.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from stream_cp.engine.inputs.columns import Refusals
from stream_cp.engine.inputs.features import read_feature, text_table
from stream_cp.engine.inputs.pool_names import read_pools
from stream_cp.engine.single.layout import WORD_TYPES
from stream_cp.native.records import record
from stream_cp.parts import TEXT
from stream_cp.scores.codes import class_code, plain_number
from stream_cp.values.scalars import Unreadable, read_label

CLASS = record(number=np.float64, code=np.float64)
FEATURE = record(value=np.float64, name=np.float64, text=TEXT)  # its code as either
MOST_WORDS = 1 << 16


class Words(dict[Any, bytes]):
    """The bytes of a record for each text. One that the general entry must judge has none."""

    def __init__(self, read: Callable[[Any], bytes | None]) -> None:
        self._read = read

    def learn(self, word: Any) -> None:
        if type(word) in WORD_TYPES and word not in self:
            if len(self) >= MOST_WORDS:
                self.clear()
            with suppress(Unreadable):
                if meaning := self._read(word):
                    self[word] = meaning


def _as_class(word: Any) -> bytes | None:
    name = read_label(word)
    if not isinstance(name, str):
        return None
    return np.array((plain_number(name), class_code(name)), CLASS).tobytes()


def _as_feature(word: Any) -> bytes | None:
    texts: dict[float, str] = {}
    meaning, refused = np.zeros(1, FEATURE), Refusals()
    for field in ("value", "name"):
        meaning[field] = read_feature([word], field, refused, texts, as_name=field == "name")
    for text in text_table(texts):
        meaning["text"] = text
    return None if refused else meaning.tobytes()


def _as_pool(word: Any) -> bytes | None:
    tables = read_pools([word], refused := Refusals())
    return None if refused or tables["pools"][0] else tables["pool_names"][0].tobytes()


KNOWN_CLASSES, KNOWN_FEATURES, KNOWN_POOLS = Words(_as_class), Words(_as_feature), Words(_as_pool)
