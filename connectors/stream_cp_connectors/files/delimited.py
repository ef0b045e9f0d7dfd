"""Reads CSV files, whatever their delimiter."""

import math
import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stream_cp.engine import Rejection
from stream_cp.fields import FieldType
from stream_cp.tables.batch import Batch, as_cells
from stream_cp.tables.column_map import ColumnMap, predicts_numbers
from stream_cp.tables.header import SAMPLE_ROWS, Header
from stream_cp.tables.layouts import Layout, Request, recognise
from stream_cp.tables.reader import ColumnReader, Columns, no_columns
from stream_cp.values import Notation
from stream_cp.values.columns import is_text, read_column
from stream_cp_connectors.codec.settings import InputSettings
from stream_cp_connectors.files import dialect
from stream_cp_connectors.files.class_labels import ClassLabels
from stream_cp_connectors.files.csv_block import CsvBlock, check_utf8
from stream_cp_connectors.files.source import Source
from stream_cp_connectors.files.text import Block, read_blocks, refuse_overlong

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
    check_utf8(file, first)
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
    outputs, class_labels = (request.forecasts or layout).outputs(request.earlier), None
    if _has_numeric_labels(layout, outputs.fields, decimal):
        column_map.read_labels_as_numbers()
    elif "label" in column_map.single and outputs.fields != {"score"}:
        class_labels = ClassLabels(outputs, request.config)
    float_ids = "id" in layout.found and _are_whole_floats(sample(layout.found["id"]))
    body = first._replace(data=first.data.split(b"\n", skipped)[-1], first_line=1 + skipped)
    totals, cells = _TotalsRow(), _Cells(header.names, column_map, notation, request)
    for block in chain([body], blocks):
        if block.overlong:
            batch = refuse_overlong(block, file, settings)
            yield batch._replace(layout=layout, cells=cells.of({}, 1))
        elif block.data:
            table = CsvBlock(file, block, header, cells.places())
            reader, size = ColumnReader(notation, table.refused), len(table.kept)
            columns = column_map.read(table.columns.__getitem__, size, reader)
            if float_ids and "id" in columns:
                columns["id"] = pc.replace_substring_regex(columns["id"], _WHOLE_FLOAT, r"\1")
            if class_labels and "label" in columns and is_text(columns["label"].type):
                columns["label"] = class_labels.read(columns["label"])
            if totals.ends_block(columns, block):
                table.refused[size - 1] = _TOTALS_ROW
                columns = reader.finish(columns) or no_columns(size)
            batch = Batch(columns, table.refused, table.origins, block.progress, layout)
            yield batch._replace(cells=cells.of(table.columns, size))


def _has_numeric_labels(layout: Layout, outputs: frozenset[str], decimal: str) -> bool:
    if "probabilities" in outputs:
        return False
    if "probability" in outputs and (decimal == "," or "prediction" in outputs):
        # The probability may be a mere feature, and with decimal commas a class may be `1,0`.
        return "label" in layout.found and layout.header.holds_numbers(layout.found["label"])
    return predicts_numbers(outputs) or decimal == ","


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


class _TotalsRow:
    """Knows a spreadsheet's last row, of totals, which would be a wild outlier as an event."""

    def __init__(self) -> None:
        self._sum = 0.0

    def ends_block(self, columns: Columns, block: Block) -> bool:
        """Add a block. Whether its last row is called a total, and has the predictions' sum."""
        if "prediction" not in columns:
            return False
        self._sum += pc.sum(columns["prediction"], min_count=0).as_py()
        last = columns["prediction"][-1].as_py()
        if not last or not math.isclose(self._sum, 2 * last, rel_tol=1e-3):
            return False
        return bool(_TOTAL.match(block.data.rstrip(b"\n\t ,;").rpartition(b"\n")[2]))
