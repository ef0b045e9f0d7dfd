"""`stream-cp feed`."""

from contextlib import closing
from itertools import chain

import typer

from stream_cp_connectors.cli.options import ConfigFile, EventsFile, LabelsFile, Overrides


def feed(
    file: EventsFile,
    labels: LabelsFile = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Send a file's events to the input topics, which are created if they are missing."""
    from stream_cp_connectors.files.inputs import Inputs
    from stream_cp_connectors.kafka.clients import connect
    from stream_cp_connectors.kafka.feed import send_events
    from stream_cp_connectors.settings import load_settings

    settings = load_settings(config, overrides)
    with closing(Inputs(file, labels, settings)) as inputs:
        batches = inputs.final_batches()
        first = next(batches)  # a bad file is told before Kafka is tried
        with closing(connect(settings.kafka)) as cluster:
            sent, unreadable = send_events(cluster, settings, chain([first], batches))
    for topic, count in sent.items():
        typer.echo(f"Sent {count:,} to {topic}.")
    if unreadable:
        typer.echo(f"{unreadable:,} could not be read, and went as they were, to be rejected.")
