"""The Python side of a record that kernels work on: it owns and grows its tables."""

import contextlib
import ctypes
import functools
import mmap
import struct
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.native.records import Layout, offset_of
from stream_cp.native.tables import TABLE

MOST_ROWS = 2**31 - 1  # kernels keep row numbers in 32 bits
DOUBLING_BYTES = 2**30  # a larger table grows by a quarter; spare rows take no memory until used
HUGE_PAGE = 2**21  # a table beyond one is mapped, so that Linux can grow it with no copy
_HEADER = struct.Struct("5q")  # a TABLE
_SIZE, _WANTED = 2, 4  # words in it
_DATA_OFFSET = object.__basicsize__  # numpy's C interface fixes where an array has its address

Place = tuple[np.dtype[Any], int]  # a field's type and offset


def _leaves(layout: Layout, prefix: str = "", start: int = 0) -> Iterator[tuple[str, Place]]:
    for name in layout.names or ():
        dtype, offset = layout[name], start + offset_of(layout, name)
        if dtype.names and dtype != TABLE:
            yield from _leaves(dtype, f"{prefix}{name}.", offset)
        else:
            yield prefix + name, (dtype, offset)


@functools.cache
def _map_out(layout: Layout) -> tuple[dict[str, Place], dict[str, int]]:
    """Each field's place, and each table's offset."""
    places = dict(_leaves(layout))
    return places, {path: offset for path, (dtype, offset) in places.items() if dtype == TABLE}


def _address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, which takes five times as long."""
    return ctypes.c_size_t.from_address(id(array) + _DATA_OFFSET).value


class Store:
    """One record and the arrays behind its tables. Fields are named by dotted paths."""

    def __init__(self, layout: Layout, values: Mapping[str, Any] | None = None) -> None:
        self.layout = layout
        self._record = np.zeros(layout.itemsize // 8 + 1, np.int64)
        self._words = self._record.data
        self.address = _address(self._record)
        self._places, self._offsets = _map_out(layout)
        self._fields: dict[str, NDArray[Any]] = {}
        self._tables: dict[str, NDArray[Any]] = {}
        self._mappings: dict[str, mmap.mmap] = {}
        self.update(values or {})

    def __getitem__(self, path: str) -> Any:
        """A number, or a view of a table's rows that lasts until the table grows."""
        if (table := self._tables.get(path)) is None:
            return self._field(path)[()]
        return table[: self._size(path)] if len(table) else table

    def __setitem__(self, path: str, value: Any) -> None:
        """Set a number; or make an array the rows of a table, without copying it."""
        self.update({path: value})

    def copy(self) -> "Store":
        """A store with the same numbers, whose tables have the very same arrays behind them."""
        other = Store(self.layout)
        other._record[:], other._tables = self._record, self._tables.copy()
        return other

    def update(self, values: Mapping[str, Any], prefix: str = "") -> None:
        for name, value in values.items():
            if (path := prefix + name) in self._offsets:
                self.attach(path, value, len(value))
            elif path in self._places:
                self._field(path)[...] = value
            else:
                self.update(value, f"{path}.")

    def view(self, path: str) -> memoryview:
        """One number, as a sequence of one: the fastest way to read it again and again."""
        return self._field(path).reshape(1).data

    def attach(self, path: str, array: NDArray[Any], size: int) -> None:
        """Put `array` behind a table whose first `size` rows are in use."""
        self._tables[path] = array
        if self._mappings:
            self._mappings.pop(path, None)
        capacity, offset = len(array), self._offsets[path]
        address = _address(array) if capacity else self.address
        _HEADER.pack_into(self._words, offset, address, array.strides[0], size, capacity, 0)

    def lend(self, path: str, other: "Store") -> None:
        """Put a table's array, spare rows and all, behind another store's table as well."""
        other.attach(path, self._tables[path], self._size(path))

    def address_of(self, path: str) -> int:
        """Where the record that starts with this field lies."""
        return self.address + self._places[path][1]

    def reserve(self, path: str, rows: int) -> None:
        """Make room for this many more rows."""
        if (size := len(self[path]) + rows) > len(self._tables[path]):
            self._enlarge(path, size)

    def resize(self, path: str, size: int) -> None:
        """Set how many rows of a table are in use."""
        if size > len(self._tables[path]):
            self._enlarge(path, size)
        self._words[self._offsets[path] // 8 + _SIZE] = size

    def grow(self) -> None:
        """Enlarge each table that a kernel has found too small."""
        words = self._words
        for path, offset in self._offsets.items():
            if (wanted := words[offset // 8 + _WANTED]) and path in self._tables:
                self._enlarge(path, wanted)

    def detach(self) -> None:
        """Let go of all arrays. Each table must be attached again before a kernel reads it."""
        self._tables.clear()
        self._mappings.clear()

    def numbers(self) -> list[str]:
        """The paths of all fields but the tables."""
        return [path for path in self._places if path not in self._offsets]

    def take(self, prefix: str, other: "Store") -> None:
        """Take over the fields under `prefix` from a store of the same layout."""
        for path in filter(lambda path: path.startswith(prefix), self._places):
            if path in self._offsets:
                self.attach(path, other._tables.pop(path), other._size(path))
                if mapping := other._mappings.pop(path, None):
                    self._mappings[path] = mapping
            else:
                self[path] = other[path]

    def export(self, prefix: str) -> dict[str, NDArray[Any]]:
        """The fields under `prefix`, by the rest of their paths, with no address among them."""
        paths = [path for path in self._places if path.startswith(prefix)]
        return {path.removeprefix(prefix): np.asarray(self[path]) for path in paths}

    def _size(self, path: str) -> int:
        return self._words[self._offsets[path] // 8 + _SIZE]

    def _field(self, path: str) -> NDArray[Any]:
        if path not in self._fields:
            dtype, offset = self._places[path]
            self._fields[path] = np.ndarray((), dtype, self._record, offset)
        return self._fields[path]

    def _enlarge(self, path: str, rows: int) -> None:
        if rows > MOST_ROWS:
            raise MemoryError(f"the engine's {path} table is full: lower the window or the limits")
        size, dtype = len(self[path]), self._tables[path].dtype
        spare = rows if rows * dtype.itemsize < DOUBLING_BYTES else rows // 4
        capacity = min(rows + spare + 16, MOST_ROWS)
        length = -(-capacity * dtype.itemsize // HUGE_PAGE) * HUGE_PAGE
        if not self._remap(path, length):
            mapping = _map(length) if length > HUGE_PAGE and sys.platform == "linux" else None
            larger = _rows_in(mapping, dtype) if mapping else np.zeros(capacity, dtype)
            if size:  # as bytes, since fields copy far slower
                larger[:size].view(np.uint8)[:] = self[path].view(np.uint8)
            self.attach(path, larger, size)
            if mapping:
                self._mappings[path] = mapping

    def _remap(self, path: str, length: int) -> bool:
        """Lengthen a mapped table in place, unless somebody still has a view of its rows."""
        if not (mapping := self._mappings.get(path)):
            return False
        size, dtype = len(self[path]), self._tables[path].dtype
        try:
            del self._tables[path]
            mapping.resize(length)
        except BufferError:
            return False
        finally:
            self.attach(path, _rows_in(mapping, dtype), size)
            self._mappings[path] = mapping
        return True


def _map(length: int) -> mmap.mmap:
    mapping = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # not every kernel has them
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


def _rows_in(mapping: mmap.mmap, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(mapping, dtype, min(len(mapping) // dtype.itemsize, MOST_ROWS))
