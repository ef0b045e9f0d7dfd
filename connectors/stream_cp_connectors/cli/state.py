"""`stream-cp state`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_cp_connectors.cli.options import ConfigFile, Overrides
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.terminal.text import printable

if TYPE_CHECKING:
    from stream_cp_connectors.settings.kafka import KafkaSettings

LISTED = (
    *("key", "model_version", "group", "horizon", "partition"),
    *("predictions", "labels", "covered", "scores", "pending"),
)

state = typer.Typer(name="state", help="List, export, import or reset the state that is in Kafka.")


class Partitioner(StrEnum):
    MURMUR2 = "murmur2"
    CRC32 = "crc32"


@state.command("list")
def list_keys(
    config: ConfigFile = None,
    overrides: Overrides = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Show each key, with its counts."""
    records = sorted(_streams(_kafka(config, overrides), None), key=lambda each: each["key"])
    if json:
        _print_json(records)
    elif records:
        _print_table(records)
    else:
        typer.echo("There is no state yet.")


def _print_table(records: list[dict[str, Any]]) -> None:
    from rich.cells import cell_len

    names = [name for name in LISTED if any(name in record for record in records)]
    rows = [names, *([printable(str(each.get(name, ""))) for name in names] for each in records)]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)
        )
        typer.echo("  ".join(cells).rstrip())


@state.command()
def export(
    key: Annotated[str | None, typer.Argument(help="All keys, if left out.")] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Print a key's counts, gauges and window of scores, as JSON Lines."""
    _print_json(_streams(_kafka(config, overrides), key, with_scores=True))


@state.command()
def reset(
    key: str,
    config: ConfigFile = None,
    overrides: Overrides = None,
    model_version: Annotated[str | None, typer.Option(help="Only this version.")] = None,
) -> None:
    """Make a key forget what it has learned, as after a retrain."""
    from stream_cp_connectors.kafka.clients import connect
    from stream_cp_connectors.kafka.inspection import request_reset
    from stream_cp_connectors.kafka.shard import Reset

    kafka = _kafka(config, overrides)
    found = [
        each for each in _streams(kafka, key) if model_version in (None, each.get("model_version"))
    ]
    if not found:
        raise InputError(f"the key {key!r} has no model_version {model_version!r}")
    partitions = sorted({each["partition"] for each in found})
    with closing(connect(kafka)) as cluster:
        done = request_reset(cluster, kafka, partitions, Reset(key, model_version))
    later = "The reset is queued: no replica has answered yet. One that starts will do it first."
    typer.echo(f"Reset {printable(key)}." if done else later)


@state.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The state.")],
    config: ConfigFile = None,
    overrides: Overrides = None,
    partitioner: Annotated[
        Partitioner | None,
        typer.Option(help="The producer's partitioner, if no events show it yet."),
    ] = None,
) -> None:
    """Start a new deployment from the state of `replay --state`, a Monitor or a Spark backfill."""
    from stream_cp_connectors.kafka.clients import connect
    from stream_cp_connectors.kafka.seeding import seed
    from stream_cp_connectors.settings import load_settings

    settings = load_settings(config, overrides)
    with closing(connect(settings.kafka)) as cluster:
        keys = seed(cluster, settings, file, partitioner)
    typer.echo(f"Imported the state of {keys:,} keys. Start the service with `stream-cp run`.")


def _kafka(config: ConfigFile, overrides: Overrides) -> "KafkaSettings":
    from stream_cp_connectors.settings import load_settings

    return load_settings(config, overrides).kafka


def _streams(
    kafka: "KafkaSettings", key: str | None, with_scores: bool = False
) -> Iterator[dict[str, Any]]:
    from stream_cp_connectors.kafka.clients import connect
    from stream_cp_connectors.kafka.inspection import stored_shards, streams

    found = False
    with closing(connect(kafka)) as cluster:
        for shard in stored_shards(cluster, kafka):
            for record in streams(shard, key, with_scores=with_scores):
                found = True
                yield record
    if key is not None and not found:
        raise InputError(f"there is no state for the key {key!r}: `stream-cp state list` shows all")


def _print_json(records: Iterable[dict[str, Any]]) -> None:
    import msgspec

    for record in records:
        typer.echo(msgspec.json.encode(record))
