"""Sorts more rows than memory should hold: in runs on disk, which are then merged."""

import bisect
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_cp.tables.order import SORT_KEYS, pieces_of, sorted_by

RUN_BYTES = 2**25
_CHUNKS_A_RUN = 128  # merging holds about one chunk of each run


class _Chunk(NamedTuple):
    first: tuple[Any, ...]  # the keys of its first row
    offset: int
    length: int


class DiskSort:
    """Takes tables, and gives their rows back by the columns `keys`, which hold no null or NaN."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._file: IO[bytes] | None = None
        self._chunks: list[_Chunk] = []
        self._run: list[pa.Table] = []
        self._run_bytes = 0

    def add(self, table: pa.Table) -> None:
        """Add some rows."""
        self._run.append(table)
        self._run_bytes += table.nbytes
        if self._run_bytes >= RUN_BYTES:
            self._write_run()

    def tables(self) -> Iterator[pa.Table]:
        """All rows in order, in pieces."""
        if self._file is None:
            yield from pieces_of(self._take_run()) if self._run else ()
            return
        if self._run:
            self._write_run()
        self._chunks.sort()
        held: list[pa.Table] = []
        fresh = 0
        for chunk, following in zip(self._chunks, [*self._chunks[1:], None], strict=True):
            self._file.seek(chunk.offset)
            held.append(pa.ipc.open_stream(self._file.read(chunk.length)).read_all())
            fresh += chunk.length
            # Sorting again the rows that must wait is paid for by as many fresh ones.
            if following is None or fresh >= max(RUN_BYTES // 4, held[0].nbytes):
                table = sorted_by(held, self._keys)
                ready = self._count_before(table, following.first) if following else len(table)
                yield from pieces_of(table.slice(0, ready))
                held, fresh = [table.take(np.arange(ready, len(table)))], 0

    def close(self) -> None:
        """Remove the temporary file."""
        if self._file:
            self._file.close()

    def _take_run(self) -> pa.Table:
        run, self._run, self._run_bytes = self._run, [], 0
        return sorted_by(run, self._keys)

    def _write_run(self) -> None:
        self._file = file = self._file or tempfile.TemporaryFile(prefix="stream-cp-")  # noqa: SIM115
        run = self._take_run()
        for chunk in pieces_of(run, len(run) // _CHUNKS_A_RUN + 1):
            start = file.tell()
            with pa.ipc.new_stream(file, chunk.schema) as writer:
                writer.write_table(chunk)
            self._chunks.append(_Chunk(self._keys_at(chunk, 0), start, file.tell() - start))

    def _count_before(self, table: pa.Table, bound: tuple[Any, ...]) -> int:
        return bisect.bisect_left(
            range(len(table)), bound, key=lambda row: self._keys_at(table, row)
        )

    def _keys_at(self, table: pa.Table, row: int) -> tuple[Any, ...]:
        return tuple(table[key][row].as_py() for key in self._keys)


def sort_on_disk(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows of all the tables by `SORT_KEYS`, in pieces."""
    with closing(DiskSort(SORT_KEYS)) as rows:
        for table in tables:
            rows.add(table)
        yield from rows.tables()
