"""Running calibrators on the same events, and scoring their intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Engine
from stream_cp.engine.core.batch import OUTCOME
from stream_cp.evaluation.totals import Totals, ratio
from stream_cp.parts import BAND

ROLLING = 200  # labels in the window of the worst rolling coverage
_OF_BANDS = ("lower", "upper", "covered", "uncalibrated")

Columns = Mapping[str, Any]
Outcomes = dict[str, NDArray[Any]]


class Scorecard(NamedTuple):
    """How one method did. In the width and the score, an open end is the key's extreme label."""

    labels: int
    coverage: float
    worst_coverage: float  # over any `ROLLING` labels in a row of one key
    width: float
    interval_score: float | None  # sets of classes have none, and their width is their size
    unbounded: float  # the share of intervals
    bounded_coverage: float | None  # of the others
    worst_class: tuple[int, float] | None = None  # its labels and its coverage


def delay_labels(events: Columns, delay: int) -> dict[str, Any]:
    """Split rows that have a prediction and its label, so that `delay` predictions come between.

    Rows are renamed by their position, and lose their timestamps so that none expires.

    >>> late = delay_labels({"prediction": [1.0, 2.0, 3.0], "label": [4.0, 5.0, 6.0]}, 1)
    >>> late["prediction"].to_pylist(), late["label"].to_pylist()
    ([1.0, 2.0, None, 3.0, None, None], [None, None, 4.0, None, 5.0, 6.0])
    """
    table = pa.table(
        {name: each for name, each in events.items() if name not in ("timestamp", "id")}
    )
    positions = np.arange(len(table))
    order = np.argsort(np.append(positions, positions + min(delay, len(table))), kind="stable")
    is_label, rows = np.divmod(order, len(table))
    takes = {"key": pa.array(rows), "label": pa.array(rows, mask=is_label == 0)}
    predictions = pa.array(rows, mask=is_label == 1)
    split = {name: table[name].take(takes.get(name, predictions)) for name in table.column_names}
    return split | {"id": rows}


def outcomes_of(config: Config, batches: Sequence[Columns]) -> Outcomes:
    """Each label's outcome under a config, by key and then in the order of arrival."""
    engine = Engine(config)
    numbers: dict[object, int] = {}  # the engine may renumber its slots between batches
    parts: list[Outcomes] = []
    for batch in [*batches, None]:
        results = engine.flush() if batch is None else engine.process(batch)
        keys = np.array([numbers.setdefault(name, len(numbers)) for name in results.names])
        settled, bands = results.settled, results.judged_bands[:, 0]
        columns = {"label": settled["label"], "size": results.judged_size}
        columns |= {"slot": keys[settled["slot"]]} | {name: bands[name] for name in _OF_BANDS}
        parts.append({name: each.copy() for name, each in columns.items()})  # and let the rest go
    order = np.argsort(np.concatenate([part["slot"] for part in parts]), kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def score(config: Config, outcomes: Outcomes, warm_up: int) -> Scorecard:
    """Score the outcomes that follow each key's first `warm_up`. There must be some."""
    slots, labels = outcomes["slot"], outcomes["label"]
    _, starts, counts = np.unique(slots, return_index=True, return_counts=True)
    scored = np.arange(len(slots)) - starts.repeat(counts) >= warm_up
    lowest = np.minimum.reduceat(labels, starts).repeat(counts)
    highest = np.maximum.reduceat(labels, starts).repeat(counts)
    lower, upper = outcomes["lower"], outcomes["upper"]
    open_below, open_above = np.isinf(lower), np.isinf(upper)
    lower = np.where(open_below, np.minimum(lowest, upper), lower)
    upper = np.where(open_above, np.maximum(highest, lower), upper)
    below, above = _miss_rates(config)
    of_classes = np.isnan(lower)
    width = np.where(of_classes, outcomes["size"], upper - lower)
    penalty = np.maximum(lower - labels, 0) / below + np.maximum(labels - upper, 0) / above
    totals = _totals_of(config, {name: column[scored] for name, column in outcomes.items()})
    return Scorecard(
        int(totals["labels"]),
        float(totals["covered"] / totals["labels"]),
        _worst_coverage(outcomes["covered"][scored], slots[scored]),
        float(width[scored].mean()),
        None if of_classes.any() else float((width + penalty)[scored].mean()),
        float((totals["labels"] - totals["bounded_labels"]) / totals["labels"]),
        ratio(totals["bounded_covered"], totals["bounded_labels"]),
        _worst_class(config, outcomes, scored) if of_classes.all() else None,
    )


def _totals_of(config: Config, outcomes: Outcomes) -> np.void:
    """The totals of all keys together."""
    totals, sizes = Totals(config, rows=1), outcomes["size"].astype(float)
    labelled, bands = np.zeros(len(sizes), OUTCOME), np.zeros(len(sizes), BAND)
    labelled["label"] = outcomes["label"]
    for name in outcomes.keys() & _OF_BANDS:
        bands[name] = outcomes[name]
    totals.add_outcomes(np.zeros(1, np.int64), labelled, bands, sizes)
    return totals.table[0]


def _worst_class(config: Config, outcomes: Outcomes, scored: Any) -> tuple[int, float]:
    """Sets that were not calibrated yet hold every class, so they do not count."""
    if not (scored := scored & ~outcomes["uncalibrated"]).any():
        return 0, 0.0
    _, classes, labels = np.unique(outcomes["label"][scored], False, True, True)
    shares = np.bincount(classes, outcomes["covered"][scored]) / labels
    each = zip(labels.tolist(), shares.tolist(), strict=True)
    return max(each, key=lambda own: _shortfall(config.coverage, *own))


def _shortfall(promised: float, labels: float, coverage: float) -> float:
    noise = math.sqrt(promised * (1 - promised) / max(labels, 1))
    return promised - coverage - max(0.2 * (1 - promised), 2 * noise)


def _miss_rates(config: Config) -> tuple[float, float]:
    """The share of labels allowed below and above the interval; infinite for an open side."""
    alpha, shape = 1 - config.coverage, config.interval
    both = alpha * shape.below_share, alpha * (1 - shape.below_share)
    return {"both": both, "upper": (math.inf, alpha), "lower": (alpha, math.inf)}[shape.sides]


def _worst_coverage(covered: NDArray[np.bool_], slots: NDArray[Any]) -> float:
    span = min(ROLLING, int(np.bincount(slots).max()))
    hits = np.append(0, covered.cumsum())
    one_key = slots[span - 1 :] == slots[: len(slots) - span + 1]
    return float((hits[span:] - hits[:-span])[one_key].min() / span)


def ranking(cards: Mapping[str, Scorecard], coverage: float) -> dict[str, Scorecard]:
    """The methods that cover, by interval score; then the others, by their coverage.

    A method covers if its bounded intervals miss at most a fifth too often, or by less than two
    standard errors; for classes, in each class.
    """

    def standing(name: str) -> tuple[float, float]:
        card = cards[name]
        bounded = card.labels * (1 - card.unbounded), card.bounded_coverage or 0.0
        shortfall = max(_shortfall(coverage, *each) for each in (bounded, card.worst_class) if each)
        return max(shortfall, 0.0), card.interval_score or card.width

    return {name: cards[name] for name in sorted(cards, key=standing)}
