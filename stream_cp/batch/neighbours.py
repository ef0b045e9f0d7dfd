"""How nearest-neighbour residuals change when a test row joins the training rows.

A row is predicted by the mean label of its k nearest *other* rows. All rows tied with the k-th
count as well: breaking ties by position would treat the test row unlike the rest.
"""

import numpy as np
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KNeighborsRegressor

from stream_cp.batch.data import Model, blocks, check_count
from stream_cp.quantile import Floats

TIE = 1 + 1e-9  # distances this close are equal, but for rounding


def is_plain_neighbours(model: Model) -> bool:
    return type(model) is KNeighborsRegressor and model.weights == "uniform"


class Neighbours:
    """The training rows, each with the labels of its nearest others."""

    def __init__(self, X: Floats, y: Floats, k: int, metric: DistanceMetric) -> None:
        check_count("n_neighbors", k)
        if len(y) <= k:
            raise ValueError(f"{k} neighbours need more than {k} training rows, not {len(y)}")
        self._X, self._y, self._k, self._metric = X, y, k, metric
        tree = BallTree(X, metric=metric)
        distances, _ = tree.query(X, k + 1)
        self._radius = distances[:, k].copy()
        self._within = self._sum_others(tree, self._radius)
        # Who remains a neighbour once the test row has come strictly inside the radius.
        self._remaining = self._sum_others(tree, distances[:, k - 1])

    def _sum_others(self, tree: BallTree, radius: Floats) -> Floats:
        """For each row, the sum and the count of the other labels within its radius."""
        totals = np.empty((2, len(self._y)))
        for rows in blocks(len(self._y), len(self._y)):
            found = tree.query_radius(self._X[rows], radius[rows] * TIE)
            counts = np.array([len(indices) for indices in found])
            sums = np.add.reduceat(self._y[np.concatenate(found)], counts.cumsum() - counts)
            totals[:, rows] = sums - self._y[rows], counts - 1
        return totals

    def join(self, x: Floats) -> tuple[float, Floats, Floats]:
        """The prediction for x, and `residuals` and `slopes`.

        If x's label is its prediction plus u, the training residuals are `residuals - slopes * u`.
        """
        distances = self._metric.pairwise(x[None], self._X)[0]
        radius = np.partition(distances, self._k - 1)[self._k - 1]
        prediction = self._y[distances <= radius * TIE].mean()
        sums, counts = np.where(distances * TIE < self._radius, self._remaining, self._within)
        joined = distances <= self._radius * TIE
        counts += joined
        return prediction, self._y - (sums + joined * prediction) / counts, joined / counts
