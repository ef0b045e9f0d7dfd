"""`predict` and then `observe`, one event at a time, for each kind of field and of answer."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from river import conf, linear_model, preprocessing

from benchmarks.forecasts import stream
from benchmarks.harness import fastest, show
from benchmarks.peers import river_loop
from stream_cp import Monitor
from stream_cp.river import ConformalRegressor

EVENTS = 20_000
START, HOUR = datetime(2024, 1, 1, tzinfo=UTC), timedelta(hours=1)

Send = Callable[[Monitor, int, int], object]  # given a row of the data, and a number for its id


def cases(size: int) -> dict[str, tuple[dict[str, Any], Send]]:
    """Each way of calling, with its settings."""
    points, labels = (column.tolist() for column in stream("point", size).values())
    matrix, classes = stream("classes", size).values()
    names, classes = [f"class {n}" for n in range(10)], classes.tolist()
    by_class = [dict(zip(names, row, strict=True)) for row in matrix.tolist()]
    chances = matrix[:, 0].tolist()

    def point(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(points[at], id)
        monitor.observe(labels[at], id)

    def with_loss(monitor: Monitor, at: int, id: int) -> None:
        missed = labels[at] not in monitor.predict(points[at], id)
        monitor.observe(labels[at], id, loss=0.8 * missed)

    def named_classes(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(id=id, probabilities=by_class[at])
        monitor.observe(names[classes[at]], id)

    def array_of_classes(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(id=id, probabilities=matrix[at])
        monitor.observe(classes[at], id)

    def binary(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(id=id, probability=chances[at])
        monitor.observe(classes[at] == 0, id)

    def watched(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(points[at], id, age=chances[at], region="eu", pool="shops")
        monitor.observe(labels[at], id)

    def served(monitor: Monitor, at: int, id: int) -> None:
        monitor.predict(points[at], id, served_lower=points[at] - 3, served_upper=points[at] + 3)
        monitor.observe(labels[at], id)

    def timed(start: Any, step: Any, monitor: Monitor, at: int, id: int) -> None:
        then = (now := start + id * step) + step
        monitor.predict(points[at], timestamp=now, target_time=then)
        monitor.observe(labels[at], timestamp=then, target_time=then)

    return {
        "a point forecast": ({}, point),
        "two further levels": ({"interval": {"levels": [0.5, 0.99]}}, point),
        "a distribution": ({"distribution": {"quantiles": [0.1, 0.5, 0.9]}}, point),
        "loss=": ({"calibrator": {"method": "rolling_risk"}}, with_loss),
        "probability": ({}, binary),
        "ten classes, in a dict": ({}, named_classes),
        "ten classes, in an array": ({}, array_of_classes),
        "a feature, a segment and a pool": (
            {"drift": {"features": ["age"], "segments": ["region"]}},
            watched,
        ),
        "served bounds": ({}, served),
        "target_time, in seconds": ({}, partial(timed, START.timestamp(), HOUR.seconds)),
        "target_time, as a datetime": ({}, partial(timed, START, HOUR)),
    }


def sending(size: int, settings: dict[str, Any], send: Send) -> Callable[[], None]:
    monitor, ids = Monitor(**settings), count()

    def run() -> None:
        for at, id in zip(range(size), ids, strict=False):
            send(monitor, at, id)

    return run


def river_wrappers(size: int) -> None:
    """`ConformalRegressor` beside river's own wrapper, which has no detector."""
    points, labels = (column.tolist() for column in stream("point", size).values())
    features = [{"x": point / 100, "hour": at % 24 / 24} for at, point in enumerate(points)]

    def run(wrapper: Any) -> None:
        for x, y in zip(features, labels, strict=True):
            wrapper.predict_one(x, with_interval=True)
            wrapper.learn_one(x, y)

    linear = linear_model.LinearRegression()
    models = {"linear": linear, "scaled and linear": preprocessing.StandardScaler() | linear}
    rows = []
    for name, model in models.items():
        wrappers = ConformalRegressor(model.clone()), conf.RegressionJackknife(model.clone(), 0.9)
        ours, rivers = fastest(*(partial(run, each) for each in wrappers))
        rows.append((name, 1e6 * ours / size, 1e6 * rivers / size, rivers / ours))
    show("River's interface", ["model", "us", "river's, us", "times as fast (target: 1)"], rows)


def main(data: Path | None, size: int = EVENTS) -> None:
    ways, columns = cases(size), [column.tolist() for column in stream("point", size).values()]
    runs = [sending(size, *way) for way in ways.values()]
    seconds = fastest(*runs, partial(river_loop, *columns))
    show(
        "predict and then observe (target: 5 us)",
        ["event", "us"],
        zip([*ways, "river"], (1e6 * took / size for took in seconds), strict=True),
    )
    river_wrappers(size)
