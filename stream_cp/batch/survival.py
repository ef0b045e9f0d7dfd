"""Lower bounds for survival times, from data in which follow-up ends early for some.

Among the rows followed up to a cutoff, min(time, cutoff) is always seen. Those rows are not
typical, so each is weighted by 1 over its chance of being followed that long.

Candès, Lei and Ren (2021), "Conformalized survival analysis".
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.batch.chances import Chance, check_possible, fit_chance, likelihood_ratio
from stream_cp.batch.data import (
    ConformalEstimator,
    Model,
    Table,
    as_numbers,
    fit_on_rows,
    predict,
    random_split,
    take,
)
from stream_cp.quantile import Floats, weighted_conformal_quantile


class SurvivalBound(ConformalEstimator):
    """A time that each subject outlives with chance `coverage`. It is never above `cutoff`.

    Args:
        model: Any regressor. One for a low quantile gives the most useful bounds.
        cutoff: By default, the median censoring time.
        follow_up: The chance, given X, of a censoring time at or after the cutoff: a number, a
            function, or a classifier to estimate it. By default, logistic regression.
        calibration_share: The share of the rows that are kept from the fit.
        seed: For the split.

    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 1))
    >>> survival, censoring = rng.normal(5 + 3 * X[:, 0]), rng.uniform(0, 20, 2000)
    >>> time = np.minimum(survival, censoring)
    >>> fitted = SurvivalBound(LinearRegression()).fit(X, time, censoring)
    >>> fitted.predict_lower([[0.0], [1.0]]).round(1)
    array([3.9, 6.6])
    """

    def __init__(
        self,
        model: Model,
        cutoff: float | None = None,
        follow_up: Chance = None,
        calibration_share: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.cutoff = cutoff
        self.follow_up = follow_up
        self.calibration_share = calibration_share
        self.seed = seed

    def fit(self, X: Table, time: ArrayLike, censoring_time: ArrayLike, **fit_params: Any) -> Self:
        """`time` is the earlier of the event and `censoring_time`, which every row must have."""
        time = as_numbers(time, X, "time")
        censoring = as_numbers(censoring_time, X, "censoring_time")
        if not (sound := (time >= 0) & (time <= censoring)).all():
            raise ValueError(
                f"time must be from 0 to censoring_time, but row {sound.argmin()} isn't"
            )
        training, calibration = random_split(len(time), self.calibration_share, self.seed)
        self.cutoff_ = np.median(censoring[training]) if self.cutoff is None else self.cutoff
        followed, capped = censoring >= self.cutoff_, np.minimum(time, self.cutoff_)
        if not followed[training].any():
            raise ValueError(f"no training row was followed up to the cutoff, {self.cutoff_}")
        self.follow_up_ = fit_chance(self.follow_up, take(X, training), followed[training])
        training, calibration = training[followed[training]], calibration[followed[calibration]]
        self.model_ = fit_on_rows(self.model, X, capped, training, fit_params)
        self.scores_ = predict(self.model_, take(X, calibration)) - capped[calibration]
        chances = self.follow_up_(take(X, calibration))
        check_possible(chances)
        self.weights_ = likelihood_ratio(1, chances)
        self._remember_columns(X)
        return self

    def predict_lower(self, X: Table, coverage: float = 0.9) -> Floats:
        self._check_request(X, coverage)
        weights = likelihood_ratio(1, self.follow_up_(X))
        margins = weighted_conformal_quantile(self.scores_, self.weights_, weights, coverage)
        return np.clip(predict(self.model_, X) - margins, 0, self.cutoff_)
