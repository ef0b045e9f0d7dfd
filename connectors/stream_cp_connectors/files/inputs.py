"""The files that a command plays: one of forecasts, and perhaps one of labels."""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from stream_cp.tables.batch import Batch
from stream_cp.tables.layouts import Outputs, Request
from stream_cp.tables.schedule import Labels, OutOfOrder, Schedule
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files.events import read_events
from stream_cp_connectors.files.sorting import sort_on_disk
from stream_cp_connectors.files.source import Source
from stream_cp_connectors.settings import Settings


class Inputs:
    """Close it after use, since a pipe leaves a temporary file. `Request` explains `one_round`."""

    def __init__(
        self, file: Path, labels: Path | None, settings: Settings, one_round: bool = False
    ) -> None:
        self._forecasts, self._settings = Source(file), settings
        self._labels = Source(labels) if labels else None
        self._sources = [each for each in (self._forecasts, self._labels) if each]
        self._request = Request(
            settings.engine, settings.fields, labels_apart=bool(labels), one_round=one_round
        )

    def continue_from(self, earlier: Outputs) -> None:
        """Read labels as those of the model in earlier runs."""
        self._request = self._request._replace(earlier=earlier)

    def schedule(self, partial_history: bool = False) -> Schedule:
        """The events in time order.

        Args:
            partial_history: Whether other runs bring other events, so that these may be forecasts
                alone or labels alone.
        """
        required = ("prediction",) if self._labels else ("prediction", "label")
        request = self._request._replace(required=() if partial_history else required)
        labels = None
        if self._labels:
            read = partial(
                read_events, self._labels, self._settings.input, may_be_empty=partial_history
            )
            labels = Labels(read, self._settings.label_fields)
        read = partial(read_events, self._forecasts, self._settings.input)
        return Schedule(read, labels, request, self._settings.input, sort_on_disk)

    def final_batches(self) -> Iterator[Batch]:
        """For a caller that cannot start again: the order and the times are checked first."""
        schedule = self.schedule(partial_history=True)
        if not self._labels:  # with labels apart, sorting reads everything before the first batch
            with suppress(OutOfOrder):
                deque(schedule.batches(), maxlen=0)
        return schedule.batches()

    def rows(self, typed: bool) -> Iterator[Batch]:
        """The forecasts' file in its own order, with `cells`."""
        request = self._request._replace(whole_rows=True, typed_cells=typed)
        return read_events(self._forecasts, self._settings.input, request)

    def digest(self) -> str:
        """A hash of the files' bytes."""
        whole = hashlib.sha256()
        for source in self._sources:
            try:
                with source.open() as file:
                    whole.update(hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]
            except OSError as error:
                raise InputError(f"cannot read {source.name}: {error.strerror}") from None
        return whole.hexdigest()[:32]

    def close(self) -> None:
        for source in self._sources:
            source.close()
