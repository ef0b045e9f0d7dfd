"""The file of `replay --state`, by which one run goes on from the last.

    file     = snapshot | MARK | snapshot before the last run | manifest | its length: u64 | MARK

A snapshot's reader stops at its end, so the file opens wherever a snapshot does; and a bare
snapshot serves as a first state. The earlier snapshot is what lets the last run be played again.
"""

import hashlib
import math
import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine import Engine, Results
from stream_cp.errors import SnapshotError
from stream_cp.fields import NAME_FIELDS
from stream_cp.tables.batch import Batch
from stream_cp.tables.layouts import Layout, Outputs
from stream_cp.tables.reader import Columns, forecast_rows, numbers_of
from stream_cp_connectors.errors import Failure, InputError
from stream_cp_connectors.files.commit import finish_commit, stamp_of
from stream_cp_connectors.files.draft import Draft
from stream_cp_connectors.settings import Settings

MARK = b"stream-cp runs\n"
VERSION = 1
_TAIL = struct.Struct(f"<Q{len(MARK)}s")
_RUNS_KEPT = 10_000


class Stage(msgspec.Struct):
    """One of the file's snapshots, and the latest time at which it learned a label."""

    offset: int = 0
    length: int = 0  # 0 for a new engine
    reached: float | None = None


class Manifest(msgspec.Struct):
    """What the file holds. Stored as JSON."""

    version: int = VERSION
    latest: Stage = msgspec.field(default_factory=Stage)
    previous: Stage = msgspec.field(default_factory=Stage)
    inputs: list[str] = []  # a digest for each run, oldest first
    settings: str = ""  # a digest of the last run's
    forecasts: str = ""  # and of their names and times, if they had times
    labels: int = 0  # the engine's count after it
    outputs: list[str] = []  # the fields that the model predicts in
    classes: list[str] = []  # that its probabilities have listed


class StateFile:
    """Gives the engine to start from, and saves it again.

    Args:
        path: The file, which need not exist.
        inputs: A digest of this run's input.
        settings: This run's.
    """

    def __init__(self, path: Path, inputs: str, settings: Settings) -> None:
        self._path, self._inputs, self._settings = path, inputs, settings
        self.finished_last_run = finish_commit(path)
        self._stamp = stamp_of(path)
        self._manifest = manifest = self._read_manifest() if self._stamp else Manifest()
        self.repeated = manifest.inputs[-1:] == [inputs]
        if inputs in manifest.inputs and not self.repeated:
            raise InputError(
                f"this input is already in {path}, and later ones came after it: only the last "
                "run can be repeated"
            )
        self._start = manifest.previous if self.repeated else manifest.latest
        self.unchanged = self.repeated and manifest.settings == self._settings_digest()
        self.outputs = Outputs(frozenset(manifest.outputs), frozenset(manifest.classes))
        self._seen = _EventDigest()
        self._layout: Layout | None = None

    def engine(self) -> Engine:
        """The engine as it was before this input, carried over to this run's settings."""
        self._seen = _EventDigest()
        if not self._start.length:
            return Engine(self._settings.engine, free_gil=True)
        with self._path.open("rb") as file:
            file.seek(self._start.offset)
            try:
                return Engine.restore(file, self._settings.engine, partitions=1)
            except SnapshotError as error:
                raise SnapshotError(f"{self._path}: {error}") from None

    def record(self, batch: Batch, results: Results, layout: Layout) -> None:
        """Add one batch."""
        self._layout = layout
        if batch.size:
            self._seen.add(batch.columns, results.labelled, has_ids="id" in layout.found)

    def turns_out_repeated(self) -> bool:
        """Whether the forecasts just played are the last run's, though its bytes were others.

        If so, `engine` now gives the state before that run, and the caller must play them again.
        """
        if (
            self.repeated
            or not self._manifest.forecasts
            or self._seen.forecasts() != self._manifest.forecasts
        ):
            return False
        self.repeated, self._start = True, self._manifest.previous
        return True

    def check(self, engine: Engine) -> None:
        """Stop if this run saw labels from its future, or lacks those of the run it replaces."""
        reached, last = self._start.reached, self._seen.last_forecast
        if reached is not None and -math.inf < last < reached:
            raise InputError(
                f"{self._path} has learned labels from {_shown(reached)}, and these forecasts end "
                f"at {_shown(last)}: replay the runs in order, with only the labels known by then"
            )
        other_bytes = self._inputs not in self._manifest.inputs
        if self.repeated and other_bytes and engine.counters()["labels"] < self._manifest.labels:
            raise InputError(
                f"these forecasts are the last ones in {self._path}, and came with more labels "
                "then: give all of those labels again, or the new ones in a file without forecasts"
            )

    def draft(self, inputs: Iterable[Path]) -> Draft:
        """Where the next state is written."""
        target = self._path.resolve()  # through a link, and not over it
        return Draft(target.parent, [target.name], inputs)

    def write(self, engine: Engine, file: IO[bytes]) -> None:
        """Write the next state. Fails if another run has written one meanwhile."""
        file.writelines(engine.begin_snapshot())
        reached = max(
            self._seen.last_label, -math.inf if self._start.reached is None else self._start.reached
        )
        latest = Stage(0, file.tell(), reached if math.isfinite(reached) else None)
        file.write(MARK)
        previous = msgspec.structs.replace(self._start, offset=file.tell())
        self._copy_start(file)
        earlier = self._manifest.inputs[-_RUNS_KEPT : -1 if self.repeated else None]
        inputs = [*earlier, self._inputs]
        outputs = self._layout.outputs(self.outputs) if self._layout else self.outputs
        manifest = Manifest(
            VERSION,
            latest,
            previous,
            inputs,
            self._settings_digest(),
            self._seen.forecasts(),
            engine.counters()["labels"],
            sorted(outputs.fields),
            sorted(outputs.classes),
        )
        text = msgspec.json.encode(manifest)
        file.write(text + _TAIL.pack(len(text), MARK))
        if stamp_of(self._path) != self._stamp:
            raise Failure(f"another run changed {self._path} meanwhile, so nothing was saved")

    def _copy_start(self, target: IO[bytes]) -> None:
        if left := self._start.length:
            with self._path.open("rb") as file:
                file.seek(self._start.offset)
                while piece := file.read(min(left, 2**22)):
                    left -= target.write(piece)

    def _read_manifest(self) -> Manifest:
        with self._path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL.size, 0))
            length, mark = _TAIL.unpack(file.read().ljust(_TAIL.size))
            if mark != MARK:
                return Manifest(latest=Stage(0, max(size, 1)))
            file.seek(max(size - _TAIL.size - length, 0))
            try:
                manifest = msgspec.json.decode(file.read(min(length, size)), type=Manifest)
            except ValueError:
                raise SnapshotError(
                    f"{self._path} is damaged: its list of runs is broken"
                ) from None
        if manifest.version > VERSION:
            raise SnapshotError(f"{self._path} was written by a newer release")
        return manifest

    def _settings_digest(self) -> str:
        chosen = self._settings
        return _digest([chosen.engine, chosen.fields, chosen.label_fields, chosen.input])


class _EventDigest:
    """What one run's events were, in a form that does not depend on their order or spelling."""

    def __init__(self) -> None:
        self.last_label = self.last_forecast = -math.inf
        self._sums: Counter[str] = Counter()

    def add(self, columns: Columns, settling: NDArray[np.bool_], has_ids: bool) -> None:
        stamps, targets = (numbers_of(columns, field) for field in ("timestamp", "target_time"))
        times, forecast = np.where(np.isnan(stamps), targets, stamps), forecast_rows(columns)
        self.last_label = float(np.fmax.reduce(times[settling], initial=self.last_label))
        self.last_forecast = float(np.fmax.reduce(times[forecast], initial=self.last_forecast))
        naming = (*NAME_FIELDS, "timestamp", "target_time", *["id"] * has_ids)
        for field in columns.keys() & naming:
            counts = columns[field].filter(forecast).drop_null().value_counts()
            values = counts.field("values").cast(pa.string()).cast(pa.binary()).to_pylist()
            hashes = np.fromiter(map(zlib.crc32, values), np.int64, len(values))
            self._sums[field] += int(hashes @ counts.field("counts").to_numpy())

    def forecasts(self) -> str:
        """A digest of the forecasts' names and times; empty if they had no times."""
        return _digest(sorted((+self._sums).items())) if self.last_forecast > -math.inf else ""


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]


def _shown(seconds: float) -> str:
    return f"{datetime.fromtimestamp(max(seconds, 0), UTC):%Y-%m-%d %H:%M:%S}"
