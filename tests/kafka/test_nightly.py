"""The service takes over from a nightly job, with named pools, paths and totals."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_cp.engine import Engine
from stream_cp_connectors.cli import execute

pytestmark = pytest.mark.xdist_group("broker")

DAY, START = 86_400, 1_700_006_400
SETTINGS = ["calibrator.method=auto", "interval.paths=true", "interval.totals=[2]"]
ENDS = ("lower", "upper", "path_lower", "path_upper", "total_2_lower", "total_2_upper")
FIELDS = ("key", "pool", "timestamp", "target_time", "prediction", "label")


def day_of(day, pools):
    """A day's actuals, then forecasts for two days. Errors are 100 times larger in the north."""
    now, noise = START + day * DAY, np.random.default_rng(day).normal(size=len(pools))
    for (key, pool), error in zip(pools.items(), noise, strict=True):
        label = error * (100 if pool == "north" else 1)
        yield {"key": key, "timestamp": now, "target_time": now, "label": label}
    for key, pool in pools.items():
        for target in (now + DAY, now + 2 * DAY):
            yield {
                "key": key,
                "pool": pool,
                "timestamp": now,
                "target_time": target,
                "prediction": 0.0,
            }


def table_of(events):
    return pa.table({field: [event.get(field) for event in events] for field in FIELDS})


def test_the_service_goes_on_from_the_nightly_state_with_pools_and_paths(deployment, tmp_path):
    pools = {f"{pool}-{number}": pool for pool in ("north", "south") for number in range(5)}
    state, night = tmp_path / "state", tmp_path / "night.parquet"
    for days in (range(20), [20]):
        pq.write_table(table_of([event for day in days for event in day_of(day, pools)]), night)
        options = [f"--set={setting}" for setting in SETTINGS]
        assert execute(["replay", str(night), "--state", str(state), "--json", *options]) == 0

    pools |= {"new-north": "north", "new-south": "south"}
    later = [event for day in (21, 22) for event in day_of(day, pools)]
    deployment.create_inputs(1)
    assert deployment.command("state", "import", state, overrides=SETTINGS) == 0
    deployment.send(later)
    deployment.start(*SETTINGS)

    engine = Engine.restore(state.read_bytes())
    table = table_of(later)
    expected = engine.process(dict(zip(FIELDS, table.columns, strict=True))).predictions_table()
    records = deployment.records("predictions", len(expected))
    for end in ENDS:
        assert [record.get(end) for record in records] == expected[end].to_pylist()
    north, south = (
        next(each for each in records if each["key"] == key and each["horizon"] == "2d")
        for key in ("new-north", "new-south")
    )
    assert north["upper"] > 20 * south["upper"] > 0
    assert south["path_upper"] > south["upper"]
    assert south["total_2_upper"] > 0
