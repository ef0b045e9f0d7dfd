"""Models that each leave out one fold of the rows: in closed form, or by refitting."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import BaseCrossValidator
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from stream_cp.batch.data import (
    FitParams,
    Indices,
    Model,
    Table,
    as_column,
    check_count,
    count_rows,
    fit_on_rows,
    predict,
    take,
)
from stream_cp.batch.shortcuts import leave_one_out
from stream_cp.errors import ConfigError
from stream_cp.quantile import Floats

Folds: TypeAlias = int | ArrayLike | BaseCrossValidator | None


class HeldOut(Protocol):
    """The models that each left a fold out."""

    fold_of: Indices  # for each training row, the model that has not seen it
    residuals: Floats  # and its label less that model's prediction

    def predict(self, X: Table) -> Floats:
        """A row for each row of X, and a column for each model."""


def assign_folds(
    folds: Folds, X: Table, seed: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
) -> Indices:
    """Each row's fold: one of so many at random, as named or split, or (for None) its own."""
    if groups is not None and not hasattr(folds, "split"):
        raise ConfigError("groups need a splitter as folds, such as GroupKFold()")
    count = count_rows(X)
    if folds is None:
        fold_of = np.arange(count)
    elif isinstance(folds, int | np.integer):
        check_count("folds", int(folds), least=2)
        fold_of = np.random.default_rng(seed).permutation(count) % folds
    elif hasattr(folds, "split"):
        fold_of = _split_by(folds, X, y, groups)
    else:
        fold_of = np.unique(as_column(folds, X, "folds"), return_inverse=True)[1]
    if not fold_of.any():
        raise ValueError("leaving a fold out needs at least two rows, in different folds")
    return fold_of


def _split_by(splitter: Any, X: Table, y: ArrayLike | None, groups: ArrayLike | None) -> Indices:
    fold_of = np.full(count_rows(X), -1)
    is_partition = True
    for fold, (training, held_out) in enumerate(splitter.split(X, y, groups)):
        uses_all = len(training) + len(held_out) == len(fold_of)
        is_partition = uses_all and (fold_of[held_out] < 0).all()
        if not is_partition:
            break
        fold_of[held_out] = fold
    if not is_partition or (fold_of < 0).any():
        raise ConfigError(
            "folds must hold each row out once and train on all the others, as KFold does and "
            f"{type(splitter).__name__} does not. For a time series, use EnbPI"
        )
    return np.unique(fold_of, return_inverse=True)[1]


def fit_folds(
    model: Model, X: Table, y: np.ndarray, fold_of: Indices, n_jobs: int | None, params: FitParams
) -> list[Model]:
    return Parallel(n_jobs)(
        delayed(fit_on_rows)(model, X, y, np.flatnonzero(fold_of != fold), params)
        for fold in range(fold_of.max() + 1)
    )


def hold_out(
    model: Model, X: Table, y: Floats, fold_of: Indices, n_jobs: int | None, params: FitParams
) -> HeldOut:
    shortcut = leave_one_out(model, X, y) if fold_of.max() + 1 == len(y) and not params else None
    return shortcut or Refitted(
        fit_folds(model, X, y, fold_of, n_jobs, params), X, y, fold_of, n_jobs
    )


class Refitted:
    """A `HeldOut` for any model: one fitted copy for each fold."""

    def __init__(
        self, models: list[Model], X: Table, y: Floats, fold_of: Indices, n_jobs: int | None
    ) -> None:
        self.fold_of = fold_of
        self._models = models
        self._n_jobs = n_jobs
        self.residuals = y.copy()
        for fold, fitted in enumerate(self._models):
            rows = np.flatnonzero(fold_of == fold)
            self.residuals[rows] -= predict(fitted, take(X, rows))

    def predict(self, X: Table) -> Floats:
        first, *others = self._models
        checked = predict(first, X)
        shortcut = _unchecked_predictor(first, X)
        if shortcut:
            return np.array([checked, *map(shortcut, others)]).T
        calls = (delayed(predict)(fitted, X) for fitted in others)
        return np.array([checked, *Parallel(self._n_jobs, prefer="threads")(calls)]).T


def _unchecked_predictor(model: Model, X: Table) -> Callable[[Model], Floats] | None:
    """For cheap models, checking X costs far more than predicting, and once is enough."""
    if sparse.issparse(X):
        return None
    if type(model) in (DecisionTreeRegressor, ExtraTreeRegressor):
        singles = np.asarray(X, dtype=np.float32)
        return lambda tree: tree.predict(singles, check_input=False)
    if type(model) in (LinearRegression, Ridge, Lasso, ElasticNet):
        doubles = np.asarray(X, dtype=float)
        return lambda linear: doubles @ linear.coef_ + linear.intercept_
    return None
