"""Reads CSV files, whatever their delimiter."""

import csv
import io
import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_cp.engine import Rejection
from stream_cp.fields import FieldType
from stream_cp.tables.batch import Batch, Rows, as_cells, origin_table
from stream_cp.tables.column_map import ColumnMap, predicts_numbers
from stream_cp.tables.header import SAMPLE_ROWS, Header
from stream_cp.tables.layouts import Request, recognise
from stream_cp.tables.reader import ColumnReader, Columns, Refused, no_columns
from stream_cp.values import Notation
from stream_cp.values.columns import read_column
from stream_cp_connectors.codec.settings import InputSettings
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files import dialect
from stream_cp_connectors.files.source import Source
from stream_cp_connectors.files.text import (
    Block,
    count_lines,
    read_blocks,
    refuse_overlong,
)

_TOTAL = re.compile(rb"\W*(grand )?(totals?|sum)\b", re.IGNORECASE)
_WHOLE_FLOAT = r"^(\d+)\.0$"
_TOTALS_ROW = Rejection("malformed", "the row holds the totals of the rows above it")


def read_csv(source: Source, settings: InputSettings, request: Request) -> Iterator[Batch]:
    """The file's events, in batches."""
    file = source.name
    blocks = read_blocks(source, settings, quoted=True)
    first = next(blocks, None)
    if first is None:
        return
    _check_text(file, first)
    *top, rest = first.data.split(b"\n", SAMPLE_ROWS)
    lines = [line.decode() for line in top or [rest]]
    shared = request.forecasts.fields if request.forecasts else {}
    known = {
        f" shared {name}": field._replace(name=f" shared {name}") for name, field in shared.items()
    }
    header = dialect.find_header(file, lines, {**known, **request.fields})
    skipped = header.lines_above + 1
    rows = [dialect.split_cells(line, header.delimiter) for line in lines[skipped:]]
    rows = [cells for cells in rows if len(cells) == len(header.names)]

    def sample(name: str) -> list[str | None]:
        place = header.names.index(name)
        return [cells[place].strip() or None for cells in rows]

    notation = settings.notation
    layout = recognise(Header(file, header.names, sample, notation), request)
    column_map = ColumnMap(file, header.names, layout.fields)
    column_map.check(request.required)

    numbers = column_map.places(FieldType.NUMBER, FieldType.LABEL)
    decimal = settings.decimal or dialect.find_decimal_mark(
        file, (cells[place] for cells in rows for place in numbers), header.delimiter
    )
    notation = notation._replace(decimal=decimal)
    forecasts = request.forecasts
    outputs = {*forecasts.found, *forecasts.spread_fields} if forecasts else column_map.names
    numeric = predicts_numbers(outputs) or decimal == ","
    if "probability" in outputs and (numeric or "prediction" in outputs):
        # The probability may be a mere feature, and with decimal commas a class may be `1,0`.
        numeric = "label" in layout.found and layout.header.holds_numbers(layout.found["label"])
    if numeric and "probabilities" not in outputs:
        column_map.read_labels_as_numbers()
    float_ids = "id" in layout.found and _are_whole_floats(sample(layout.found["id"]))
    body = first._replace(data=first.data.split(b"\n", skipped)[-1], first_line=1 + skipped)
    totals, cells = _Totals(), _Cells(header.names, column_map, notation, request)
    for block in chain([body], blocks):
        if block.overlong:
            batch = refuse_overlong(block, file, settings)
            yield batch._replace(layout=layout, cells=cells.of({}, 1))
        elif block.data:
            table = _Table(file, block, header, cells.places())
            reader, size = ColumnReader(notation, table.refused), len(table.kept)
            columns = column_map.read(table.columns.__getitem__, size, reader)
            if float_ids and "id" in columns:
                columns["id"] = pc.replace_substring_regex(columns["id"], _WHOLE_FLOAT, r"\1")
            if totals.end_with_sum(columns, block):
                table.refused[size - 1] = _TOTALS_ROW
                columns = reader.finish(columns) or no_columns(size)
            batch = Batch(columns, table.refused, table.origins, block.progress, layout)
            yield batch._replace(cells=cells.of(table.columns, size))


def _are_whole_floats(cells: list[str | None]) -> bool:
    """pandas writes a column of integers as `1001.0` once it has had a gap."""
    return any(cells) and all(re.match(_WHOLE_FLOAT, cell) for cell in cells if cell)


class _Cells:
    """All the columns of a block, if they were asked for."""

    def __init__(
        self, names: list[str], column_map: ColumnMap, notation: Notation, request: Request
    ) -> None:
        self._names, self._column_map, self._notation = names, column_map, notation
        self._wanted = request.whole_rows
        typed = [FieldType.TIME] * request.typed_cells
        typed += [FieldType.NUMBER] * (request.typed_cells or notation.decimal == ",")
        self._types = {at: kind for at, kind in column_map.types().items() if kind in typed}

    def places(self) -> list[int]:
        return list(range(len(self._names))) if self._wanted else self._column_map.places()

    def of(self, texts: dict[int, pa.Array], size: int) -> pa.Table | None:
        if not self._wanted:
            return None
        columns = [texts.get(place, pa.nulls(size, pa.string())) for place in self.places()]
        for place, kind in self._types.items():
            columns[place] = as_cells(kind, read_column(kind, columns[place], self._notation)[0])
        return pa.table(columns, self._names)


class _Totals:
    """Knows a spreadsheet's last row, of totals, which would be a wild outlier as an event."""

    def __init__(self) -> None:
        self._sum = 0.0

    def end_with_sum(self, columns: Columns, block: Block) -> bool:
        """Add a block. Whether its last row is called a total, and has the predictions' sum."""
        if "prediction" not in columns:
            return False
        self._sum += pc.sum(columns["prediction"], min_count=0).as_py()
        last = columns["prediction"][-1].as_py()
        if not last or not math.isclose(self._sum, 2 * last, rel_tol=1e-3):
            return False
        return bool(_TOTAL.match(block.data.rstrip(b"\n\t ,;").rpartition(b"\n")[2]))


def _check_text(file: str, block: Block) -> None:
    try:
        if not block.data.isascii():
            block.data.decode()
    except UnicodeDecodeError as error:
        line = block.first_line + block.data.count(b"\n", 0, error.start)
        raise InputError(
            f"{file} is not UTF-8 text, at line {line}. Save it as CSV in UTF-8, or name its "
            "encoding, as in --set input.encoding=cp1252 or utf-16"
        ) from None


class _Table:
    """The records of one block, as columns of text. Blank ones are left out."""

    def __init__(
        self, file: str, block: Block, header: dialect.HeaderRow, places: list[int]
    ) -> None:
        _check_text(file, block)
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
        self.refused: Refused = {
            int(row): self._refuse(int(self.kept[row]))
            for row in (
                np.flatnonzero(np.isin(self.kept, list(self._ragged))) if self._ragged else ()
            )
        }

    def origins(self, rows: Rows) -> pa.Table:
        """See `Batch.origins`."""
        texts, lines = self._texts
        records = self.kept[rows]
        return origin_table(self._file, lines[records], [texts[i] for i in records.tolist()])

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
        filled = np.any([c.is_valid().to_numpy(zero_copy_only=False) for c in columns], axis=0)
        padding = f' \t"{self._header.delimiter}'.encode()
        for record in np.flatnonzero(~filled).tolist():
            filled[record] = bool(self._texts[0][record].strip(padding))
        return records[filled]

    def _refuse(self, record: int) -> Rejection:
        row = self._ragged[record]
        return Rejection(
            "malformed",
            f"the row has {row.actual_columns} cells and the header {row.expected_columns}",
        )

    @cached_property
    def _texts(self) -> tuple[list[bytes], Rows]:
        """Each record's text, and the line that it starts on."""
        lines = self._block.data.split(b"\n")[:-1]
        if len(lines) == self._records:
            return lines, self._block.first_line + np.arange(len(lines))
        csv.field_size_limit(max(csv.field_size_limit(), len(self._block.data)))
        reader = csv.reader(
            io.StringIO(self._block.data.decode()), delimiter=self._header.delimiter
        )
        ends = [reader.line_num for _ in reader]
        starts = [0, *ends[:-1]]
        texts = [b"\n".join(lines[start:end]) for start, end in zip(starts, ends, strict=True)]
        return texts, self._block.first_line + np.array(starts)

    def _check_quotes(self) -> None:
        """Stop at a quote that is never closed, which would swallow the rows after it."""
        if b'"' not in self._block.data or count_lines(self._block.data) == self._records:
            return
        texts, lines = self._texts
        for text, line in zip(texts, lines, strict=True):
            try:
                if b"\n" in text:
                    list(csv.reader([text.decode()], delimiter=self._header.delimiter, strict=True))
            except csv.Error:
                raise InputError(f"{self._file} has an unclosed quote on line {line}") from None


def _trimmed(column: pa.Array) -> pa.Array:
    """The cells without the spaces around them."""
    data = column.buffers()[2]
    if data is None or np.frombuffer(data, np.int8).min(initial=127) > ord(" "):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), pa.nulls(len(column), pa.string()), column)
