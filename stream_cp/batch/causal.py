"""Intervals for counterfactual outcomes and individual treatment effects.

With no hidden confounder, the treated differ from the controls only by a covariate shift, whose
likelihood ratio follows from the propensity.

Lei and Candès (2020), "Conformal inference of counterfactuals and individual treatment effects".
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_cp.batch.chances import Chance, check_possible, fit_chance, likelihood_ratio
from stream_cp.batch.data import (
    Bounds,
    ConformalEstimator,
    Model,
    Table,
    as_column,
    as_numbers,
    fit_on_rows,
    predict,
    random_split,
    take,
)
from stream_cp.errors import ConfigError
from stream_cp.quantile import Floats, check_share, weighted_conformal_quantile


class Arm(NamedTuple):
    """The treated or the controls: their models, and their calibration rows."""

    models: list[Model]
    scores: Floats
    propensities: Floats


class Counterfactuals(ConformalEstimator):
    """Intervals for outcomes with and without a treatment, and for its effect.

    Args:
        model: A regressor, or a pair of them for a low and a high quantile.
        propensity: The chance of treatment given X: a number, a function, or a classifier to
            estimate it. By default, logistic regression.
        calibration_share: The share of the rows that are kept from the fit.
        seed: For the split.

    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(4000, 1))
    >>> treated = rng.uniform(size=4000) < 1 / (1 + np.exp(-X[:, 0]))
    >>> y = rng.normal(X[:, 0] + 5 * treated)
    >>> fitted = Counterfactuals(LinearRegression()).fit(X, treated, y)
    >>> np.round(fitted.predict_outcome([[0.0]], treated=True), 1).ravel()
    array([3.2, 6.7])
    >>> np.round(fitted.predict_effect([[0.0]]), 1).ravel()
    array([1. , 8.9])
    """

    def __init__(
        self,
        model: Model | tuple[Model, Model],
        propensity: Chance = None,
        calibration_share: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.propensity = propensity
        self.calibration_share = calibration_share
        self.seed = seed

    def fit(self, X: Table, treated: ArrayLike, y: ArrayLike, **fit_params: Any) -> Self:
        """`fit_params`, such as `sample_weight`, go to the `fit` of the outcome's models."""
        treated, y = _as_flags(treated, X), as_numbers(y, X)
        training, calibration = random_split(len(y), self.calibration_share, self.seed)
        if treated[training].all() or not treated[training].any():
            raise ValueError("the training rows must include both treated rows and controls")
        self.propensity_ = fit_chance(self.propensity, take(X, training), treated[training])
        models = self.model if isinstance(self.model, tuple) else [self.model]
        self.arms_ = {}
        for arm in (False, True):
            fit_on, held = (rows[treated[rows] == arm] for rows in (training, calibration))
            fitted = [fit_on_rows(model, X, y, fit_on, fit_params) for model in models]
            low, high = _band(fitted, take(X, held))
            propensities = self.propensity_(take(X, held))
            check_possible(propensities if arm else 1 - propensities)
            self.arms_[arm] = Arm(fitted, np.maximum(low - y[held], y[held] - high), propensities)
        self._remember_columns(X)
        return self

    def predict_outcome(
        self, X: Table, treated: bool, coverage: float = 0.9, among: str = "all"
    ) -> Bounds:
        """The outcome with or without treatment, for rows from "all", "treated" or "controls"."""
        self._check_request(X, coverage)
        arm = self.arms_[treated]
        margins = weighted_conformal_quantile(
            arm.scores,
            _weights(arm.propensities, treated, among),
            _weights(self.propensity_(X), treated, among),
            coverage,
        )
        low, high = _band(arm.models, X)
        return low - margins, high + margins

    def predict_effect(self, X: Table, coverage: float = 0.9) -> Bounds:
        """The treatment's effect on a new row. Each outcome gets half of the errors."""
        check_share("coverage", coverage)
        with_it, without = (
            self.predict_outcome(X, arm, (1 + coverage) / 2) for arm in (True, False)
        )
        return with_it[0] - without[1], with_it[1] - without[0]

    def infer_effect(
        self, X: Table, treated: ArrayLike, y: ArrayLike, coverage: float = 0.9
    ) -> Bounds:
        """The effect on rows that `fit` has not seen, and of which one outcome is known."""
        treated, y = _as_flags(treated, X), as_numbers(y, X)
        with_it = self.predict_outcome(X, True, coverage, among="controls")
        without = self.predict_outcome(X, False, coverage, among="treated")
        return (
            np.where(treated, y - without[1], with_it[0] - y),
            np.where(treated, y - without[0], with_it[1] - y),
        )


def _band(models: list[Model], X: Table) -> Bounds:
    predictions = [predict(model, X) for model in models]
    return np.min(predictions, axis=0), np.max(predictions, axis=0)


def _weights(propensities: Floats, treated: bool, among: str) -> Floats:
    shares = {
        "all": np.ones(len(propensities)),
        "treated": propensities,
        "controls": 1 - propensities,
    }
    if among not in shares:
        raise ConfigError(f"among must be one of {', '.join(shares)}, not {among!r}")
    return likelihood_ratio(shares[among], shares["treated" if treated else "controls"])


def _as_flags(treated: ArrayLike, X: Table) -> NDArray[np.bool_]:
    flags = as_column(treated, X, "treated")
    if not np.isin(flags, (0, 1)).all():
        raise ValueError("treated must hold only 0 and 1, or False and True")
    return flags.astype(bool)
