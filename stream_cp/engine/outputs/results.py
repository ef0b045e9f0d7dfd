"""What a batch of events gave: as arrays, as alarms, and as the output records."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES, UNION
from stream_cp.drift.alarm import Alarm, IncidentEnd
from stream_cp.engine.assembly import Assembly
from stream_cp.engine.assembly.wiring import SWITCHES
from stream_cp.engine.core import rejections
from stream_cp.engine.core.rejections import REJECTIONS, Rejection
from stream_cp.engine.inputs.lists import Classes, Labels
from stream_cp.engine.inputs.names import NameList
from stream_cp.engine.outputs import records
from stream_cp.engine.outputs.alarms import alarm_of, end_of, in_order
from stream_cp.engine.outputs.origins import Origins
from stream_cp.engine.outputs.set_tables import IssuedSets
from stream_cp.engine.outputs.tables import GIVES
from stream_cp.errors import ConfigError


def _sizes(bands: NDArray[Any]) -> NDArray[np.float64]:
    widths = bands["upper"] - bands["lower"]
    return np.where(GIVES[bands["form"]], bands["size"], widths) if bands["form"].any() else widths


def _gather(columns: Mapping[str, NDArray[Any]], bands: NDArray[Any]) -> NDArray[np.void]:
    columns = {**columns, **{name: bands[name] for name in ("lower", "upper", "empty")}}
    columns["size"] = _sizes(bands)
    table = np.empty(len(bands), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


@dataclass(eq=False, repr=False)
class Results:
    """What `Monitor.process` returns. Everything is worked out when first asked for.

    `lower`, `upper`, `empty`, `covered` and `p_value` have a row for each event, with NaN or False
    where `predicted` or `labelled` is false. If a label settles several predictions, they show the
    first and `outcomes` has all. A held label shows in its prediction's row, if in this batch.

    Attributes:
        assembly: The engine's config and parts.
        names: Each slot's key, version, group and horizon.
        counts: This batch's share of the engine's counters.
        first_position: How many events came before this batch.
        ids: The events' ids as an Arrow array, or None.
        inputs: The events, as the tables that the kernels read.
        outputs: The tables that the kernels wrote.
        refused: By row, why an event could not be read. `rejected` has all bad rows.
        labels: The labels as they were read, with the text of classes.
        classes: The class probabilities as they were read.
    """

    assembly: Assembly
    names: NameList
    counts: dict[str, int]
    first_position: int
    ids: Any
    inputs: Mapping[str, NDArray[Any]]
    outputs: Mapping[str, NDArray[Any]]
    refused: Mapping[int, Rejection]
    labels: Labels | None = None
    classes: Classes | None = None

    def __len__(self) -> int:
        return len(self.outputs["verdicts"])

    def __repr__(self) -> str:
        shown = ("predictions", "labels", "covered", "alarms", "rejected")
        return f"Results({', '.join(f'{name}={self.counts[name]}' for name in shown)})"

    @cached_property
    def predicted(self) -> NDArray[np.bool_]:
        """Which events got an interval."""
        return self.outputs["verdicts"] == rejections.ISSUED

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """Which events led to an outcome."""
        return self._by_event(np.ones(len(self.settled), bool), False)

    @cached_property
    def bands(self) -> NDArray[np.void]:
        """`lower`, `upper` and `empty`, by event and by level of `config.coverages`."""
        bands = self.outputs["bands"]["bands"]
        if not self.predicted.all():
            bands["lower"][~self.predicted] = bands["upper"][~self.predicted] = np.nan
        return bands

    @property
    def lower(self) -> NDArray[np.float64]:
        return self.bands["lower"][:, 0]

    @property
    def upper(self) -> NDArray[np.float64]:
        return self.bands["upper"][:, 0]

    @property
    def empty(self) -> NDArray[np.bool_]:
        return self.bands["empty"][:, 0]

    @property
    def size(self) -> NDArray[np.float64]:
        """An interval's width, a union's total length, or the number of classes; else NaN."""
        return _sizes(self.bands[:, 0])

    @cached_property
    def sets(self) -> list[list[str] | None]:
        """Each event's set of classes."""
        return self.issued_sets.column(CLASSES).to_pylist()

    @cached_property
    def intervals(self) -> list[list[list[float]] | None]:
        """Each event's union of intervals, whose hull is `lower` and `upper`."""
        return self.issued_sets.column(UNION).to_pylist()

    @property
    def quantiles(self) -> NDArray[np.float64]:
        """By event, and by level of `distribution.quantiles`."""
        return self._from_distribution("quantiles")

    @property
    def exceedance(self) -> NDArray[np.float64]:
        """By event, the chance of a label above each of `distribution.thresholds`."""
        return self._from_distribution("exceedance")

    @property
    def pit(self) -> NDArray[np.float64]:
        return self._from_judged_distribution("pit")

    @property
    def crps(self) -> NDArray[np.float64]:
        return self._from_judged_distribution("crps")

    @property
    def outlier(self) -> NDArray[np.bool_]:
        return self._by_event(self.judged("outliers")["outlier"], False)

    def announced(self, addon: str) -> NDArray[np.void]:
        """An add-on's record for each event."""
        return self.outputs["bands"]["addons"][self._switched_on(addon)]

    def judged(self, addon: str) -> NDArray[np.void]:
        """An add-on's record for each outcome."""
        return self.outputs["outcomes"]["addons"][self._switched_on(addon)]

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        return self._by_event(self.judged_bands["covered"][:, 0], False)

    @cached_property
    def p_value(self) -> NDArray[np.float64]:
        return self._by_event(self.settled["p_value"], np.nan)

    @property
    def settled(self) -> NDArray[np.void]:
        """The kernels' record of each outcome."""
        return self.outputs["outcomes"]["engine"]

    @property
    def class_reports(self) -> NDArray[np.void]:
        """A `CLASS_REPORT` for each set of classes, and for its label, in each key's order."""
        return self.outputs["class_reports"]

    @cached_property
    def labelled_class_reports(self) -> NDArray[np.void]:
        return self.class_reports.compress(self.class_reports["outcome"] >= 0)

    @property
    def judged_size(self) -> NDArray[np.float64]:
        """Like `size`, for each outcome."""
        return _sizes(self.judged_bands[:, 0])

    @property
    def judged_bands(self) -> NDArray[np.void]:
        """Like `bands`, for each outcome and with `covered`."""
        return self.outputs["outcomes"]["bands"]

    @cached_property
    def issued(self) -> NDArray[np.void]:
        """A record for each interval: row, slot, prediction, lower, upper, empty, size."""
        rows = np.flatnonzero(self.predicted)
        slots, predictions = self.inputs["slots"][rows], self.inputs["predictions"][rows]
        bands = records.of_predicted(self, self.bands)[:, 0]
        return _gather({"row": rows, "slot": slots, "prediction": predictions}, bands)

    @cached_property
    def outcomes(self) -> NDArray[np.void]:
        """Like `issued`, with label, covered, p_value, timestamp, target_time, delay and evidence.

        `row` is the event that gave the outcome. Where times are kept, `position` is that of its
        prediction in the whole input, and otherwise -1. Revisions are not among them.
        """
        settled, bands, origins = self.settled, self.judged_bands[:, 0], self.outcome_origins.rows
        columns = {name: settled[name] for name in settled.dtype.names or ()}
        if len(origins):
            columns |= {name: origins[name] for name in ("timestamp", "target_time", "position")}
        else:
            columns["timestamp"] = self.inputs["timestamps"][settled["row"]]
            columns["target_time"] = np.full(len(settled), np.nan)
            columns["position"] = np.full(len(settled), -1)
        return _gather(columns | {"covered": bands["covered"]}, bands)

    @cached_property
    def rejected(self) -> list[tuple[int, Rejection]]:
        """The rows that were turned away, in order."""
        codes = self.outputs["verdicts"]
        rows = np.flatnonzero(codes > rejections.ACCEPTED).tolist()
        return [(row, self.refused.get(row) or REJECTIONS[codes[row]]) for row in rows]

    @cached_property
    def alarms(self) -> list[Alarm]:
        return [alarm_of(self, raised) for raised in self.raised]

    @cached_property
    def ended(self) -> list[IncidentEnd]:
        """The incidents that came to an end."""
        return [end_of(self, each) for each in self._raised_ends]

    def alarms_and_ends(self) -> list[tuple[int, int, Alarm | IncidentEnd]]:
        """`alarms` and `ended` in the order of their events, each after its row and its slot."""
        raised = np.concatenate([self.raised, self._raised_ends])["engine"]
        both: list[Alarm | IncidentEnd] = [*self.alarms, *self.ended]
        order = np.lexsort((raised["outcome"], raised["row"])).tolist()
        return [(int(raised["row"][at]), int(raised["slot"][at]), both[at]) for at in order]

    @cached_property
    def _raised_ends(self) -> NDArray[np.void]:
        return in_order(self.outputs["alarms"], are_ends=True)

    @cached_property
    def raised(self) -> NDArray[np.void]:
        """The kernels' records of the alarms, in input order."""
        return in_order(self.outputs["alarms"], are_ends=False)

    @property
    def alarm_rows(self) -> NDArray[np.int32]:
        return self.raised["engine"]["row"]

    @property
    def alarm_slots(self) -> NDArray[np.int32]:
        return self.raised["engine"]["slot"]

    def predictions_table(self) -> pa.Table:
        """The prediction records, after a column `row`. A null is a field to leave out."""
        return records.predictions_table(self)

    def outcomes_table(self) -> pa.Table:
        """The outcome records, in the same form, with the revisions among them."""
        return records.outcomes_table(self)

    @cached_property
    def label_classes(self) -> Any:
        """Each outcome's class, as an Arrow array."""
        return records.label_classes(self)

    @cached_property
    def outcome_origins(self) -> Origins:
        """For each outcome, which prediction and label it is of; none unless times are kept."""
        origins = Origins(self.outputs["origins"], self.outputs["texts"])
        return (
            origins.where(~origins.rows["revised"]) if len(self.outputs["revisions"]) else origins
        )

    @cached_property
    def revision_origins(self) -> Origins:
        """The same for each revision."""
        origins = Origins(self.outputs["origins"], self.outputs["texts"])
        return origins.where(origins.rows["revised"])

    @cached_property
    def issued_sets(self) -> IssuedSets:
        """The sets of classes and the unions of intervals, for building columns."""
        return IssuedSets(self.outputs["pieces"], GIVES[self.bands["form"][:, 0]], self.classes)

    def _switched_on(self, addon: str) -> str:
        if addon not in self.assembly.optional_parts:
            raise ConfigError(f"this needs the setting {SWITCHES[addon]}")
        return addon

    def _from_distribution(self, field: str) -> NDArray[np.float64]:
        announced = self.announced("distribution")
        return np.where(announced["tau"][:, None] > 0, announced[field], np.nan)

    def _from_judged_distribution(self, field: str) -> NDArray[np.float64]:
        judged = self.judged("distribution")
        return self._by_event(np.where(judged["known"], judged[field], np.nan), np.nan)

    @cached_property
    def _one_outcome_each(self) -> bool:
        rows = self.settled["row"]
        if self.outcome_origins.rows["released"].any():
            return False
        return len(rows) == len(self) and bool((rows[1:] > rows[:-1]).all())

    def _by_event(self, values: NDArray[Any], absent: Any) -> NDArray[Any]:
        if self._one_outcome_each:
            return values
        column = np.full(len(self), absent, values.dtype)
        rows, origins = self.settled["row"], self.outcome_origins.rows
        if origins["released"].any():
            rows = np.where(origins["released"], origins["position"] - self.first_position, rows)
            rows, values = rows[rows >= 0], values[rows >= 0]
        column[rows[::-1]] = values[::-1]
        return column
