"""The tables of a summary that say what to look at first: incidents, then series."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import RenderableType
from rich.text import Text

from stream_cp.engine import Name
from stream_cp.evaluation import Figures
from stream_cp_connectors.terminal.drawing import PARTS, coverage_text
from stream_cp_connectors.terminal.tables import Row, figure_listing, listing
from stream_cp_connectors.terminal.text import printable
from stream_cp_connectors.triage.incidents import Incident, Incidents
from stream_cp_connectors.triage.series import Counts, Ranking, Status, reading_order

_INCIDENTS_SHOWN, _SERIES_SHOWN, _HORIZONS_SHOWN = 5, 10, 7
_STYLES = {"good": "green", "warn": "yellow", "bad": "red", "none": "dim"}


def incident_table(incidents: Incidents) -> RenderableType | None:
    """The most urgent incidents: whose each is, since when, and what changed."""
    if not (shown := incidents.ranked()[:_INCIDENTS_SHOWN]):
        return None
    rows: list[Row] = [(_state(each), _account(each)) for each in shown]
    return listing(["Incidents", "worst first"], rows, incidents.total)


def series_table(
    figures: Figures, incidents: Incidents, target: float, size: str
) -> RenderableType | None:
    """The worst series, each with its horizons, groups and versions, or the one that is short."""
    names, streams = list(figures.rows), figures.totals.table
    if len(names) < 2:
        return None
    ranking = Ranking(names, Counts.of(streams), incidents.ranked(), target)
    totals = figures.totals.grouped(ranking.stream_places, len(ranking.keys))
    has_parts = len(names) > len(ranking.keys)
    rows: list[Row] = []
    for place, key in enumerate(ranking.keys[:_SERIES_SHOWN]):
        status, own = Status(ranking.status[place]), ranking.streams(place)
        cells = [
            Text(printable(key)),
            Text(status.words, _STYLES[status.tone]),
            Text(f"{totals['labels'][place]:,}"),
            _coverage(totals[place], target),
            _width(totals[place]),
        ]
        inside = [names[row] for row in own]
        if len(own) > 1 and ranking.stream_status[own].max() == Status.BELOW_TARGET:
            cells.append(_lowest(inside, streams[own], target))
        elif has_parts:
            cells.append(Text(_contents(inside), "dim"))
        rows.append(cells)
    header = ["Worst series", "status", "labels", "coverage", size]
    table = figure_listing(header + ["inside"] * has_parts, rows, len(ranking.keys))
    for column in (table.columns[1], *table.columns[5:]):
        column.justify = "left"
    return table


def horizon_table(figures: Figures, target: float, size: str) -> RenderableType | None:
    """Coverage and width by horizon. Of many, some that are evenly spread, and the worst."""
    horizons = sorted({Name(horizon=name.horizon) for name in figures.rows}, key=reading_order)
    if len(horizons) < 2:
        return None
    places = {name.horizon: place for place, name in enumerate(horizons)}
    groups = np.array([places[name.horizon] for name in figures.rows])
    totals = figures.totals.grouped(groups, len(horizons))
    spread = np.linspace(0, len(horizons) - 1, _HORIZONS_SHOWN).round().astype(int)
    shown = np.union1d(spread, Counts.of(totals).excess_misses(target).argmax())
    header = ["Horizon", *(printable(horizons[place].horizon or "none") for place in shown)]
    rows: list[Row] = [
        ("coverage", *(_coverage(each, target) for each in totals[shown])),
        (size, *map(_width, totals[shown])),
    ]
    return figure_listing(header, rows, len(rows))


def size_text(mean: float) -> str:
    """A mean width or set size, to four digits."""
    return f"{mean:,.{max(0, 3 - math.floor(math.log10(mean))) if mean else 0}f}"


def _state(incident: Incident) -> Text:
    if incident.is_open:
        return Text("open", "bold red" if incident.hurts else "bold yellow")
    return Text("ended", "green") if incident.severity else Text("no harm", "dim")


def _account(incident: Incident) -> Text:
    first, latest = incident.first, incident.latest
    since = printable(f", since {_moment(first.change_id, first.change_time)}")
    account = Text.assemble((printable(incident.subject), "bold"), since)
    account.append(f"\n{printable(incident.cause.summary)}")
    if incident.alarm_count > 1:
        last = printable(_moment(latest.id, latest.timestamp))
        account.append(f"\n{incident.alarm_count:,} alarms; the last: {last}", "dim")
    return account


def _moment(event: str, time: float | None) -> str:
    if time is None:
        return f"event {event}"
    return str(np.datetime64(int(time // 60), "m")).removesuffix("T00:00").replace("T", " ")


def _coverage(totals: Any, target: float) -> Text:
    return coverage_text(totals["bounded_covered"], totals["bounded_labels"], target)


def _width(totals: Any) -> Text:
    if not totals["width_count"]:
        return Text("-", "dim")
    return Text(size_text(totals["width_sum"] / totals["width_count"]))


def _contents(names: Sequence[Name]) -> str:
    """How many horizons, groups and versions some streams have, where that is more than one."""
    counts = {what: len({getattr(name, field) for name in names}) for field, what in PARTS.items()}
    return ", ".join(f"{count:,} {what}s" for what, count in counts.items() if count > 1)


def _lowest(names: Sequence[Name], streams: NDArray[Any], target: float) -> Text:
    """Of one series' streams, the one with the most excess misses, by what sets it apart."""
    worst = Counts.of(streams).excess_misses(target).argmax()
    parts = [
        f"{what} {getattr(names[worst], field)}"
        for field, what in PARTS.items()
        if len({getattr(name, field) for name in names}) > 1
    ]
    return Text.assemble(printable(" ".join(parts)), ": ", _coverage(streams[worst], target))
