from unittest.mock import Mock

import pytest

from stream_cp_connectors.kafka import intake
from stream_cp_connectors.kafka.clients.interface import Bounds, Messages, Place
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import Topology
from stream_cp_connectors.settings import load_settings


@pytest.mark.parametrize("partitions", [1, 10])
def test_labels_that_run_ahead_are_held_within_one_limit_for_all_partitions(
    monkeypatch, partitions
):
    monkeypatch.setattr(intake, "MAX_HELD_EVENTS", 2000)
    settings, paused = load_settings(), set()
    topics = settings.kafka.user_topics + settings.kafka.own_topics
    topology = Topology(
        settings.kafka, dict.fromkeys(topics, partitions), dict.fromkeys(topics, "")
    )
    cluster = Mock(bounds=lambda places: dict.fromkeys(places, Bounds(0, 0)))
    reader = Mock(checkpoints=lambda _: {}, position=lambda _: 0, lag=lambda _: 1, pause=paused.add)
    inputs = intake.Intake(cluster, reader, topology, MessageDecoder(settings))
    for partition in range(partitions):
        inputs.open(Shard(partition))

    held, labels = 0, {Place("labels", partition) for partition in range(partitions)}
    while unpaused := labels - paused:  # each waits for predictions that are still unread
        messages = Messages([*range(held, held + 50)], [0] * 50, [b'{"label": 1}'] * 50)
        assert not list(inputs.take(dict.fromkeys(unpaused, messages), limit=1000))
        held += 50 * len(unpaused)
    assert held == 1000  # the other half is for the predictions
