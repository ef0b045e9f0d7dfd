"""Where a table does not say when its labels came: would late ones give wider intervals?"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_cp.config import Config
from stream_cp.engine import Engine, Results
from stream_cp.engine.inputs.horizon_lengths import DAY
from stream_cp.tables.batch import Batch
from stream_cp.tables.reader import Columns, Refused, numbers_of

_MOST_EVENTS, _MOST_BYTES = 100_000, 2**24
_FEWEST_LABELS = 200
_PERSISTENT = 0.08  # more errors than by chance lie on the same side of their mean as the last
_NOTABLY_WIDER = 1.1


class Assumption(NamedTuple):
    """The mean width of the first intervals, as issued and with every label a day late."""

    width: float | None = None
    width_a_day_late: float | None = None

    def __str__(self) -> str:
        said = "The widths assume that each label was known before the next forecast."
        if self.width and self.width_a_day_late:
            issued, late = _rounded(self.width), _rounded(self.width_a_day_late)
            said += f" The mean width, {issued}, is {late} with labels a day late."
        return f"{said} Set join.label_delay to how late they come, or to 0."


def _rounded(width: float) -> str:
    return f"{width:,.0f}" if width >= 1000 else f"{width:.4g}"


class DelayCheck:
    """Keeps the start of a run, to play it again with late labels if its errors persist."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._batches: list[tuple[Columns, Refused]] = []
        self._widths: list[NDArray[np.float64]] = []
        self._events = self._bytes = self._pairs = self._alike = 0
        self._alike_by_chance = 0.0

    def record(self, batch: Batch, results: Results) -> None:
        """Add one batch."""
        if self._events >= _MOST_EVENTS or self._bytes >= _MOST_BYTES or not batch.size:
            return
        self._batches.append((batch.columns, batch.refused))
        self._widths.append(results.upper - results.lower)
        self._events += batch.size
        self._bytes += sum(column.nbytes for column in batch.columns.values())
        self._count_persistence(results)

    def _count_persistence(self, results: Results) -> None:
        outcomes, upper = results.settled, results.judged_bands["upper"][:, 0]
        errors, slots = outcomes["label"] - outcomes["prediction"], outcomes["slot"]
        order = np.flatnonzero(np.isfinite(errors) & ~np.isnan(upper))
        order = order[np.argsort(slots[order], kind="stable")]
        errors, slots = errors[order], slots[order]
        means = np.bincount(slots, errors)[slots] / np.bincount(slots)[slots]
        sides, same_key = errors > means, slots[1:] == slots[:-1]
        share = sides.mean() if len(sides) else 0
        self._pairs += int(same_key.sum())
        self._alike += int((same_key & (sides[1:] == sides[:-1])).sum())
        self._alike_by_chance += (share**2 + (1 - share) ** 2) * same_key.sum()

    def assumption(self) -> Assumption | None:
        """What to tell the user, if later labels would give notably wider intervals."""
        if (
            self._pairs < _FEWEST_LABELS
            or self._alike - self._alike_by_chance < _PERSISTENT * self._pairs
        ):
            return None
        times = self._distinct_times()
        if len(times) < 2 or np.ptp(times) < 3 * DAY:
            return Assumption()
        engine = Engine(replace(self._config, join=replace(self._config.join, label_delay=DAY)))
        runs = (engine.process(*batch) for batch in self._batches)
        late = np.concatenate([results.upper - results.lower for results in runs])
        issued = np.concatenate(self._widths)
        both = np.isfinite(issued + late)
        if not both.any() or np.array_equal(issued[both], late[both]):
            return Assumption()
        width, late_width = float(issued[both].mean()), float(late[both].mean())
        if late_width > _NOTABLY_WIDER * width:
            return Assumption(width, late_width)
        return None if np.median(np.diff(times)) < DAY else Assumption()  # a day shows nothing

    def _distinct_times(self) -> NDArray[np.float64]:
        columns = [columns for columns, _ in self._batches]
        field = "timestamp" if "timestamp" in columns[0] else "target_time"
        times = np.unique(np.concatenate([numbers_of(each, field) for each in columns]))
        return times[~np.isnan(times)]
