"""Runs the service under load and seeded faults, then checks every record that it wrote.

The long form: python -m tests.kafka.faults --faults 200 --events 1000000; see --help for more.
"""

import argparse
import json
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from threading import Semaphore

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import KafkaException, Producer, TopicPartition

from stream_cp.engine import Engine
from stream_cp.tables.joining import combine
from stream_cp_connectors.codec.records import encode_alarms, encode_table
from stream_cp_connectors.kafka import frames
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import Messages, Place
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.events import (
    fields_of,
    from_bytes,
    has_prediction,
    lone_labels,
    refusals_of,
    rejected_records,
)
from stream_cp_connectors.kafka.inspection import stored_shards
from stream_cp_connectors.kafka.pool_incidents import is_shared
from stream_cp_connectors.kafka.repartition import partition_of
from stream_cp_connectors.kafka.shard import Entry, Process
from tests.kafka.deployment import Deployment, eventually, preload
from tests.services.broker import Broker, Brokers

PARTITIONS, KEYS = 4, 40
SESSION_SECONDS = 4
REPLICA_FAULTS = ["kill", "join", "freeze", "kill", "leave", "kill", "join", "kill", "leave"]
CLUSTER_FAULTS = ["kill_leader", "kill_coordinator", "kill_transaction_coordinator"]
BROKER_FAULT_EVERY = 15  # each costs a JVM's start, and a wait for its copies to catch up
POISON = [None, b"", b"{", b"\xff\xfe", b"[1]", b'{"prediction": "x"}', b'{"prediction": NaN}']
OVERSIZED = b'{"prediction": 1, "padding": "%s"}' % (b"x" * 1_100_000)
# Frequent snapshots that span many transactions, so that faults land in the middle of them.
SMALL_SNAPSHOTS = {
    "shard.MIN_JOURNAL_BYTES": 100_000,
    "frames.SLICE_BYTES": 100_000,
    "outbox.SLICES_A_COMMIT": 2,
}


def keep_journal(*_):
    """In place of pruning: with two topics, only the journal has the committed order."""


def is_merged(deployment):
    """Whether an engine has several inputs, so that timing decides the order of its events."""
    kafka = deployment.settings().kafka
    return kafka.repartition or len(kafka.user_topics) > 1


def traffic(count, rng, most_copies=2):
    """(partition, is_label, value). Labels come late, early, twice or never; errors shift."""
    due, spell = {}, min(count // 3, 20_000)
    for number in range(count):
        if number in due:
            yield due.pop(number)
            continue
        key = rng.randrange(KEYS)
        partition, time_ = key % PARTITIONS, 1.7e9 + number
        if rng.random() < 0.005:
            junk = OVERSIZED if rng.random() < 0.02 else rng.choice(POISON)
            yield partition, rng.random() < 0.5, junk
            continue
        name, prediction = {"id": f"e{number}", "key": f"key-{key}"}, rng.gauss(0, 10)
        label = prediction + rng.gauss(0, 20 if number // spell % 3 == 2 else 1)
        pair = [(False, name | {"prediction": prediction}), (True, name | {"label": label})]
        first, second = pair[::-1] if rng.random() < 0.03 else pair
        yield partition, first[0], msgspec.json.encode(first[1] | {"timestamp": time_})
        for _ in range(min(rng.choices([0, 1, 2], [3, 95, 2])[0], most_copies)):
            later = number + 1 + int(rng.expovariate(1 / 500))
            while later in due:
                later += 1
            value = msgspec.json.encode(second[1] | {"timestamp": 1.7e9 + later})
            due[later] = partition, second[0], value


class Storm:
    def __init__(self, deployment, seed):
        self.deployment, self.rng = deployment, random.Random(seed)
        self.patches = SMALL_SNAPSHOTS.copy()
        if is_merged(deployment):
            self.patches["pruning.Pruner.go_on"] = keep_journal
        self.alive, self.done, self.pauses = [], Counter(), []
        self.most_copies, self.misbehaved = 2, []

    def run(self, faults, events, seed, brokers_only):
        """Each fault strikes at a random moment of a burst of traffic."""
        is_cluster = isinstance(self.deployment.broker, Brokers)
        of_brokers = cycle(CLUSTER_FAULTS if is_cluster else ["restart_broker"])
        of_replicas = cycle(REPLICA_FAULTS)
        plan = [
            next(of_brokers if brokers_only or number % BROKER_FAULT_EVERY == 5 else of_replicas)
            for number in range(faults)
        ]
        self.rng.shuffle(plan)
        self.join()
        self.join()
        self.strike(plan, events, seed)

    def upgrade(self, release, events, seed):
        """Replicas of an earlier release are replaced one by one, and the last is killed."""
        self.most_copies = 1  # releases differ on what a repeated event means
        self.alive = [self.deployment.start(release=release).await_ready() for _ in range(2)]
        plan = [
            "rest",
            "rest",
            "rest",
            "surge",
            "stop_older",
            "surge",
            "kill_older",
            "kill",
            "rest",
        ]
        self.strike(plan, events, seed)

    def strike(self, plan, events, seed):
        bursts, faults = Semaphore(0), len(plan)
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(self._load, events, faults, bursts, random.Random(seed))
            try:
                for number, fault in enumerate(plan, 1):
                    if self.rng.random() < 0.8:  # the others strike a replica still starting
                        self._await_ready()
                    bursts.release()
                    time.sleep(self.rng.uniform(0.05, 0.8))
                    struck = getattr(self, fault)() or fault
                    self.done[struck] += 1
                    _say(f"{number} of {faults}: {struck}")
            except BaseException:
                traceback.print_exc()  # now, since the load may take long to end
                raise
            finally:
                bursts.release(faults)
            load.result()
        self.deployment.await_caught_up(seconds=600)
        self.deployment.await_consumed("commands")  # pools' alarms are published from there
        while self.alive:
            self._stop(self._victim())

    def join(self):
        if len(self.alive) == 3:
            return self.leave() or "leave"
        client = self.rng.choice(["confluent", "confluent", "kafka-python"])
        self.alive.append(self.deployment.start(f"kafka.client={client}", patches=self.patches))
        return None

    def leave(self):
        if len(self.alive) == 1:
            return self.join() or "join"
        self._stop(self._victim())
        return None

    def kill(self):
        victim = self._victim()
        with self._judging(victim):
            victim.signal(signal.SIGKILL)
        victim.exit_status()
        self.join()

    def freeze(self):
        with self._judging(victim := self.rng.choice(self.alive)):
            victim.await_ready().signal(signal.SIGSTOP)
            time.sleep(SESSION_SECONDS + self.rng.uniform(0.5, 2))
            victim.signal(signal.SIGCONT)

    def restart_broker(self):
        for replica in self.alive:  # one that finds no broker at its start exits, by design
            replica.get("/healthz")
        self.deployment.broker.stop(self.rng.choice([signal.SIGTERM, signal.SIGKILL]))
        self.deployment.broker.start()

    def kill_leader(self):
        self._kill_leader_of(f"{self.deployment.name}.state", self.rng.randrange(PARTITIONS))

    def kill_coordinator(self):
        self._kill_leader_of("__consumer_offsets", 0)

    def kill_transaction_coordinator(self):
        self._kill_leader_of("__transaction_state", 0)

    def rest(self):
        self.deployment.await_caught_up()

    def surge(self):
        self.alive.append(self.deployment.start(patches=self.patches).await_ready())

    def stop_older(self, how=signal.SIGTERM):
        for replica in [each for each in self.alive if each.release][:1]:
            self.alive.remove(replica)
            if replica.process.is_alive():
                replica.signal(how)
            assert replica.exit_status() in (0, -signal.SIGKILL) or _met_newer_state(replica)

    def kill_older(self):
        self.stop_older(signal.SIGKILL)

    @contextmanager
    def _judging(self, replica):
        """One that hangs or exits fails the run, but at its end: the records still get checked."""
        try:
            yield
        except AssertionError as error:
            self.misbehaved.append(replica.log)
            _say(f"MISBEHAVED {replica.log}: {str(error)[-500:]}")
            replica.abort()
            if replica in self.alive:
                self.alive.remove(replica)
                self.join()

    def _stop(self, replica):
        with self._judging(replica):
            replica.await_ready().stop()

    def _await_ready(self):
        for replica in self.alive.copy():
            if not replica.release:
                with self._judging(replica):
                    replica.await_ready()
            elif not replica.process.is_alive():
                assert _met_newer_state(replica), replica.log.read_text()
                self.alive.remove(replica)
                self.done["older replicas that met newer state"] += 1

    def _kill_leader_of(self, topic, partition):
        """The broker stays down until every input partition has been committed again."""
        deployment = self.deployment
        self._await_ready()
        eventually(self._are_in_sync, "all three copies of each partition")
        leader = eventually(lambda: self._leader_of(topic, partition), "a leader")
        node = deployment.broker.nodes[leader]
        places = [TopicPartition(deployment.predictions, each) for each in range(PARTITIONS)]
        node.stop(signal.SIGKILL)
        killed, sent = time.monotonic(), {}

        def note(_, message):
            sent[message.partition()] = message.offset()

        eventually(lambda: self._leads_nothing(leader), "new leaders")
        moved = time.monotonic() - killed
        # New clients, so that their own search for the leaders does not count.
        prober = Producer(deployment.connection | {"enable.idempotence": True})
        consumer = deployment.consumer()
        for each in range(PARTITIONS):
            prober.produce(deployment.predictions, b"probe", b"any", each, note)
        eventually(lambda: prober.poll(0) >= 0 and len(sent) == PARTITIONS)
        self.done["probes"] += PARTITIONS

        def resumed():
            with suppress(KafkaException):
                return all(at.offset > sent[at.partition] for at in consumer.committed(places, 1))

        eventually(resumed, f"output to resume: see {deployment.folder}")
        self.pauses.append((round(moved, 1), round(time.monotonic() - killed, 1)))
        _say("leaders moved after {} s, and output resumed after {} s".format(*self.pauses[-1]))
        consumer.close()
        node.start()

    def _leader_of(self, topic, partition):
        with suppress(KafkaException, KeyError):
            found = self.deployment.admin.list_topics(topic, 5).topics[topic]
            return max(found.partitions[partition].leader, 0)

    def _leads_nothing(self, node):
        return self._holds_everywhere(lambda partition: partition.leader not in (node, -1))

    def _are_in_sync(self):
        return self._holds_everywhere(lambda partition: len(partition.isrs) == 3)

    def _holds_everywhere(self, condition):
        with suppress(KafkaException):
            topics = self.deployment.admin.list_topics(timeout=1).topics.values()
            return all(condition(at) for each in topics for at in each.partitions.values())

    def _victim(self):
        return self.alive.pop(self.rng.randrange(len(self.alive)))

    def _load(self, count, burst_count, bursts, rng):
        deployment, size = self.deployment, -(-count // burst_count)
        for number, (partition, is_label, value) in enumerate(
            traffic(count, rng, self.most_copies)
        ):
            if number % size == 0:
                bursts.acquire()
            if number % (size // 50) == 0:
                time.sleep(0.02)
                deployment.producer.poll(0)
            topic = deployment.labels if is_label else deployment.predictions
            deployment.producer.produce(topic, value, b"any", partition)
        assert deployment.producer.flush(600) == 0


def _say(progress):
    print(time.strftime("%H:%M:%S"), progress, flush=True)


def _met_newer_state(replica):
    last_line = replica.log.read_text().splitlines()[-1]
    return replica.exit_status() == 1 and last_line.endswith("it needs a newer stream-cp")


def verify_upgrade(deployment):
    """Two releases calibrate differently. But each event counts once, and as it was sent out."""
    settings, issued = deployment.settings(), {}
    for record in deployment.records("predictions"):
        assert issued.setdefault(record["id"], record) is record, f"{record} was issued twice"
    outcomes = deployment.records("outcomes")
    for outcome in outcomes:
        lower, upper = (issued[outcome["id"]][end] for end in ("lower", "upper"))
        assert (outcome["lower"], outcome["upper"]) == (lower, upper), outcome
    totals, expected = Counter(), Counter()
    for events in _read(deployment, deployment.predictions, settings):
        results = Engine(settings.engine, PARTITIONS).process(
            fields_of(events), refusals_of(events)
        )
        expected.update(results.counts)
    with closing(connect(settings.kafka)) as cluster:
        for shard in stored_shards(cluster, settings.kafka):
            totals.update(shard.engine.counters())
    counts = {"predictions": len(issued), "labels": len(outcomes)}
    assert counts.items() <= expected.items(), (counts, expected)
    counts["covered"] = sum(outcome["covered"] for outcome in outcomes)
    counts["alarms"] = len(deployment.records("alarms"))
    assert counts.items() <= totals.items(), (counts, totals)
    return Counter(counts)


def verify(deployment):
    """Hold every output against one fresh engine for each partition. Gives the records' counts."""
    settings, counts = deployment.settings(), Counter()
    inputs = [_read(deployment, topic, settings) for topic in settings.kafka.user_topics]
    counts["events"] = sum(len(events) for topic in inputs for events in topic)
    expected, shared = [], Counter()
    for partition, tables in enumerate(zip(*inputs, strict=True)):
        engine = Engine(settings.engine, PARTITIONS)
        if settings.kafka.repartition:
            journal = _journal(deployment, partition)
            _check_repartitioned(journal, partition, inputs)
            results = engine.process(fields_of(journal))
            rejected = len(results.rejected)
        elif len(tables) == 1:
            [events] = tables
            results = engine.process(fields_of(events), refusals_of(events))
            rejected = rejected_records(events, results.rejected)
        else:
            journal = _journal(deployment, partition)
            _check_merged(journal, *tables)
            results = engine.process(fields_of(journal))
            rejected = len(results.rejected)
        shared.update(_unnumbered(encode_alarms(results.alarms)))
        counts["pools' alarms"] = shared.total()
        predictions, outcomes = results.predictions_table(), results.outcomes_table()
        expected.append(
            {
                "predictions": encode_table(predictions),
                "outcomes": encode_table(outcomes),
                "alarms": encode_alarms([each for each in results.alarms if each.scope == "key"]),
                "rejected": rejected,
            }
        )
    for output in expected[0]:
        written = deployment.messages(f"{deployment.name}.{output}")
        for wanted, messages in zip(expected, written, strict=True):
            records = [message.value() for message in messages]
            if output == "alarms":
                shared.subtract(_unnumbered(records))
                records = [record for record in records if not is_shared(json.loads(record))]
            _compare(output, records, wanted[output])
            counts[output] += len(messages)
    assert not any(shared.values()), f"pools' alarms were lost or doubled: {shared}"
    return counts


def _unnumbered(alarms):
    """Those of pools and segments, without what depends on the order of their merging."""
    records = filter(is_shared, map(json.loads, alarms))
    return [json.dumps(each | {"incident": 0, "keys": 0}, sort_keys=True) for each in records]


def _compare(output, records, wanted):
    if isinstance(wanted, int):  # the journal does not say where a rejected event came from
        origins = {
            (each["topic"], each["partition"], each["offset"]) for each in map(json.loads, records)
        }
        assert len(origins) == len(records) == wanted, (output, len(origins), len(records), wanted)
        return
    for record, wanted_record in zip(records, wanted, strict=False):
        assert record == wanted_record, (output, record, wanted_record)
    assert len(records) == len(wanted), (output, len(records), len(wanted))


def _columns(messages):
    stamps = [message.timestamp()[1] for message in messages]
    return Messages([m.offset() for m in messages], stamps, [m.value() for m in messages])


def _read(deployment, topic, settings):
    decode = MessageDecoder(settings).decode
    partitions = enumerate(deployment.messages(topic))
    return [decode(Place(topic, index), _columns(messages)) for index, messages in partitions]


def _journal(deployment, partition):
    """Its events, in the order in which they were committed."""
    place = Place(f"{deployment.name}.state", partition)
    records = _columns(deployment.messages(place.topic)[partition])
    batches, payload = [], b""
    for frame in frames.unpack_all(place, records):
        if frame.kind == frames.Kind.JOURNAL:
            payload += frame.payload()
            if frame.is_last:
                steps, payload = msgspec.msgpack.decode(payload, type=Entry).steps, b""
                batches += [from_bytes(step.events) for step in steps if isinstance(step, Process)]
    return combine(batches)


def _check_repartitioned(journal, partition, inputs):
    """The journal must have each event of this partition's keys once, in its source's order."""
    for source in (events for topic in inputs for events in topic):
        keys = [key for key in set(source["key"].to_pylist()) if key]
        ours = pc.field("key").isin(
            pa.array([k for k in keys if partition_of(k, PARTITIONS) == partition], pa.string())
        )
        sent = source.filter(ours).select(["id", "timestamp"])
        seen = journal.filter(ours & pc.field("timestamp").isin(sent["timestamp"]))
        assert seen.select(["id", "timestamp"]).equals(sent), "the journal is not what was sent"


def _check_merged(journal, predictions, labels):
    """The journal must be the two inputs, interleaved, each event once."""
    assert len(journal) == len(predictions) + len(labels)
    for source, select, field in (
        (predictions, has_prediction, "prediction"),
        (labels, lone_labels, "label"),
    ):
        names = ["id", "key", "timestamp", field]
        sent, seen = (
            each.filter(select(fields_of(each))).select(names) for each in (source, journal)
        )
        assert seen.equals(sent), f"the journal's {field}s are not those sent"


def weather(
    broker,
    folder,
    *,
    faults,
    events,
    seed,
    two_topics=False,
    repartition=False,
    upgrade_from=None,
    failovers=False,
):
    """One whole run. Gives how often each fault struck, and how many records were compared."""
    overrides = [f"kafka.session_timeout_ms={SESSION_SECONDS * 1000}"] * (not failovers)
    overrides += ["kafka.repartition=true"] * repartition
    with Deployment(broker, folder, *overrides) as deployment:
        deployment.create_inputs(PARTITIONS, PARTITIONS if two_topics else None)
        storm = Storm(deployment, seed)
        if upgrade_from:
            storm.upgrade(upgrade_from, events, seed)
            counts = verify_upgrade(deployment)
        else:
            storm.run(faults, events, seed, failovers)
            counts = verify(deployment)
            assert counts["events"] == events + storm.done.pop("probes", 0)
        counts["restores"] = sum(len(each.logged("restored")) for each in deployment.replicas)
        counts["commits tried again"] = sum(
            len(each.logged("new producer")) for each in deployment.replicas
        )
        counts["failed sessions"] = sum(len(each.logged("afresh")) for each in deployment.replicas)
        if storm.pauses:
            counts["seconds until leaders moved, and until output resumed"] = storm.pauses
        _say(f"Every record matches. {dict(storm.done)} {dict(counts)}")
        assert not storm.misbehaved, f"replicas hung or exited: {storm.misbehaved}"
        return storm.done, counts


if __name__ == "__main__":
    from tests.kafka import faults  # so that replicas can unpickle `keep_journal` by its name

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--two-topics", action="store_true")
    parser.add_argument("--repartition", action="store_true")
    parser.add_argument(
        "--three-brokers", action="store_true", help="kill leaders and coordinators"
    )
    parser.add_argument(
        "--upgrade-from", type=Path, help="a folder with an earlier release; it sets the faults"
    )
    parser.add_argument(
        "--failovers", action="store_true", help="only kill one of three brokers; default timeouts"
    )
    options, scratch = vars(parser.parse_args()), tempfile.mkdtemp(prefix="stream-cp-faults-")
    preload("tests.kafka.compiled", "tests.kafka.deployment", "tests.services.broker")
    print(f"Logs and data are in {scratch}", flush=True)
    brokers = Brokers if options.pop("three_brokers") else Broker
    with Brokers(scratch, waits="") if options["failovers"] else brokers(scratch) as local:
        faults.weather(local, scratch, **options)
