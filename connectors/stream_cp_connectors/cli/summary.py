"""A replay's summary, for people."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stream_cp_connectors.cli.performance import performance_parts
from stream_cp_connectors.files.summary import Summary
from stream_cp_connectors.terminal.drawing import coverage_line, coverage_text
from stream_cp_connectors.terminal.tables import listing
from stream_cp_connectors.terminal.text import printable
from stream_cp_connectors.terminal.triage import (
    horizon_table,
    incident_table,
    series_table,
    size_text,
)

_STRETCHES, _LEAST_STRETCH = 48, 50
_NAMED = 3
_LOSSES = {
    "pending": "predictions still waiting for a label",
    "early_labels": "labels that match no prediction",
    "expired": "predictions that expired with no label",
    "unsampled": "predictions not kept, as limits.pending or limits.memory was reached",
    "unmatched": "labels that expired with no prediction",
    "evicted_keys": "keys dropped, as limits.keys or limits.memory was reached",
    "repeats": "events that only repeated an earlier one",
    "revisions": "labels that revised an earlier one, and are left out of the figures",
}


def print_summary(summary: Summary) -> None:
    """Print the headline figures, then the incidents, the worst series and the details."""
    console = Console(markup=False, highlight=False, emoji=False)
    title = Text.assemble(
        (printable(summary.source), "bold"), (f"  {summary.events:,} events", "dim")
    )
    figures, target = summary.figures, summary.engine.config.coverage
    size = "set size" if summary.sets else "width"
    parts = [
        title,
        _headline(summary),
        incident_table(summary.incidents),
        series_table(figures, summary.incidents, target, size),
        horizon_table(figures, target, size),
        *performance_parts(summary),
        _rejections(summary),
    ]
    for part in filter(None, parts):
        console.print(Padding(part, (1, 1, 0, 1), expand=False))
    console.print()


def _headline(summary: Summary) -> Table:
    counters, target = summary.counters(), summary.engine.config.coverage
    totals = summary.figures.totals.overall()
    labels = totals["bounded_labels"]
    grid = Table.grid(padding=(0, 3))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_row("Coverage", _coverage(totals, target))
    if unlabelled := _unlabelled(summary):
        grid.add_row("", unlabelled)
    if (stretches := min(_STRETCHES, labels // _LEAST_STRETCH)) > 3:
        shares, length = summary.timeline(stretches)
        line = coverage_line(shares, length, target)
        grid.add_row("Over time", line.append(f"  lowest {shares.min():.0%}", "dim"))
    # Thresholds and one-sided intervals have no size.
    if totals["width_count"] or 0 < totals["unbounded"] == totals["predictions"]:
        grid.add_row("Set size" if summary.sets else "Width", _sizes(totals))
    grid.add_row("Incidents", _incidents(summary))
    rejected = counters["rejected"]
    grid.add_row("Rejected", Text(f"{rejected:,}", "bold yellow") if rejected else "none")
    losses = [f"{what}: {counters[name]:,}" for name, what in _LOSSES.items() if counters[name]]
    if losses:
        grid.add_row("Not judged", "\n".join(losses))
    for place, remark in enumerate(summary.remarks()):
        grid.add_row("" if place else "Notes", printable(remark))
    written = summary.folder, summary.table, summary.report, summary.state
    for name, path in zip(("Records", "Table", "Report", "State"), written, strict=True):
        if path:
            grid.add_row(name, printable(str(path)))
    return grid


def _coverage(totals: Mapping[str, Any], target: float) -> Text:
    """Of the bounded intervals: an unbounded one covers, but says nothing."""
    labels, bounded = totals["labels"], totals["bounded_labels"]
    if not labels:
        return Text("unknown: no prediction got a label", "yellow")
    if not bounded:
        return Text(f"unknown: all {labels:,} labels had an unbounded interval", "yellow")
    text = coverage_text(totals["bounded_covered"], bounded, target)
    text.append(f" of {bounded:,} labels, for a target of {100 * target:g}%", "not bold default")
    if bounded < labels:
        style = "not bold yellow" if 2 * bounded < labels else "not bold dim default"
        text.append(f"\n{labels - bounded:,} more had an unbounded interval", style)
    return text


def _incidents(summary: Summary) -> Text:
    lines = []
    if alarms := summary.counters()["alarms"]:
        still_open = sum(each.is_open for each in summary.incidents.ranked())
        lines.append(
            Text.assemble(
                (f"{still_open:,} open", "bold red") if still_open else "none open",
                f", {summary.incidents.total:,} in all",
                (f"  {alarms:,} alarm{'s' * (alarms > 1)}", "dim"),
            )
        )
    if earlier := summary.open_from_earlier_runs():
        more = f" and {len(earlier) - _NAMED:,} more" * (len(earlier) > _NAMED)
        subjects = printable("; ".join(earlier[:_NAMED]))
        lines.append(Text(f"still open from earlier runs: {subjects}{more}", "bold red"))
    return Text("\n").join(lines) or Text("none")


def _unlabelled(summary: Summary) -> Text | None:
    labels = summary.figures.totals.table["labels"]
    if len(labels) / 2 <= (unlabelled := int((labels == 0).sum())) < len(labels):
        return Text(f"{unlabelled:,} of {len(labels):,} keys had no label", "yellow")
    return None


def _sizes(totals: Mapping[str, Any]) -> Text:
    if not totals["width_count"]:
        return Text("all unbounded: too few labels to calibrate on", "yellow")
    mean = size_text(totals["width_sum"] / totals["width_count"])
    unbounded = f", and {totals['unbounded']:,} unbounded" if totals["unbounded"] else ""
    return Text.assemble(f"{mean} on average", (unbounded, "dim"))


def _rejections(summary: Summary) -> RenderableType | None:
    rows = [
        (f"{count:,}", str(example.line), printable(example.reason))
        for count, example in summary.rejections.commonest()
    ]
    return listing(["Rejected", "first on line", "because"], rows, len(rows)) if rows else None
