"""Split conformal prediction: fit on some rows, and let the engine calibrate on the others.

Vovk, Gammerman and Shafer (2005), "Algorithmic Learning in a Random World".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_cp.batch.data import (
    Bounds,
    ConformalEstimator,
    Model,
    Table,
    as_column,
    as_numbers,
    count_rows,
    fit_on_rows,
    predict,
    random_split,
    take,
)
from stream_cp.config.calibrator import LARGEST_WINDOW
from stream_cp.engine import Results
from stream_cp.errors import ConfigError, RejectedEvent
from stream_cp.monitor import Monitor
from stream_cp.quantile import Floats, conformal_quantile
from stream_cp.values.scalars import class_name


class Split(ConformalEstimator, ABC):
    """Fitting on one part of the rows, and keeping the model's outputs on the other."""

    model: Model
    calibration_share: float
    seed: int

    def fit(self, X: Table, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit a copy of the model on a random part of the rows, and calibrate on the rest.

        `fit_params`, such as `sample_weight`, go to the model's `fit`, and weight no score.
        """
        y = as_column(y, X)
        if y.dtype.kind == "f":
            as_numbers(y, X)
        training, calibration = random_split(len(y), self.calibration_share, self.seed)
        if isinstance(self.model, tuple):
            self.model_ = tuple(
                fit_on_rows(model, X, y, training, fit_params) for model in self.model
            )
        else:
            self.model_ = fit_on_rows(self.model, X, y, training, fit_params)
        return self._calibrate(take(X, calibration), y[calibration])

    def calibrate(self, X: Table, y: ArrayLike) -> Self:
        """In place of `fit`, for a model that is already fitted, on other rows than these."""
        self.model_ = self.model
        return self._calibrate(X, as_column(y, X).copy())

    def _calibrate(self, X: Table, y: NDArray[Any]) -> Self:
        self.calibration_ = self._events(X, y)
        self._remember_columns(X)
        return self

    @abstractmethod
    def _events(self, X: Table, y: NDArray[Any]) -> dict[str, Any]:
        """The calibration rows, as columns for `Monitor.warm`."""


class SplitConformal(Split):
    """With any of the engine's scores, named as in `score.kind`; by default, the one that fits.

    Args:
        model: A regressor, a classifier, or a pair of regressors for a low and a high quantile.
        score: As `score.kind`.
        outputs: For a score that reads other event fields, `outputs(fitted_model, X)` gives them.
        settings: Further tables for the engine, such as `{"guarantee": {"delta": 0.05}}`.
        calibration_share: The share of the rows that are kept from the fit.
        seed: For the split.

    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> fitted = SplitConformal(GaussianNB()).fit(*load_iris(return_X_y=True))
    >>> fitted.predict_set([[5.0, 3.4, 1.5, 0.2], [6.1, 2.8, 5.0, 1.6]], coverage=0.98)
    [{0}, {1, 2}]
    """

    def __init__(
        self,
        model: Model | tuple[Model, Model],
        score: str = "auto",
        outputs: Callable[[Model, Table], Mapping[str, Any]] | None = None,
        settings: Mapping[str, Any] | None = None,
        calibration_share: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.score = score
        self.outputs = outputs
        self.settings = settings
        self.calibration_share = calibration_share
        self.seed = seed

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Bounds:
        """The lowest and highest label of each row's set; inf and -inf for an empty set."""
        results = self._process(X, coverage)
        if "probabilities" in self.calibration_:
            raise ConfigError("a set of classes is no interval: use predict_set")
        empty = results.empty
        return np.where(empty, np.inf, results.lower), np.where(empty, -np.inf, results.upper)

    def predict_set(self, X: Table, coverage: float = 0.9) -> list[Any]:
        """For each row, a set of classes, or an array with a line [lower, upper] for each piece."""
        results = self._process(X, coverage)
        if "probabilities" in self.calibration_:
            classes = {class_name(each): each for each in self.calibration_.get("classes", ())}
            return [{classes.get(name, name) for name in names or ()} for names in results.sets]
        hulls = np.column_stack([results.lower, results.upper])
        return [
            np.reshape([] if empty else union or hull, (-1, 2))
            for union, hull, empty in zip(results.intervals, hulls, results.empty, strict=True)
        ]

    def _events(self, X: Table, y: NDArray[Any]) -> dict[str, Any]:
        return {**(self.outputs or usual_outputs)(self.model_, X), "labels": y}

    def _process(self, X: Table, coverage: float) -> Results:
        self._check_request(X, coverage)
        tables = {"seed": self.seed, **(self.settings or {})}
        if "calibrator" in tables:
            raise ConfigError("split conformal takes no calibrator settings: it keeps every score")
        tables["score"] = {"kind": self.score, **tables.get("score", {})}
        tables["calibrator"] = {"method": "window", "window": LARGEST_WINDOW}
        tables["limits"] = {"pending": 1}  # no label will come for a test row
        monitor = Monitor(coverage=coverage, **tables)
        monitor.warm(**self.calibration_)
        if not count_rows(X):
            return monitor.process([])
        results = monitor.process(**(self.outputs or usual_outputs)(self.model_, X))
        for row, rejection in results.rejected:
            raise RejectedEvent(f"in row {row}, {rejection.reason}")
        return results


def usual_outputs(model: Model, X: Table) -> dict[str, Any]:
    if isinstance(model, tuple):
        low, high = (predict(each, X) for each in model)
        return {"quantile_low": low, "quantile_high": high}
    if hasattr(model, "classes_"):
        return {"probabilities": model.predict_proba(X), "classes": model.classes_.tolist()}
    return {"predictions": predict(model, X)}


class CustomSplitConformal(Split):
    """With your own `score(fitted_model, X, y)`, a number for each row. Higher is stranger.

    Args:
        model: Any estimator.
        score: That function.
        calibration_share: The share of the rows that are kept from the fit.
        seed: For the split.

    >>> from sklearn.linear_model import PoissonRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 3, (1000, 1))
    >>> def pearson(model, X, y):
    ...     return abs(y - model.predict(X)) / np.sqrt(model.predict(X))
    >>> fitted = CustomSplitConformal(PoissonRegressor(alpha=0), pearson)
    >>> fitted = fitted.fit(X, rng.poisson(np.exp(X[:, 0])))
    >>> fitted.predict_set([[0.0], [1.5]], candidates=range(50))
    [{0, 1, 2}, {2, 3, 4, 5, 6, 7}]
    """

    def __init__(
        self,
        model: Model,
        score: Callable[[Model, Table, NDArray[Any]], ArrayLike],
        calibration_share: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.score = score
        self.calibration_share = calibration_share
        self.seed = seed

    def threshold(self, coverage: float = 0.9) -> float:
        """A row's set is every label whose score is at most this."""
        return float(conformal_quantile(self.calibration_["score"], coverage))

    def predict_set(self, X: Table, candidates: ArrayLike, coverage: float = 0.9) -> list[set[Any]]:
        """For each row, the candidate labels that conform."""
        self._check_request(X, coverage)
        labels, threshold = np.asarray(candidates), self.threshold(coverage)
        kept = [self._scores(X, np.full(count_rows(X), label)) <= threshold for label in labels]
        return [set(labels[row].tolist()) for row in np.transpose(kept)]

    def _events(self, X: Table, y: NDArray[Any]) -> dict[str, Any]:
        return {"score": self._scores(X, y)}

    def _scores(self, X: Table, y: NDArray[Any]) -> Floats:
        return as_numbers(self.score(self.model_, X, y), X, "the score")
