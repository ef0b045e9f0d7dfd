"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

EventsFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV, JSON Lines or Parquet; - is JSON Lines on standard input."
    ),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="CONFIG", help="A TOML config file.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Override a setting, such as coverage=0.95."),
]
LabelsFile = Annotated[
    Path | None,
    typer.Option(
        "--labels", metavar="FILE", help="A second file, of labels, to join by id or time."
    ),
]
