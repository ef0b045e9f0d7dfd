"""The engine: one implementation for Kafka, file replay and Python callers.

A batch of events goes through two compiled passes. `join` takes them in order, and does all that
keys share: the label join, event time, limits and the alarm budget. It leaves a list of steps, each
for one slot (a key, version, group and horizon). `stages` then runs the steps through the score,
the calibrator and the detector, slot by slot, so many keys cost little more than one.
"""

from stream_cp.engine.core.rejections import Rejection
from stream_cp.engine.engine import Engine, expect_times
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.inputs.served import Served
from stream_cp.engine.outputs.issued import issued_in
from stream_cp.engine.outputs.results import Results
from stream_cp.engine.precompile import compile_all

__all__ = [
    "Engine",
    "Name",
    "Rejection",
    "Results",
    "Served",
    "compile_all",
    "expect_times",
    "issued_in",
]
