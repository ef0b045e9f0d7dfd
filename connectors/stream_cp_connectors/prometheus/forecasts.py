"""What a dashboard needs to draw forecasts by horizon: their lengths, and the latest of each."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Results
from stream_cp.engine.inputs.horizon_lengths import horizon_length
from stream_cp.native.records import record
from stream_cp_connectors.prometheus.exposition import Family, Sample, expose, label_text

_PARTS = ("lower", "prediction", "upper")
FORECAST = record(position=np.float64, **dict.fromkeys(_PARTS, np.float64))
"""A `position` counts the process's predictions from 1. With 0 there has been none."""


def note_latest(
    latest: NDArray[np.void], results: Results, rows: NDArray[np.int64], before: int
) -> None:
    """Keep the last forecast for each row. `rows` is by slot; `before` came in earlier batches."""
    issued = results.issued
    places = rows[issued["slot"]]
    latest["position"][places] = before + 1 + np.arange(len(issued))
    for part in _PARTS:
        latest[part][places] = np.where(np.isfinite(issued[part]), issued[part], np.nan)


def latest_metrics(latest: NDArray[np.void], labels: list[str]) -> list[bytes | memoryview]:
    """`labels` has an entry for each of `latest`."""
    parts = [Sample(latest[part], "", {"part": part}) for part in _PARTS]
    families = [
        Family("latest_forecast", "gauge", "The last prediction, and its interval.", parts),
        Family(
            "latest_forecast_position",
            "gauge",
            "Its place among the process's predictions.",
            [Sample(latest["position"])],
        ),
    ]
    return expose(families, labels)


def length_metrics(horizons: Iterable[str]) -> list[bytes | memoryview]:
    """Prometheus sorts labels as text, which would put 10d before 2d."""
    names = sorted(horizons)
    lengths = Sample(np.array(list(map(horizon_length, names))))
    family = Family("horizon_length", "gauge", "As a number, or in seconds.", [lengths])
    return expose([family], [label_text({"horizon": name}) for name in names])
