"""The metrics port, and Prometheus and Alertmanager with the project's rules, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings.metrics import MetricsSettings
from tests.services.broker import free_ports

DEPLOY = Path(__file__).parents[2] / "deploy"


def need(program):
    """The path of a program. Without it the test is skipped, but never in CI."""
    path = shutil.which(program)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def get(url):
    with urlopen(url, timeout=30) as response:
        return response.read().decode()


def eventually(condition, seconds=90):
    """The first true result of `condition`. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise AssertionError(f"still false after {seconds} s")


class Scrape:
    """One reading of /metrics."""

    def __init__(self, url):
        self.text = get(f"{url}/metrics")
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name, **labels):
        return [
            sample
            for family in self.families
            for sample in family.samples
            if sample.name == f"stream_cp_{name}" and labels.items() <= sample.labels.items()
        ]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))


class Served(contextlib.ExitStack):
    """An engine and its metrics port, in this process."""

    def __init__(self, config=None, **settings):
        super().__init__()
        self.engine = Engine(parse_config(config or {}))
        self.metrics = Metrics(MetricsSettings("127.0.0.1:0", **settings), self.engine.config)
        self.url = self.enter_context(self.metrics.serve())

    def process(self, columns, refused=None):
        results = self.engine.process(columns, refused)
        self.metrics.record(results)
        return results

    def scrape(self):
        self.metrics.refresh([])  # a change of engines is never put off
        self.metrics.refresh([self.engine])
        return Scrape(self.url)


class Monitoring(contextlib.ExitStack):
    """Scrapes `target`, an address or a list of static configs, each second.

    `received` holds the alerts that reached the webhook.
    """

    def __init__(self, folder, target, receiver=None):
        super().__init__()
        self.folder, self.target = folder, target
        self.received, self.bodies, self._receiver = [], [], receiver
        self.address, self._alertmanager = (f"127.0.0.1:{port}" for port in free_ports(2))

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._start_alertmanager(self._start_webhook())
            self._start_prometheus()
            on_failure.pop_all()
        return self

    def query(self, expr):
        return self.api("query", query=expr)["result"]

    def api(self, path, **arguments):
        return json.loads(get(f"http://{self.address}/api/v1/{path}?{urlencode(arguments)}"))[
            "data"
        ]

    def _start_webhook(self):
        received, bodies = self.received, self.bodies

        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                bodies.append(json.loads(body))
                received.extend(bodies[-1].get("alerts", ()))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok")

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Webhook))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def _start_alertmanager(self, webhook):
        config = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())
        config["route"].update(group_wait="0s", group_interval="1s")
        config["receivers"][-1]["webhook_configs"][0]["url"] = webhook
        config["templates"] = [str(DEPLOY / "prometheus" / name) for name in config["templates"]]
        if self._receiver:
            config["receivers"][-1] = self._receiver(webhook) | {"name": "on-call"}
        arguments = [f"--storage.path={self.folder}/alerts", "--cluster.listen-address="]
        self._start("prometheus-alertmanager", self._alertmanager, config, arguments)

    def _start_prometheus(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [
            self._alertmanager
        ]
        targets = [{"targets": [self.target]}] if isinstance(self.target, str) else self.target
        config["scrape_configs"][0]["static_configs"] = targets
        self._start("prometheus", self.address, config, [f"--storage.tsdb.path={self.folder}/tsdb"])

    def _start(self, program, address, config, arguments):
        file = self.folder / f"{program}.yml"
        file.write_text(yaml.safe_dump(config))
        log = self.enter_context((self.folder / f"{program}.log").open("w"))
        command = [need(program), f"--config.file={file}", f"--web.listen-address={address}"]
        process = self.enter_context(subprocess.Popen([*command, *arguments], stderr=log))
        self.callback(process.kill)
        eventually(lambda: get(f"http://{address}/-/ready"))
