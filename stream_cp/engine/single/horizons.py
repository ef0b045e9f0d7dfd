"""The horizon of a single forecast, worked out once for each lead by the rules for columns."""

import numpy as np
import pyarrow as pa

from stream_cp.engine.inputs.horizons import derive_horizons
from stream_cp.engine.inputs.names import NameList

MOST_LEADS = 1 << 16
_known: dict[tuple[int, int | None], str] = {}  # by the lead, and the unit of its key


def horizon_of(lead: float, key: str, names: NameList) -> str:
    """The horizon of a forecast for so many seconds ahead."""
    asked = round(lead), names.horizon_units().get(key)
    if (horizon := _known.get(asked)) is None:
        if len(_known) >= MOST_LEADS:
            _known.clear()
        derived = derive_horizons(np.array([lead]), lambda: pa.array([key]), names)
        horizon = _known[asked] = derived[0].as_py()
    return horizon
