"""The horizon of a single forecast, which follows from its lead time and its key's unit.

Python derives each horizon once, by the rules for columns, and the kernels look the result up.
"""

from typing import Any

from stream_cp.engine.inputs.horizon_lengths import MONTHS
from stream_cp.engine.inputs.horizons import derive_horizon
from stream_cp.engine.inputs.names import NameList
from stream_cp.native import objects
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of
from stream_cp.native.records import Record

MOST_LEADS = 1 << 16
KNOWN_HORIZONS: dict[int, str] = {}  # by `_cache_key`


def _cache_key(lead: float, unit: int) -> int:
    return round(lead) * (MONTHS + 1) + unit


_compiled_cache_key = kernel(_cache_key)


def horizon_of(lead: float, key: str, names: NameList) -> str:
    """The horizon of a forecast for so many seconds ahead."""
    unit = names.horizon_units().get(key, MONTHS)
    if (horizon := KNOWN_HORIZONS.get(asked := _cache_key(lead, unit))) is None:
        if len(KNOWN_HORIZONS) >= MOST_LEADS:
            KNOWN_HORIZONS.clear()
        horizon = KNOWN_HORIZONS[asked] = derive_horizon(lead, unit)
    return horizon


@kernel
def known_horizon(entry: Record, names: Any, key: Any, lead: float) -> int:
    """The `id` of what `horizon_of` would return, or 0 if it has yet to be derived."""
    units = entry.horizon_units
    if address_of(names) != units.names or objects.length_of(names) != units.count:
        return 0  # a new name may have made its key's unit finer
    unit = objects.int_in(objects.object_at(units.by_key), key)
    asked = objects.to_python(_compiled_cache_key(lead, MONTHS if unit < 0 else unit))
    horizon = objects.item_in(
        objects.object_at(entry.objects.known_horizons), objects.borrow(asked)
    )
    objects.release(asked)
    return address_of(horizon)
