"""Reads the inputs of the shards that this replica owns, and says what each is to do next."""

from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.clients.interface import Cluster, Messages, Place, Reader
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.merge import Queue, merge
from stream_cp_connectors.kafka.shard import Shard
from stream_cp_connectors.kafka.topics import Topology

# All partitions share these equally. One that runs further ahead of the others is paused.
MAX_HELD_EVENTS = 200_000
MAX_HELD_BYTES = 64 * 2**20


class Intake:
    """The events of the users' topics, decoded and in order."""

    def __init__(
        self, cluster: Cluster, reader: Reader, topology: Topology, decoder: MessageDecoder
    ) -> None:
        self._cluster, self._reader = cluster, reader
        self._topology, self._decoder = topology, decoder
        self._deletes = 0
        self._reading: list[Place] = []
        self._paused: set[Place] = set()
        self._queues: dict[Place, Queue] = {}
        self._awaiting_commands: dict[Shard, int] = {}  # up to this offset

    def open(self, shard: Shard) -> None:
        """Start on a shard's commands. Its events follow once those are done, and it is saved."""
        places = self._topology.inputs(shard.partition)
        bounds = self._cluster.bounds(places)
        new = [place for place in places if place not in shard.offsets]
        preset = self._reader.checkpoints(new) if new else {}
        ids = {place.topic: self._topology.ids[place.topic] for place in places}
        for place, (start, end) in bounds.items():
            offset = shard.offsets.get(place, preset[place].offset if place in preset else start)
            if shard.was_recreated(place.topic, ids[place.topic]):
                message = "the topic was deleted and created again: reading it from its start"
                logs.warning(message, **place._asdict())
                offset = start
            elif not start <= offset <= end:
                message = "input was deleted before it was read: resuming from the earliest"
                logs.warning(message, **place._asdict(), offset=offset, earliest=start)
                offset = start
            shard.advance(place, offset)
        for topic, topic_id in ids.items():
            shard.follow(topic, topic_id)
        commands = self._topology.place("commands", shard.partition)
        self._start(commands, shard)
        self._awaiting_commands[shard] = bounds[commands].end
        self._start_events()

    def close(self) -> None:
        self._reader.stop(self._reading)
        self._reading, self._paused, self._queues, self._awaiting_commands = [], set(), {}, {}

    def take(self, polled: dict[Place, Messages], limit: int) -> Iterator[tuple[int, pa.Table]]:
        """The events that are ready, by shard. With repartitioning, all come under shard 0."""
        groups: dict[int, dict[Place, Queue]] = defaultdict(dict)
        for place, queue in self._queues.items():
            if place in polled:
                events = self._decoder.decode(place, polled[place])
                queue.add(events, polled[place].offsets[-1] + 1)
                self._deletes += len(polled[place].offsets) - len(events)
            groups[0 if self._topology.kafka.repartition else place.partition][place] = queue
        for group, queues in groups.items():
            if any(len(queue.events) for queue in queues.values()):
                lagging = [place for place in queues if len(queues) > 1 and self._lags(place)]
                if len(events := merge(queues, lagging, limit)):
                    yield group, events
        self._limit_queues()
        self._start_events()

    def take_deletes(self) -> int:
        """How many of a change stream's deletes were passed over since the last call."""
        deletes, self._deletes = self._deletes, 0
        return deletes

    def offsets(self) -> dict[Place, int]:
        """Where each partition would resume, given what has been taken."""
        return {place: queue.next_offset for place, queue in self._queues.items()}

    def lag(self) -> dict[tuple[str, int], int]:
        held = {place: len(queue.events) for place, queue in self._queues.items()}
        return {place: count + (self._reader.lag(place) or 0) for place, count in held.items()}

    def _lags(self, place: Place) -> bool:
        return place in self._paused or self._reader.lag(place) != 0

    def _start(self, place: Place, shard: Shard) -> None:
        self._reader.start(place, shard.offsets[place])
        self._reading.append(place)

    def _start_events(self) -> None:
        for shard, end in list(self._awaiting_commands.items()):
            commands, *repartitioned = self._topology.private_inputs(shard.partition)
            if self._reader.position(commands) < end or not shard.is_saved or shard.is_provisional:
                continue
            del self._awaiting_commands[shard]
            sources = self._topology.sources(shard.partition)
            for place in sources + repartitioned:
                self._start(place, shard)
            queues = self._queues | {place: Queue(shard.offsets[place]) for place in sources}
            rank = self._topology.kafka.user_topics.index  # on a tie, predictions go first
            self._queues = dict(sorted(queues.items(), key=lambda pair: rank(pair[0].topic)))

    def _limit_queues(self) -> None:
        for place, queue in self._queues.items():
            held = queue.events
            share = max(len(held) / MAX_HELD_EVENTS, held.nbytes / MAX_HELD_BYTES)
            fullness = share * len(self._queues)
            if fullness >= 1 and place not in self._paused:
                self._reader.pause(place)
                self._paused.add(place)
            elif fullness < 0.5 and place in self._paused:
                self._reader.resume(place)
                self._paused.remove(place)
