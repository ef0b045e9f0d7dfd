"""Daily sales forecasts for a chain of stores. One region's model breaks, and is mended."""

from typing import Any

import numpy as np

REGIONS = ("north", "south", "east", "west")
BROKEN_REGION = "south"
STORES_A_REGION = 12
STORES = [f"store-{number:02}" for number in range(1, len(REGIONS) * STORES_A_REGION + 1)]
REGION_OF = dict(zip(STORES, np.repeat(REGIONS, STORES_A_REGION).tolist(), strict=True))
HORIZONS = 7
BREAKS_ON, MENDED_ON, STORY_DAYS = 45, 80, 150  # the story then starts again

_FIRST_DAY = np.datetime64("2025-01-01", "s").astype(float)
_DAY = 86_400
_PERSISTENCE = 0.7  # the share of a store's surprise that lasts to the next day

Columns = dict[str, Any]


def is_broken(day: int) -> bool:
    """Whether the forecasts made on a day are wrong in `BROKEN_REGION`."""
    return BREAKS_ON <= day % STORY_DAYS < MENDED_ON


class SimulatedChain:
    """An endless stream. Each day brings every store's sales, and then its next week's forecasts.

    An event's id is the day that it is for, so one label settles all the forecasts of that day.
    """

    def __init__(self, seed: int) -> None:
        self.day = -1
        self._random = np.random.default_rng(seed)
        self._usual_sales = self._random.lognormal(5.5, 0.35, len(STORES))
        self._surprise = np.zeros(len(STORES))  # as a share of the usual sales

    def next_day(self) -> list[Columns]:
        """The day's batches of events."""
        self.day += 1
        shocks = self._random.normal(size=len(STORES)) + 0.3 * self._random.normal()
        self._surprise = _PERSISTENCE * self._surprise + 0.04 * shocks
        return [self._sales(), self._forecasts()] if self.day else [self._forecasts()]

    def _sales(self) -> Columns:
        sales = self._usual_sales * (_weekly(self.day) + self._surprise)
        return self._events(STORES, np.full(len(STORES), self.day)) | {"label": sales.round(1)}

    def _forecasts(self) -> Columns:
        store, step = np.indices((len(STORES), HORIZONS)).reshape(2, -1)
        horizon, keys = step + 1, [STORES[each] for each in store]
        regions = [REGION_OF[key] for key in keys]
        shares = _weekly(self.day + horizon) + _PERSISTENCE**horizon * self._surprise[store]
        if is_broken(self.day):
            faults = self._random.normal(0.06, 0.15, len(STORES))[store]
            shares += faults * (np.array(regions) == BROKEN_REGION)
        forecasts = (self._usual_sales[store] * shares).round(1)
        fields = {"prediction": forecasts, "horizon": horizon, "region": regions}
        return self._events(keys, self.day + horizon) | fields

    def _events(self, keys: list[str], days: Any) -> Columns:
        times = np.full(len(keys), _FIRST_DAY + self.day * _DAY)
        return {"key": keys, "id": days, "timestamp": times}


def _weekly(day: Any) -> Any:
    return 1 + 0.15 * np.sin(2 * np.pi * day / 7)
