"""The horizons of single forecasts, each worked out once by the rules for columns."""

import numpy as np
import pyarrow as pa

from stream_cp.engine.inputs.horizons import derive_horizons
from stream_cp.engine.inputs.names import NameList

MOST_LEADS = 1 << 18


class KnownHorizons:
    """A lead's name depends on its key's other horizons, so a new name has them all read again."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, str], str] = {}
        self._names, self._count = NameList(), 0

    def of(self, lead: float, key: str, names: NameList) -> str:
        """The horizon of a forecast for so many seconds ahead."""
        known = self._known
        if names is not self._names or len(names) != self._count or len(known) >= MOST_LEADS:
            known.clear()
            self._names, self._count = names, len(names)
        if (asked := (round(lead), key)) not in known:
            derived = derive_horizons(np.array([lead]), lambda: pa.array([key]), names)
            known[asked] = derived[0].as_py()
        return known[asked]
