"""The conformal predictive distribution of one label.

Every conformal predictive system here boils down to n points on the label's axis: the labels at
which the test object's score would tie with each training score. With tau uniform on [0, 1],

    Q(y) = (#{points < y} + tau * (#{points = y} + 1)) / (n + 1)

is exactly uniform at the true label, if the data are exchangeable. The 1 is the test object
itself, so Q runs from tau / (n + 1) to (n + tau) / (n + 1), and extreme quantiles are infinite.
With weights, the counts become sums of weights.

Vovk, Shen, Manokhin and Xie (2017), "Nonparametric predictive distributions based on conformal
prediction".
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.quantile import Floats, as_weights, check_share, cumulative_weights, weighted_rank


class PredictiveDistribution:
    """A step function over `points`, in any order. Building costs a sort; a query, a search.

    Args:
        points: Where it steps.
        tau: The randomisation, to be drawn uniformly from [0, 1] for each prediction.
        weights: Of the points. By default, 1 each.
        test_weight: The test object's own, on the same scale.
        bounds: The label's known range. Quantiles, intervals and exceedances keep to it.

    >>> distribution = PredictiveDistribution(range(1, 20), tau=0.5)
    >>> float(distribution.cdf(4.5)), float(distribution.exceedance(17.5))
    (0.225, 0.125)
    >>> distribution.quantile([0.01, 0.5, 0.9])
    array([-inf,  10.,  18.])
    >>> distribution.interval(0.8)
    (2.0, 18.0)
    """

    def __init__(
        self,
        points: ArrayLike,
        tau: float = 0.5,
        weights: ArrayLike | None = None,
        test_weight: float = 1.0,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        points = np.asarray(points, dtype=float)
        if points.ndim != 1 or not np.isfinite(points).all():
            raise ValueError("points must be a list of finite numbers")
        if not 0 <= tau <= 1:
            raise ValueError(f"tau must be from 0 to 1, not {tau}")
        if not 0 < test_weight < np.inf:
            raise ValueError(f"test_weight must be a positive number, not {test_weight}")
        if weights is None:
            ordered = np.sort(points)
            self._cumulative: Floats = np.arange(len(points) + 1.0)
        else:
            order = np.argsort(points)
            ordered = points[order]
            self._cumulative = cumulative_weights(as_weights(weights, len(points))[order])
        self.tau, self._bounds = tau, bounds
        self._by_rank = np.concatenate([[-np.inf], ordered, [np.inf]])
        self._test_weight = test_weight
        self._total = self._cumulative[-1] + test_weight

    def __repr__(self) -> str:
        median = self.quantile(0.5)
        return f"PredictiveDistribution({len(self.points)} points, median {median:.6g})"

    @property
    def points(self) -> Floats:
        """Where the distribution steps, in rising order."""
        return self._by_rank[1:-1]

    def cdf(self, label: ArrayLike) -> Floats:
        """Q at each label. At the true label this is the probability integral transform."""
        label = as_labels(label)
        below = self._cumulative[self.points.searchsorted(label, "left")]
        tied = self._cumulative[self.points.searchsorted(label, "right")] - below
        return (below + self.tau * (tied + self._test_weight)) / self._total

    def exceedance(self, threshold: ArrayLike) -> Floats:
        """The chance of a label strictly above each threshold."""
        threshold = as_labels(threshold)
        chance = (1 - self._chance_up_to(threshold)) * (threshold < self._bounds[1])
        return np.where(threshold < self._bounds[0], 1.0, chance)[()]

    def _chance_up_to(self, threshold: Floats) -> Floats:
        return self.cdf(np.nextafter(threshold, np.inf))

    def quantile(self, level: ArrayLike) -> Floats:
        """The label at which Q first reaches each level; infinite beyond Q's range."""
        weight = as_levels(level) * self._total - self.tau * self._test_weight
        return np.clip(self._by_rank[weighted_rank(self._cumulative, weight)], *self._bounds)

    def interval(self, coverage: float = 0.9) -> tuple[float, float]:
        """The central interval. It covers whatever tau is, so too few points leave it unbounded."""
        check_share("coverage", coverage)
        weight = (1 + coverage) / 2 * self._total
        from_the_top = self._cumulative[-1] - self._cumulative[::-1]
        lower = self._by_rank[::-1][weighted_rank(from_the_top, weight)]
        return self._clipped(lower, self._by_rank[weighted_rank(self._cumulative, weight)])

    def narrowest_interval(self, coverage: float = 0.9) -> tuple[float, float]:
        """The shortest interval to which Q gives at least `coverage`. Costs O(n log n).

        Its place is picked after seeing the points, so unlike `interval` it has no guarantee:
        it covers a little less than asked, by a margin that fades as the points grow in number.
        """
        check_share("coverage", coverage)
        weight = self._cumulative[:-1] + self._test_weight + coverage * self._total
        uppers = self._by_rank[weighted_rank(self._cumulative, weight)]
        if not np.isfinite(uppers).any():
            return self._bounds
        best = np.argmin(uppers - self.points)
        return self._clipped(self.points[best], uppers[best])

    def _clipped(self, lower: Any, upper: Any) -> tuple[float, float]:
        least, most = self._bounds
        return float(min(max(lower, least), most)), float(min(max(upper, least), most))

    def crps(self, label: ArrayLike) -> Floats:
        """The exact continuous ranked probability score at each label. Lower is better.

        Q never reaches 0 or 1, so its own integral is infinite. This is the score of the
        distribution that shares all the mass among the points, and is infinite if there are none.
        """
        label = as_labels(label)
        if self._cumulative[-1] == 0:
            return np.full(label.shape, np.inf)
        share = self._cumulative / self._cumulative[-1]
        gaps, levels = np.diff(self.points), share[1:-1]
        # The integrals of F^2 up to each point, and of (1 - F)^2 from each point on.
        left = cumulative_weights(gaps * levels**2)
        right = cumulative_weights((gaps * (1 - levels) ** 2)[::-1])[::-1]
        passed = self.points.searchsorted(label)
        before, after = np.maximum(passed - 1, 0), np.minimum(passed, len(self.points) - 1)
        return (
            left[before]
            + share[passed] ** 2 * np.maximum(label - self.points[before], 0)
            + (1 - share[passed]) ** 2 * np.maximum(self.points[after] - label, 0)
            + right[after]
        )


def as_labels(labels: ArrayLike) -> Floats:
    labels = np.asarray(labels, dtype=float)
    if np.isnan(labels).any():
        raise ValueError("labels must not contain NaN")
    return labels


def as_levels(levels: ArrayLike) -> Floats:
    levels = np.asarray(levels, dtype=float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantile levels must be from 0 to 1, not {levels}")
    return levels
