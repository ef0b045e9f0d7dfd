"""Lets one worker of an executor compile the kernels, while the others wait to load them."""

import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from pyspark.core.files import SparkFiles


def once_an_executor(name: str, action: Callable[[], object]) -> None:
    """Return when some task of this executor has done the action called `name`."""
    with Path(SparkFiles.getRootDirectory(), f"stream-cp-{name}").open("ab") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not os.fstat(marker.fileno()).st_size:
            action()
            marker.write(b"done")


def share_kernels() -> None:
    """Keep kernels in the executor's own folder if its user has no home, as in Spark's images."""
    if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111 (`Path.home` would raise)
        folder = Path(SparkFiles.getRootDirectory(), "stream-cp-kernels").resolve()
        os.environ.setdefault("STREAM_CP_CACHE_DIR", str(folder))
