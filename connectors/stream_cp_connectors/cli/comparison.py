"""What `compare` does: every calibrator on one file, and a table of the results."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from rich.console import Console
from rich.table import Table

from stream_cp.config import Config, parse_config
from stream_cp.config.calibrator import METHODS
from stream_cp.engine import Engine
from stream_cp.errors import ConfigError
from stream_cp.evaluation import comparison
from stream_cp.evaluation.comparison import Columns, Scorecard
from stream_cp.tables.batch import Batch
from stream_cp.tables.delay_check import DelayCheck
from stream_cp.tables.joining import column, combine
from stream_cp.tables.labels_check import LabelsCheck
from stream_cp_connectors.errors import InputError
from stream_cp_connectors.files.inputs import Inputs
from stream_cp_connectors.files.source import name_of
from stream_cp_connectors.settings import Settings
from stream_cp_connectors.terminal.text import printable

LONGEST_WARM_UP = 500  # by default; and at most a quarter of the busiest key's labels


class Comparison(NamedTuple):
    """What to read, and how to play it."""

    file: Path
    labels: Path | None
    delay: int | None
    warm_up: int | None


class Ranking(NamedTuple):
    """Each method's scorecard, best first, and why any method could not run."""

    source: str
    rejected: int
    warm_up: int
    cards: dict[str, Scorecard]
    skipped: dict[str, str]
    config: Config  # the best method's
    notes: list[str]  # on how the file was read

    def best_settings(self) -> dict[str, Any]:
        chosen = self.config.calibrator
        return {name: getattr(chosen, name) for name in ["method", *sorted(chosen.changed())]}

    def as_json(self) -> dict[str, Any]:
        return {
            "methods": {name: card._asdict() for name, card in self.cards.items()},
            "skipped": self.skipped,
            "rejected": self.rejected,
            "notes": self.notes,
            "warm_up": self.warm_up,
            "winner": next(iter(self.cards)),
            "config": {"coverage": self.config.coverage, "calibrator": self.best_settings()},
        }


def compare_methods(
    job: Comparison, settings: Settings, advance: Callable[[int, float | None], None]
) -> Ranking:
    """`advance` hears of the events done, and their share."""
    source = name_of(job.file)
    if job.delay is not None:  # this says when labels come, whatever the file shows
        join = msgspec.structs.replace(settings.engine.join, label_delay=0)
        settings = dataclasses.replace(
            settings, engine=msgspec.structs.replace(settings.engine, join=join)
        )
    with closing(Inputs(job.file, job.labels, settings)) as inputs:
        schedule = inputs.schedule()
        batches = schedule.all_batches()
    delays = DelayCheck(settings.engine)
    rejected, busiest = _survey(job, batches, settings.engine, delays)
    assumption = delays.assumption() if schedule.assumes_at_once else None
    notes = schedule.notes + [str(assumption)] * bool(assumption)
    warm_up = min(LONGEST_WARM_UP, busiest // 4) if job.warm_up is None else job.warm_up
    if busiest <= warm_up:
        raise InputError(f"{source} has nothing to score: no key has more than {warm_up} labels")

    for batch in batches:
        batch.columns.pop("loss", None)  # it judged other intervals than the ones issued here
    events: Sequence[Columns] = [batch.columns for batch in batches]
    if job.delay:
        events = [comparison.delay_labels(_joined(batches), job.delay)]
    configs, skipped = _candidates(settings.engine)
    cards = {}
    for done, (name, config) in enumerate(configs.items()):
        advance(done * sum(batch.size for batch in batches), done / len(configs))
        cards[name] = comparison.score(config, comparison.outcomes_of(config, events), warm_up)
    cards = comparison.ranking(cards, settings.engine.coverage)
    return Ranking(source, rejected, warm_up, cards, skipped, configs[next(iter(cards))], notes)


def _survey(
    job: Comparison, batches: Sequence[Batch], config: Config, delays: DelayCheck
) -> tuple[int, int]:
    """How many events are rejected, and how many labels the busiest key has."""
    engine, labels = Engine(config), LabelsCheck(name_of(job.labels)) if job.labels else None
    for batch in batches:
        results = engine.process(batch.columns, batch.refused)
        delays.record(batch, results)
        if labels:
            labels.record(batch, results)
        if job.delay is not None and batch.columns.keys() & {"target_time", "label_time"}:
            raise InputError("--delay does not fit a file with target times: set join.label_delay")
        if job.delay is not None and (results.labelled & ~results.predicted).any():
            raise InputError("--delay needs each label in its prediction's row; these come later")
    engine.flush()
    if labels and (fault := labels.fault(engine.counters())):
        raise InputError(fault)
    return engine.counters()["rejected"], int(np.max(engine.keys()["labels"], initial=0))


def _joined(batches: Sequence[Batch]) -> Columns:
    table = combine([pa.table(batch.columns) for batch in batches])
    return {name: column(table, name) for name in table.column_names}


def _candidates(config: Config) -> tuple[dict[str, Config], dict[str, str]]:
    """The user's config with each method at its defaults; and as it is, if it sets more."""
    configs, skipped = {}, {}
    for method in METHODS:
        try:
            tables = msgspec.to_builtins(config) | {"calibrator": {"method": method}}
            candidate = parse_config(tables)
            configs[candidate.calibrator.method] = candidate  # a guarantee turns auto into window
        except ConfigError as error:
            skipped[method] = str(error)
    if config.calibrator.changed() - {"method"}:
        configs[f"{config.calibrator.method}, as configured"] = config
    return configs, skipped


def print_ranking(ranking: Ranking) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    best = next(iter(ranking.cards.values()))
    notes = [f"{best.labels:,} labels scored, after each key's first {ranking.warm_up:,}"]
    notes += [f"{ranking.rejected:,} events rejected"] if ranking.rejected else []
    title = " ".join([f"{ranking.source}: {'; '.join(notes)}.", *ranking.notes])
    console.print(f"{printable(title)}\n", soft_wrap=True)
    table = Table("method", box=None, header_style="bold", pad_edge=False)
    for title in ("coverage", "worst rolling", "width", "interval score", "unbounded"):
        table.add_column(title, justify="right")
    for name, card in ranking.cards.items():
        coverage = "" if card.bounded_coverage is None else f"{card.bounded_coverage:.1%}"
        sizes = (
            "" if size is None else f"{size:#.4g}" for size in (card.width, card.interval_score)
        )
        table.add_row(name, coverage, f"{card.worst_coverage:.1%}", *sizes, f"{card.unbounded:.1%}")
    console.print(table)
    for name, reason in ranking.skipped.items():
        console.print(f"{name} did not run: {reason}", style="dim")
    console.print(f"\n# The best here\ncoverage = {ranking.config.coverage}\n[calibrator]")
    for name, value in ranking.best_settings().items():
        console.print(f"{name} = {json.dumps(value)}", soft_wrap=True)
