import numpy as np
import pytest

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp.engine.open_incidents import open_incidents


def rounds(count, growth, field):
    labels = np.random.default_rng(count).normal(size=(count, 40))
    labels[:, :10] *= growth
    names = {"key": [f"k{at}" for at in range(40)], field: ["eu"] * 10 + ["us"] * 30}
    columns = {name: each * count for name, each in (names | {"pool": ["shops"] * 40}).items()}
    return columns | {"prediction": np.zeros(labels.size), "label": labels.ravel()}


@pytest.mark.parametrize("field", ["region", "group"])
def test_a_restored_engine_tells_of_its_open_incidents_until_they_end(field):
    settings = {"calibrator": {"method": "window"}, "drift": {"segments": ["region"]}}
    engine = Engine(parse_config(settings))
    engine.process(rounds(60, 1, field))
    assert list(open_incidents(engine)) == []
    engine.process(rounds(20, 5, field))
    engine = Engine.restore(engine.snapshot())
    assert list(open_incidents(engine)) == [("shops", {field: "eu"})]
    engine.process(rounds(200, 1, field))
    assert list(open_incidents(engine)) == []
