"""The conformal step of statsforecast and mlforecast. They need an older pandas, and so a Python
of their own.

    python nixtla_peer.py SERIES.npy CUTOFFS HORIZONS

It prints JSON: for each, the seconds that `cross_validation` takes with intervals less those that
it takes without. The model is the last value, and intervals come from the default two windows.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def _seconds(work: Callable[..., object], **arguments: Any) -> float:
    start = time.process_time()
    work(**arguments)
    return time.process_time() - start


def run(source: str, cutoffs: str, horizons: str) -> None:
    import numpy as np
    import pandas as pd
    from mlforecast import MLForecast
    from mlforecast.utils import PredictionIntervals
    from sklearn.base import BaseEstimator
    from statsforecast import StatsForecast
    from statsforecast.models import Naive
    from statsforecast.utils import ConformalIntervals

    class LastValue(BaseEstimator):
        def fit(self, X: Any, y: Any) -> "LastValue":
            return self

        def predict(self, X: Any) -> Any:
            return X["lag1"].to_numpy()

    series, h = np.load(source), int(horizons)
    key, day = np.indices(series.shape).reshape(2, -1)
    days = pd.date_range("2024-01-01", periods=series.shape[1])
    frame = pd.DataFrame({"unique_id": key.astype(str), "ds": days[day], "y": series.ravel()})
    plain = {"df": frame, "h": h, "n_windows": int(cutoffs)}
    peers = {
        "statsforecast": (lambda: StatsForecast([Naive()], "D"), ConformalIntervals(h=h)),
        "mlforecast": (lambda: MLForecast([LastValue()], "D", [1]), PredictionIntervals(h=h)),
    }
    seconds = {}
    for name, (new, intervals) in peers.items():
        with_intervals, without = (
            min(_seconds(new().cross_validation, **plain, **more) for _ in range(2))
            for more in ({"level": [90], "prediction_intervals": intervals}, {})
        )
        seconds[name] = with_intervals - without
    print(json.dumps(seconds))


if __name__ == "__main__":
    run(*sys.argv[1:])
