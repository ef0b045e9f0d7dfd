"""The tables of a summary."""

from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.table import Table

Row = Iterable[RenderableType]
_FEW_COLUMNS = 7  # more must stand closer to fit a terminal of 80 characters


def listing(header: Sequence[str], rows: Sequence[Row], total: int) -> Table:
    """Some `rows` of `total`, with a word on the rest."""
    more = f"and {total - len(rows):,} more" if total > len(rows) else None
    table = Table(box=None, padding=(0, 3, 0, 0), pad_edge=False, caption=more)
    table.caption_justify, table.caption_style = "left", "dim"
    for index, name in enumerate(header):
        table.add_column(name, header_style="dim" if index else "bold", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def figure_listing(header: Sequence[str], rows: Sequence[Row], total: int) -> Table:
    """The same, with numbers in every column but the first."""
    table = listing(header, rows, total)
    if len(header) > _FEW_COLUMNS:
        table.padding = 0, 2, 0, 0
    for column in table.columns[1:]:
        column.justify = "right"
    return table
