"""What has happened in the demo so far. It tells only what it measures."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Results
from stream_cp_connectors.demo.model import (
    BROKEN_REGION,
    HORIZONS,
    REGION_OF,
    REGIONS,
    STORES,
    STORY_DAYS,
    is_broken,
)
from stream_cp_connectors.triage.incidents import Incident, Incidents

RECENT_DAYS = 5
SHOWN_STORE = next(store for store in STORES if REGION_OF[store] == BROKEN_REGION)
_OPENING = f"{len(STORES)} stores forecast their sales {HORIZONS} days ahead. Watch the south"
_WIDENED, _NARROWED = 1.5, 1.25  # times the width before the break


class Note(NamedTuple):
    """One line of the narration."""

    day: int
    style: str
    text: str


class Tally(NamedTuple):
    """Of some outcomes with a bounded interval."""

    labels: int = 0
    covered: int = 0
    width_sum: float = 0.0

    @property
    def coverage(self) -> float:
        return self.covered / max(self.labels, 1)

    @property
    def width(self) -> float:
        return self.width_sum / max(self.labels, 1)


def total(tallies: Sequence[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


class Story:
    """Each region's daily figures, the open incidents and the narration."""

    def __init__(self, target: float) -> None:
        self.target, self.day = target, 0
        self.notes: deque[Note] = deque(maxlen=8)
        self.days: dict[str, list[Tally]] = {region: [] for region in REGIONS}
        self.shown_outcomes: list[NDArray[np.void]] = []  # a day ahead, of `SHOWN_STORE`
        self.missed_today: set[str] = set()  # stores, by their forecast of the day before
        self.incidents = Incidents()
        self.open: set[Incident] = set()
        self._usual_width = 0.0
        self._dipped = self._widened = False

    def record(self, day: int, batches: Sequence[Results]) -> list[Note]:
        """Add a day. Returns the new notes."""
        self.day = day
        self._count(batches[0])
        for results in batches:
            self.incidents.record(results)
        lines = *self._on_model(), *self._on_incidents(), *self._on_intervals()
        notes = [Note(day, *line) for line in lines]
        self.notes.extend(notes)
        return notes

    def recent(self, region: str) -> Tally:
        """A region's last `RECENT_DAYS` days."""
        return total(self.days[region][-RECENT_DAYS:])

    def _count(self, sales: Results) -> None:
        if self.day % STORY_DAYS == 0:
            self.days, self.shown_outcomes = {region: [] for region in REGIONS}, []
        outcomes = sales.outcomes[np.isfinite(sales.outcomes["size"])]
        names = [sales.names[slot] for slot in outcomes["slot"]]
        stores = np.array([name.key for name in names], str)
        regions = np.array([REGION_OF[name.key] for name in names], str)
        day_ahead = np.array([name.horizon == "1" for name in names], bool)
        for region, days in self.days.items():
            own = outcomes[regions == region]
            days.append(Tally(len(own), int(own["covered"].sum()), own["size"].sum()))
        self.shown_outcomes.append(outcomes[day_ahead & (stores == SHOWN_STORE)])
        self.missed_today = set(stores[day_ahead & ~outcomes["covered"]])

    def _on_model(self) -> Iterator[tuple[str, str]]:
        if self.day == 0:
            yield "", _OPENING
        elif is_broken(self.day) > is_broken(self.day - 1):
            self._usual_width = self.recent(BROKEN_REGION).width
            yield "bold", f"The {BROKEN_REGION}'s model breaks. The engine is not told"
        elif is_broken(self.day) < is_broken(self.day - 1):
            yield "bold", f"The {BROKEN_REGION}'s model is mended"

    def _on_incidents(self) -> Iterator[tuple[str, str]]:
        for incident in self.incidents.ranked():
            if incident.is_open and incident not in self.open:
                self.open.add(incident)
                yield "bold red", f"Incident: {incident.cause.summary}"
            elif incident in self.open and not incident.is_open:
                self.open.remove(incident)
                yield "bold green", f"The incident ends for {incident.subject}"

    def _on_intervals(self) -> Iterator[tuple[str, str]]:
        if not self._usual_width:
            return
        recent = self.recent(BROKEN_REGION)
        growth = recent.width / self._usual_width
        if not self._dipped and 1 - recent.coverage > 3 * (1 - self.target):
            self._dipped = True
            yield "yellow", f"Coverage there falls to {recent.coverage:.0%} over {RECENT_DAYS} days"
        elif self._dipped and recent.coverage >= self.target:
            self._dipped, self._widened = False, growth > _WIDENED
            wider = f"intervals are {growth:.1f} times as wide"
            yield "green", f"Coverage is back at {recent.coverage:.0%}: {wider}"
        elif self._widened and growth < _NARROWED:
            self._widened = False
            yield "green", f"Intervals narrow again, to {growth:.1f} times their old width"
