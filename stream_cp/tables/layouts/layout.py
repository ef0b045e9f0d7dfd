"""What all layouts have: a column for each field, and a way from rows to events."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from stream_cp.fields import PREDICTION_FIELDS, FieldType
from stream_cp.tables.header import Header, find_spread, plain_name
from stream_cp.tables.settings import Field

OTHER_TIME = " other time"  # where a table of labels has its `other_time` read


class Outputs(NamedTuple):
    """What a model predicts, which says how to read its labels."""

    fields: frozenset[str] = frozenset()
    classes: frozenset[str] = frozenset()  # that its `probabilities` list; none if it is binary


class Layout:
    """Which column holds which field. In this plain layout, each row is one event.

    Attributes:
        fields: What to read. A name that starts with a space is for the layout's own use.
        found: The column of each field that the table has.
        spread_fields: The fields that it has in several columns.
        models: The models that each row has a forecast of, where each has its own column.
        notes: What was assumed or left out, for the summary.
        other_time: A column of times, not mapped, that may say when labels became known.
    """

    reshapes = False  # whether rows and events differ

    def __init__(self, header: Header, fields: Mapping[str, Field]) -> None:
        self.header, self.fields = header, dict(fields)
        sources = {name: header.find(field.source) for name, field in fields.items()}
        self.found = {name: source for name, source in sources.items() if source is not None}
        self.spread_fields = {
            name for name, field in fields.items() if find_spread(field, header.names)
        }
        self.models: list[str] = []
        self.notes: list[str] = []
        self.other_time: str | None = None

    def is_unassigned(self, field: str) -> bool:
        """Whether the user has neither mapped a field nor left it out, and the table lacks it."""
        unmapped = field in self.fields and self.fields[field].source == field
        return unmapped and field not in self.found and field not in self.spread_fields

    def lacks_output(self) -> bool:
        """Whether every field of a model's output is unassigned."""
        return all(self.is_unassigned(name) for name in PREDICTION_FIELDS if name in self.fields)

    def outputs(self, earlier: Outputs) -> Outputs:
        """What this table's model predicts, given what it did in earlier runs."""
        fields = frozenset(PREDICTION_FIELDS).intersection([*self.found, *self.spread_fields])
        classes: Iterable[str] = ()
        if self.found.get("probabilities") in self.header.names:
            classes = self.header.weighted_classes(self.found["probabilities"])
        elif "probabilities" in fields:
            classes = find_spread(self.fields["probabilities"], self.header.names)
        return Outputs(fields or earlier.fields, earlier.classes.union(classes))

    def unused(self) -> list[str]:
        """The columns that hold no field."""
        return [name for name in self.header.names if name not in self.found.values()]

    def find_unused(self, *spellings: str) -> str | None:
        """The first of these columns that is there, and holds no field."""
        unused = {plain_name(name): name for name in self.unused()}
        return next((unused[name] for name in map(plain_name, spellings) if name in unused), None)

    def assign(self, field: str, kind: FieldType, column: str) -> None:
        """Read a field from this column."""
        self.fields[field] = Field(field, kind, column, nested=False)
        self.found[field] = column

    def adopt(self, field: str, column: str | None) -> None:
        """Read a field from this column, if there is one and the field is unassigned."""
        if column is not None and self.is_unassigned(field):
            self.assign(field, self.fields[field].type, column)

    def drop(self, field: str) -> None:
        """Do not read a field."""
        self.fields.pop(field, None)
        self.found.pop(field, None)

    def labels_layout(self, header: Header, fields: Mapping[str, Field]) -> "Layout":
        """The layout, before any column is adopted, of a table of labels for these forecasts."""
        return Layout(header, fields)

    def spread(self, rows: pa.Table) -> pa.Table:
        """The events in some rows, or the parts of events that `gather` joins."""
        return rows

    def gather(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Whole events, from what `spread` gave, once it is in time order."""
        return tables
