"""Bounds for estimates, set by how past estimates fared when their labels came."""

import math
from array import array
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.quantile import Floats

CONFIDENCE = 0.9
NORMAL_QUANTILE = 1.645  # the bounds are never narrower than chance alone would make them
UNCHECKED = 3.0  # standard errors, until there are enough checks to rank
CHECKS_KEPT = 50  # for the bounds
CHECKS_SHOWN = 200


class Estimate(NamedTuple):
    """A figure for some rows or chunks, and its standard error if the probabilities are right."""

    value: Floats
    error: Floats

    def where(self, kept: NDArray[np.bool_]) -> "Estimate":
        return Estimate(self.value[kept], self.error[kept])


@dataclass
class _TrackRecord:
    """One figure of one row."""

    misses: deque[float] = field(default_factory=lambda: deque(maxlen=CHECKS_KEPT))
    reach: float = UNCHECKED  # of the bounds; both are in standard errors
    checks: int = 0
    held: int = 0
    total_error: float = 0.0
    last: tuple[float, float] = (math.nan, math.nan)  # estimated and realised
    past: "array[float]" = field(default_factory=lambda: array("f"))  # see `Checks.past`

    def add(self, value: float, error: float, realised: float) -> None:
        miss = abs(realised - value)
        self.checks, self.held = self.checks + 1, self.held + (miss <= self.reach * error)
        self.total_error, self.last = self.total_error + miss, (value, realised)
        self.past.extend((value, self.reach * error, realised))
        del self.past[: -3 * CHECKS_SHOWN]
        if error > 0:
            self.misses.append(miss / error)
            ranked = sorted(self.misses)
            rank = math.ceil(CONFIDENCE * (len(ranked) + 1))  # the conformal one
            enough = rank <= len(ranked)
            self.reach = max(
                ranked[rank - 1 if enough else -1], NORMAL_QUANTILE if enough else UNCHECKED
            )


class Checks:
    """For each row and figure, its estimates held against chunks of labels."""

    def __init__(self) -> None:
        self._rows: dict[int, dict[str, _TrackRecord]] = defaultdict(dict)

    def add(
        self, rows: NDArray[Any], estimates: dict[str, Estimate], realised: dict[str, Floats]
    ) -> None:
        """Take some chunks, oldest first. `rows` has the row of each."""
        for figure, (values, errors) in estimates.items():
            chunks = np.column_stack([values, errors, realised[figure]])
            known = np.isfinite(chunks).all(axis=1)
            for row, chunk in zip(rows[known].tolist(), chunks[known].tolist(), strict=True):
                if figure not in self._rows[row]:
                    self._rows[row][figure] = _TrackRecord()
                self._rows[row][figure].add(*chunk)

    def keep(self, renumbered: NDArray[np.int64]) -> None:
        """Give each row its new number, or drop it where that is -1."""
        kept = {int(renumbered[row]): each for row, each in self._rows.items()}
        self._rows = defaultdict(dict, {row: each for row, each in kept.items() if row >= 0})

    def past(self, row: int, figure: str) -> Floats:
        """For each of the latest checks: the estimate, its bounds' reach, and what was realised."""
        record = self._rows.get(row, {}).get(figure)
        return np.array(record.past if record else (), float).reshape(-1, 3)

    def columns(self, figure: str, estimate: Estimate, rows: NDArray[Any]) -> dict[str, Floats]:
        """An estimate for each of `rows`, with its bounds and its track record; NaN for none."""
        past = np.full((len(rows), 6), np.nan)
        past[:, :2] = UNCHECKED, 0
        for at in np.flatnonzero(np.isin(rows, list(self._rows))):
            if each := self._rows[rows[at]].get(figure):
                shares = each.held / each.checks, each.total_error / each.checks
                past[at] = each.reach, each.checks, *shares, *each.last
        value, reach = estimate.value, past[:, 0] * estimate.error
        least = -math.inf if figure == "bias" else 0.0
        most = math.inf if figure in ("bias", "mae", "rmse", "log_loss") else 1.0
        names = "checks", "held", "mean_error", "last_estimate", "last_realised"
        return {
            "estimate": value,
            "lower": np.maximum(value - reach, least),
            "upper": np.minimum(value + reach, most),
            **dict(zip(names, past.T[1:], strict=True)),
        }
