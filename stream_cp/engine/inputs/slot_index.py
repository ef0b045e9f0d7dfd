"""Finding the slots of a large batch's rows, with no Python for each name that was met before.

A row's *code* is a 64-bit hash of its name as it is spelled. A table gives each code a number, in
order of first sight, and an array gives each number a slot.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.native.entries import run_compiled
from stream_cp.native.hashing import hash_text, mix
from stream_cp.native.pointers import numbers_at, prefetch
from stream_cp.native.records import record

_PLACE = record(code=np.int64, number=np.int64)  # numbers start at 1, so 0 is a free place
_PLACE_SIZE = _PLACE.itemsize
_ODD, _NULL = 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D
_AHEAD = 12  # rows


class SlotIndex:
    """A cache of slots. It is never stored, so its hashes need hold only in this process."""

    def __init__(self) -> None:
        self._places = np.zeros(1024, _PLACE)
        self._slots = np.zeros(1, np.int32)

    def __len__(self) -> int:
        return len(self._slots) - 1

    def slots(
        self,
        columns: Mapping[str, Any],
        constants: Mapping[str, str],
        slots_of_rows: Callable[[NDArray[np.int64]], NDArray[np.int32]],
    ) -> NDArray[np.int32]:
        """Each row's slot.

        Args:
            columns: By field, the parts of the names that vary, as `read_text` gives them.
            constants: By field, the other parts.
            slots_of_rows: Is asked for the first row of each name that the index has not met.
        """
        codes: Any = hash((*((at, each.type) for at, each in columns.items()), *constants.items()))
        for column in columns.values():
            codes = _hashes(column) + np.multiply(codes, _ODD)
        numbers, firsts = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
        done, count = 0, len(self)
        try:
            while done < len(codes):
                if 2 * count >= len(self._places):
                    self._enlarge()
                arrays = self._places, codes, numbers, firsts
                done, count = run_compiled(_number, *arrays, done, count, len(self))
            if count > len(self):
                self._slots = np.append(self._slots, slots_of_rows(firsts[: count - len(self)]))
        except BaseException:  # some numbers have no slot
            SlotIndex.__init__(self)
            raise
        return self._slots.take(numbers)

    def _enlarge(self) -> None:
        used = self._places[self._places["number"] > 0]
        codes, unused = np.empty(len(used), np.int64), np.empty(len(used), np.int64)
        codes[used["number"] - 1] = used["code"]
        self._places = np.zeros(2 * len(self._places), _PLACE)
        run_compiled(_number, self._places, codes, unused, unused, 0, 0, 0)


def _hashes(column: Any) -> NDArray[np.int64]:
    if pa.types.is_dictionary(column.type):
        by_place = np.append(_hashes(column.dictionary), _NULL)
        places = column.indices
        return by_place.take(places.cast(pa.int64()).fill_null(-1) if places.null_count else places)
    if pa.types.is_integer(column.type):
        hashes = column.fill_null(0).to_numpy().astype(np.int64)
    else:
        texts, hashes = column.cast(pa.large_string()), np.empty(len(column), np.int64)
        _, offsets, text = texts.buffers()
        ends = np.frombuffer(offsets, np.int64)[texts.offset :]
        run_compiled(_hash_texts, text.address if text else 0, ends.ctypes.data, hashes)
    if column.null_count:
        hashes[column.is_null().to_numpy(zero_copy_only=False)] = _NULL
    return hashes


def _hash_texts(text: int, offsets: int, hashes: NDArray[np.int64]) -> None:
    ends = numbers_at(offsets, np.int64)
    for row in range(len(hashes)):
        hashes[row] = hash_text(text + ends[row], ends[row + 1] - ends[row])[0]


def _number(
    places: NDArray[Any],
    codes: NDArray[np.int64],
    numbers: NDArray[np.int64],
    firsts: NDArray[np.int64],
    start: int,
    count: int,
    known: int,
) -> tuple[int, int]:
    """Number the codes from `start` on, until the table is half full. Returns the row and count."""
    mask = len(places) - 1
    for row in range(start, len(codes)):
        coming = mix(0, codes[min(row + _AHEAD, len(codes) - 1)]) & mask
        prefetch(places.ctypes.data + _PLACE_SIZE * coming)
        at = mix(0, codes[row]) & mask
        while places[at].number and places[at].code != codes[row]:
            at = (at + 1) & mask
        if not places[at].number:
            if 2 * count > mask:
                return row, count
            firsts[count - known], count = row, count + 1
            places[at].code, places[at].number = codes[row], count
        numbers[row] = places[at].number
    return len(codes), count
