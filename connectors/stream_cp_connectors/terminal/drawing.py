"""How coverage and alarms look in a terminal. The summary and the demo share this."""

import math
from collections.abc import Iterable

from rich.text import Text

from stream_cp.drift.alarm import Alarm
from stream_cp.engine import Name
from stream_cp_connectors.terminal.text import printable

BARS = "▁▂▃▄▅▆▇█"


def shortfall(covered: float, labels: int, target: float) -> float:
    """How far coverage is below the target, in standard errors of independent labels."""
    if not labels:
        return 0.0
    return (target * labels - covered) / math.sqrt(labels * target * (1 - target))


def coverage_colour(covered: float, labels: int, target: float) -> str:
    """Green unless the shortfall is both beyond chance and large enough to matter."""
    errors = shortfall(covered, labels, target)
    if errors < 2.5 or target - covered / labels < 0.1 * (1 - target):
        return "green"
    return "yellow" if errors < 3.5 else "red"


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


def name_text(named: Name | Alarm) -> Text:
    """A key, and its version, group and horizon if it has them."""
    parts = {"version": named.model_version, "group": named.group, "horizon": named.horizon}
    details = "".join(f" {what} {part}" for what, part in parts.items() if part is not None)
    return Text.assemble(printable(named.key), (printable(details), "dim"))
