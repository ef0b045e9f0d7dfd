"""The horizon that follows from a forecast's two times, such as "15m", "2d" or "3mo".

Months differ in length, and so do days where clocks change. So a lead is named in the coarsest
unit that fits all of its key's forecasts so far: 28 days are "1mo" in a monthly series, and "28d"
in one that also forecasts tomorrow.
"""

from collections.abc import Callable
from typing import Any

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
    SECONDS,
)
from stream_cp.engine.inputs.names import DEFAULT_KEY, NameList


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
    if unit == MONTHS and length:
        return f"{length // MONTH}mo"
    return next(f"{length // each}{name}" for name, each in SECONDS.items() if not length % each)


def _known_units(keys: Any, names: NameList) -> tuple[NDArray[Any], NDArray[Any]]:
    """A number for each row's key; and for each of those, the finest unit of its horizons."""
    keys = keys.cast(pa.large_string()).fill_null(DEFAULT_KEY).dictionary_encode()
    known, distinct = names.horizon_units(), keys.dictionary.to_numpy(zero_copy_only=False)
    return keys.indices.to_numpy(), np.array([known.get(key, MONTHS) for key in distinct], int)


def _running_units(
    own: NDArray[Any], asked: NDArray[Any], keys: Any, names: NameList
) -> NDArray[Any]:
    """For each of the `asked` rows, the finest unit of its key's rows up to it."""
    codes, known = _known_units(keys.take(asked), names)
    if known.max(initial=CLOCK_UNITS) <= own.min():  # as on every night but the first
        return known[codes]
    codes, known = _known_units(keys, names)
    units, rows = known[codes], np.arange(len(own))
    for unit in (DAYS, CLOCK_UNITS):
        first, having = np.full(len(known), len(own)), rows[own == unit][::-1]
        first[codes[having]] = having
        units = np.where(rows >= first[codes], np.minimum(units, unit), units)
    return units[asked]


def derive_horizons(leads: NDArray[Any], keys: Callable[[], Any], names: NameList) -> Any:
    """Each row's horizon, as dictionary-encoded Arrow text.

    Args:
        leads: Seconds from each forecast's timestamp to its target time; NaN for no horizon.
        keys: Gives the rows' keys, as an Arrow array. Most batches do not need them.
        names: The names that the engine knows.
    """
    absent = np.isnan(leads)
    encoded = pa.array(np.where(absent, 0, np.rint(leads))).dictionary_encode()
    distinct, places = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
    own = _coarsest_units(distinct)
    # Each distinct lead's name in each unit, of which those coarser than its own are never used.
    texts: dict[str, int] = {}
    choices = np.zeros((MONTHS + 1, len(distinct)), np.int32)
    for unit in (CLOCK_UNITS, DAYS, MONTHS):
        lengths, back = np.unique(_in_units(distinct[own >= unit], unit), return_inverse=True)
        codes = [texts.setdefault(_name(int(each), unit), len(texts)) for each in lengths]
        choices[unit] = choices[max(unit - 1, 0)]
        choices[unit, own >= unit] = np.array(codes, np.int32)[back]
    chosen = choices[CLOCK_UNITS, places]
    if (has_several := (choices != choices[0]).any(axis=0)).any():
        asked = np.flatnonzero(has_several[places])
        chosen[asked] = choices[_running_units(own[places], asked, keys(), names), places[asked]]
    indices = pa.array(chosen, mask=absent if absent.any() else None)
    used = indices.dictionary_encode()  # a name that no row has must not become a slot
    spelled = pa.array(texts, pa.large_string()).take(used.dictionary)
    return pa.DictionaryArray.from_arrays(used.indices, spelled)
