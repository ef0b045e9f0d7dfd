"""Lays the demo out on a terminal."""

import math

import numpy as np
from rich.console import ConsoleDimensions, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stream_cp_connectors.demo import charts
from stream_cp_connectors.demo.model import (
    BROKEN_REGION,
    REGION_OF,
    REGIONS,
    STORES,
    STORY_DAYS,
    is_broken,
)
from stream_cp_connectors.demo.story import RECENT_DAYS, SHOWN_STORE, Note, Story, total
from stream_cp_connectors.terminal.drawing import BARS, coverage_text

_FIXED_LINES = 11  # all but the chart and the notes
_ERROR_SHOWN = 0.4


def note_text(note: Note) -> Text:
    """One line of the narration."""
    return Text.assemble((f"day {note.day:<4} ", "dim"), (note.text, note.style))


def draw(story: Story, url: str, size: ConsoleDimensions) -> RenderableType:
    """The whole screen, fitted to the terminal."""
    notes = 8 if size.height > 30 else 4
    width = min(max(20, size.width - charts.AXIS_WIDTH - 3), STORY_DAYS)
    height = min(15, max(4, size.height - _FIXED_LINES - notes))
    days = [day for day, outcomes in enumerate(story.shown_outcomes) for _ in outcomes]
    outcomes, places = np.concatenate(story.shown_outcomes), np.array(days) / STORY_DAYS
    lines: list[RenderableType] = [
        Text.assemble(("stream-cp demo", "bold"), ("   live page and /metrics at ", "dim"), url),
        Text(),
        _legend(story),
        *charts.band_chart(outcomes, places, _ERROR_SHOWN, width, height),
        Text(),
        _regions(story, bars=min(STORY_DAYS // RECENT_DAYS, max(5, size.width - 54))),
        Text(),
        *map(note_text, list(story.notes)[-notes:]),
    ]
    for line in lines:
        if isinstance(line, Text):
            line.no_wrap, line.overflow = True, "ellipsis"
    return Padding(Group(*lines), (0, 1))


def _legend(story: Story) -> Text:
    state = "[bold red]broken" if is_broken(story.day) else "[green]healthy"
    return Text.from_markup(
        f"[bold]{SHOWN_STORE}, {BROKEN_REGION}[/]   [cyan]⠐⠂[/] error  [bold red]⠐⠂[/] missed  "
        f"[{charts.BAND}]  [/] {100 * story.target:g}% interval   model {state}"
    )


def _regions(story: Story, bars: int) -> Table:
    table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    for header in ("region", "stores today", "coverage", "width", "", ""):
        table.add_column(header, no_wrap=True, justify="right" if header == "coverage" else "left")
    troubled = {incident.subject for incident in story.open}
    for region in REGIONS:
        recent = story.recent(region)
        table.add_row(
            region,
            _stores(story, region),
            _coverage(story, region),
            _widths(story, region, bars),
            f"{recent.width:3.0f}" if recent.labels else "",
            Text("incident" * (f"region {region}" in troubled), "bold red"),
        )
    return table


def _stores(story: Story, region: str) -> Text:
    missed = [store in story.missed_today for store in STORES if REGION_OF[store] == region]
    return Text.assemble(*(("×", "bold red") if each else ("•", "cyan") for each in missed))  # noqa: RUF001


def _coverage(story: Story, region: str) -> Text:
    recent = story.recent(region)
    # A store's horizons miss together, so they count as one label in telling a dip from chance.
    stores = list(REGION_OF.values()).count(region)
    labels = min(recent.labels, stores * RECENT_DAYS)
    return coverage_text(recent.coverage * labels, labels, story.target)


def _widths(story: Story, region: str, bars: int) -> Text:
    """The mean width through the story, on one scale for all regions."""
    days, each = story.days[region], math.ceil(STORY_DAYS / bars)
    widths = [total(days[start : start + each]).width for start in range(0, len(days), each)]
    widest = max(day.width for others in story.days.values() for day in others) or 1
    line = "".join(BARS[round(width / widest * (len(BARS) - 1))] for width in widths)
    return Text(line.ljust(math.ceil(STORY_DAYS / each)), "blue")
