"""Plays a file through an engine, and writes what was asked for."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stream_cp.engine import Engine, Results, expect_times
from stream_cp.evaluation import Evaluation, evaluated
from stream_cp.tables.batch import Batch
from stream_cp.tables.delay_check import DelayCheck
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp.tables.schedule import OutOfOrder, Schedule
from stream_cp_connectors.errors import Failure, InputError
from stream_cp_connectors.files.commit import commit
from stream_cp_connectors.files.draft import Draft
from stream_cp_connectors.files.inputs import Inputs
from stream_cp_connectors.files.pacing import processed
from stream_cp_connectors.files.source import name_of
from stream_cp_connectors.files.state import StateFile
from stream_cp_connectors.files.summary import Summary
from stream_cp_connectors.settings import Settings

Progress = Callable[[int, float | None], None]


class Replay(NamedTuple):
    """What to read, and what to make of it."""

    file: Path
    labels: Path | None = None
    folder: Path | None = None
    report: Path | None = None
    as_json: bool = False
    evaluate: bool = True  # for the JSON and the report
    table: Path | None = None
    state: Path | None = None
    drawn: Sequence[str] = ()  # keys that the report draws in full
    command: Sequence[str] = ()  # its words, for the report to show

    @property
    def inputs(self) -> list[Path]:
        """The files that must not be overwritten."""
        return [self.file, self.labels] if self.labels else [self.file]


def replay_file(replay: Replay, settings: Settings, advance: Progress) -> Summary:
    """Run to the end of the input. `advance` hears of the events done, and their share."""
    _check_targets(replay)
    with closing(
        Inputs(replay.file, replay.labels, settings, one_round=bool(replay.state))
    ) as inputs:
        state = StateFile(replay.state, inputs.digest(), settings) if replay.state else None
        run = _Run(replay, settings, inputs, state)
        while True:
            with suppress(OutOfOrder, _Repeated):  # each happens once at most
                return run.play(advance)


class _Repeated(Exception):
    """The input is the last run's again, and must be played from the state before that."""


def _check_targets(replay: Replay) -> None:
    targets = [path.resolve() for path in (replay.report, replay.table, replay.state) if path]
    if len(set(targets)) < len(targets):
        raise InputError("--report, --table and --state each need a file of their own")
    if replay.drawn and not replay.report:
        raise InputError("--draw needs --report, to draw in")


class _Run:
    """One replay, which may have to start again."""

    def __init__(
        self, replay: Replay, settings: Settings, inputs: Inputs, state: StateFile | None
    ) -> None:
        self._replay, self._config = replay, settings.engine
        self._inputs, self._state = inputs, state
        if state:
            inputs.continue_from(state.outputs)
        self._schedule = inputs.schedule(partial_history=state is not None)

    def play(self, advance: Progress) -> Summary:
        replay, state, schedule = self._replay, self._state, self._schedule
        engine = state.engine() if state else None
        schedule.first_position = int(engine.core["state.position"]) if engine else 0
        batches = schedule.batches()
        first = next(batches)  # a bad file is reported before anything is compiled
        batches = chain([first], batches)
        if first.columns.keys() & {"timestamp", "target_time", "label_time"}:
            expect_times()
        evaluation = Evaluation() if self._evaluates() else None
        config = evaluated(self._config) if evaluation else self._config
        engine = engine or Engine(config, free_gil=True)
        summary = Summary(name_of(replay.file), engine, evaluation, for_people=not replay.as_json)
        if replay.labels:
            summary.labels_file = LabelsCheck(name_of(replay.labels))
        summary.whole_history = state is None
        delays = DelayCheck(self._config)
        with ExitStack() as stack:
            outputs = _Outputs(replay, stack, summary, state)
            played = processed(batches, engine, flush=state is None)
            for batch, results in stack.enter_context(closing(played)):
                summary.record(batch, results)
                if summary.hopeless:
                    raise Failure(summary.failure())
                outputs.record(batch, results, schedule)
                if schedule.assumes_at_once and not state:
                    delays.record(batch, results)
                advance(summary.events, batch.progress)
            if state and state.turns_out_repeated():
                raise _Repeated
            summary.notes += schedule.notes
            summary.assumption = delays.assumption()
            if state and state.finished_last_run:
                summary.notes.append("The last run was stopped as it saved, and is now saved.")
            if state and state.repeated:
                outcome = "stays as it is" if state.unchanged else "now has this run in its place"
                summary.notes.append(f"This input repeats the last run. The state {outcome}.")
            outputs.publish(summary, self._inputs)
        return summary

    def _evaluates(self) -> bool:
        """Evaluating changes the config, which a kept state must not follow from run to run."""
        replay = self._replay
        possible = self._state is None or self._config.distribution.evaluate
        return possible and replay.evaluate and bool(replay.as_json or replay.report)


class _Outputs:
    """Everything that a replay writes. None of it takes its name until all of it is whole."""

    def __init__(
        self, replay: Replay, stack: ExitStack, summary: Summary, state: StateFile | None
    ) -> None:
        self._replay, self._state = replay, state
        self._records = self._table = self._page = self._report = self._next_state = None
        if replay.folder:
            from stream_cp_connectors.files.outputs import RecordWriter  # slow to import

            self._records = stack.enter_context(closing(RecordWriter(replay.folder, replay.inputs)))
        if replay.table:
            from stream_cp_connectors.files.table import TableWriter  # slow to import

            self._table = stack.enter_context(closing(TableWriter(replay.table, replay.inputs)))
        if replay.report:
            from stream_cp_connectors.web.report import Report  # slow to import

            page = Draft(replay.report.parent, [replay.report.name], replay.inputs)
            self._page = stack.enter_context(closing(page))
            about = name_of(Path(replay.file.name)), replay.command, replay.drawn
            self._report = Report(summary.engine, summary.figures, *about)
        if state and not state.unchanged:
            self._next_state = stack.enter_context(closing(state.draft(replay.inputs)))

    def record(self, batch: Batch, results: Results, schedule: Schedule) -> None:
        if self._records:
            self._records.record(batch, results)
        if self._table:
            self._table.record(batch, results, schedule.layout)
        if self._report:
            self._report.record(results)
        if self._state:
            self._state.record(batch, results, schedule.layout)

    def publish(self, summary: Summary, inputs: Inputs) -> None:
        if summary.failed:
            summary.folder = self._records.publish(failed=True) if self._records else None
            return
        if self._state:
            self._state.check(summary.engine)
        if self._table:
            self._table.write(inputs)
        if self._page and self._report:
            summary.notes += self._report.notes()
            html = self._report.html(summary.evaluate(), summary.remarks())
            self._page.files[0].write(html.encode())
        if self._state and self._next_state:
            self._state.write(summary.engine, self._next_state.files[0])
        drafts = [
            each for each in (self._records, self._table, self._page, self._next_state) if each
        ]
        for draft in drafts:
            draft.finish()
        replay = self._replay
        with _uninterrupted():
            if replay.state and self._next_state:
                commit(drafts, replay.state)
            else:
                for draft in drafts:
                    draft.publish()
        summary.folder, summary.report = replay.folder, replay.report
        summary.table, summary.state = replay.table, replay.state


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C and SIGTERM, for the moment that it takes to finish."""
    stops = [signal.SIGINT, signal.SIGTERM] * (
        threading.current_thread() is threading.main_thread()
    )
    handlers = {stop: signal.signal(stop, signal.SIG_IGN) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
