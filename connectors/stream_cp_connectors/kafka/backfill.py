"""The file in which a backfill leaves the state of each partition's engine, for `state import`.

It is a ZIP archive of `manifest.json`, and of `N.snapshot` for each partition that had events.
"""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import IO

import msgspec

from stream_cp.config import Config
from stream_cp.engine import Engine
from stream_cp.errors import SnapshotError
from stream_cp_connectors.kafka.pool_incidents import PoolIncident

VERSION = 1
_MANIFEST = "manifest.json"


class Manifest(msgspec.Struct):
    """How the keys were divided, and what the partitions share."""

    partitions: int
    partitioner: str
    pool_incidents: dict[str, PoolIncident] = {}
    version: int = VERSION


def write_backfill(
    file: IO[bytes], manifest: Manifest, pieces: Iterable[tuple[int, bytes]]
) -> None:
    """Write the snapshots' pieces, which come in order and each with its partition."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), msgspec.json.encode(manifest))
        for partition, own in groupby(pieces, itemgetter(0)):
            with archive.open(f"{partition}.snapshot", "w", force_zip64=True) as member:
                member.writelines(piece for _, piece in own)


def is_backfill(path: Path) -> bool:
    """Whether a file is one of these, and not a lone snapshot."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


class Backfill:
    """Reads such a file. Any damage is told at once, before some of it has been used."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as archive:
            self.manifest = msgspec.json.decode(archive.read(_MANIFEST), type=Manifest)
            if self.manifest.version > VERSION:
                raise SnapshotError(f"{path} was written by a newer release")
            if damaged := archive.testzip():
                raise SnapshotError(f"{path} is damaged, in {damaged}")

    def engine(self, partition: int, config: Config, partitions: int) -> Engine:
        """One partition's, carried over to `config`, as one of so many engines."""
        with self._open() as archive:
            if (name := f"{partition}.snapshot") not in archive.namelist():
                return Engine(config, partitions)
            with archive.open(name) as snapshot:
                return Engine.restore(snapshot, config, partitions)

    def engines(self, config: Config) -> Iterator[Engine]:
        """Each partition's in turn. If `config` does not suit the first, that is told at once."""
        count = self.manifest.partitions
        rest = (self.engine(partition, config, count) for partition in range(1, count))
        return chain([self.engine(0, config, count)], rest)

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (zipfile.BadZipFile, KeyError, msgspec.DecodeError) as error:
            raise SnapshotError(f"{self._path} is damaged, or is no state: {error}") from None
