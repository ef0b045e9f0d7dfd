"""The horizon that follows from a forecast's two times, such as "15m", "2d" or "3mo".

Months differ in length, and so do days where clocks change. So a lead is named in the coarsest
unit that fits all of its key's forecasts so far: 28 days are "1mo" in a monthly series, and "28d"
in one that also forecasts tomorrow.
"""

import functools
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.inputs.horizon_lengths import (
    CLOCK_UNITS,
    DAY,
    DAYS,
    HOUR,
    MINUTE,
    MONTH,
    MONTHS,
    unit_of,
)
from stream_cp.engine.inputs.names import DEFAULT_KEY, NameList
from stream_cp.values.columns import tidy_names
from stream_cp.values.scalars import duration_text, read_name
from stream_cp.values.times import LATEST

_MOST_RECURRING = 1024  # distinct leads in a batch


def _whole(leads: NDArray[Any], unit: int, slack: float) -> NDArray[np.bool_]:
    counts = np.rint(leads / unit)
    return (counts != 0) & (np.abs(leads - counts * unit) <= slack)


def _coarsest_units(leads: NDArray[Any]) -> NDArray[Any]:
    """A lead of zero is whole in any unit."""
    units = np.where(_whole(leads, DAY, HOUR), DAYS, CLOCK_UNITS)
    return np.where(_whole(leads, MONTH, 4.5 * DAY) | (leads == 0), MONTHS, units)


def _rounded(leads: NDArray[Any]) -> NDArray[Any]:
    """A job that starts a little late each time must not make a new horizon each time."""
    size = np.abs(leads)
    grain = np.select([size <= MINUTE, size <= 2 * HOUR, size <= 2 * DAY], [1, MINUTE, HOUR], DAY)
    return np.where(leads % (5 * MINUTE) == 0, leads, np.ceil(leads / grain) * grain)


def _in_units(leads: NDArray[Any], unit: int) -> NDArray[Any]:
    if unit == CLOCK_UNITS:
        return _rounded(leads)
    length = DAY if unit == DAYS else MONTH
    return np.rint(leads / length) * length


def _name(length: int, unit: int) -> str:
    return f"{length // MONTH}mo" if unit == MONTHS and length else duration_text(length)


class _Choices(NamedTuple):
    """The names that some distinct leads may get."""

    names: Any  # an Arrow array
    by_unit: NDArray[np.int32]  # by the key's unit and the lead: a place in `names`, or -1
    varies: NDArray[np.bool_]  # whether the key's unit matters
    binds: NDArray[np.int8]  # the unit to which the lead's name binds its key


def _choices(leads: NDArray[Any]) -> _Choices:
    usable = np.abs(leads) < LATEST
    own = np.where(usable, _coarsest_units(np.where(usable, leads, 0)), -1)
    places: dict[str, int] = {}
    by_unit = np.full((MONTHS + 1, len(leads)), -1, np.int32)
    for unit in (CLOCK_UNITS, DAYS, MONTHS):  # a lead that is not whole in one keeps the finer name
        lengths, back = np.unique(_in_units(leads[own >= unit], unit), return_inverse=True)
        found = [places.setdefault(_name(int(each), unit), len(places)) for each in lengths]
        by_unit[unit:, own >= unit] = np.array(found, np.int32)[back]
    binds = np.array([*map(unit_of, places), MONTHS], np.int8)[by_unit[MONTHS]]
    varies = (by_unit != by_unit[CLOCK_UNITS]).any(axis=0)
    return _Choices(pa.array(places, pa.large_string()), by_unit, varies, binds)


@functools.lru_cache(maxsize=64)
def _recurring_choices(leads: bytes) -> _Choices:
    return _choices(np.frombuffer(leads))


def derive_horizon(lead: float, key_unit: int) -> str:
    """One forecast's horizon, given the finest unit among its key's so far."""
    leads = np.rint(lead)
    unit = min(int(_coarsest_units(leads)), key_unit)
    return _name(int(_in_units(leads, unit)), unit)


def _known_units(keys: Any, names: NameList) -> tuple[NDArray[Any], NDArray[Any]]:
    """A number for each row's key; and for each of those, the finest unit of its horizons."""
    keys = tidy_names(keys.cast(pa.large_string())).fill_null(DEFAULT_KEY).dictionary_encode()
    units = map(names.horizon_units().get, keys.dictionary.to_pylist(), repeat(MONTHS))
    return keys.indices.to_numpy(), np.fromiter(units, np.int8)


def _running_units(
    binds: NDArray[Any], asked: NDArray[Any], keys: Any, names: NameList
) -> NDArray[Any]:
    """For each of the `asked` rows, the finest unit of its key's horizons up to that row."""
    codes, known = _known_units(keys.take(asked), names)
    if known.max() <= binds.min():  # as on every night but the first
        return known[codes]
    codes, known = _known_units(keys, names)
    units = known[codes[asked]]
    for unit in (DAYS, CLOCK_UNITS):
        first, binding = np.full(len(known), len(binds)), np.flatnonzero(binds == unit)[::-1]
        first[codes[binding]] = binding
        units = np.where(asked >= first[codes[asked]], np.minimum(units, unit), units)
    return units


def _units_of(horizons: Any) -> NDArray[np.int8]:
    encoded = horizons.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    units = [unit_of(read_name(each)) for each in encoded.dictionary.to_pylist()]
    return np.array(units, np.int8).take(encoded.indices.to_numpy())


def derive_horizons(
    leads: NDArray[Any], keys: Callable[[], Any], names: NameList, stated: Any = None
) -> Any:
    """Each row's horizon, as dictionary-encoded Arrow text.

    Args:
        leads: Seconds from each forecast's timestamp to its target time; NaN for no horizon.
        keys: Gives the rows' keys, as an Arrow array. Most batches do not need them.
        names: The names that the engine knows.
        stated: The horizons that other rows give themselves, which also bind their keys' units.
    """
    encoded = pa.array(np.rint(leads)).dictionary_encode()
    distinct, places = encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)
    few = len(distinct) <= _MOST_RECURRING
    choices = _recurring_choices(distinct.tobytes()) if few else _choices(distinct)
    chosen = choices.by_unit[CLOCK_UNITS].take(places)
    if choices.varies.any():
        asked, binds = np.flatnonzero(choices.varies.take(places)), choices.binds.take(places)
        binds = binds if stated is None else np.minimum(binds, _units_of(stated))
        chosen[asked] = choices.by_unit[_running_units(binds, asked, keys(), names), places[asked]]
    absent = chosen < 0 if choices.by_unit.min(initial=0) < 0 else None
    return pa.DictionaryArray.from_arrays(pa.array(chosen, mask=absent), choices.names, safe=False)
