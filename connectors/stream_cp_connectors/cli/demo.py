"""The `demo` command."""

from typing import Annotated

import typer

from stream_cp_connectors.cli.options import Overrides


def demo(
    seconds: Annotated[
        float,
        typer.Option(
            metavar="N", help="How long to play. The story repeats each minute; inf is endless."
        ),
    ] = 60,
    overrides: Overrides = None,
) -> None:
    """Watch one region of a simulated fleet break and recover. Serves /metrics and a live page."""
    if not seconds > 0:
        raise typer.BadParameter("it must be above 0", param_hint="--seconds")
    from stream_cp_connectors.demo.play import play
    from stream_cp_connectors.settings import load_settings

    play(load_settings(None, ['drift.segments=["region"]', *(overrides or [])]), seconds)
