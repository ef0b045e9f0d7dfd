"""EnbPI: intervals for a time series from a bootstrap ensemble that is never refitted.

Xu and Xie (2021), "Conformal prediction interval for dynamic time-series".
"""

from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from stream_cp.batch.data import (
    Bounds,
    ConformalEstimator,
    Indices,
    Model,
    Table,
    as_numbers,
    check_count,
    fit_on_rows,
    predict,
)
from stream_cp.batch.sets import as_bounds
from stream_cp.distributions.predictive import PredictiveDistribution
from stream_cp.quantile import Floats


class EnbPI(ConformalEstimator):
    """The ensemble's prediction, plus quantiles of a sliding window of signed residuals.

    The window starts as the training rows' out-of-bag residuals.

    Args:
        model: A regressor.
        n_models: The size of the ensemble.
        block_length: Rows are resampled in blocks, so that a row's neighbours in time are mostly
            out of the bag with it. By default, the cube root of their number.
        narrowest: Whether to take the shortest interval, and not the central one.
        seed: For the resampling.
        n_jobs: How many fits run at once.
    """

    def __init__(
        self,
        model: Model,
        n_models: int = 30,
        block_length: int | None = None,
        narrowest: bool = False,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.n_models = n_models
        self.block_length = block_length
        self.narrowest = narrowest
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike, **fit_params: Any) -> Self:
        """The rows must be in time order. `fit_params` go to the model's `fit`."""
        y = as_numbers(y, X)
        self.bags_ = self._draw_bags(len(y))
        unseen = np.array([np.bincount(bag, minlength=len(y)) == 0 for bag in self.bags_])
        scored = unseen.any(axis=0)
        if not scored.any():
            raise ValueError("no row was left out of any bag: use more rows or shorter blocks")
        self.models_ = Parallel(self.n_jobs)(
            delayed(fit_on_rows)(self.model, X, y, bag, fit_params) for bag in self.bags_
        )
        shares = unseen[:, scored] / unseen[:, scored].sum(axis=0)
        fitted = np.array([predict(model, X)[scored] for model in self.models_])
        self.residuals_ = y[scored] - (shares * fitted).sum(axis=0)
        # The mean of every row's out-of-bag ensemble is one weighted mean of the models.
        self.model_weights_ = shares.mean(axis=1)
        self._remember_columns(X)
        return self

    def _draw_bags(self, count: int) -> Indices:
        length = round(count ** (1 / 3)) if self.block_length is None else self.block_length
        if count < 2:
            raise ValueError("leaving a row out of a bag needs at least two rows")
        check_count("n_models", self.n_models)
        check_count("block_length", length)
        shape = (self.n_models, -(-count // length), 1)
        starts = np.random.default_rng(self.seed).integers(count, size=shape)
        rows = (starts + np.arange(min(length, count))).reshape(self.n_models, -1)
        return rows[:, :count] % count  # a block may wrap around the end

    def predict(self, X: Table) -> Floats:
        self._check_columns(X)
        return self.model_weights_ @ np.array([predict(model, X) for model in self.models_])

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Bounds:
        """Intervals from the window as it stands."""
        centres = self.predict(X)
        below, above = self._margins(self.residuals_, coverage)
        return centres + below, centres + above

    def update(self, X: Table, y: ArrayLike) -> Self:
        """Slide the window over newly labelled rows."""
        fresh = as_numbers(y, X) - self.predict(X)
        self.residuals_ = np.append(self.residuals_, fresh)[len(fresh) :]
        return self

    def walk_forward(
        self, X: Table, y: ArrayLike, coverage: float = 0.9, stride: int = 1
    ) -> Bounds:
        """Predict `stride` rows, `update` with their labels, and so on to the end."""
        check_count("stride", stride)
        centres, size = self.predict(X), len(self.residuals_)
        history = np.append(self.residuals_, as_numbers(y, X) - centres)
        windows = (history[start : start + size] for start in range(0, len(centres), stride))
        below, above = as_bounds(self._margins(window, coverage) for window in windows)
        self.residuals_ = history[-size:].copy()
        step = np.arange(len(centres)) // stride
        return centres + below[step], centres + above[step]

    def _margins(self, residuals: Floats, coverage: float) -> tuple[float, float]:
        errors = PredictiveDistribution(residuals)
        return errors.narrowest_interval(coverage) if self.narrowest else errors.interval(coverage)
