"""What `Monitor` returns for a single event."""

from collections.abc import Sequence
from itertools import chain
from math import isfinite, nan
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_cp.config import Config
from stream_cp.config.score import CLASSES, FORMS, UNION, AllBut
from stream_cp.distributions import PredictiveDistribution
from stream_cp.distributions.streaming import as_issued
from stream_cp.drift.alarm import Alarm
from stream_cp.engine import Engine, Results
from stream_cp.engine.inputs.lists import ClassTable, read_classes, read_labels
from stream_cp.scores.codes import class_code
from stream_cp.values.scalars import LONE_CLASS, class_name, plain, read_class_weights


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """How a label compared with the interval that was issued for it.

    Attributes:
        id: The prediction's.
        key: The prediction's.
        p_value: The label's conformal p-value: small for an unusually large error.
        lower: The lower end of the interval that was issued.
        upper: Its upper end.
        empty: Whether it contained nothing.
        covered: Whether it contained the label.
        alarm: One that this label raised.
        pit: With `distribution.enabled`, the predictive CDF at the label.
        crps: With `distribution.enabled`, the error of the predictive distribution.
        outlier: With `outliers.fdr`, whether the label was flagged.
        others: The outcomes of any further predictions that the event settled.
        revision: Whether the prediction had another label before. If so, `p_value` is NaN.
        target_time: The prediction's, in epoch seconds.
    """

    id: str | int
    key: str
    p_value: float
    lower: float
    upper: float
    empty: bool
    covered: bool
    alarm: Alarm | None = None
    pit: float | None = None
    crps: float | None = None
    outlier: bool = False
    others: tuple["Outcome", ...] = ()
    revision: bool = False
    target_time: float | None = None


class Calibrated(NamedTuple):
    """How often the likeliest class came true, when the model said about the same of it."""

    label: Any
    probability: float
    error_bound: float


class Interval(msgspec.Struct, frozen=True, gc=False):
    """A prediction interval, ends included, or another kind of set. An end may be infinite.

    An empty interval contains nothing; both its ends are then the prediction. The ends of a union
    are its hull's, and those of a set of classes are NaN. Use `label in interval` to test a label.

    Attributes:
        id: What to give `Monitor.observe` with the label.
        lower: The lower end.
        upper: The upper end.
        empty: Whether it contains nothing.
        levels: The intervals at the coverages in `interval.levels`.
        alarm: One that the prediction itself raised.
        outcome: If the label came first, or labels that were held became known.
        intervals: The pieces of a union.
        set: The classes, named as in the prediction.
        distribution: With `distribution.enabled`, the label's predictive distribution.
        calibrated: With `distribution.probability_bins`, the likeliest class's real chance.
        path_lower: With `interval.paths`, the lower end of a band for all horizons at once.
        path_upper: Its upper end.
        totals: The intervals for those sums of `interval.totals` that this horizon completes.
    """

    id: str | int
    lower: float
    upper: float
    empty: bool
    levels: dict[float, "Interval"] | None = None
    alarm: Alarm | None = None
    outcome: Outcome | None = None
    intervals: list[tuple[float, float]] | None = None
    set: list[Any] | None = None
    distribution: PredictiveDistribution | None = None
    calibrated: Calibrated | None = None
    path_lower: float | None = None
    path_upper: float | None = None
    totals: dict[int, tuple[float, float]] | None = None

    def __contains__(self, label: Any) -> bool:
        if self.set is not None:
            code = class_code(class_name(label))
            return any(_is_class(each, code) for each in self.set)
        if self.intervals is not None:
            return any(lower <= label <= upper for lower, upper in self.intervals)
        return not self.empty and self.lower <= label <= self.upper

    @property
    def size(self) -> float:
        """The width, a union's total length, or the number of classes."""
        if self.set is not None:
            return len(self.set)
        return sum(upper - lower for lower, upper in self.intervals or [(self.lower, self.upper)])

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def to_dict(self) -> dict[str, Any]:
        """What was issued, in the types of JSON. As in the records, an unbounded end is None.

        >>> Interval("a", 1.5, float("inf"), False).to_dict()
        {'lower': 1.5, 'upper': None, 'empty': False}
        """
        shown: dict[str, Any] = {"lower": _finite(self.lower), "upper": _finite(self.upper)}
        if self.set is not None:
            shown = {"set": [*map(plain, self.set)]}
        if self.intervals is not None:
            shown["intervals"] = [[*map(_finite, piece)] for piece in self.intervals]
        shown["empty"] = self.empty
        if self.levels:
            shown["levels"] = {str(level): each.to_dict() for level, each in self.levels.items()}
        return shown

    @property
    def served(self) -> dict[str, Any]:
        """The fields that tell an engine that this was handed out. They are valid JSON too.

        >>> Interval("a", 1.5, float("inf"), False).served
        {'served_lower': 1.5, 'served_upper': 'inf'}
        """
        if self.set is not None:
            return {"served_set": [*map(class_name, self.set)]}
        if self.intervals is not None or self.empty:
            ends = chain.from_iterable(self.intervals or ())
            return {"served_intervals": [*map(_served_end, ends)]}
        return {"served_lower": _served_end(self.lower), "served_upper": _served_end(self.upper)}


def _finite(end: float) -> float | None:
    return end if isfinite(end) else None


def _served_end(end: float) -> float | str:
    """An infinite end as text, since a null would say that nothing was served."""
    return end if isfinite(end) else str(end)


def _is_class(name: Any, code: float) -> bool:
    if isinstance(name, AllBut):
        return class_code(name.positive) != code
    return class_code(class_name(name)) == code


def _classes_of(probabilities: Any, config: Config) -> Sequence[Any]:
    """The classes as the caller names them, in the order in which the engine counts them."""
    listed = None if probabilities is None else read_class_weights(probabilities)
    if listed is None or [name for name, _ in listed] == [LONE_CLASS]:
        return config.score.binary_classes
    if hasattr(probabilities, "items"):
        return [name for name, chance in probabilities.items() if chance is not None]
    is_object = isinstance(probabilities, str) and "{" in probabilities
    return [name for name, _ in listed] if is_object else range(len(listed))


def name_classes(results: Results, fields: dict[str, Any]) -> None:
    """The fast entry knows classes only by their codes. An alarm on a class needs its name."""
    alarms = results.outputs["alarms"]
    if len(alarms) and alarms["detector"]["has_class"].any():
        results.labels = read_labels([fields.get("label")], {})
        if "label" not in fields:
            classes = _classes_of(fields.get("probabilities"), results.assembly.config)
            results.classes = read_classes(ClassTable(np.zeros((1, len(classes))), classes), {})


def _alarms_by_outcome(results: Results) -> dict[int, Alarm]:
    if not len(results.outputs["alarms"]):
        return {}
    return dict(zip(results.raised["engine"]["outcome"].tolist(), results.alarms, strict=True))


def _addon_fields(results: Results, index: int) -> dict[str, Any]:
    fields = {}
    if results.assembly.config.distribution.published:
        pit, crps, known = results.judged("distribution")[index].item()
        fields = {"pit": pit, "crps": crps} if known else {}
    if "outliers" in results.assembly.addons:
        fields["outlier"] = bool(results.judged("outliers")["outlier"][index])
    return fields


def _with_origins(results: Results, outcomes: list[Outcome], id: Any) -> list[Outcome]:
    """Add revisions, and give each outcome its prediction's id and target time.

    Those of held labels that the event released come last.
    """
    for revision, origin in zip(
        results.outputs["revisions"], results.revision_origins.rows, strict=True
    ):
        key = results.names[revision["engine"]["slot"]].key
        band = (nan, nan, False, False) if origin["unjudged"] else revision["bands"][0].item()
        lower, upper, empty, covered, *_ = band
        outcomes.append(Outcome(id, key, nan, lower, upper, empty, covered, revision=True))
    both = results.outcome_origins, results.revision_origins
    ids = [each for origins in both for each in origins.ids().to_pylist()]
    rows = np.concatenate([origins.rows for origins in both])
    for index, (own_id, origin) in enumerate(zip(ids, rows, strict=True)):
        if own_id != str(id):
            own_id = int(own_id) if own_id and not origin["id_text"]["length"] else own_id
            outcomes[index] = replace(outcomes[index], id=own_id)
        if not np.isnan(origin["target_time"]):
            outcomes[index] = replace(outcomes[index], target_time=float(origin["target_time"]))
    return [outcomes[index] for index in np.argsort(rows["released"], kind="stable")]


def outcome_of(results: Results, id: Any) -> Outcome | None:
    """The outcome of a batch of one event."""
    rows, alarms, outcomes = results.outputs["outcomes"], _alarms_by_outcome(results), []
    for index in range(len(rows)):
        key = results.names[rows["engine"]["slot"][index]].key
        lower, upper, empty, covered, *_ = rows["bands"].item(index, 0)
        figures = rows["engine"]["p_value"].item(index), lower, upper, empty, covered
        outcomes.append(
            Outcome(id, key, *figures, alarms.get(index), **_addon_fields(results, index))
        )
    if len(results.outputs["origins"]):
        outcomes = _with_origins(results, outcomes, id)
    if not outcomes:
        return None
    alarm = outcomes[0].alarm or next(iter(alarms.values()), None)
    return replace(outcomes[0], alarm=alarm, others=tuple(outcomes[1:]))


def _at_level(results: Results, id: str | int, level: int, probabilities: Any) -> Interval:
    lower, upper, empty, _, form, *_ = results.outputs["bands"]["bands"][0, level].item()
    if FORMS[form].gives not in (UNION, CLASSES):
        return Interval(id, lower, upper, empty)
    pieces = [piece for piece in results.outputs["pieces"].tolist() if piece[3] == level]
    if FORMS[form].gives == UNION:
        return Interval(id, lower, upper, empty, intervals=[piece[:2] for piece in pieces])
    classes = _classes_of(probabilities, results.assembly.config)
    return Interval(id, lower, upper, empty, set=[classes[piece[4]] for piece in pieces])


def interval_of(engine: Engine, results: Results, id: Any, probabilities: Any) -> Interval:
    """The answer to a batch of one prediction, which `engine` has just taken."""
    id = results.first_position if id is None else id
    config, main = engine.config, _at_level(results, id, 0, probabilities)
    further = enumerate(config.coverages[1:] if config.interval.levels else (), 1)
    levels = {coverage: _at_level(results, id, at, probabilities) for at, coverage in further}
    return replace(
        main,
        levels=levels or None,
        alarm=_alarms_by_outcome(results).get(-1),
        outcome=outcome_of(results, id),
        **_addons_of(engine, results, main, probabilities),
        **_path_fields(results),
    )


def _path_fields(results: Results) -> dict[str, Any]:
    if not (part := results.assembly.pool_parts.get("paths")):
        return {}
    columns = part.announced_columns(results.announced("paths"))
    ends = {name: column[0].as_py() for name, column in columns.items()}
    totals = {
        count: (ends[f"total_{count}_lower"], ends[f"total_{count}_upper"])
        for count in results.assembly.config.interval.totals
        if ends[f"total_{count}_lower"] is not None
    }
    return {end: ends.get(end) for end in ("path_lower", "path_upper")} | {"totals": totals or None}


def _addons_of(
    engine: Engine, results: Results, main: Interval, probabilities: Any
) -> dict[str, Any]:
    asked = engine.config.distribution
    if not results.predicted[0]:  # a repeat, for which only the interval is kept
        return {}
    if main.set is not None and asked.probability_bins:
        probability, error_bound, index = results.announced("calibrated")[0].item()
        label = _classes_of(probabilities, engine.config)[index]
        return {"calibrated": Calibrated(label, probability, error_bound)}
    if asked.published and FORMS[results.outputs["bands"]["bands"]["form"][0, 0]].gives <= UNION:
        announced = results.announced("distribution")[0]
        state = engine.core["state.slots"]["addons"]["distribution"][results.inputs["slots"][0]]
        words, centre = engine.core["state.heap.words"], results.inputs["predictions"][0]
        return {"distribution": as_issued(engine.config, words, state, announced, centre)}
    return {}
