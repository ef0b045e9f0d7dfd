"""Finds the fields in a table of labels, whose column names may be its own."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.config import Config
from stream_cp.errors import InputError
from stream_cp.fields import FieldType
from stream_cp.tables.header import Header, missing_column
from stream_cp.tables.joining import column, with_columns
from stream_cp.tables.layouts.layout import OTHER_TIME, Layout
from stream_cp.tables.layouts.time_columns import TARGET_NAMES
from stream_cp.tables.settings import Field

_LABEL_NAMES = ("label", "y", "actual", "actuals", "observation", "observed", "oracle_value")
_WHOLE = re.compile(r"\d+(\.0)?")
_BINARY = {"0", "1", "0.0", "1.0", "true", "false"}


class _Positives(Layout):
    """A list of the ids that turned out positive, such as chargebacks. It has no label column."""

    def __init__(self, header: Header, fields: Mapping[str, Field], positive: str) -> None:
        super().__init__(header, fields)
        self._positive = positive

    def spread(self, rows: pa.Table) -> pa.Table:
        """The id's column was read in the label's place, so a row with no id has no label."""
        has_id = column(rows, "label").is_valid()
        return with_columns(rows, {"label": pc.if_else(has_id, self._positive, None)})


def recognise_labels(
    header: Header, fields: Mapping[str, Field], forecasts: Layout, config: Config
) -> Layout:
    """Each field is under its own name, or its name among the forecasts, or is all that fits."""
    positive = config.score.binary_classes[1]
    lists_positives = "label" not in fields and "probability" in forecasts.found
    layout = forecasts.labels_layout(header, fields)
    if lists_positives:
        layout = _Positives(header, fields, positive)
    for field in ("id", "label"):
        _adopt_shared(layout, forecasts, field)
    if lists_positives and "id" in layout.found:
        layout.assign("label", FieldType.TEXT, layout.found["id"])
    by_time = "target_time" in forecasts.found and not (
        "id" in forecasts.found and "id" in layout.found
    )
    if by_time:
        layout.drop("id")
        _adopt_target(layout, forecasts.found["target_time"])
    # Beside a target time, the forecasts' timestamp says when they were issued, and no more.
    for field in [name for name in layout.fields if not (by_time and name == "timestamp")]:
        _adopt_shared(layout, forecasts, field)
    layout.adopt("label", layout.find_unused(*_LABEL_NAMES, "truth", "value"))
    rest = [name for name in layout.unused() if name.strip() and name not in header.dates]
    numeric = [name for name in rest if header.holds_numbers(name)]
    needs_key = by_time and "key" in forecasts.found and "key" in layout.fields
    guessed = _adopt_only(layout, "label", _possible_labels(header, rest, forecasts, positive))
    if needs_key:
        guessed += _adopt_only(layout, "key", [name for name in rest if name not in numeric])
    dates = [name for name in layout.unused() if name in header.dates]
    dates = [name for name in dates if name not in header.ambiguous]
    if dates and layout.found.keys().isdisjoint({"timestamp", "label_time", "target_time"}):
        layout.other_time = dates[0]
        layout.assign(OTHER_TIME, FieldType.TIME, dates[0])
    if guessed:
        layout.notes.append(f"In {header.file}, {' and '.join(guessed)}.")
    for field in ["target_time" if by_time else "id", "label", *["key"] * needs_key]:
        if field not in layout.found:
            error = missing_column(header.file, field, fields, header.names, "label_fields")
            if field == "label" and "probability" in forecasts.found:
                raise InputError(
                    f'{error}. If every row is a positive, set label_fields.label = ""'
                )
            raise error
    return layout


def _possible_labels(
    header: Header, names: list[str], forecasts: Layout, positive: str
) -> list[str]:
    """The columns whose values suit the forecasts: an amount of money is no class."""
    if "probability" in forecasts.found:
        classes = {name: header.classes(name) for name in names}
        return [
            name
            for name, own in classes.items()
            if own
            and (own <= _BINARY or (positive.lower() in own and not header.holds_numbers(name)))
        ]
    numeric = [name for name in names if header.holds_numbers(name)]
    if "probabilities" not in {*forecasts.found, *forecasts.spread_fields}:
        return numeric
    return [name for name in numeric if all(map(_WHOLE.fullmatch, header.classes(name)))]


def _adopt_shared(layout: Layout, forecasts: Layout, field: str) -> None:
    """The forecasts' name for a field outranks the field's own, unless `[label_fields]` has one."""
    ours, theirs = layout.fields.get(field), forecasts.fields.get(field)
    if ours and theirs and ours.source == field and (found := layout.find_unused(theirs.source)):
        layout.fields[field], layout.found[field] = theirs._replace(source=found), found


def _adopt_target(layout: Layout, name_in_forecasts: str) -> None:
    """If the labels have only one time, it is the one that they are for."""
    if layout.found.get("timestamp") != name_in_forecasts:
        names = name_in_forecasts, *TARGET_NAMES, "ds", "date"
        layout.adopt("target_time", layout.find_unused(*names))
        dates = [name for name in layout.unused() if name in layout.header.dates]
        layout.adopt("target_time", dates[0] if len(dates) == 1 else None)
    if layout.is_unassigned("target_time") and "timestamp" in layout.found:
        layout.adopt("target_time", layout.found["timestamp"])
        layout.drop("timestamp")


def _adopt_only(layout: Layout, field: str, candidates: list[str]) -> list[str]:
    if len(candidates) != 1 or not layout.is_unassigned(field):
        return []
    layout.adopt(field, candidates[0])
    return [f"{candidates[0]!r} is read as the {field}"]
