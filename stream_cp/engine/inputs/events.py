"""A batch of events, read from columns and ready for the kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.config.score import POINT
from stream_cp.engine.core.batch import (
    HAS_ID,
    HAS_KEY,
    HAS_LABEL,
    HAS_PREDICTION,
    RECEIVED,
    REFUSED,
    TEXT_ID,
)
from stream_cp.engine.core.ids import MOST_DIGITS
from stream_cp.engine.core.rejections import Rejection
from stream_cp.engine.inputs.columns import (
    Refusals,
    given,
    read_numbers,
    read_text,
    refuse,
)
from stream_cp.engine.inputs.features import read_feature, text_table
from stream_cp.engine.inputs.horizons import derive_horizons
from stream_cp.engine.inputs.lists import Labels, as_column, read_labels
from stream_cp.engine.inputs.model_outputs import NO_SOURCES, ModelOutputs
from stream_cp.engine.inputs.names import NO_SLOT, Names
from stream_cp.engine.inputs.pool_names import NO_POOLS, read_pools
from stream_cp.engine.inputs.row_slots import note_round, slots_of_known_keys, slots_of_rows
from stream_cp.engine.inputs.shapes import flattened
from stream_cp.fields import NAME_FIELDS, FieldType, event_fields
from stream_cp.guarantees.mondrian import Bins, binned_groups
from stream_cp.values.arrays import text_buffers
from stream_cp.values.columns import is_text
from stream_cp.values.scalars import Unreadable, read_name

_BAD_LOSS = Rejection("out_of_bounds", "loss must be from 0 to 1")
_LONG_NAME = Rejection("too_long", "the key, version, group or horizon is longer than 256 bytes")
_MAY_BE_CONSTANT = (*NAME_FIELDS, "pool")
_NO_NUMBERS = np.zeros(0)


def repeated(value: NDArray[Any], size: int) -> NDArray[Any]:
    """An array's one value as a column that takes no memory."""
    return np.ndarray(size, value.dtype, value, 0, (0,))


def _common_length(columns: Mapping[str, Any], types: Mapping[str, FieldType]) -> int:
    lengths = {}
    for field, column in columns.items():
        most_axes = 2 if types[field] is FieldType.NUMBERS else 1
        if not 0 < getattr(column, "ndim", 1) <= most_axes or not hasattr(column, "__len__"):
            given = getattr(column, "shape", type(column).__name__)
            raise ValueError(
                f"{field} must be a column, with one value for each event, not {given}"
            )
        lengths[field] = len(column)
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns differ in length: {lengths}")
    return max(lengths.values(), default=0)


def _take_constants(columns: dict[str, Any]) -> dict[str, str]:
    """Remove the names that are given once for all rows, and return those that have a value."""
    constants = {}
    for field in filter(columns.__contains__, _MAY_BE_CONSTANT):
        if isinstance(columns[field], str | bytes) or not hasattr(columns[field], "__len__"):
            try:
                if name := read_name(columns.pop(field)):
                    constants[field] = name
            except Unreadable as fault:
                raise ValueError(f"{field} {fault}") from None
    return constants


class Events:
    """`inputs` holds the tables of a `BATCH`, and `refused` the rows that could not be read."""

    def __init__(
        self, columns: Mapping[str, Any], refused: Refusals, config: Config, names: Names
    ) -> None:
        known = event_fields(config)
        self._columns = {field: column for field, column in columns.items() if column is not None}
        received = self._columns.pop("received", None)
        if unknown := [field for field in self._columns if field not in known]:
            raise ValueError(f"unknown field {min(unknown)!r}; the fields are {', '.join(known)}")
        self._columns = flattened(self._columns, known)
        self._constants = _take_constants(self._columns)
        if "probabilities" in self._columns:
            self._columns["probabilities"] = as_column(self._columns["probabilities"])
        self.size = _common_length(self._columns, known)
        self.refused = dict(refused)
        self.ids: Any = None
        self._flags: Any = 0

        self.sources: ModelOutputs | None = None
        self.labels = self._labels()
        self.inputs = {
            "labels": self.labels.values,
            "classes": self.labels.codes,
            "losses": self._losses(),
            "timestamps": self._timestamps(received),
            "target_times": self._times("target_time"),
            "label_times": self._times("label_time"),
            **self._ids(),
        }
        self.inputs |= self._outputs(config)
        if config.inputs:
            self.inputs |= self._features(config)
        for field in config.guarantee.inputs:
            self._require(field, 0 if config.guarantee.covariate_shift else -math.inf)
        if config.guarantee.bins:
            self._group_by_bins(config.guarantee.bins)
        if len(self.inputs["target_times"]) and "horizon" not in self._constants:
            self._derive_horizons(names)
        self.inputs |= self._pools() if known["pool"] is FieldType.TEXT else NO_POOLS
        self.inputs["slots"] = self._slots(names)
        flags = np.full(self.size, self._flags, np.uint8)
        if self.refused:
            flags[list(self.refused)] = REFUSED
        self.inputs["flags"] = flags

    def _flag(self, bits: int, rows: NDArray[np.bool_] | bool) -> None:
        if bits and rows is not False:
            self._flags = self._flags | (bits if rows is True else np.uint8(bits) * rows)

    def _numbers(self, field: str, flag: int = 0) -> NDArray[np.float64]:
        if field not in self._columns:
            return repeated(np.array(math.nan), self.size)
        column = read_numbers(self._columns[field], field, self.refused)
        self._flag(flag, column.given)
        return column.values

    @property
    def has_times(self) -> bool:
        """Whether some event has a target time or a label time."""
        return bool(len(self.inputs["target_times"]) or len(self.inputs["label_times"]))

    def class_names(self) -> dict[str, NDArray[Any]]:
        """The tables that spell the labels which are text."""
        texts = self.labels.texts
        if texts is None:
            return {"class_places": np.zeros(0, np.int64)}
        offsets, text = text_buffers(texts.dictionary.cast(pa.large_string()))
        return {
            "class_places": texts.indices.cast(pa.int64()).fill_null(0).to_numpy(),
            "class_offsets": offsets,
            "class_text": text,
        }

    def _timestamps(self, received: Any) -> NDArray[np.float64]:
        stated = self._numbers("timestamp")
        if received is None:
            return stated
        self._flag(RECEIVED, absent := np.isnan(stated))
        return np.where(absent, read_numbers(received, "timestamp", self.refused).values, stated)

    def _times(self, field: str) -> NDArray[np.float64]:
        """A column of times, or no rows if no event has one."""
        if field not in self._columns:
            return _NO_NUMBERS
        times = self._numbers(field)
        return times if np.count_nonzero(times == times) else _NO_NUMBERS

    def _derive_horizons(self, names: Names) -> None:
        leads = self.inputs["target_times"] - self.inputs["timestamps"]
        wanted = self._flags & HAS_PREDICTION > 0
        if np.any(received := self._flags & RECEIVED):
            wanted = wanted & ((leads >= 0) | (received == 0))  # or else it is a backfill
        own = self._columns.get("horizon")
        if own is not None:
            own = self._columns["horizon"] = read_text(own, "horizon", self.refused)
            wanted = wanted & np.logical_not(given(own))
            own = own if own.null_count < self.size else None
        if not np.any(wanted):
            return
        leads = leads if np.all(wanted) else np.where(wanted, leads, np.nan)
        derived = derive_horizons(leads, self._keys, names.by_slot, own)
        if own is not None:
            derived = own.cast(pa.large_string()).fill_null(derived.cast(pa.large_string()))
        if derived.null_count < self.size:
            self._columns["horizon"] = derived

    def _keys(self) -> Any:
        if "key" in self._columns:
            return read_text(self._columns["key"], "key", self.refused)
        return pa.repeat(pa.scalar(self._constants.get("key"), pa.large_string()), self.size)

    def _features(self, config: Config) -> dict[str, NDArray[Any]]:
        texts: dict[float, str] = {}
        numeric = range(
            len(config.drift.features), len(config.drift.features) + len(config.guarantee.inputs)
        )
        columns = [
            self._numbers(name)
            if place in numeric or name not in self._columns
            else read_feature(
                self._columns[name], name, self.refused, texts, as_name=place >= numeric.stop
            )
            for place, name in enumerate(config.inputs)
        ]
        return {"features": np.column_stack(columns), "feature_texts": text_table(texts)}

    def _labels(self) -> Labels:
        if "label" not in self._columns:
            absent = repeated(np.array(math.nan), self.size)
            return Labels(absent, absent, False)
        labels = read_labels(self._columns["label"], self.refused)
        self._flag(HAS_LABEL, labels.given)
        return labels

    def _pools(self) -> dict[str, NDArray[Any]]:
        if "pool" in self._constants:
            self._columns["pool"] = pa.repeat(self._constants.pop("pool"), self.size)
        if "pool" not in self._columns:
            return NO_POOLS
        return read_pools(self._columns["pool"], self.refused)

    def _losses(self) -> NDArray[np.float64]:
        if "loss" not in self._columns:
            return _NO_NUMBERS
        losses = self._numbers("loss")
        refuse(self.refused, (losses < 0) | (losses > 1), _BAD_LOSS)
        return losses

    def _outputs(self, config: Config) -> dict[str, NDArray[Any]]:
        """The tables for the model's outputs. Point forecasts alone need only one."""
        columns = {
            field: column
            for field, column in self._columns.items()
            if field in config.output_fields and getattr(column, "null_count", -1) != self.size
        }
        if columns.keys() <= {"prediction"} and POINT in config.forms:
            predictions = self._numbers("prediction", HAS_PREDICTION)
            return {"predictions": predictions, "sources": NO_SOURCES}
        sources = self.sources = ModelOutputs(
            columns, self.size, self.labels.given, config, self.refused
        )
        self._flag(HAS_PREDICTION, sources.predicted)
        firsts = sources.rows["numbers"][:, 0]
        tables = {"predictions": firsts.copy(), "sources": sources.rows}  # centres replace these
        if (scored := sources.self_labelled).any():
            self._flag(HAS_LABEL, scored)
            tables |= {
                name: np.where(scored, firsts, self.inputs[name]) for name in ("labels", "classes")
            }
        return tables

    def _require(self, field: str, least: float) -> None:
        """Refuse the predictions that lack a field which the guarantee rests on."""
        lacking = (self._flags & HAS_PREDICTION > 0) & ~(self._numbers(field) >= least)
        reason = f"the guarantee needs {field} with each prediction" + ", 0 or more" * (least == 0)
        refuse(self.refused, lacking, Rejection("missing_field", reason))

    def _group_by_bins(self, bins: Bins) -> None:
        group = self._columns.get("group")
        if "group" in self._constants:
            group = [self._constants.pop("group")] * self.size
        own = None if group is None else read_text(group, "group", self.refused)
        self._columns["group"] = binned_groups(
            bins, {name: self._numbers(name) for name in bins}, own
        )

    def _ids(self) -> dict[str, NDArray[Any]]:
        if "id" not in self._columns:
            return {}
        ids = self.ids = read_text(self._columns["id"], "id", self.refused)
        if isinstance(ids, pa.IntegerArray):
            values = (ids.fill_null(0) if ids.null_count else ids).to_numpy()
            values = values.astype(np.int64, copy=False)
            if not np.count_nonzero(values.view(np.uint64) >= 10**MOST_DIGITS):  # or negative
                self._flag(HAS_ID, given(ids))
                return {"ids": values}
        ids = self.ids = ids if is_text(ids.type) else ids.cast(pa.large_string())
        self._flag(HAS_ID | TEXT_ID, given(ids))
        offsets, text = text_buffers(ids)
        return {"id_offsets": offsets, "id_text": text}

    def _slots(self, names: Names) -> NDArray[np.int32]:
        varying = {field: self._columns[field] for field in NAME_FIELDS if field in self._columns}
        if not varying and not self._constants:
            return repeated(np.array(0, np.int32), self.size)
        is_bare = varying.keys() == {"key"} and not self._constants
        if is_bare and (known := slots_of_known_keys(names, varying["key"])) is not None:
            self._flag(HAS_KEY, True)
            return known
        columns = {field: read_text(each, field, self.refused) for field, each in varying.items()}
        self._flag(HAS_KEY, given(columns["key"]) if "key" in columns else "key" in self._constants)
        rows = slots_of_rows(names, columns, self._constants, self.size)
        if is_bare:
            note_round(names, varying["key"], rows)
        if np.count_nonzero(rows == NO_SLOT):
            self.refused = (
                dict.fromkeys(np.flatnonzero(rows < 0).tolist(), _LONG_NAME) | self.refused
            )
        return rows
