"""Conformal intervals around any river regressor."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

from river import base, linear_model, preprocessing
from river.conf import Interval

from stream_cp.errors import RejectedEvent
from stream_cp.river.wrapper import ConformalWrapper, Features


class ConformalRegressor(ConformalWrapper, base.Regressor):
    """Stands in for river's `RegressionJackknife`, and judges a late label by the interval issued.

    Args:
        model: A river regressor or pipeline.
        coverage: The share of labels that the intervals should hold.
        window_size: The most scores to keep. By default, the method's own.
        patience: For how many calls a prediction waits for its label.
        settings: Further ones of `Monitor`, such as `{"calibrator": {"method": "nexcp"}}`.

    >>> from river import datasets, linear_model, preprocessing
    >>> regression = linear_model.LinearRegression(intercept_lr=0.1)
    >>> model = ConformalRegressor(preprocessing.StandardScaler() | regression, coverage=0.9)
    >>> covered = []
    >>> for x, y in datasets.TrumpApproval():
    ...     covered.append(y in model.predict_one(x, with_interval=True))
    ...     model.learn_one(x, y)
    >>> round(sum(covered) / len(covered), 1)
    0.9
    """

    def predict_one(
        self, x: Features, with_interval: bool = False, id: Hashable | None = None, **kwargs: Any
    ) -> Any:
        """The model's prediction, or its interval. An `id` pairs it with its label for certain."""
        model = self.model  # unpacking empty `kwargs` would cost a tenth of a linear model's time
        prediction = model.predict_one(x, **kwargs) if kwargs else model.predict_one(x)
        answer = self._answer(x, id, prediction, "interval" if with_interval else "point")
        return Interval(answer.lower, answer.upper) if with_interval else prediction

    def learn_one(self, x: Features, y: Any, id: Hashable | None = None, **kwargs: Any) -> None:
        """Judge the prediction made for `x`, or a fresh one if there was none, then train."""
        if y is None or not math.isfinite(y):
            raise RejectedEvent(f"the label must be a finite number, not {y}")
        self._learn(x, y, id)
        if kwargs:
            self.model.learn_one(x, y, **kwargs)
        else:
            self.model.learn_one(x, y)

    def _output(self, x: Features) -> Any:
        return self.model.predict_one(x)

    def _issue(self, output: float, ticket: int) -> Any:
        return self.monitor.predict(output, ticket, None, ticket)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": preprocessing.StandardScaler() | linear_model.LinearRegression()}
