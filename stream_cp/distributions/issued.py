"""The distribution in the answer to a single prediction. It is built only when it is first used."""

from typing import Any

import numpy as np

from stream_cp.distributions.curve import CURVE, ForecastDistribution
from stream_cp.distributions.predictive import PredictiveDistribution

Issued = tuple[bytes, float, float, float, tuple[float, float]]
"""A copy of the heap's words, then tau, the prediction, its spread, and the label's bounds."""


class _Unbuilt:
    """Kernels make one by setting `issued` alone."""

    def __init__(self, issued: Issued) -> None:
        self.issued = issued

    def __getattr__(self, name: str) -> Any:
        if name != "issued" and not name.startswith("__"):
            self._build(*self.issued)
        return object.__getattribute__(self, name)


class IssuedCurve(_Unbuilt, ForecastDistribution):
    """The calibrator's own forecast."""

    def _build(self, words: bytes, tau: float, _: float, __: float, bounds: Any) -> None:
        ForecastDistribution.__init__(self, np.frombuffer(words, CURVE)[0], tau, bounds)


class IssuedResiduals(_Unbuilt, PredictiveDistribution):
    """The split conformal distribution."""

    def _build(self, words: bytes, tau: float, centre: float, spread: float, bounds: Any) -> None:
        points = centre + spread * np.frombuffer(words)
        PredictiveDistribution.__init__(self, points, tau, bounds=bounds)
