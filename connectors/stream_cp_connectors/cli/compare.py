"""The `compare` command."""

import json
from typing import Annotated

import typer

from stream_cp_connectors.cli.options import ConfigFile, EventsFile, LabelsFile, Overrides


def compare(
    file: EventsFile,
    labels: LabelsFile = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    delay: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Hold each label back for N more predictions."),
    ] = None,
    warm_up: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Do not score each key's first N labels."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run every calibrator on a file, and print how each did and the config of the best."""
    from stream_cp_connectors.cli.comparison import Comparison, compare_methods, print_ranking
    from stream_cp_connectors.settings import load_settings
    from stream_cp_connectors.terminal.text import progress_bar

    settings = load_settings(config, overrides)
    with progress_bar(file.name) as advance:
        ranking = compare_methods(Comparison(file, labels, delay, warm_up), settings, advance)
    if as_json:
        typer.echo(json.dumps(ranking.as_json()))
    else:
        print_ranking(ranking)
