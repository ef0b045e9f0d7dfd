"""Refits the constants of pooled calibration, and prints them for `stream_cp/pools/state.py`.

Run it as `python -m benchmarks.fit_pools --data FOLDER`.
It tries each constant larger and smaller in turn, and takes about five minutes a sweep.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.development_panels import Source, epidemics, first_flu_season, sources
from benchmarks.harness import show
from benchmarks.panels import Floats, Panel, judge, normal_peer, split_conformal
from stream_cp.engine.assembly import assemble
from stream_cp.pools import state

SHORT_CUTOFFS, FEW_SERIES = 5, 8
WEIGHTS = {
    "long": 0.55,
    "long, one series": 0.12,
    "short": 0.2,
    "short, few series": 0.13,
    "quantiles": 0.6,
    "epidemics": 0.4,
}
FACTOR, LEAST_GAIN = 2.0, 3e-4
AT_MOST_ONE = ("_correlation", "shrink", "first_weight")


class Trial(NamedTuple):
    """A panel, how it is played and scored, and a peer's interval for it."""

    kind: str
    name: str
    panel: Panel
    peer: tuple[Floats, Floats]
    scored: slice | None = None
    step: float = 1
    outputs: dict[str, Floats] | None = None

    def ends(self) -> dict[str, Floats]:
        return self.panel.run(self.step, self.outputs, interval={"minimum": 0}, drift={"kinds": []})

    def result(self) -> tuple[float, float]:
        """The score over the peer's, and the coverage."""
        score, coverage = judge(self.panel, **self.ends(), scored=self.scored)
        return score / judge(self.panel, *self.peer, self.scored)[0], coverage.mean()


def _short(source: Source) -> Iterator[Trial]:
    panel = source.panel((SHORT_CUTOFFS - 1) * source.horizons + 1).apart()
    play = slice(1, None), 1 / source.horizons
    yield Trial("short", source.name, panel, split_conformal(panel), *play)
    for first in range(3):
        few = Panel(*(each[:, first::3][:, :FEW_SERIES] for each in panel))
        yield Trial("short, few series", source.name, few, split_conformal(few), *play)

    yield Trial("quantiles", source.name, panel, split_conformal(panel), *play, _claims(panel))


def _claims(panel: Panel) -> dict[str, Floats]:
    """A model's own interval: too narrow or too wide as a whole, and more or less noisy."""
    errors = np.abs(panel.labels - panel.predictions)
    random, by_series = np.random.default_rng(errors.shape), errors.mean(axis=(0, 2), keepdims=True)
    right = 2 * by_series * (errors / by_series).mean(axis=(0, 1))
    wrong = random.normal(-0.2, 0.4) + random.normal(0, 0.3, by_series.shape)
    reach = right * np.exp(wrong + random.normal(0, random.choice([0.1, 0.3, 1]), errors.shape))
    return {"quantile_low": panel.predictions - reach, "quantile_high": panel.predictions + reach}


def trials(data: Path) -> Iterator[Trial]:
    for source in sources(data):
        panel = source.panel(source.cutoffs)
        yield Trial("long", source.name, panel, normal_peer(panel))
        for key in range(4 * (source.cutoffs > 100)):
            one = Panel(*(each[:, key : key + 1] for each in panel))
            yield Trial("long, one series", source.name, one, normal_peer(one), slice(25, None))
        part = Panel(*(each[:60, :20] for each in panel))
        yield Trial("quantiles", source.name, part, normal_peer(part), outputs=_claims(part))
        yield from _short(source)
    normal_deciles = np.array([-1.28, -0.84, -0.52, -0.25, 0, 0.25, 0.52, 0.84, 1.28])
    for seed in range(3):
        panel, claimed = epidemics(seed)
        own = tuple(panel.predictions * np.exp(side * 1.645 * claimed) for side in (-1, 1))
        deciles = panel.predictions[..., None] * np.exp(claimed[..., None] * normal_deciles)
        outputs = {"quantile_low": own[0], "quantile_high": own[1]}
        outputs = outputs if seed % 2 else {"quantiles": deciles}
        yield Trial("epidemics", "simulated", panel, own, outputs=outputs)
    for model, panel, quantiles in first_flu_season(data):
        own = quantiles[..., 0], quantiles[..., -1]
        for outputs in {"quantiles": quantiles}, {"quantile_low": own[0], "quantile_high": own[1]}:
            yield Trial("epidemics", model, panel, own, outputs=outputs)


def use(kind: str, **constants: float) -> None:
    """Give these constants to the engines that are made from now on."""
    state.FITTED[kind] = state.FITTED[kind]._replace(**constants)
    assemble.cache_clear()


def loss(results: Floats, pool: list[Trial]) -> float:
    """The mean log of the scores' ratios. Coverage that is off by over 0.01 costs extra."""
    losses = np.log(results[:, 0]) + 0.5 * np.maximum(np.abs(results[:, 1] - 0.9) - 0.01, 0)
    kinds = np.array([trial.kind for trial in pool])
    return sum(
        weight * losses[kinds == kind].mean() for kind, weight in WEIGHTS.items() if kind in kinds
    )


def sweep(pool: list[Trial], kind: str, names: list[str]) -> None:
    """Move each constant for as long as that pays."""
    pool = [trial for trial in pool if bool(trial.outputs) == (kind == "spreads")]

    def loss_with(**constants: float) -> float:
        use(kind, **constants)
        return loss(np.array([trial.result() for trial in pool]), pool)

    best = loss_with()
    for name in names:
        start = value = getattr(state.FITTED[kind], name)
        for factor in (FACTOR, 1 / FACTOR) if start else ():
            while True:
                tried = float(f"{value * factor:.2g}")
                tried = min(tried, 0.95) if name.endswith(AT_MOST_ONE) else tried
                if (tried_loss := loss_with(**{name: tried})) > best - LEAST_GAIN:
                    break
                best, value = tried_loss, tried
            if value != start:
                break
        use(kind, **{name: value})
        print(f"{name} = {value:g}  # was {start:g}; loss {best:.4f}", flush=True)


def report(title: str, pool: list[Trial]) -> None:
    rows = []
    for kind in WEIGHTS:
        ratios, coverages = np.transpose([each.result() for each in pool if each.kind == kind])
        figures = np.exp(np.log(ratios).mean()), ratios.max(), coverages.mean(), coverages.min()
        rows.append([kind, *(f"{figure:.4f}" for figure in figures)])
    show(title, ["tables", "score over the peer's", "worst", "coverage", "lowest"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with panels/")
    parser.add_argument("--sweeps", type=int, default=2, help="0 only scores the present constants")
    parser.add_argument("names", nargs="*", default=list(state.Constants._fields))
    arguments = parser.parse_args()
    all_trials = list(trials(arguments.data))
    report("With the present constants", all_trials)
    for _ in range(arguments.sweeps):
        for each in state.FITTED:
            print(f"# {each}")
            sweep(all_trials, each, arguments.names)
        report("Refitted", all_trials)
