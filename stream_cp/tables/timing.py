"""When each label of a table became known, and the signs that a table does not say."""

import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.config.durations import seconds
from stream_cp.engine.inputs.horizon_lengths import DAY, horizon_length
from stream_cp.errors import InputError
from stream_cp.fields import NAME_FIELDS
from stream_cp.tables.batch import TIME
from stream_cp.tables.header import plain_name
from stream_cp.tables.layouts.layout import OTHER_TIME, Layout
from stream_cp.tables.layouts.time_columns import longest_step
from stream_cp.tables.reader import Columns, forecast_rows, numbers_of
from stream_cp.tables.settings import MONTHS, TableSettings
from stream_cp.values.arrays import valid_rows

_ROWS_SAMPLED, _LONGEST_STRIDE, _FEWEST_VALUES = 8192, 64, 20
_AT_ONCE = "If each label really was known before the next row, set join.label_delay = 0"


class Timing:
    """Adds the times that follow from a table's other columns, and checks that none is missing.

    Args:
        layout: The table's.
        config: The engine's settings.
        settings: The `[input]` settings.
    """

    def __init__(self, layout: Layout, config: Config, settings: TableSettings) -> None:
        self._layout, self._step = layout, settings.horizon_step
        self._stated = config.join.label_delay is not None
        self.delay = config.join.label_delay_seconds
        # The count for a period that ends on some day cannot be known when that day begins.
        ends = plain_name(layout.found.get("target_time", "")) == "target_end_date"
        self._own_delay = DAY if ends and not self._stated else 0.0
        self._sampled = False

    def completed(self, columns: Columns) -> Columns:
        """The columns with the times that they imply."""
        added = {}
        known = columns.keys() & {"timestamp", "target_time"}
        if "horizon" in columns and len(known) == 1:
            if self._step is not None:
                (time,) = known
                other, sign = ("target_time", 1) if time == "timestamp" else ("timestamp", -1)
                steps = _by_horizon(columns["horizon"], _number_in)
                added[other] = _stepped(columns[time], sign * steps, self._step)
            elif "timestamp" in known and "label" in columns:
                lengths = _by_horizon(columns["horizon"], _duration)
                due = numbers_of(columns, "timestamp") + lengths + self.delay
                added["label_time"] = np.where(forecast_rows(columns), due, np.nan)
        if self._own_delay and "label" in columns and "target_time" in columns:
            added["label_time"] = numbers_of(columns, "target_time") + self._own_delay
        for field, times in added.items():
            if not np.isnan(times).all():
                column = pa.array(times, from_pandas=True)
                columns = columns | {field: pc.coalesce(columns.get(field, column), column)}
        return columns

    def known_at(self, columns: Columns) -> NDArray[np.float64]:
        """When the labels of these forecasts become known; NaN if they have no time."""
        target, issued = numbers_of(columns, "target_time"), numbers_of(columns, "timestamp")
        due = np.where(np.isnan(target), issued, target) + self.delay + self._own_delay
        stated = numbers_of(columns, "label_time")
        return np.where(np.isnan(stated), due, stated)

    def check(self, columns: Columns, untimed_labels: bool) -> bool:
        """Stop if these forecasts would learn labels that could not have been known.

        `untimed_labels` says that a second table has labels, and no times for them.
        Returns whether it is merely assumed that each label was known before the next forecast.
        """
        issued, targeted = "timestamp" in columns, "target_time" in columns
        if issued and (targeted or "label_time" in columns):
            return False
        if not (targeted or untimed_labels or _has_labelled_forecasts(columns)):
            return False
        if self._stated:
            if self.delay and not (issued or targeted):
                self._stop("has no times for join.label_delay", "Name them with fields.timestamp")
            return False
        if other := self._layout.other_time:
            self._stop(f"has a second time, {other!r}", _ask_for_times(columns), _AT_ONCE)
        if "horizon" in columns and (_by_horizon(columns["horizon"], _number_in) > 1).any():
            step = 'Give the length of a step, as in input.horizon_step = "1d"'
            if issued:
                step += ", if the timestamp is when a forecast was issued"
            advice = [step] * (issued or targeted) + [_ask_for_times(columns), _AT_ONCE]
            self._stop("has horizons over one step", *advice)
        if not self._sampled and _repeats_labels(columns):
            advice = ['Say how late labels come, as in join.label_delay = "1h"'] * issued
            self._stop(
                "repeats one label over several rows", *advice, _ask_for_times(columns), _AT_ONCE
            )
        self._sampled = True
        return True

    def check_placed(self, labels: pa.Table, layout: Layout) -> None:
        """Stop if labels with no time were placed well before a date that their own rows give."""
        if OTHER_TIME not in labels.column_names or self._stated:
            return
        placed = labels[TIME].to_numpy()
        lateness = labels[OTHER_TIME].to_numpy() - placed
        if (lateness[np.isfinite(placed)] > longest_step(placed)).sum() > len(labels) / 10:
            raise InputError(
                f"{layout.header.file} has a time, {layout.other_time!r}, that is later than its "
                "forecasts. If that is when labels became known, name it with "
                f"label_fields.label_time. {_AT_ONCE}"
            )

    def _stop(self, sign: str, *advice: str) -> NoReturn:
        raise InputError(
            f"{self._layout.header.file} {sign}, so it is not clear when its labels became known. "
            + ". ".join(advice)
        )


def _ask_for_times(columns: Columns) -> str:
    if "target_time" in columns:
        return "Name the time of issue with fields.timestamp"
    return (
        "Name the time of issue with fields.timestamp, and the time that a forecast is for with "
        "fields.target_time, or when its label came with fields.label_time"
    )


def _has_labelled_forecasts(columns: Columns) -> bool:
    if "label" not in columns:
        return False
    labelled = valid_rows(columns["label"])
    return bool((labelled & forecast_rows(columns)).any())


def _by_horizon(horizons: pa.Array, measure: Callable[[str], float]) -> NDArray[np.float64]:
    encoded = horizons.dictionary_encode()
    values = pa.array(list(map(measure, encoded.dictionary.to_pylist())), pa.float64())
    return values.take(encoded.indices).to_numpy(zero_copy_only=False)


def _number_in(horizon: str) -> float:
    found = re.search(r"(?:^-)?\d+(?:\.\d+)?", horizon)
    return float(found[0]) if found else np.nan


def _duration(horizon: str) -> float:
    """The seconds of a horizon such as "6h". A bare number has no known unit."""
    return horizon_length(horizon) if horizon[-1].isalpha() and horizon[0].isdigit() else np.nan


def _stepped(times: pa.Array, steps: NDArray[np.float64], step: str | float) -> NDArray[np.float64]:
    start = times.to_numpy(zero_copy_only=False)
    if not (months := MONTHS.fullmatch(str(step))):
        return start + steps * seconds(step, "input.horizon_step")
    known = np.isfinite(start + steps)
    days, clock = np.divmod(np.where(known, start, 0), DAY)
    day = days.astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    later = month + np.where(known, steps * int(months[1]), 0).astype(np.int64)
    last = (later + 1).astype("datetime64[D]") - 1
    ends_month = (day + 1).astype("datetime64[M]") != month
    moved = np.where(ends_month, last, np.minimum(later + (day - month), last))
    return np.where(known, moved.astype(np.int64) * DAY + clock, np.nan)


def _repeats_labels(columns: Columns) -> bool:
    """Whether rows of one stream share their labels far more often than chance explains."""
    if "label" not in columns or not pa.types.is_floating(columns["label"].type):
        return False
    rows = np.flatnonzero(forecast_rows(columns) & (np.abs(numbers_of(columns, "label")) > 0))
    if names := [field for field in NAME_FIELDS if field in columns]:
        streams = pa.table({field: columns[field].take(rows) for field in names})
        rows = rows[pc.sort_indices(streams, [(field, "ascending") for field in names]).to_numpy()]
    rows = rows[:_ROWS_SAMPLED]
    labels = numbers_of(columns, "label")[rows]
    if len(np.unique(labels)) < _FEWEST_VALUES:
        return False
    times = numbers_of(columns, "timestamp" if "timestamp" in columns else "target_time")[rows]
    for stride in range(1, min(_LONGEST_STRIDE, len(rows) // 4) + 1):
        twins = labels[stride:] == labels[:-stride]
        far = len(rows) // 2 // stride * stride
        by_chance = (labels[far:] == labels[:-far]).mean()  # high for periodic labels
        if (twins[stride:] | twins[:-stride]).mean() > 0.9 and by_chance < 0.1:
            return True
    at_once, same = times[1:] == times[:-1], labels[1:] == labels[:-1]
    return bool(at_once.mean() > 0.05 and same[at_once].mean() > 0.9 > 2 * same[~at_once].mean())
