"""Tells from the top of a CSV file where its header is, and how it writes rows and numbers."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from stream_cp.tables.column_map import ColumnMap
from stream_cp.tables.header import plain_name
from stream_cp.tables.layouts import KNOWN_NAMES
from stream_cp.tables.settings import Field
from stream_cp.values.scalars import number_text
from stream_cp_connectors.errors import InputError

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

# A mark is surely decimal unless it could be grouping thousands.
_GROUPED_BY = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_LAST_MARK = re.compile(r"[+-]?[\d.,'\s]*([.,])\d+([eE][+-]?\d+)?")


class HeaderRow(NamedTuple):
    """The header row, and its place among the file's lines."""

    names: list[str]
    delimiter: str
    lines_above: int


def split_cells(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_header(file: str, lines: Sequence[str], fields: Mapping[str, Field]) -> HeaderRow:
    """The first line, under any delimiter, that names the most fields; else the widest line."""
    candidates = [
        HeaderRow(split_cells(line, delimiter), delimiter, index)
        for index, line in enumerate(lines[: MAX_TITLE_LINES + 1])
        for delimiter in DELIMITERS
        if delimiter in line or delimiter == ","
    ]

    def fields_named(header: HeaderRow) -> int:
        names = list({name.strip().casefold(): name for name in header.names}.values())
        known = KNOWN_NAMES.intersection(map(plain_name, names))
        return len(ColumnMap(file, names, fields).names) + len(known)

    best = max(candidates, key=fields_named)
    return best if fields_named(best) else max(candidates, key=lambda header: len(header.names))


def find_decimal_mark(file: str, cells: Iterable[str], delimiter: str) -> Literal[".", ","]:
    """The decimal mark of the numbers in `cells`."""
    sure = {".": 0, ",": 0}
    doubtful: dict[str, str] = {}
    for cell in map(number_text, cells):
        if number := _LAST_MARK.fullmatch(cell):
            mark = number[1]
            if _GROUPED_BY[mark].fullmatch(cell):
                doubtful.setdefault(mark, cell)
            else:
                sure[mark] += 1
    if any(sure.values()):
        return "," if sure[","] > sure["."] else "."
    # Spreadsheets write semicolons where the comma is the decimal mark.
    if delimiter == ";" and "." not in doubtful:
        return ","
    if "," in doubtful:
        raise InputError(
            f"{file} has numbers such as {doubtful[',']!r}, which can be read in two ways: "
            'set input.decimal to "," if the comma is the decimal mark, or else to "."'
        )
    return "."
