"""Kafka, `stream-cp run`, Prometheus and Alertmanager, with the files in deploy/."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.demo import traffic
from deploy.grafana.verdicts import LOOKS
from tests.services.broker import free_ports
from tests.services.dashboards import interpolate, panel_of, queries_of
from tests.services.prometheus import DEPLOY, Monitoring, Scrape, eventually, get

pytestmark = pytest.mark.xdist_group("broker")

TOPICS = {"predictions": "watched-predictions", "labels": "watched-labels"}


class System(ExitStack):
    """The running service and its monitoring, fed with the Compose file's traffic."""

    def start(self, broker, folder):
        admin = AdminClient({"bootstrap.servers": broker.address})
        for creation in admin.create_topics(
            [NewTopic(name, 2) for name in TOPICS.values()]
        ).values():
            creation.result()
        listen = f"127.0.0.1:{free_ports(1)[0]}"
        settings = {
            "metrics.listen": listen,
            "kafka.bootstrap_servers": broker.address,
            "kafka.group": "watched",
            "kafka.output_prefix": "watched",
            **{f"kafka.{role}_topic": name for role, name in TOPICS.items()},
        }
        command = [
            Path(sys.executable).with_name("stream-cp"),
            "run",
            "-c",
            DEPLOY / "demo/config.toml",
        ]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        self.callback(self.enter_context(subprocess.Popen(command)).kill)
        self.url, self.sent, self._noise = f"http://{listen}", 0, np.random.default_rng(0)
        self._producer = Producer({"bootstrap.servers": broker.address})
        eventually(lambda: get(f"{self.url}/readyz"), seconds=240)
        self.monitoring = self.enter_context(Monitoring(folder, listen))
        eventually(lambda: self.monitoring.query("stream_cp_ready == 1"))

    def play(self, seconds):
        """Send these seconds of the demo at once, and wait until the rules have seen them all."""
        for second in seconds:
            for prediction, label in traffic.events(second, self._noise):
                for role, event in ("predictions", prediction), ("labels", label):
                    self._producer.produce(TOPICS[role], json.dumps(event), event["key"])
                self.sent += 1
        self._producer.flush()
        eventually(lambda: Scrape(self.url).total("labels_total") == self.sent)
        scraped = eventually(
            lambda: self.monitoring.query(f"sum(stream_cp_labels_total) == {self.sent}")
        )
        evaluated = (
            "min(timestamp(job:stream_cp_events:rate10m or key:stream_cp_label_silence:seconds))"
        )
        eventually(lambda: self.monitoring.query(f"{evaluated} > {scraped[0]['value'][0] + 1}"))


def test_a_broken_model_reaches_the_webhook_and_a_healthy_one_does_not(broker, tmp_path):
    with System() as system:
        system.start(broker, tmp_path)
        monitoring, breaks_at = system.monitoring, traffic.BROKEN_SECONDS.start
        system.play(range(breaks_at // 2))
        system.play(range(breaks_at // 2, breaks_at))
        assert monitoring.query("sum(key:stream_cp_labels:increase10m) > 1000")
        assert monitoring.query("ALERTS") == []  # not even one that is pending
        assert monitoring.received == []

        system.play(range(breaks_at, breaks_at + 10))
        labels = eventually(
            lambda: [
                alert["labels"]
                for alert in monitoring.received
                if (alert["labels"]["alertname"], alert["status"]) == ("StreamCpDrift", "firing")
            ]
        )
        assert (labels[0]["key"], labels[0]["severity"]) == (traffic.FRAGILE, "critical")
        assert {alert["labels"]["key"] for alert in monitoring.received} == {traffic.FRAGILE}

        rules = [rule for group in monitoring.api("rules")["groups"] for rule in group["rules"]]
        assert [rule["name"] for rule in rules if rule["health"] != "ok"] == []
        for name in set(
            re.findall(r"(?<![:\w])stream_cp_\w+", " ".join(r["query"] for r in rules))
        ):
            assert monitoring.query(name), f"the rules read {name}, which is not exported"
        # test_dashboards.py has the others.
        for title, query in queries_of("service"):
            values = [float(each["value"][1]) for each in monitoring.query(interpolate(query))]
            assert np.isfinite(values).any(), title
        [verdict] = panel_of("keys", "Verdict")["targets"]
        [found] = monitoring.query(interpolate(verdict["expr"]))
        assert LOOKS[int(found["value"][1])][1] == "red"
