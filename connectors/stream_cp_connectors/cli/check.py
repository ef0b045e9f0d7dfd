"""`stream-cp check`."""

from contextlib import closing

import typer

from stream_cp_connectors.cli.options import ConfigFile, Overrides
from stream_cp_connectors.terminal.text import printable


def check(config: ConfigFile = None, overrides: Overrides = None) -> None:
    """Check the config, topics, permissions and stored state. Nothing is created or changed."""
    from stream_cp_connectors.settings import load_settings

    settings = load_settings(config, overrides)

    from stream_cp_connectors.kafka.check import findings
    from stream_cp_connectors.kafka.clients import connect

    with closing(connect(settings.kafka)) as cluster:
        for level, text in findings(cluster, settings):
            typer.echo(f"{level}: {printable(text)}")
