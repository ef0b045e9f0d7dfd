"""Making parts callable from the kernels: their hooks compiled, and their settings in memory."""

import importlib
from typing import Any

import numba

from stream_cp.addons import Addon, AddonCall
from stream_cp.buffers.window import WINDOW
from stream_cp.buffers.windowing import WINDOWING
from stream_cp.config import Config
from stream_cp.engine.core.batch import BATCH
from stream_cp.engine.core.layout import CORE, STEP
from stream_cp.engine.core.shared_state import FOLD_HOOKS, STEP_HOOKS
from stream_cp.engine.core.state import SLOT, TICKET
from stream_cp.native.heap import HEAP
from stream_cp.native.hooks import Hook
from stream_cp.native.store import Store
from stream_cp.native.tables import TABLE
from stream_cp.parts import BAND, EVENT, TAIL, CalibratorCall, DetectorCall, Part, ScoreCall
from stream_cp.scores.forecast import FORECAST, ForecastCall
from stream_cp.sharing import ROSTER, PoolCall, PoolPart

_ENGINE_RECORDS = {
    "event": EVENT,
    "band": BAND,
    "tail": TAIL,
    "heap": HEAP,
    "windowing": WINDOWING,
    "window": WINDOW,
    "forecast": FORECAST,
    "pieces": TABLE,
    "core": CORE,
    "batch": BATCH,
    "step": STEP,
    "slot": SLOT,
    "ticket": TICKET,
    "roster": ROSTER,
}
_HOOKS = {  # by what they get: those that a part must have, and those that it may have
    ScoreCall: ({"bound", "measure"}, set()),
    ForecastCall: ({"inspect", "bound", "measure"}, {"digest"}),
    CalibratorCall: ({"issue"}, {"prefetch", "prepare", "rank", "learn", "absorb"}),
    DetectorCall: (set(), {"see_prediction", "see_label"}),
    PoolCall: (set(), {*STEP_HOOKS, *FOLD_HOOKS}),
    AddonCall: ({"judge"}, {"announce"}),
}
_ANSWERING = {ForecastCall: ("inspect", "measure"), CalibratorCall: ("issue", "rank")}
SWITCHES = {
    "distribution": "distribution.enabled",
    "calibrated": "distribution.probability_bins",
    "outliers": "outliers.fdr",
}


def build_part(module: str, config: Config) -> Any:
    return importlib.import_module(f"stream_cp.{module}").build(config)


def build_addons(config: Config) -> dict[str, Addon]:
    asked = config.distribution
    modules = {
        "distribution": (asked.published or asked.evaluate) and "distributions.streaming",
        "calibrated": asked.probability_bins and "distributions.binning",
        "outliers": config.outliers.fdr and "guarantees.discoveries",
    }
    return {name: build_part(str(module), config) for name, module in modules.items() if module}


def build_pool_parts(config: Config) -> dict[str, PoolPart]:
    modules = {
        "pool_drift": "drift" in config.drift.kinds and "drift.pool",
        "pooled": config.pools_calibration and "pools.calibration",
        "paths": (config.interval.paths or config.interval.totals) and "pools.paths",
    }
    return {name: build_part(str(module), config) for name, module in modules.items() if module}


def _check_names(part: Part, required: set[str], optional: set[str]) -> None:
    known = required | optional
    for name, hook in part.hooks.items():
        if name not in known:
            choices = ", ".join(sorted(known))
            raise TypeError(f"{hook.__module__} has a hook {name!r}, but may have only {choices}")
    if missing := sorted(required - part.hooks.keys()):
        raise TypeError(f"a part with the hooks {list(part.hooks)} also needs {missing[0]!r}")


def hooks_of(part: Part, call: Any) -> dict[str, Hook]:
    """A part's hooks by name, with the types that its layouts give to their `call`."""
    if call in _HOOKS:
        _check_names(part, *_HOOKS[call])
    layouts = [
        _ENGINE_RECORDS[name] if name in _ENGINE_RECORDS else getattr(part, name)
        for name in call._fields
    ]
    argument = numba.types.BaseTuple.from_types(list(map(numba.from_dtype, layouts)), call)
    answering = _ANSWERING.get(call, ())
    return {
        name: Hook(function, argument, numba.float64 if name in answering else numba.void)
        for name, function in part.hooks.items()
    }


class Wires:
    """Keeps the settings alive whose addresses it hands out."""

    def __init__(self) -> None:
        self._settings: list[Store] = []

    def connect(self, part: Part, call: Any, prefix: str = "") -> dict[str, int]:
        """The address of each hook, by its name, and of the part's settings."""
        hooks = hooks_of(part, call)
        self._settings.append(Store(part.settings, part.values))
        addresses = {name: hook.address() for name, hook in hooks.items()}
        return addresses | {f"{prefix}settings": self._settings[-1].address}
