"""A table's column names and first rows, from which its layout is told."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.errors import InputError
from stream_cp.fields import FieldType
from stream_cp.tables.settings import SEVERAL, Field
from stream_cp.values import Notation
from stream_cp.values.arrays import as_objects
from stream_cp.values.columns import read_column
from stream_cp.values.scalars import LONE_CLASS, Unreadable, class_name, plain, read_number
from stream_cp.values.times import day_and_month_patterns

SAMPLE_ROWS = 500
_NUMBER = r"\d+(?:\.\d+)?"
_NAMES_LISTED, _LONGEST_NAME = 30, 200
_OTHER_WAYS = {
    ("fields", "label"): ". Labels in a file of their own are read with --labels",
    ("fields", "prediction"): ". For a classifier, set fields.probability or fields.probabilities",
}


@lru_cache(4096)
def plain_name(name: str) -> str:
    """A column's name without the case and spacing that vary between exports."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", name.strip())).casefold()


def missing_column(
    file: str, field: str, fields: Mapping[str, Field], found: Iterable[str], table: str = "fields"
) -> InputError:
    """The error for a file that lacks a field. It shows how to map one, in the config's `table`."""
    names = [name.strip() for name in found if name.strip()]
    shown = [repr(name[:_LONGEST_NAME]) + "..." * (len(name) > _LONGEST_NAME) for name in names]
    listed = ", ".join(shown[:_NAMES_LISTED] + ["..."] * (len(names) > _NAMES_LISTED))
    source = fields[field].source if field in fields else ""
    mapped = f" named {source!r}" * (source not in ("", field))
    advice = _OTHER_WAYS.get((table, field), "")
    return InputError(
        f"{file} has no {field} column{mapped} (found: {listed or 'none'}). Name yours with "
        f"--set {table}.{field}=NAME, or under [{table}] in the config{advice}"
    )


def find_spread(field: Field, header: Sequence[str]) -> dict[str, int]:
    """The columns named like `samples.0`, `probabilities_cat`, or after the user's `p_*`."""
    if field.type not in SEVERAL and not (field.name == "label" and "*" in field.source):
        return {}
    before, star, after = map(re.escape, field.source.partition("*"))
    item = _NUMBER if field.type is FieldType.NUMBERS else ".+"
    pattern = re.compile(f"{before}(.+){after}" if star else f"{before}[._ ]({item})", re.I)
    matches = [(pattern.fullmatch(name.strip()), place) for place, name in enumerate(header)]
    places = {match[1]: place for match, place in matches if match}
    if field.type is FieldType.NUMBERS and all(re.fullmatch(_NUMBER, item) for item in places):
        places = {item: places[item] for item in sorted(places, key=float)}
    return places if star or len(places) > 1 else {}


class Header:
    """The top of a table.

    Args:
        file: What messages call the table.
        names: Its columns' names.
        sample: Gives the first `SAMPLE_ROWS` values of the column with some name.
        notation: How the table writes times and numbers.
    """

    def __init__(
        self, file: str, names: Sequence[str], sample: Callable[[str], Any], notation: Notation
    ) -> None:
        self.file, self.names = file, list(names)
        self.ambiguous: set[str] = set()
        self._sample, self._notation = sample, notation
        self._by_plain_name = {plain_name(name): name for name in reversed(self.names)}

    def find(self, *spellings: str) -> str | None:
        """The name of the first of these columns that the table has."""
        found = (
            each if each in self.names else self._by_plain_name.get(plain_name(each))
            for each in spellings
        )
        return next((name for name in found if name is not None), None)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of a column's first values are numbers, or absent."""
        values = self._sample(name)
        # A file's decimal mark is told later, from the columns that are in use.
        readings = (read_column(FieldType.NUMBER, values, Notation(decimal=mark)) for mark in ".,")
        return any(2 * len(faults) <= len(values) for _, faults in readings)

    def classes(self, name: str) -> set[str]:
        """A column's first values, as the names of classes."""
        return {class_name(value).lower() for value in as_objects(self._sample(name))} - {""}

    def weighted_classes(self, name: str) -> set[str]:
        """The classes that the first cells of a column of probabilities list."""
        cells, _ = read_column(FieldType.CLASS_WEIGHTS, self._sample(name), self._notation)
        return set(cells.keys.to_pylist()) - {LONE_CLASS}

    def times(self, name: str) -> NDArray[np.float64]:
        """A column's first values in epoch seconds, with NaN for any that is not a time.

        Dates such as 02/01/2024 are read in the way that fits more of them, which is good enough
        to tell a layout by. The column is then among the `ambiguous`.
        """
        values = self._sample(name)
        column, faults = read_column(FieldType.TIME, values, self._notation)
        if 2 * len(faults) > len(values) and self._notation.time_format is None:
            patterns = day_and_month_patterns(as_objects(values)[min(faults)])
            guesses = [read_column(FieldType.TIME, values, Notation(each))[0] for each in patterns]
            if guesses:
                self.ambiguous.add(name)
                column = min(guesses, key=lambda guess: (guess.null_count, _steps_back(guess)))
        return column.to_numpy(zero_copy_only=False)

    @cached_property
    def dates(self) -> dict[str, NDArray[np.float64]]:
        """`times` for the columns that hold dates. A number might be anything, and is no date."""
        found = {name: self.times(name) for name in self.names if self._may_be_dates(name)}
        return {name: times for name, times in found.items() if np.isfinite(times).mean() > 0.5}

    def _may_be_dates(self, name: str) -> bool:
        values = map(plain, as_objects(self._sample(name)))
        first = next((value for value in values if value is not None and value != ""), None)
        if not isinstance(first, str):
            return isinstance(first, date)
        try:
            read_number(first, self._notation.decimal)
        except Unreadable:
            start = first.strip()[:1]
            return start.isalnum() if self._notation.time_format else start.isdigit()
        return False


def _steps_back(times: pa.Array) -> int:
    return int((np.diff(times.to_numpy(zero_copy_only=False)) < 0).sum())
