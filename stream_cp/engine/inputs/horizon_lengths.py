"""How long a horizon is, from its name."""

import math
import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from stream_cp.scores.codes import plain_number
from stream_cp.values.scalars import UNITS

SECONDS = UNITS | {"mo": 2_629_746}
MINUTE, HOUR, DAY, MONTH = itemgetter("m", "h", "d", "mo")(SECONDS)
DERIVED = re.compile(r"(-?\d+)(mo|[dhms])")
CLOCK_UNITS, DAYS, MONTHS = range(3)  # from the finest to the coarsest
_WHOLE = re.compile(r"(-?\d+)\.0+")


def plain_horizon(horizon: str | None) -> str | None:
    """A whole number as it is spelled in a column of integers.

    >>> plain_horizon("7.0"), plain_horizon("7.5")
    ('7', '7.5')
    """
    return parts[1] if horizon and (parts := _WHOLE.fullmatch(horizon)) else horizon


def note_units(units: dict[str, int], names: Sequence[tuple[Any, ...]]) -> None:
    """Lower each key's unit to the finest among its horizons in these names."""
    own = {horizon: unit_of(horizon) for horizon in set(map(itemgetter(3), names))}
    for key, _, _, horizon in names if min(own.values(), default=MONTHS) < MONTHS else ():
        if own[horizon] < units.get(key, MONTHS):
            units[key] = own[horizon]


def unit_of(horizon: str | None) -> int:
    """The unit that a horizon binds its key to. A horizon with no unit, or of zero, binds none."""
    parts = DERIVED.fullmatch(horizon or "")
    if not parts or parts[2] == "mo" or parts[1] == "0":
        return MONTHS
    return DAYS if parts[2] == "d" else CLOCK_UNITS


def horizon_length(horizon: str | None) -> float:
    """A horizon that is a number, as that number; one with a unit, in seconds; else NaN.

    >>> horizon_length("3"), horizon_length("2d"), horizon_length("soon")
    (3.0, 172800.0, nan)
    """
    if parts := DERIVED.fullmatch(horizon or ""):
        return float(parts[1]) * SECONDS[parts[2]]
    return plain_number(horizon) if horizon else math.nan
