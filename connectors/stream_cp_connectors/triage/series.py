"""Judges each series, which is a key with all its horizons, groups and versions, and ranks them.

Coverage here is that of bounded intervals: an unbounded one covers, but says nothing.
"""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Name
from stream_cp.engine.inputs.horizon_lengths import horizon_length
from stream_cp_connectors.triage.incidents import Incident

RISK = 0.001  # of calling any series short by chance, if misses are independent
DOUBT = 0.05  # the same for one series alone, from which it is no longer called on target
DOUBT_SCORE = 1.645  # the normal quantile for it
MATERIAL = 1.1  # times the misses allowed
FEWEST_MISSES = 3  # that must be expected, for coverage to be judged
FEWEST_SERIES = 8  # with several horizons, for their overdispersion to be estimated
# A random walk, forecast at every step, has a design effect of a seventh of its horizons squared.
# With no estimate a quarter of that is enough, since Bernstein's bound is so loose.
ASSUMED_OVERLAP, MOST_OVERLAP = 1 / 28, 1 / 4
MAD_TO_SD = 1.4826  # a normal distribution's standard deviation, in median absolute deviations


class Status(IntEnum):
    """From the least urgent to the most."""

    TOO_FEW_LABELS = 0
    ON_TARGET = 1
    NO_LABELS = 2
    MAYBE_LOW = 3
    RECOVERED = 4
    INPUT_MOVED = 5
    UNBOUNDED = 6
    IN_AN_INCIDENT = 7  # whose alarms were not seen
    ERRORS_CHANGED = 8
    BELOW_TARGET = 9

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def tone(self) -> str:
        """`good`, `warn`, `bad`, or `none` where nothing can be said."""
        if self in (Status.ON_TARGET, Status.RECOVERED):
            return "good"
        if self >= Status.MAYBE_LOW:
            return "bad" if self >= Status.IN_AN_INCIDENT else "warn"
        return "none"


class Counts(NamedTuple):
    """Labels; those whose interval was bounded; and those of them that were covered."""

    labels: Any
    bounded_labels: Any
    bounded_covered: Any

    @classmethod
    def of(cls, table: NDArray[Any]) -> "Counts":
        """From records with these fields, such as a `Totals.table`."""
        return cls(*(table[name] for name in cls._fields))

    def excess_misses(self, target: float) -> Any:
        """How many more labels were missed than the promise allows."""
        return target * self.bounded_labels - self.bounded_covered


def judge(
    counts: Counts, target: float, tests: int = 1, design_effect: Any = 1
) -> NDArray[np.int64]:
    """The `Status` that the counts alone give.

    Args:
        counts: Numbers, or arrays of them.
        target: The coverage that was promised.
        tests: How many are being judged in all.
        design_effect: The variance of the misses, over that of independent ones.
    """
    labels, bounded, _ = counts
    excess, allowed = counts.excess_misses(target), (1 - target) * bounded

    def is_short(risk: float, cluster: Any = 1) -> Any:
        """By Bernstein's inequality, as in the alert rules."""
        surprisal = -math.log(risk) * cluster
        chance = np.sqrt(2 * surprisal * allowed) + 2 * surprisal / 3
        return excess > np.maximum((MATERIAL - 1) * allowed, chance)

    # Bernstein's bound is so loose for clustered misses that it would hide series that are low.
    is_unusual = excess > DOUBT_SCORE * np.sqrt(design_effect * target * allowed)
    conditions = {
        Status.BELOW_TARGET: is_short(RISK / tests, design_effect),
        Status.UNBOUNDED: (2 * bounded < labels) & (labels * (1 - target) >= FEWEST_MISSES),
        Status.MAYBE_LOW: is_short(DOUBT) & is_unusual,
        Status.NO_LABELS: labels == 0,
        Status.TOO_FEW_LABELS: allowed < FEWEST_MISSES,
    }
    return np.select(list(conditions.values()), list(conditions), Status.ON_TARGET)


def _overdispersion(counts: Counts, horizons: NDArray[Any], target: float) -> NDArray[np.float64]:
    """Each series' design effect from overlapping forecasts, which miss in long runs.

    How much they overlap, and how long their errors last, shows in how far the fleet's series
    differ in coverage (Spiegelhalter 2005). A robust spread leaves out the few that are broken.
    """
    allowed = (1 - target) * counts.bounded_labels
    if (used := (horizons > 1) & (allowed >= FEWEST_MISSES)).sum() < FEWEST_SERIES:
        return (ASSUMED_OVERLAP * horizons**2).clip(1)
    scores = counts.excess_misses(target)[used] / np.sqrt(target * allowed[used])
    deviation = MAD_TO_SD * np.median(np.abs(scores - np.median(scores)))
    return np.minimum(deviation**2, MOST_OVERLAP * horizons**2).clip(1)


class Ranking:
    """The series of some streams, worst first: by status, and then by their excess misses.

    Args:
        names: The streams.
        counts: A row for each of them.
        incidents: Those that should bear on a status.
        target: The coverage that was promised.
        inherited: Keys in an open incident that is not among `incidents`.
        steady: Whether series that are well keep their order, and do not trade places by chance.

    Attributes:
        keys: The series, worst first. `status`, `counts` and `impact` are in this order.
        place: Where each key stands in `keys`.
        impact: The misses beyond those that the promise allows; below zero if there were fewer.
        stream_status: What each stream's own counts say.
        stream_places: Where each stream's series stands.
        overlap: The series' mean design effect from overlapping forecasts.
    """

    def __init__(
        self,
        names: Sequence[Name],
        counts: Counts,
        incidents: Iterable[Incident],
        target: float,
        *,
        inherited: Iterable[str] = (),
        steady: bool = False,
    ) -> None:
        self._names = names
        numbers: dict[str, int] = {}
        series = np.array([numbers.setdefault(name.key, len(numbers)) for name in names], np.int64)
        sums = Counts(*(np.bincount(series, column, len(numbers)) for column in counts))
        tests = len(names) + len(numbers) + 1  # all together are one more
        horizons = np.bincount(series, [name.horizon is not None for name in names], len(numbers))
        overlap = _overdispersion(sums, horizons, target)
        self.overlap = float(overlap.mean()) if len(overlap) else 1.0
        # Even with no overlap, a series' streams meet the same labels.
        status = judge(sums, target, tests, np.maximum(np.sqrt(np.bincount(series)), overlap))
        self.stream_status = judge(counts, target, tests, np.sqrt(overlap)[series])
        status[series[self.stream_status == Status.BELOW_TARGET]] = Status.BELOW_TARGET
        told = [(each.keys, _status_in(each)) for each in incidents if each.is_open or each.hurts]
        for keys, least in [*told, (inherited, Status.IN_AN_INCIDENT)]:
            named = [numbers[key] for key in keys if key in numbers]
            status[named] = np.maximum(status[named], least)
        impact = sums.excess_misses(target)
        order = np.lexsort((-impact * (status > Status.ON_TARGET if steady else 1), -status))
        by_number = list(numbers)
        self.keys = [by_number[number] for number in order.tolist()]
        self.place = {key: place for place, key in enumerate(self.keys)}
        self.status, self.impact = status[order], impact[order]
        self.counts = Counts(*(column[order] for column in sums))
        self.stream_places = order.argsort()[series]
        self._by_place = self.stream_places.argsort(kind="stable")
        self._starts = np.append(0, np.bincount(self.stream_places).cumsum())

    def streams(self, place: int) -> list[int]:
        """The rows of one series' streams, by version, group and horizon."""
        rows = self._by_place[self._starts[place] : self._starts[place + 1]].tolist()
        return sorted(rows, key=lambda row: reading_order(self._names[row]))


def reading_order(name: Name) -> tuple[str, str, float, str]:
    """Sorts a key's streams so that horizon 2 comes before horizon 10."""
    length = horizon_length(name.horizon)
    length = math.inf if math.isnan(length) else length
    return name.model_version or "", name.group or "", length, name.horizon or ""


def _status_in(incident: Incident) -> Status:
    if not incident.is_open:
        return Status.RECOVERED
    return Status.ERRORS_CHANGED if incident.hurts else Status.INPUT_MOVED
