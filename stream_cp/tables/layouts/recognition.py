"""Chooses the layout of a table."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from stream_cp.config import Config
from stream_cp.tables.header import Header, find_spread
from stream_cp.tables.layouts import time_columns
from stream_cp.tables.layouts.hubverse import HUB_COLUMNS, HubForecasts
from stream_cp.tables.layouts.labels import recognise_labels
from stream_cp.tables.layouts.layout import Layout, Outputs
from stream_cp.tables.layouts.nixtla import NixtlaForecasts
from stream_cp.tables.settings import Field

KNOWN_NAMES = frozenset(["unique_id", "ds", "cutoff", "yhat", "observation", *HUB_COLUMNS])
"""Names that mark a line as a header, though they are no fields."""


class Request(NamedTuple):
    """What is wanted of a table.

    Attributes:
        config: The engine's settings.
        fields: The fields, under the user's names.
        required: The fields that it must have. Any model output counts as a `prediction`.
        labels_apart: Whether a second table has the labels.
        one_round: Whether it is one run's forecasts, as in a nightly job, and not a history.
        forecasts: If this is that second table, the layout of the first.
        earlier: What the model predicted in earlier runs, for a table that has only labels.
        whole_rows: Whether batches should keep all the table's columns, as `cells`.
        typed_cells: Whether in those, text that was read as numbers or times becomes them.
    """

    config: Config
    fields: Mapping[str, Field]
    required: tuple[str, ...] = ()
    labels_apart: bool = False
    one_round: bool = False
    forecasts: Layout | None = None
    earlier: Outputs = Outputs()
    whole_rows: bool = False
    typed_cells: bool = False


def recognise(header: Header, request: Request) -> Layout:
    """The table's layout. Fields that the user has mapped, or that it names, keep their columns."""
    if request.forecasts:
        return recognise_labels(header, request.fields, request.forecasts, request.config)
    layout = Layout(header, request.fields)
    unmapped = layout.lacks_output()
    if unmapped and all(map(header.find, HUB_COLUMNS)):
        return HubForecasts(header, request.fields, request.config)
    if header.find("ds") and any(map(header.find, ("unique_id", "cutoff", "yhat"))):
        layout = NixtlaForecasts(header, request.fields, request.config.coverage)
        if request.one_round:
            layout.adopt_one_origin()
    elif unmapped:
        _adopt_outcome_columns(layout)
    _adopt_lone_probability(layout)
    time_columns.adopt_times(layout)
    if request.config.join.matures or request.config.join.label_delay:
        time_columns.adopt_only_time(layout)
    if request.labels_apart:
        time_columns.join_by_time_if_needed(layout)
    return layout


def _adopt_lone_probability(layout: Layout) -> None:
    """A pattern that fits only the positive class has found a binary classifier's one column."""
    if field := layout.fields.get("probabilities"):
        spread = find_spread(field, layout.header.names)
        if [name.lower() for name in spread] in (["1"], ["true"]):
            layout.assign(field.name, field.type, layout.header.names[min(spread.values())])


def _adopt_outcome_columns(layout: Layout) -> None:
    """Each class has a probability in `NAME`, and a 0 or 1 in `NAME_outcome`."""
    names = layout.header.names
    classes = [name for name in names if f"{name}_outcome" in names]
    if len(classes) > 1 and layout.is_unassigned("probabilities") and layout.is_unassigned("label"):
        prefix = os.path.commonprefix(classes)  # noqa: RUF071
        layout.adopt("probabilities", f"{prefix}*")
        layout.adopt("label", f"{prefix}*_outcome")
