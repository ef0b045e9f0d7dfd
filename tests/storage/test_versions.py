"""A layout never changes under its version, and a part that has changed is migrated or relearns.

After raising a version, `python -m tests.storage.test_versions` notes its fingerprints.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from stream_cp import Monitor, SnapshotError
from stream_cp.calibrators import aci
from stream_cp.engine import assembly
from stream_cp.engine.storage.versions import CALIBRATOR, DETECTOR, ENGINE, Version, describe
from stream_cp.native.heap import block_of
from stream_cp.native.records import record
from stream_cp.native.stored import Stored
from tests.storage.cases import CASES, judged, send, stream_of
from tests.storage.test_damage import bytes_of, chunks_of

NOTED = Path(__file__).with_name("fingerprints")
WITHOUT_SAMPLES = {"paths": ({"interval": {"paths": True, "totals": [3]}}, None)}


def fingerprints():
    """By part, then by case and version."""
    found = {}
    for case, (settings, _) in (CASES | WITHOUT_SAMPLES).items():
        for part, version in chunks_of(Monitor(**settings).snapshot())[0].versions.items():
            found.setdefault(part, {})[f"{case} {version.number}"] = version.fingerprint
    return found


def noted(part):
    path = NOTED / f"{part}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def test_no_layout_changes_unless_its_version_does():
    for part, current in fingerprints().items():
        assert current.items() <= noted(part).items(), f"raise the {part}'s version, and note it"


def test_a_fingerprint_sees_into_the_heap():
    def state(**inner):
        return list(describe(record(models=(block_of(record(**inner)), 2))))

    assert state(a=np.int64) == state(a=np.int64) != state(a=np.int64, b=np.int64)


def as_if_changed(data, part, number=None):
    """The snapshot of a release whose part had other layouts, and whose state means nothing now."""
    chunks = chunks_of(data)
    chunks[0].versions[part] = Version(number or chunks[0].versions[part].number, "other")
    return bytes_of(chunks)


@pytest.mark.parametrize("case", ["auto", "forms", "dtaci", "saocp", "by_class", "inputs"])
@pytest.mark.parametrize("part", [CALIBRATOR, DETECTOR])
def test_a_changed_part_relearns_from_the_window(case, part):
    old, (before, after) = Monitor(**CASES[case][0]), stream_of(case)
    issued = set(send(old, before).predictions_table()["id"].to_pylist())
    new = Monitor.restore(as_if_changed(old.snapshot(), part))
    assert new.snapshot() != old.snapshot()
    results, expected = send(new, after), send(old, after)
    assert not results.alarms
    sizes, usual = results.issued["size"][:500], expected.issued["size"][:500]
    assert np.isinf(sizes).sum() <= np.isinf(usual).sum()
    assert np.nanmedian(sizes) == pytest.approx(np.nanmedian(usual), rel=0.15)
    outcomes = judged(results)
    assert all(outcomes[id] == each for id, each in judged(expected).items() if id in issued)


def test_a_new_detector_keeps_the_incidents_and_knows_the_usual_errors():
    errors = np.random.default_rng(0).normal(size=(4, 2000))  # calm enough for a new incident
    old = Monitor()
    first = old.process(np.zeros(6000), (errors[:3] * [[1], [10], [10]]).ravel()).alarms[-1]
    new = Monitor.restore(as_if_changed(old.snapshot(), DETECTOR))
    alarms = new.process(np.zeros(40), 200 * errors[3, :40]).alarms
    assert alarms[0].incident == first.incident + 1


def test_a_part_with_a_migration_keeps_its_state(monkeypatch):
    def halve(stored):
        return Stored({name: column / 2 for name, column in stored.items()})

    old = Monitor(calibrator={"method": "aci"})
    old.process(np.zeros(300), np.arange(300))
    data, shift = old.snapshot(), 0.9 - old.engine.keys()["level"][0]
    newer = dataclasses.replace(aci.build(old.config), version=2, migrations={1: halve})
    monkeypatch.setattr(aci, "build", lambda _: newer)
    assembly.assemble.cache_clear()
    try:
        assert 0.9 - Monitor.restore(data).engine.keys()["level"][0] == pytest.approx(shift / 2)
    finally:
        assembly.assemble.cache_clear()


@pytest.mark.parametrize("part", [ENGINE, CALIBRATOR])
def test_a_newer_part_is_refused_by_name(part):
    with pytest.raises(SnapshotError, match=f"{part} was written by a newer release"):
        Monitor.restore(as_if_changed(Monitor().snapshot(), part, 999))


def test_weights_that_the_window_lacks_are_not_made_up():
    data = Monitor(guarantee={"covariate_shift": True}).snapshot()
    with pytest.raises(SnapshotError, match="cannot relearn"):
        Monitor.restore(as_if_changed(data, CALIBRATOR))


if __name__ == "__main__":
    NOTED.mkdir(exist_ok=True)
    for name, new in fingerprints().items():
        (NOTED / f"{name}.json").write_text(
            json.dumps(new | noted(name), indent=1, sort_keys=True) + "\n"
        )
