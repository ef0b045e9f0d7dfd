"""All of stream_cp's I/O: files, Kafka, Prometheus, the web page and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_cp_connectors.follower import Follower

__all__ = ["Follower"]


def __getattr__(name: str) -> Any:
    """These load the engine, which a command such as `--help` has no use for."""
    if name == "spark":
        return importlib.import_module(f"{__name__}.spark")
    if name != "Follower":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stream_cp_connectors.follower import Follower

    return Follower
