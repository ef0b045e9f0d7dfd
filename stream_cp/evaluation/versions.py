"""Champion and challenger: which of two model versions has the smaller loss on the same labels.

1. Outcomes are paired if they have one id, label, key, group and horizon. The loss is the absolute
   error for numbers, and the Brier score for classes.
2. The mean difference gets an asymptotic confidence sequence (Waudby-Smith et al. 2024), so the
   verdict may be read at any time, as often as one likes.
3. Its variance is the largest that sums over blocks of 1, 8, 64... pairs show, since neighbours in
   a stream are seldom independent.
4. A Bernstein term allows for the largest difference that a label could have made. Without it a run
   of negatives would favour whichever model gives a rare class less chance.
"""

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES, UNION
from stream_cp.engine import Name, Results
from stream_cp.engine.outputs.tables import GIVES
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp.native.entries import run_compiled
from stream_cp.native.hashing import mix
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record

RISK = 0.05  # that a pair's bounds ever leave out its true difference
TIGHTEST_NEAR = 1000  # pairs
MOST_VERSIONS = 64
REMEMBERED = 1 << 20  # outcomes that wait for another version's
NEIGHBOURS = 8  # entries in which an id's outcomes may lie
SCALES, SCALE_BITS = 6, 3
FEWEST_BLOCKS = 8

_WAITING = record(
    tag=np.int64,
    loss=np.float64,
    forecast=np.float64,  # two losses can differ by no more than these do
    paired=np.int64,  # a bit for each version
    stamp=np.int32,
    version=np.int32,
)
_BLOCKS = record(open=np.float64, count=np.float64, total=np.float64, squares=np.float64)
_PAIR = record(
    pairs=np.int64,
    of_classes=np.int64,
    losses=(np.float64, 2),
    largest=np.float64,
    blocks=(_BLOCKS, SCALES),
)
_UNVERSIONED = 0


class Versions:
    """Compares each two versions that predict the same ids."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._last_seen = np.zeros(MOST_VERSIONS, np.int64)
        self._pairs, self._waiting = np.zeros(0, _PAIR), np.zeros(0, _WAITING)
        self._outcomes, self._crowded = 0, False
        self.slots = SlotMap(self._code_of)

    def add(self, results: Results) -> None:
        """Add a batch."""
        if self._crowded:
            self._forget_idle()
        outcomes = results.settled
        codes = self.slots.rows(results.names, outcomes["slot"])
        if not self._numbers:
            return
        gives = GIVES[results.judged_bands["form"][:, 0]]
        forecasts = np.where(gives <= UNION, outcomes["prediction"], np.nan)
        losses = np.abs(outcomes["label"] - forecasts)
        if len(reports := results.labelled_class_reports):
            losses[reports["outcome"]] = reports["brier"]
            forecasts[reports["outcome"]] = 2 * reports["label_chance"]
        self.add_losses(codes, outcomes, losses, forecasts, gives == CLASSES)

    def add_losses(self, codes: NDArray[np.int64], outcomes: NDArray[Any], *columns: Any) -> None:
        """Add outcomes, with each one's loss, its forecast, and whether that is of classes."""
        tables = self._pairs, self._waiting, self._last_seen
        self._outcomes = run_compiled(_add, *tables, codes, outcomes, *columns, self._outcomes)

    def merge(self, other: "Versions") -> None:
        """Add the pairs that `other` has found."""
        for first, second, theirs in other._compared():
            numbers = self._number_of(first), self._number_of(second)
            if min(numbers) >= 0:
                mine = self._pairs[min(numbers) * MOST_VERSIONS + max(numbers)]
                sign = 1 if numbers[0] < numbers[1] else -1
                for field in ("pairs", "of_classes"):
                    mine[field] += theirs[field]
                mine["losses"] += theirs["losses"][::sign]
                mine["largest"] = max(mine["largest"], theirs["largest"])
                for field, factor in (("count", 1), ("total", sign), ("squares", 1)):
                    mine["blocks"][field] += factor * theirs["blocks"][field]

    def summary(self) -> list[dict[str, Any]]:
        """An entry for each two versions with labels in common, ready for JSON."""
        return [_verdict(*each) for each in self._compared()]

    def _compared(self) -> list[tuple[str, str, np.void]]:
        names = {number: version for version, number in self._numbers.items()}
        return [
            (names[at // MOST_VERSIONS], names[at % MOST_VERSIONS], self._pairs[at])
            for at in np.flatnonzero(self._pairs["pairs"]).tolist()
        ]

    def _code_of(self, name: Name) -> int:
        """A hash of the rest of the name, and in its last bits the version's number."""
        if name.model_version is None or (number := self._number_of(name.model_version)) < 0:
            return _UNVERSIONED
        series = ascii((name.key, name.group, name.horizon)).encode()
        digest = int.from_bytes(hashlib.blake2b(series, digest_size=7).digest(), "little")
        return (digest | 1) * MOST_VERSIONS + number

    def _number_of(self, version: str) -> int:
        if not len(self._pairs):
            self._pairs = np.zeros(MOST_VERSIONS**2, _PAIR)
            self._waiting = np.zeros(REMEMBERED + NEIGHBOURS, _WAITING)
        if version not in self._numbers:
            if len(self._numbers) == MOST_VERSIONS:
                self._crowded = True
                return -1
            number = self._numbers[version] = min(
                {*range(MOST_VERSIONS)} - {*self._numbers.values()}
            )
            self._last_seen[number] = self._outcomes
        return self._numbers[version]

    def _forget_idle(self) -> None:
        """Make way for new versions, as a service that runs for years must."""
        idle = self._last_seen < self._outcomes - REMEMBERED
        if idle.any():
            self._numbers = {name: at for name, at in self._numbers.items() if not idle[at]}
            self._pairs[(idle[:, None] | idle).ravel()] = np.zeros(1, _PAIR)
            self._waiting["tag"][idle[self._waiting["version"]]] = 0
            self.slots.keep_only([])
            self._crowded = False


def _verdict(first: str, second: str, pair: np.void) -> dict[str, Any]:
    count = int(pair["pairs"])
    versions = sorted(zip((first, second), (pair["losses"] / count).tolist(), strict=True))
    (first, first_loss), (second, second_loss) = versions
    difference, radius = second_loss - first_loss, _radius(pair)
    better = None if abs(difference) <= radius else first if difference > 0 else second
    loss, words = ("brier", "Brier score") if pair["of_classes"] else ("mae", "mean absolute error")
    low, high = sorted((first_loss, second_loss))
    if better:
        worse = second if better == first else first
        verdict = f"{better} is better than {worse}: {words} {low:.4g} against {high:.4g}"
    else:
        verdict = f"No clear difference between {first} and {second} so far: "
        verdict += f"{words} {first_loss:.4g} against {second_loss:.4g}"
    bounds = (difference - radius, difference + radius) if radius < math.inf else (None, None)
    return {
        "versions": [first, second],
        "pairs": count,
        "loss": loss,
        "losses": [first_loss, second_loss],
        "difference": difference,
        "lower": bounds[0],
        "upper": bounds[1],
        "better": better,
        "verdict": f"{verdict}, on the same {count:,} labels.",
    }


def _radius(pair: np.void) -> float:
    count = int(pair["pairs"])
    variances = [
        (squares - total**2 / blocks) / (blocks - 1) / (1 << SCALE_BITS * scale)
        for scale, (_, blocks, total, squares) in enumerate(pair["blocks"].tolist())
        if blocks >= FEWEST_BLOCKS
    ]
    if len(variances) < 2:  # too few to show any dependence
        return math.inf
    surprisal = math.log((1 + count / TIGHTEST_NEAR) / RISK**2)
    spread = math.sqrt(max(*variances, 0.0) * (count + TIGHTEST_NEAR) * surprisal)
    return (spread + float(pair["largest"]) * surprisal / 3) / count


def _add(
    pairs: NDArray[Any],
    waiting: NDArray[Any],
    last_seen: NDArray[np.int64],
    codes: NDArray[np.int64],
    outcomes: NDArray[Any],
    losses: NDArray[np.float64],
    forecasts: NDArray[np.float64],
    of_classes: NDArray[np.bool_],
    seen: int,
) -> int:
    """Pair outcomes with those that wait. Returns how many have been `seen` by then."""
    for at in range(len(outcomes)):
        outcome, seen = outcomes[at], seen + 1
        if codes[outcome.slot] == _UNVERSIONED or math.isnan(losses[at]):
            continue
        series, version = divmod(codes[outcome.slot], MOST_VERSIONS)
        label = np.float64(outcome.label).view(np.int64)
        tag = mix(mix(series + of_classes[at], outcome.id), label) | 1  # type: ignore[arg-type]
        last_seen[version], paired = seen, 0
        # Ids that count up stay neighbours, which spares a cache miss for each.
        first = own = (series + 2 * outcome.id) & (REMEMBERED - 1)
        oldest = -1
        for place in range(first, first + NEIGHBOURS):
            other = waiting[place]
            age = (seen - other.stamp) & 0x7FFFFFFF if other.tag else 1 << 31
            if other.tag == tag and other.version == version:
                age = 1 << 32  # the id is used again
            elif other.tag == tag and not other.paired >> version & 1:
                other.paired, paired = other.paired | 1 << version, paired | 1 << other.version
                lower = min(version, other.version)
                pair = pairs[lower * MOST_VERSIONS + max(version, other.version)]
                both = (losses[at], other.loss) if version == lower else (other.loss, losses[at])
                _count(pair, both[0], both[1], abs(forecasts[at] - other.forecast))
                pair.of_classes += of_classes[at]
            if age > oldest:
                own, oldest = place, age
        entry = waiting[own]
        entry.tag, entry.version, entry.stamp, entry.paired = tag, version, seen, paired
        entry.loss, entry.forecast = losses[at], forecasts[at]
    return seen


@kernel
def _count(pair: Record, first: float, second: float, possible: float) -> None:
    pair.pairs += 1
    pair.losses[0] += first
    pair.losses[1] += second
    pair.largest = max(pair.largest, possible, abs(second - first))
    carried = second - first
    for scale in range(SCALES):
        blocks = pair.blocks[scale]
        blocks.open += carried
        if pair.pairs & ((1 << SCALE_BITS * scale) - 1):
            break
        carried, blocks.open = blocks.open, 0.0
        blocks.count += 1
        blocks.total += carried
        blocks.squares += carried * carried
