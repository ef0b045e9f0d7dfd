"""The `replay` command."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer

from stream_cp_connectors.cli.options import ConfigFile, EventsFile, LabelsFile, Overrides
from stream_cp_connectors.errors import Failure


def replay(
    file: EventsFile,
    labels: LabelsFile = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write every record to this folder."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the summary as one JSON object.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Write a report with charts."),
    ] = None,
    drawn: Annotated[
        list[str] | None,
        typer.Option("--draw", metavar="KEY", help="Draw this key in full in the report."),
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the rows with their intervals: .csv or .parquet."),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Resume from this file if it exists, and save to it."),
    ] = None,
    skip_evaluation: Annotated[
        bool,
        typer.Option("--no-evaluation", help="Leave PIT and CRPS out of --json and --report."),
    ] = False,
) -> None:
    """Replay a file of predictions and labels, and report coverage and alarms."""
    from stream_cp_connectors.files.replay import Replay, replay_file
    from stream_cp_connectors.settings import load_settings
    from stream_cp_connectors.terminal.text import progress_bar

    settings = load_settings(config, overrides)
    job = Replay(file, labels, output, report, as_json, not skip_evaluation, table, state)
    files = {"labels": labels, "config": config, "state": state, "report": report}
    job = job._replace(drawn=drawn or (), command=_command(file, files, overrides or ()))
    with progress_bar(file.name) as advance:
        summary = replay_file(job, settings, advance)
    if as_json:
        typer.echo(json.dumps(summary.as_json()))
    else:
        from stream_cp_connectors.cli.summary import print_summary

        print_summary(summary)
    if summary.failed:
        raise Failure(summary.failure())


def _command(file: Path, files: Mapping[str, Path | None], overrides: Iterable[str]) -> list[str]:
    """One that writes the same report. Kafka's settings play no part, and may hold secrets."""
    words = ["stream-cp", "replay", str(file)]
    words += [word for name, path in files.items() if path for word in (f"--{name}", str(path))]
    kept = [each for each in overrides if "kafka" not in each.partition("=")[0]]
    words += [word for each in kept for word in ("--set", each)]
    return [word.encode(errors="replace").decode() for word in words]
