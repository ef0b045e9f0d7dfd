"""The long tables of forecast hubs, in which each quantile of a forecast has a row."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.errors import InputError
from stream_cp.fields import FieldType
from stream_cp.tables.batch import CODE, REASON, ROW, TIME
from stream_cp.tables.header import Header, missing_column, plain_name
from stream_cp.tables.joining import column, combine, with_columns
from stream_cp.tables.layouts.layout import Layout
from stream_cp.tables.layouts.time_columns import ISSUE_NAMES, TARGET_NAMES
from stream_cp.tables.settings import Field
from stream_cp.values.arrays import valid_rows
from stream_cp.values.columns import read_column

HUB_COLUMNS = ("output_type", "output_type_id", "value")
_KIND, _LEVEL = " kind", " level"
_NOT_A_TASK = ("", "index", "unnamed:_0", "lower", "upper", "location_name", "round_id")
_IDENTITY = ("key", "model_version", "group", "horizon", "id", "timestamp", "target_time")


class _HubTable(Layout):
    """Its key is made of the task columns, such as `location` and `target`."""

    reshapes = True

    def _with_key(self, rows: pa.Table, parts: Mapping[str, pa.Array]) -> pa.Table:
        rows = rows.select([name for name in rows.column_names if not name.startswith(" task")])
        if not parts:
            return rows
        texts = [part.cast(pa.string()).fill_null("NA") for part in parts.values()]
        return with_columns(rows, {"key": pc.binary_join_element_wise(*texts, "/")})


class HubForecasts(_HubTable):
    """The quantile rows make the forecasts. Rows of other output types are left out."""

    def __init__(self, header: Header, fields: Mapping[str, Field], config: Config) -> None:
        super().__init__(header, fields)
        kind, level, value = (str(header.find(name)) for name in HUB_COLUMNS)
        self.assign(_KIND, FieldType.TEXT, kind)
        self.assign(_LEVEL, FieldType.TEXT, level)
        self.assign("prediction", FieldType.NUMBER, value)
        self.adopt("timestamp", self.find_unused(*ISSUE_NAMES))
        self.adopt("target_time", self.find_unused(*TARGET_NAMES))
        self.adopt("model_version", self.find_unused("model_id", "model"))
        self.adopt("label", self.find_unused("observation", "oracle_value"))
        tasks = [name for name in self.unused() if plain_name(name) not in _NOT_A_TASK]
        tasks = sorted(tasks, key=plain_name) if self.is_unassigned("key") else []
        self.tasks: dict[str, set[str]] = {name: set() for name in tasks}  # and their values
        for name in tasks:
            self.assign(f" task {name}", FieldType.TEXT, name)
        self._config = config
        self._left_out: Counter[str] = Counter()

    def labels_layout(self, header: Header, fields: Mapping[str, Field]) -> Layout:
        return _HubTruth(header, fields, self)

    def spread(self, rows: pa.Table) -> pa.Table:
        kinds = column(rows, _KIND).cast(pa.string()).fill_null("none")
        wanted = pc.or_(pc.equal(kinds, "quantile"), column(rows, CODE).is_valid())
        for each in pc.value_counts(kinds.filter(pc.invert(wanted))).to_pylist():
            self._left_out[each["values"]] += each["counts"]
        if self._left_out:
            listed = ", ".join(f"{count:,} {kind}" for kind, count in self._left_out.most_common(9))
            self.notes[:] = [f"Only quantiles are read. Rows left out: {listed}."]
        rows = rows.filter(wanted)
        parts = {name: column(rows, f" task {name}") for name in self.tasks}
        for name, part in parts.items():
            self.tasks[name].update(part.drop_null().unique().to_pylist())
        texts = pc.replace_substring(column(rows, _LEVEL).cast(pa.string()), ",", ".")
        levels, _ = read_column(FieldType.NUMBER, texts)
        return _refuse_odd_levels(with_columns(self._with_key(rows, parts), {_LEVEL: levels}))

    def gather(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """A forecast's rows may lie far apart, but share their time: so whole rounds are taken."""
        waiting: list[pa.Table] = []
        for table in tables:
            times = table[TIME].to_numpy()
            if last_round := int(np.searchsorted(times, times[-1])):
                yield self._forecasts(combine([*waiting, table.slice(0, last_round)]))
                waiting = []
            waiting.append(table.slice(last_round))
        if waiting:
            yield self._forecasts(combine(waiting))

    def _forecasts(self, rows: pa.Table) -> pa.Table:
        """One event for each forecast, in the place of its first row. Other events stay."""
        quantile = valid_rows(column(rows, _LEVEL))
        places = np.arange(len(rows))
        names = rows.select([name for name in _IDENTITY if name in rows.column_names])
        names = with_columns(names, {"alone": np.where(quantile, -1, places), "place": places})
        groups = names.group_by(names.column_names[:-1], use_threads=False)
        members = groups.aggregate([("place", "list")])["place_list"].combine_chunks()
        members = members.take(np.argsort(pc.list_element(members, 0).to_numpy()))
        offsets, order = members.offsets.to_numpy(), members.flatten().to_numpy()
        levels, values = (
            column(rows, name).cast(pa.float64()).to_numpy(zero_copy_only=False)[order]
            for name in (_LEVEL, "prediction")
        )
        firsts = order[offsets[:-1]]
        if 2 * (np.diff(offsets)[quantile[firsts]] == 1).sum() > quantile[firsts].sum():
            raise InputError(
                f"most forecasts in {self.header.file} have one quantile, once rows are told apart "
                f"by {', '.join(self.tasks) or 'their key'}: name the key's column with fields.key"
            )
        columns = self._outputs(levels, values, offsets, ~quantile[firsts])
        columns[ROW] = pa.ListArray.from_arrays(offsets, column(rows, ROW).take(order))
        return with_columns(rows.take(firsts), columns)

    def _outputs(
        self,
        levels: NDArray[np.float64],
        values: NDArray[np.float64],
        offsets: NDArray[np.int32],
        absent: NDArray[np.bool_],
    ) -> dict[str, pa.Array]:
        """The median and the hub's own interval; or the quantiles at `score.levels`."""
        tail = round((1 - self._config.coverage) / 2, 12)
        own = {"quantile_low": tail, "prediction": 0.5, "quantile_high": 1 - tail}
        wanted = self._config.score.levels or tuple(own.values())
        found = _quantiles_at(np.array(wanted), np.nan_to_num(levels), values, offsets)
        if self._config.score.levels:
            lists = pa.FixedSizeListArray.from_arrays(
                found.ravel(), len(wanted), mask=pa.array(absent)
            )
            return {"quantiles": lists, "prediction": pa.nulls(len(absent), pa.float64())}
        return {
            field: pa.array(found[:, place], mask=absent)
            for place, field in enumerate(own)
            if field in self.fields
        }


class _HubTruth(_HubTable):
    """A hub's target data. It may lack a task column in which all forecasts agree."""

    def __init__(
        self, header: Header, fields: Mapping[str, Field], forecasts: HubForecasts
    ) -> None:
        super().__init__(header, fields)
        self._tasks = forecasts.tasks if self.is_unassigned("key") else {}
        for name in self._tasks:
            if source := self.find_unused(name):
                self.assign(f" task {name}", FieldType.TEXT, source)
        if source := self.find_unused("output_type"):
            self.assign(_KIND, FieldType.TEXT, source)
        self.adopt("label_time", self.find_unused("as_of"))
        if self._tasks:
            self.drop("key")

    def spread(self, rows: pa.Table) -> pa.Table:
        if _KIND in rows.column_names:
            rows = rows.filter(pc.equal(rows[_KIND], "quantile").fill_null(True))
        return self._with_key(rows, {name: self._task(rows, name) for name in self._tasks})

    def _task(self, rows: pa.Table, name: str) -> pa.Array:
        if f" task {name}" in self.fields:
            return column(rows, f" task {name}")
        if len(values := self._tasks[name]) > 1:
            error = missing_column(self.header.file, "key", {}, self.header.names, "label_fields")
            raise InputError(f"the forecasts differ in {name!r}, which the labels lack: {error}")
        return pa.repeat(next(iter(values), "NA"), len(rows))


def _refuse_odd_levels(rows: pa.Table) -> pa.Table:
    levels = column(rows, _LEVEL)
    valid = pc.and_(pc.greater_equal(levels, 0), pc.less_equal(levels, 1)).fill_null(False)
    valid = pc.and_(valid, column(rows, "prediction").is_valid())
    if pc.all(valid, min_count=0).as_py():
        return rows
    why = {CODE: "bad_forecast", REASON: "a quantile needs a level from 0 to 1, and a value"}
    marks = {
        name: pc.coalesce(column(rows, name).cast(pa.string()), pc.if_else(valid, None, text))
        for name, text in why.items()
    }
    return with_columns(rows, marks | {_LEVEL: pc.if_else(valid, levels, None)})


def _quantiles_at(
    wanted: NDArray[np.float64],
    levels: NDArray[np.float64],
    values: NDArray[np.float64],
    offsets: NDArray[np.int32],
) -> NDArray[np.float64]:
    """Each forecast's quantiles at the `wanted` levels: interpolated, and flat beyond its ends."""
    forecasts = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    order = np.lexsort((levels, forecasts))
    levels, values = levels[order], values[order]
    found = np.empty((len(offsets) - 1, len(wanted)))
    for place, level in enumerate(wanted):
        reached = np.add.reduceat(levels <= level + 1e-7, offsets[:-1], dtype=np.int64)
        below = offsets[:-1] + np.maximum(reached - 1, 0)
        above = np.minimum(offsets[:-1] + reached, offsets[1:] - 1)
        between = (above > below) & (level - levels[below] > 1e-7)
        with np.errstate(all="ignore"):
            slope = (values[above] - values[below]) / (levels[above] - levels[below])
            found[:, place] = values[below] + np.where(between, slope * (level - levels[below]), 0)
    return found
