"""The `cross_validation` tables of Nixtla's libraries, and Prophet's, which they extend."""

import math
import re
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_cp.errors import InputError
from stream_cp.fields import FieldType
from stream_cp.tables.header import Header, plain_name
from stream_cp.tables.joining import column, with_columns
from stream_cp.tables.layouts.layout import Layout
from stream_cp.tables.layouts.time_columns import assign_pair
from stream_cp.tables.settings import Field
from stream_cp.values.arrays import valid_rows
from stream_cp.values.scalars import read_name

# Indexes, counts, and what `backtest` adds.
_NOT_A_MODEL = re.compile(
    r"|index|level_\d|unnamed.*|__index.*|fold|window|h|step|y|(.*_)?(lower|upper)(_[\d.]+)?"
)
_MOMENT = 0.001


class _Origin(NamedTuple):
    """The rows so far of one series' forecast."""

    first: float  # their target times
    last: float
    steps: int


class NixtlaForecasts(Layout):
    """`unique_id`, `ds`, `cutoff`, `y`, and a column for each model, which becomes a version."""

    def __init__(self, header: Header, fields: Mapping[str, Field], coverage: float) -> None:
        super().__init__(header, fields)
        self.adopt("key", self.find_unused("unique_id"))
        self.adopt("label", self.find_unused("y"))
        self._adopt_times()
        self._models: dict[str, dict[str, str]] = {}
        self._origins: dict[str | None, _Origin] | None = None
        if not self.lacks_output():
            return
        if header.find("yhat") and not header.find("unique_id"):
            self.adopt("prediction", header.find("yhat"))
            self.adopt("quantile_low", header.find("yhat_lower"))
            self.adopt("quantile_high", header.find("yhat_upper"))
        else:
            self._adopt_models(coverage)

    def adopt_one_origin(self) -> None:
        """What `predict` writes has no cutoff or labels, and a row for each step of a series."""
        bare = self.found.keys().isdisjoint({"timestamp", "horizon", "label", "label_time"})
        if not (bare and "target_time" in self.found):
            return
        if len(np.unique(self.header.times(self.found["target_time"]))) > 1:
            self.reshapes, self._origins = True, {}
            self.notes.append("With no cutoff, each series' rows are the steps of one forecast.")

    def spread(self, rows: pa.Table) -> pa.Table:
        if self._origins is not None:
            rows = self._with_steps(rows, self._origins)
        return self._by_model(rows) if self._models else rows

    def _with_steps(self, rows: pa.Table, origins: dict[str | None, _Origin]) -> pa.Table:
        """A forecast counts as issued a moment before its first step."""
        issued: list[float | None] = []
        steps: list[int | None] = []
        keys, targets = (column(rows, name).to_pylist() for name in ("key", "target_time"))
        for key, target in zip(keys, targets, strict=True):
            origin = None
            if target is not None:
                first, last, count = origins.get(key) or (target, -math.inf, 0)
                if target <= last:
                    raise InputError(
                        f"the times of {key!r} in {self.header.file} do not rise: add a `cutoff` "
                        "column, with the time at which each forecast was made"
                    )
                origin = origins[key] = _Origin(first, target, count + 1)
            issued.append(origin and origin.first - _MOMENT)
            steps.append(origin and origin.steps)
        horizons = pa.array(steps, pa.int64()).cast(pa.string())
        return with_columns(
            rows, {"timestamp": pa.array(issued, pa.float64()), "horizon": horizons}
        )

    def _by_model(self, rows: pa.Table) -> pa.Table:
        """An event for each model that has a forecast in a row; or else one for the row itself."""
        forecasts = (column(rows, each["prediction"]) for each in self._models.values())
        wanted = np.column_stack(list(map(valid_rows, forecasts)))
        wanted = np.column_stack([wanted, ~wanted.any(axis=1)])  # a label alone, or a refused row
        source, model = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
        own = [name for outputs in self._models.values() for name in outputs.values()]
        events = rows.select([name for name in rows.column_names if name not in own])
        events = events if len(source) == len(rows) else events.take(source)
        versions = pa.array([*self._models, None], pa.string()).take(model)
        if "model_version" in events.column_names:
            stated = column(events, "model_version").cast(pa.string())
            both = pc.binary_join_element_wise(stated, versions, "/")
            versions = pc.coalesce(both, versions, stated)
        columns = {"model_version": versions}
        cells = pa.array(model * len(rows) + source, mask=model == len(self._models))
        for field in dict.fromkeys(chain.from_iterable(self._models.values())):
            parts = (column(rows, each.get(field, "")) for each in self._models.values())
            stacked = pa.concat_arrays([part.cast(pa.float64()) for part in parts])
            columns[field] = stacked.take(cells)
        return with_columns(events, columns)

    def _adopt_times(self) -> None:
        target, issue = str(self.header.find("ds")), self.header.find("cutoff")
        mapped = {self.found.get("timestamp"), self.found.get("target_time")}
        if issue and mapped <= {None, issue, target} and "target_time" in self.fields:
            assign_pair(self, issue, target)
        elif target not in mapped:
            self.adopt("target_time", target)

    def _adopt_models(self, coverage: float) -> None:
        candidates = [
            name
            for name in self.unused()
            if not _NOT_A_MODEL.fullmatch(plain_name(name)) and name not in self.header.dates
        ]
        numeric = list(filter(self.header.holds_numbers, candidates))
        for model in numeric:
            if not any(model.startswith(f"{other}-") for other in numeric):
                sources = {"prediction": model} | _own_interval(model, numeric, coverage)
                self._adopt_model(str(read_name(model)), sources)
        if self._models:
            self.reshapes, self.models = True, list(self._models)
            self.notes.append(f"Each model column is a version: {', '.join(self._models)}.")
            if texts := [name for name in candidates if name not in numeric]:
                self.notes.append(f"Left out, as they do not hold numbers: {', '.join(texts)}.")

    def _adopt_model(self, model: str, sources: Mapping[str, str]) -> None:
        """The first model is read as the fields themselves, and the others beside them."""
        prefix = f" {model} " if self._models else ""
        wanted = [field for field in sources if field in self.fields or field == "prediction"]
        self._models[model] = {field: prefix + field for field in wanted}
        for field in wanted:
            self.assign(prefix + field, FieldType.NUMBER, sources[field])


def _own_interval(model: str, names: list[str], coverage: float) -> dict[str, str]:
    """The columns of the model's interval whose level is nearest to the coverage."""
    lows = (re.fullmatch(rf"{re.escape(model)}-lo-(\d+(?:\.\d+)?)", name) for name in names)
    levels = [low[1] for low in lows if low and f"{model}-hi-{low[1]}" in names]
    if not levels:
        return {}
    level = min(levels, key=lambda level: abs(float(level) - 100 * coverage))
    return {"quantile_low": f"{model}-lo-{level}", "quantile_high": f"{model}-hi-{level}"}
