"""Splits one block of a CSV file into cells, and remembers the line of each record."""

import csv
import io
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_cp.engine import Rejection
from stream_cp.tables.batch import Rows, origin_table
from stream_cp.tables.reader import Refused
from stream_cp.values.arrays import text_buffers, valid_rows
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files import dialect
from stream_cp_connectors.files.text import (
    Block,
    count_lines,
)


def check_utf8(file: str, block: Block) -> None:
    """Stop at bytes that are not UTF-8."""
    try:
        if not block.data.isascii():
            block.data.decode()
    except UnicodeDecodeError as error:
        line = block.first_line + block.data.count(b"\n", 0, error.start)
        raise InputError(
            f"{file} is not UTF-8 text, at line {line}. Save it as CSV in UTF-8, or name its "
            "encoding, as in --set input.encoding=cp1252 or utf-16"
        ) from None


class CsvBlock:
    """The records of one block, as columns of text. Blank ones are left out.

    Args:
        file: What messages call the file.
        block: Whole lines of it.
        header: The file's header row.
        places: The columns to read.

    Attributes:
        columns: By place, the cells of each of those columns.
        kept: Which of the block's records each row is.
        refused: The rows that have more or fewer cells than the header.
    """

    def __init__(
        self, file: str, block: Block, header: dialect.HeaderRow, places: list[int]
    ) -> None:
        check_utf8(file, block)
        self._file, self._block, self._header = file, block, header
        self._ragged: dict[int, pyarrow.csv.InvalidRow] = {}
        table = self._parse(places)
        self._records = len(table) + len(self._ragged)
        self._check_quotes()
        if self._ragged:
            missing = np.isin(np.arange(self._records), list(self._ragged))
            table = table.take(pa.array((~missing).cumsum() - 1, mask=missing))
        columns = [_trimmed(column.combine_chunks()) for column in table.columns]
        self.kept = self._not_blank(columns)
        if len(self.kept) < self._records:
            columns = [column.take(self.kept) for column in columns]
        self.columns = dict(zip(places, columns, strict=True))
        ragged = np.flatnonzero(np.isin(self.kept, list(self._ragged))) if self._ragged else ()
        self.refused: Refused = {int(row): self._refuse(int(self.kept[row])) for row in ragged}

    def origins(self, rows: Rows) -> pa.Table:
        """See `Batch.origins`."""
        texts, lines = self._texts
        records = self.kept[rows]
        return origin_table(self._file, lines[records], texts.take(records))

    def _parse(self, places: list[int]) -> pa.Table:
        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            self._ragged[row.number - 1] = row
            return "skip"

        names = [str(place) for place in range(len(self._header.names))]
        used = [names[place] for place in places]
        data = self._block.data
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(used, pa.string()),
                include_columns=used,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _not_blank(self, columns: list[pa.Array]) -> Rows:
        records = np.arange(self._records)
        if not all(column.null_count for column in columns):
            return records
        filled = np.any([valid_rows(c) for c in columns], axis=0)
        padding = f' \t"{self._header.delimiter}'.encode()
        for record in np.flatnonzero(~filled).tolist():
            filled[record] = bool(self._texts[0][record].as_py().strip(padding))
        return records[filled]

    def _refuse(self, record: int) -> Rejection:
        row = self._ragged[record]
        return Rejection(
            "malformed",
            f"the row has {row.actual_columns} cells and the header {row.expected_columns}",
        )

    @cached_property
    def _texts(self) -> tuple[pa.Array, Rows]:
        """Each record's bytes, and the line that it starts on."""
        split = pc.split_pattern(pa.array([self._block.data]), b"\n").values[:-1]
        if len(split) == self._records:
            return split, self._block.first_line + np.arange(len(split))
        lines = split.to_pylist()
        csv.field_size_limit(max(csv.field_size_limit(), len(self._block.data)))
        reader = csv.reader(
            io.StringIO(self._block.data.decode()), delimiter=self._header.delimiter
        )
        ends = [reader.line_num for _ in reader]
        starts = [0, *ends[:-1]]
        texts = [b"\n".join(lines[start:end]) for start, end in zip(starts, ends, strict=True)]
        return pa.array(texts), self._block.first_line + np.array(starts)

    def _check_quotes(self) -> None:
        """Stop at a quote that is never closed, which would swallow the rows after it."""
        if b'"' not in self._block.data or count_lines(self._block.data) == self._records:
            return
        texts, lines = self._texts
        for text, line in zip(texts.to_pylist(), lines, strict=True):
            try:
                if b"\n" in text:
                    list(csv.reader([text.decode()], delimiter=self._header.delimiter, strict=True))
            except csv.Error:
                raise InputError(f"{self._file} has an unclosed quote on line {line}") from None


def _trimmed(column: pa.Array) -> pa.Array:
    """The cells without the spaces around them."""
    offsets, text = text_buffers(column)
    signed = text.view(np.int8)  # so that other spaces than ASCII's are low too
    if signed.min(initial=127) > ord(" "):
        return column
    filled = offsets[1:] > offsets[:-1]
    edges = np.append(offsets[:-1][filled], offsets[1:][filled] - 1)
    if signed.take(edges).min(initial=127) > ord(" "):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), pa.nulls(len(column), pa.string()), column)
