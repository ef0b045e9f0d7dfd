"""Refits `auto`'s constants on the development streams, and prints them for `constants.py`.

Run it as `python -m benchmarks.fit_auto`. It is a random search for the gradient (SPSA) on the
constants' logarithms, and takes about ten minutes.
"""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.arrivals import ARRIVALS, Arrival
from benchmarks.development import Stream, ahead, streams
from benchmarks.harness import show
from stream_cp.calibrators.auto import constants
from stream_cp.engine.assembly import assemble

NIGHTLY, NIGHTS = Arrival("nightly, with an offset", 0, 500, 500), 30
AHEAD = tuple(Arrival(f"young, {steps} steps ahead", steps - 1, 1, steps + 20) for steps in (7, 28))
PROBE, FIRST_STEP, TRIALS = 0.25, 0.06, 16  # changes of a logarithm; trials in a step
AT_MOST_ONE = ("_rate", "_prior", "first_trust")


class Trial(NamedTuple):
    """A stream under one way for labels to arrive, and the best score of the named methods."""

    arrival: Arrival
    events: dict[str, Any]
    best: float

    def result(self) -> tuple[float, float]:
        score, coverage = self.arrival.score(self.events)
        return score / self.best, coverage

    def loss(self) -> float:
        """The log of the score's ratio. Losing to a rival, or covering too little, costs extra."""
        ratio, coverage = self.result()
        return float(np.log(ratio) + min(max(ratio - 1, 0), 0.3) + 2 * max(0.89 - coverage, 0))


def trials(named: Mapping[str, Stream]) -> Iterator[Trial]:
    for stream in named.values():
        for arrival in ARRIVALS:
            events = arrival.events(*stream)
            yield Trial(arrival, events, arrival.best_rival(events))
    for arrival in AHEAD:
        for stream in ahead(arrival.delay + 1):
            events = arrival.events(*stream)
            yield Trial(arrival, events, arrival.best_rival(events))
    rng = np.random.default_rng(1)
    for offset in np.repeat([0.5, 1, 2], 8):
        errors = rng.normal(size=(NIGHTS, NIGHTLY.batch)) + offset * rng.normal(size=(NIGHTS, 1))
        events = NIGHTLY.events(np.zeros(errors.size), errors.ravel())
        window = {"method": "window", "window": 3 * NIGHTLY.batch}
        yield Trial(NIGHTLY, events, NIGHTLY.score(events, calibrator=window)[0])


def use(values: NDArray[Any]) -> None:
    """Give these constants to the monitors that are made from now on."""
    names = constants.Constants._fields
    capped = [
        min(value, 0.95) if name.endswith(AT_MOST_ONE) else value
        for name, value in zip(names, values, strict=True)
    ]
    constants.FITTED = constants.Constants(*(float(f"{value:.3g}") for value in capped))
    assemble.cache_clear()


def fit(pool: list[Trial], steps: int) -> None:
    """Descend with steps scaled as in Adam, and end on the mean of the last third."""
    rng, values = np.random.default_rng(0), np.array(constants.FITTED)
    path, squares = [], 0.0
    for step in range(steps):
        gradient = np.zeros(len(values))
        for index in rng.choice(len(pool), TRIALS, replace=False):
            signs, losses = rng.choice([-1, 1], len(values)), []
            for direction in (1, -1):
                use(values * np.exp(direction * PROBE * signs))
                losses.append(pool[index].loss())
            gradient += np.clip(losses[0] - losses[1], -0.1, 0.1) * signs
        squares += (np.mean(gradient**2) - squares) / min(step + 1, 20)
        values = values * np.exp(-FIRST_STEP * (1 - 0.7 * step / steps) * gradient / squares**0.5)
        path.append(values)
    use(np.mean(path[-(steps // 3 + 1) :], axis=0))


def report(title: str, pool: list[Trial]) -> None:
    rows = []
    for arrival in (*ARRIVALS, *AHEAD, NIGHTLY):
        ratios, coverages = np.transpose(
            [each.result() for each in pool if each.arrival == arrival]
        )
        figures = np.exp(np.log(ratios).mean()), ratios.max(), coverages.mean(), coverages.min()
        rows.append([arrival.name, *(f"{figure:.4f}" for figure in figures)])
    show(title, ["labels", "score over the best rival's", "worst", "coverage", "lowest"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps", type=int, default=600, help="0 only scores the present constants"
    )
    steps, pool = parser.parse_args().steps, list(trials(streams()))
    report("With the present constants", pool)
    if steps:
        fit(pool, steps)
        report("Refitted", pool)
        print(
            *(f"{name} = {value:g}" for name, value in constants.FITTED._asdict().items()), sep="\n"
        )
