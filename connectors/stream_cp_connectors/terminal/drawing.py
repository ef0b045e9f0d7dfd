"""How coverage and names look in a terminal. The summary and the demo share this."""

from collections.abc import Iterable

from rich.text import Text

from stream_cp.engine import Name
from stream_cp_connectors.terminal.text import printable
from stream_cp_connectors.triage.series import Counts, Status, judge

BARS = "▁▂▃▄▅▆▇█"
PARTS = {"model_version": "version", "group": "group", "horizon": "horizon"}
_COLOURS: dict[int, str] = {
    Status.ON_TARGET: "green",
    Status.MAYBE_LOW: "yellow",
    Status.BELOW_TARGET: "red",
}


def coverage_colour(covered: float, labels: int, target: float) -> str:
    """As the page would judge these labels alone."""
    return _COLOURS.get(int(judge(Counts(labels, labels, covered), target)), "default")


def coverage_text(covered: float, labels: int, target: float) -> Text:
    """Coverage as a coloured percentage."""
    if not labels:
        return Text("-", "dim")
    colour = coverage_colour(covered, labels, target)
    return Text(f"{covered / labels:.{1 if target <= 0.99 else 2}%}", f"bold {colour}")


def coverage_line(shares: Iterable[float], labels: int, target: float) -> Text:
    """A bar for each coverage of that many labels. The lowest is three times the misses allowed."""
    floor = max(0.0, 1 - 3 * (1 - target))
    line = Text()
    for share in shares:
        height = round((len(BARS) - 1) * max(0.0, share - floor) / (1 - floor))
        line.append(BARS[height], coverage_colour(share * labels, labels, target))
    return line


def name_text(name: Name) -> Text:
    """A key, and its version, group and horizon if it has them."""
    parts = {what: getattr(name, field) for field, what in PARTS.items()}
    details = "".join(f" {what} {part}" for what, part in parts.items() if part is not None)
    return Text.assemble(printable(name.key), (printable(details), "dim"))
