"""Filling the kernel cache ahead of time."""

from typing import Any

from stream_cp.config import parse_config
from stream_cp.config.calibrator import METHODS
from stream_cp.engine.engine import Engine
from stream_cp.engine.preview.changes import ChangeTracker
from stream_cp.engine.preview.preview import Preview
from stream_cp.engine.preview.replica import Replica, ReplicaSettings

_FURTHER_PARTS: list[dict[str, Any]] = [
    {"guarantee": {"delta": 0.05}, "outliers": {"fdr": 0.1}},
    {"guarantee": {"covariate_shift": True}, "distribution": {"evaluate": True}},
    {"guarantee": {"localize": {"prediction": 1}}, "distribution": {"probability_bins": 10}},
]


def compile_all() -> None:
    """Compile the engine and every part, so that no later start has to."""
    for method in METHODS:
        engine = Engine(parse_config({"calibrator": {"method": method}}))
        engine.process({"id": ["a", "b"], "prediction": [0.0, 0.0], "label": [0.0, None]})
        Engine.restore(engine.snapshot())
        engine.reset("default")
    engine.process({"prediction": [0.0], "target_time": [0.0]})
    Engine.restore(engine.snapshot()).memory_needed()
    for settings in _FURTHER_PARTS:
        engine = Engine(parse_config(settings))
        for form in engine.config.forms:
            engine.assembly.wire_form(form)
    engine = Engine(parse_config({}))
    Preview(engine)
    Replica(ReplicaSettings.of(engine.config)).store(*ChangeTracker(engine).take(0))
