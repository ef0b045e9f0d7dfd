"""Topics, a config and replicas on a real broker, for tests and benchmarks."""

import faulthandler
import json
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
import urllib.request
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from stream_cp_connectors.cli import execute
from stream_cp_connectors.settings import load_settings

# Seconds. Only a failing test waits this long.
PATIENCE = int(os.environ.get("STREAM_CP_TEST_PATIENCE", 120))
PACKAGES = {"web": "stream_cp_connectors", "native": "stream_cp"}  # that patches may also name
QUIET = {"log_level": 0, "reconnect.backoff.max.ms": 500}

# Replicas fork from a process that has done the slow imports.
_processes = multiprocessing.get_context("forkserver")


def preload(*modules):
    """Call it before the first replica starts."""
    slow = ["stream_cp_connectors.kafka.service", "scipy.linalg"]
    _processes.set_forkserver_preload([*slow, *modules])


preload()


def eventually(condition, what="the condition", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def committed(consumer, places):
    """The group's offset at each place."""

    def ask():
        with suppress(KafkaException):  # a new broker has no coordinator yet
            return [place.offset for place in consumer.committed(places, PATIENCE)]

    return eventually(ask, "the group's coordinator") if places else []


def _run(arguments, log, patches, release):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    if release:
        os.chdir(release)
        program = "from stream_cp_connectors.cli import main; main()"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", "connectors"])}
        os.execve(sys.executable, [sys.executable, "-c", program, *arguments], environment)
    faulthandler.enable(2)
    for name, value in patches.items():
        owner, _, attribute = name.rpartition(".")
        package = PACKAGES.get(owner.partition(".")[0], "stream_cp_connectors.kafka")
        setattr(pkgutil.resolve_name(f"{package}.{owner}"), attribute, value)
    sys.exit(execute(arguments))


class Replica:
    """A process of `stream-cp run`. `patches` replace names in the `kafka` package, or `web`.

    `release` is a folder with another release's source, to run in place of this one.
    """

    def __init__(self, arguments, log, patches, release=None):
        self.log, self.release = log, release
        log.touch()
        self.process = _processes.Process(target=_run, args=(arguments, log, patches, release))
        self.process.start()

    def signal(self, number):
        assert self.process.is_alive(), self.log.read_text()
        os.kill(self.process.pid, number)

    def exit_status(self):
        self.process.join(PATIENCE)
        return self.process.exitcode

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.exit_status() == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.join()

    def abort(self):
        """End it, and have it log each thread's stack."""
        if self.process.is_alive():
            self.signal(signal.SIGABRT)
            self.process.join(PATIENCE)
        self.kill()

    def logged(self, text):
        """The log's records whose message has `text`."""
        lines = self.log.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if text in record["message"]]

    def get(self, path):
        [start] = eventually(lambda: [r for r in self.logged("starting") if "metrics" in r])
        with urllib.request.urlopen(start["metrics"].rstrip("/") + path, timeout=PATIENCE) as page:
            return page.read().decode()

    def metric(self, name):
        """The sum over all labels."""
        lines = (line.rsplit(" ", 1) for line in self.get("/metrics").splitlines())
        return sum(float(value) for series, value in lines if series.split("{")[0] == name)

    def is_ready(self):
        assert self.process.is_alive(), self.log.read_text()
        with suppress(OSError):
            return bool(self.logged("assigned") and self.get("/readyz"))

    def await_ready(self):
        eventually(self.is_ready, f"a ready replica: see {self.log}")
        return self


class Deployment:
    """Everything under one unique name. `overrides` are as for `--set`."""

    def __init__(self, broker, folder, *overrides):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.broker, self.folder, self.replicas = broker, Path(folder), []
        self.predictions = self.labels = f"{self.name}-predictions"
        self.overrides = list(overrides)
        self.connection = {"bootstrap.servers": broker.address} | QUIET
        self.admin = AdminClient(self.connection)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.kill()

    def create_inputs(self, partitions=1, label_partitions=None):
        """One input topic, or two if the labels' has a partition count."""
        if label_partitions:
            self.labels = f"{self.name}-labels"
            self.create_topic(self.labels, label_partitions)
        self.create_topic(self.predictions, partitions)
        return self

    def create_topic(self, name, partitions=1, config=None):
        config = {"max.message.bytes": "4000000"} | (config or {})
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        eventually(lambda: self.partitions(name))

    def partitions(self, topic):
        return len(self.admin.list_topics(topic, PATIENCE).topics[topic].partitions)

    def options(self, *overrides):
        return [
            f"kafka.bootstrap_servers={self.broker.address}",
            f"kafka.group={self.name}",
            f"kafka.output_prefix={self.name}",
            f"kafka.predictions_topic={self.predictions}",
            f"kafka.labels_topic={self.labels}",
            "metrics.listen=127.0.0.1:0",
            *self.overrides,
            *overrides,
        ]

    def settings(self, *overrides):
        return load_settings(None, self.options(*overrides))

    def arguments(self, *overrides):
        return [f"--set={option}" for option in self.options(*overrides)]

    def command(self, *words, overrides=()):
        """Run a command in this process, for its exit status."""
        return execute([*map(str, words), *self.arguments(*overrides)])

    def start(self, *overrides, patches=None, release=None):
        log = self.folder / f"{self.name}-{len(self.replicas)}.log"
        self.replicas.append(
            Replica(["run", *self.arguments(*overrides)], log, patches or {}, release)
        )
        return self.replicas[-1]

    @cached_property
    def producer(self):
        options = {"enable.idempotence": True, "message.max.bytes": 4_000_000}
        return Producer(self.connection | options | {"queue.buffering.max.messages": 0})

    def send(self, events, topic=None, partition=0):
        """Dicts go as JSON, to the topic that they belong on; bytes and None go as they are."""
        for event in events:
            is_dict = isinstance(event, dict)
            is_label = is_dict and "label" in event and "prediction" not in event
            home = topic or (self.labels if is_label else self.predictions)
            value = json.dumps(event) if is_dict else event
            self.producer.produce(home, value, b"any", partition)
        assert self.producer.flush(PATIENCE) == 0

    def consumer(self, **options):
        defaults = {
            "group.id": self.name,
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
        }
        return Consumer(self.connection | defaults | options)

    def messages(self, topic):
        """All that is committed, as a list for each partition. It waits for open transactions."""
        ends = self.ends(topic)
        found = [[] for _ in ends]
        consumer, ended = self.consumer(**{"enable.partition.eof": True}), set()
        consumer.assign([TopicPartition(topic, each, -2) for each in range(len(found))])
        while len(ended) < len(found):
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    found[message.partition()].append(message)
                elif (
                    message.error().code() == KafkaError._PARTITION_EOF
                    and message.offset() >= ends[message.partition()]
                ):
                    ended.add(message.partition())
        consumer.close()
        return found

    def records(self, output, at_least=0):
        """One of the outputs, once it has so many records."""

        def read():
            partitions = self.messages(f"{self.name}.{output}")
            records = [json.loads(message.value()) for each in partitions for message in each]
            return [records] if len(records) >= at_least else None

        return eventually(read, f"{at_least} {output}: see {self.folder}")[0]

    def ends(self, topic, which=None):
        """Each partition's end offset, or another that an `OffsetSpec` names."""
        places = [TopicPartition(topic, each) for each in range(self.partitions(topic))]
        wanted = dict.fromkeys(places, which or OffsetSpec.latest())

        def ask():
            with suppress(KafkaException):  # a new topic has no leader yet
                return [each.result().offset for each in self.admin.list_offsets(wanted).values()]

        return eventually(ask) if places else []

    def await_caught_up(self, seconds=PATIENCE):
        """Until the group has committed the end of each input."""
        topics = {self.predictions, self.labels}
        places = [TopicPartition(t, p) for t in topics for p in range(self.partitions(t))]
        consumer = self.consumer()

        def caught_up():
            assert any(each.process.is_alive() for each in self.replicas), self.logs()
            with suppress(KafkaException):  # a new broker has no coordinator yet
                return all(
                    place.offset == consumer.get_watermark_offsets(place, PATIENCE)[1]
                    for place in consumer.committed(places, PATIENCE)
                )

        eventually(caught_up, f"the group to catch up: see {self.folder}", seconds)
        consumer.close()
        if self.settings().kafka.repartition:  # an input is committed once it is passed on
            self.await_consumed("repartitioned", seconds)

    def await_consumed(self, name, seconds=PATIENCE):
        """Until the group has committed all that is now in one of the service's own topics."""
        topic, consumer = f"{self.name}.{name}", self.consumer()
        ends = {at: each[-1].offset() for at, each in enumerate(self.messages(topic)) if each}
        passed = [TopicPartition(topic, partition) for partition in ends]

        def processed():
            offsets = zip(committed(consumer, passed), ends.values(), strict=True)
            return all(offset > end for offset, end in offsets)

        eventually(processed, f"the records of {topic}: see {self.folder}", seconds)
        consumer.close()

    def logs(self):
        return "".join(replica.log.read_text() for replica in self.replicas)
