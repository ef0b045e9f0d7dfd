"""Finding the slots of a large batch's rows, with no Python for each name that was met before.

A row's *code* is a 64-bit hash of its name as it is spelled. A hash table numbers the codes in
order of first sight, and an array gives each number a slot. A fleet tends to send its names in the
same order each time, so the number after the last row's is tried before the table.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.last_round import LastRound
from stream_cp.native.entries import run_compiled
from stream_cp.native.hashing import mix
from stream_cp.native.pointers import numbers_at, prefetch
from stream_cp.values.arrays import text_buffers

_ODD, _NULL = 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D
_SEED = hash("seed")  # differs between processes, so names cannot be chosen to collide
_AHEAD = 12  # rows


class SlotIndex:
    """A cache of slots. It is never stored, so its hashes need hold only in this process."""

    def __init__(self) -> None:
        self.last_round = LastRound()
        self._table = np.zeros(2 * 1024, np.int64)  # pairs of a code and its number, 0 if free
        self._codes = np.zeros(1024 // 2 + 2, np.int64)  # by number
        self._slots = np.zeros(1, np.int32)  # by number

    def __len__(self) -> int:
        return len(self._slots) - 1

    def slots(
        self,
        columns: Mapping[str, Any],
        constants: Mapping[str, str],
        slots_of_rows: Callable[[NDArray[np.intp]], NDArray[np.int32]],
    ) -> NDArray[np.int32]:
        """Each row's slot.

        Args:
            columns: By field, the parts of the names that vary, as `read_text` gives them.
            constants: By field, the other parts.
            slots_of_rows: Is asked for the first row of each name that the index has not met.
        """
        codes, *others = map(_hashes, columns.values())
        for hashes in others:
            codes *= _ODD
            codes += hashes
        codes += hash((*columns, *(each.type.id for each in columns.values()), *constants.items()))
        try:
            numbers, count = self._numbers(codes)
            if count > len(self):
                new = np.arange(len(self) + 1, count + 1, dtype=np.int32)
                first_rows = np.maximum.accumulate(numbers).searchsorted(new)
                self._slots = np.append(self._slots, slots_of_rows(first_rows))
        except BaseException:  # some numbers have no slot
            SlotIndex.__init__(self)
            raise
        return self._slots.take(numbers)

    def _numbers(self, codes: NDArray[np.int64]) -> tuple[NDArray[np.int32], int]:
        """Each code's number, and the highest that is in use."""
        numbers, row, count = np.empty(len(codes), np.int32), 0, len(self)
        while True:
            row, count = run_compiled(_number, self._table, self._codes, codes, numbers, row, count)
            if row == len(codes):
                return numbers, count
            known = self._codes[1 : count + 1]
            self._table = np.zeros(2 * len(self._table), np.int64)
            self._codes = np.zeros(2 * len(self._codes), np.int64)
            run_compiled(_number, self._table, self._codes, known, np.empty(count, np.int32), 0, 0)


def _hashes(column: Any) -> NDArray[np.int64]:
    """A new array. An integer stands for itself."""
    if isinstance(column, pa.DictionaryArray):
        if len(column.dictionary) > len(column):  # it is a larger table's
            return _hashes(column.dictionary_decode())
        places = column.indices
        places = places.cast(pa.int64()).fill_null(-1) if places.null_count else places
        return np.append(_hashes(column.dictionary), _NULL).take(places.to_numpy())
    if isinstance(column, pa.IntegerArray):
        hashes = (column.fill_null(0) if column.null_count else column).to_numpy().astype(np.int64)
    else:
        (offsets, text), hashes = text_buffers(column), np.empty(len(column), np.int64)
        run_compiled(_hash_texts, text.ctypes.data, offsets, _SEED, hashes)
    if column.null_count:
        hashes[column.is_null().to_numpy(zero_copy_only=False)] = _NULL
    return hashes


def _hash_texts(
    text: int, offsets: NDArray[np.int64], seed: int, hashes: NDArray[np.int64]
) -> None:
    """Reads a word at a time. The last word may overlap the one before."""
    for row in range(len(hashes)):
        at, end = text + offsets[row], text + offsets[row + 1]
        code, word = mix(seed, end - at), 0
        if end - at >= 8:
            word = numbers_at(end - 8, np.int64)[0]
            while at < end - 8:
                code, at = mix(code, numbers_at(at, np.int64)[0]), at + 8
        else:
            while at < end:
                word, at = word << 8 | numbers_at(at, np.uint8)[0], at + 1
        hashes[row] = mix(code, word)


def _number(
    table: NDArray[np.int64],
    by_number: NDArray[np.int64],
    codes: NDArray[np.int64],
    numbers: NDArray[np.int32],
    start: int,
    count: int,
) -> tuple[int, int]:
    """Number the codes from `start` on, until the table is half full. Returns the row and count."""
    mask, number = len(table) - 2, 0
    for row in range(start, len(codes)):
        code, number = codes[row], number + 1
        if number > count or by_number[number] != code:
            if row + _AHEAD < len(codes):
                prefetch(table.ctypes.data + 8 * (mix(0, codes[row + _AHEAD]) & mask))
            at = mix(0, code) & mask
            while table[at + 1] and table[at] != code:
                at = (at + 2) & mask
            if not table[at + 1]:
                if 4 * count > mask:
                    return row, count
                count += 1
                table[at], table[at + 1], by_number[count] = code, count, code
            number = table[at + 1]
        numbers[row] = number
    return len(codes), count
