"""A panel through `backtest`, beside the conformal steps of statsforecast, mlforecast and MAPIE."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator, RegressorMixin

import stream_cp
from benchmarks.harness import fastest, show

# Nixtla's libraries need an older pandas. `make bench` installs them here.
PEER = Path(os.environ.get("NIXTLA_PYTHON") or Path(sys.prefix, "nixtla/bin/python"))
WARM_UP = 3  # windows before the first cutoff, from which those libraries calibrate


class GivenForecast(RegressorMixin, BaseEstimator):
    """A model that costs nothing: its one feature is the forecast."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "GivenForecast":
        self.n_features_in_ = 1
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


def cross_validation(series: np.ndarray, cutoffs: int, horizons: int) -> pd.DataFrame:
    """Forecasts by the last value, in windows that do not overlap, as Nixtla writes them."""
    key, window, ahead = np.indices((len(series), cutoffs, horizons)).reshape(3, -1)
    cutoff = (WARM_UP + window) * horizons - 1
    days = pd.date_range("2024-01-01", periods=series.shape[1])
    return pd.DataFrame(
        {
            "unique_id": key.astype(str),
            "ds": days[cutoff + ahead + 1],
            "cutoff": days[cutoff],
            "y": series[key, cutoff + ahead + 1],
            "Naive": series[key, cutoff],
        }
    )


def mapie(table: pd.DataFrame, horizons: int) -> None:
    """For each series and cutoff, one quantile of its earlier errors at all horizons together."""
    model = GivenForecast().fit(np.zeros((1, 1)), np.zeros(1))
    for _, rows in table.groupby("unique_id"):
        forecasts, labels = rows[["Naive"]].to_numpy(), rows.y.to_numpy()
        for known in range(horizons, len(rows), horizons):
            wrapper = SplitConformalRegressor(model, confidence_level=0.9, prefit=True)
            wrapper.conformalize(forecasts[:known], labels[:known])
            wrapper.predict_interval(forecasts[known : known + horizons])


def nixtla(series: np.ndarray, cutoffs: int, horizons: int) -> dict[str, float]:
    if not PEER.exists():
        return {}
    with tempfile.TemporaryDirectory() as folder:
        np.save(source := Path(folder, "series.npy"), series)
        script = Path(__file__).with_name("nixtla_peer.py")
        command = [PEER, "-I", "-W", "ignore", script, source, str(cutoffs), str(horizons)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(count: int = 1000, cutoffs: int = 10, horizons: int = 14) -> None:
    steps = np.random.default_rng(0).normal(size=(count, (WARM_UP + cutoffs) * horizons))
    series = 100 + steps.cumsum(axis=1)
    table = cross_validation(series, cutoffs, horizons)
    (ours,) = fastest(lambda: stream_cp.backtest(table))
    peers = nixtla(series, cutoffs, horizons)
    (peers["MAPIE"],) = fastest(lambda: mapie(table, horizons), rounds=1)
    rows = [(name, each, each / ours) for name, each in ({"stream_cp": ours} | peers).items()]
    title = f"{count:,} series, {cutoffs} cutoffs, {horizons} horizons"
    show(title, ("library", "CPU seconds", "over stream_cp's"), rows)


def main(_: Path | None) -> None:
    compare()
