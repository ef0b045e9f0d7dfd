"""A commit that gets no answer, at each step where that can happen."""

import time

import pytest

from stream_cp_connectors.kafka import transactions
from tests.kafka.events import pairs

pytestmark = pytest.mark.xdist_group("broker")

write, calls = transactions._write, []


def hang_at_times(writer, records, checkpoints, assignment):
    """Of the first tries, one hangs before it writes, one before it commits, and one after."""
    calls.append(None)
    if len(calls) == 2:
        writer.begin()
        for each in records:
            writer.send(*each)
        writer.flush()
    elif len(calls) > 2:
        write(writer, records, checkpoints, assignment)
    if len(calls) <= 3:
        time.sleep(3600)


HANGING = {"transactions._write": hang_at_times, "transactions.COMMIT_SECONDS": 0.5}


def test_an_unanswered_commit_happens_once_and_needs_no_restore(deployment, client):
    deployment.create_inputs().send(pairs(5))
    replica = deployment.start(patches=HANGING)
    deployment.await_caught_up()
    deployment.send(pairs(5, 5))
    assert [r["id"] for r in deployment.records("outcomes", 10)] == [f"e{n}" for n in range(10)]
    assert len(replica.logged("new producer")) >= 3
    assert not replica.logged("afresh")
    replica.kill()
    assert deployment.command("check") == 0  # no journal entry is lost or doubled
