"""How good are class probabilities? Brier loss, log loss and the reliability diagram."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_cp.evaluation.pit import as_shares, equal_bins
from stream_cp.guarantees.levels import binning_error
from stream_cp.quantile import Floats, check_share

RELIABILITY_BINS = 10
_TAIL = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
RARE_EVENT_EDGES = (*_TAIL, 0.5, *(1 - edge for edge in reversed(_TAIL)))


def brier_loss(probabilities: ArrayLike, labels: ArrayLike) -> float:
    """The mean squared error of the probabilities, summed over classes but halved for two.

    `probabilities` has a column for each class and `labels` are column numbers; or it is one list
    of the chances of class 1, and the labels are 0 and 1.

    >>> round(brier_loss([0.9, 0.4], [1, 0]), 3)
    0.085
    """
    table, labels = _as_table(probabilities, labels)
    squares = (table**2).sum(axis=1) - 2 * table[np.arange(len(table)), labels] + 1
    return float(squares.mean() / (2 if table.shape[1] == 2 else 1))


def log_loss(probabilities: ArrayLike, labels: ArrayLike) -> float:
    """The mean of -log(the true class's probability), with arguments as for `brier_loss`.

    >>> round(log_loss([[0.5, 0.25, 0.25]], [0]), 3)
    0.693
    """
    table, labels = _as_table(probabilities, labels)
    return float(surprisal(table[np.arange(len(table)), labels]).mean())


def surprisal(probabilities: Floats) -> Floats:
    """-log p. A class that was given no chance costs 36, not infinity."""
    return -np.log(np.maximum(probabilities, np.finfo(float).eps))


def reliability(
    probabilities: ArrayLike,
    happened: ArrayLike,
    bins: int | Sequence[float] = RELIABILITY_BINS,
    delta: float = 0.05,
) -> list[dict[str, float]]:
    """For each bin of probability that has events, how often they happened.

    `bins` is how many equal ones, or their edges, such as `RARE_EVENT_EDGES`.
    With chance 1 - `delta`, every bin's `frequency` is within its `error_bound` of the truth.

    >>> [(row["low"], row["frequency"]) for row in reliability([0.1, 0.8, 0.9], [0, 0, 1], bins=2)]
    [(0.0, 0.0), (0.5, 0.5)]
    """
    counts = ReliabilityCounts(bins)
    counts.add(probabilities, happened)
    return counts.summary(delta)


class ReliabilityCounts:
    """The reliability diagram of an endless stream, in equal bins or between given edges."""

    def __init__(self, bins: int | Sequence[float] = RELIABILITY_BINS) -> None:
        self._equal = np.ndim(bins) == 0
        self.edges = np.arange(bins + 1) / bins if self._equal else np.array(bins, float)  # type: ignore[operator]
        if self.edges[0] != 0 or self.edges[-1] != 1 or not (np.diff(self.edges) > 0).all():
            raise ValueError("the edges of the bins must rise from 0 to 1")
        self.bins = len(self.edges) - 1
        self.sums = np.zeros((3, self.bins))  # events, their probabilities, those that happened

    def add(self, probabilities: ArrayLike, happened: ArrayLike) -> None:
        probabilities = as_shares(probabilities, "probabilities")
        if self._equal:
            bins = equal_bins(probabilities, self.bins)
        else:
            bins = self.edges[1:-1].searchsorted(probabilities, "right")
        terms = (None, probabilities, as_shares(happened, "outcomes"))
        self.sums += [np.bincount(bins, term, self.bins) for term in terms]

    def merge(self, other: "ReliabilityCounts") -> None:
        self.sums += other.sums

    def summary(self, delta: float = 0.05) -> list[dict[str, float]]:
        check_share("delta", delta)
        return [
            {
                "low": float(self.edges[at]),
                "high": float(self.edges[at + 1]),
                "count": int(count),
                "confidence": probability / count,
                "frequency": happened / count,
                "error_bound": self._error_bound(count, happened, delta),
            }
            for at, (count, probability, happened) in enumerate(self.sums.T.tolist())
            if count
        ]

    def _error_bound(self, count: float, happened: float, delta: float) -> float:
        """Hoeffding's would dwarf a rare frequency, so unequal bins get Clopper and Pearson's."""
        from scipy.special import betaincinv  # slow to import

        if self._equal:
            return binning_error(count, self.bins, delta)
        rarer = min(happened, count - happened)
        return float(
            betaincinv(rarer + 1, count - rarer, 1 - delta / 2 / self.bins) - rarer / count
        )


def _as_table(probabilities: ArrayLike, labels: ArrayLike) -> tuple[Floats, NDArray[np.intp]]:
    table = as_shares(probabilities, "probabilities")
    if table.ndim == 1:
        table = np.column_stack([1 - table, table])
    labels = np.asarray(labels)
    if labels.shape != table.shape[:1] or not np.isin(labels, np.arange(table.shape[1])).all():
        raise ValueError(f"expected {len(table)} labels, each from 0 to {table.shape[1] - 1}")
    return table, labels.astype(np.intp)
