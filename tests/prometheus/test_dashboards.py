"""The dashboards' queries, on a real Prometheus that scrapes several deployments of one job."""

import json
import re
import subprocess
from contextlib import ExitStack
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
import pytest
from prometheus_client import start_http_server

from deploy.grafana.generate import ALARM_TITLE, KEY_LINK
from deploy.grafana.verdicts import LOOKS, STALLED
from stream_cp_connectors.triage.series import Ranking, Status
from tests.services.dashboards import BOARDS, interpolate, panel_of, queries_of
from tests.services.prometheus import Monitoring, Served, eventually, need
from tests.triage.test_triage import overlapping_walks

pytestmark = pytest.mark.xdist_group("dashboards")

ODD_KEYS = ['a`b"c\\', "a b", "a%20b", "it's <b>é</b> $job", "x&y=z|.*"]
HORIZONS = ["12h", "2d", "10d"]
WINDOW = {"calibrator": {"method": "window"}}
rng = np.random.default_rng(0)


def points(keys, rounds, scales=1.0, **names):
    errors = (rng.normal(size=(rounds, len(keys))) * scales).ravel()
    columns = {"key": keys * rounds, "prediction": np.full(len(errors), 10.0), "label": 10 + errors}
    return columns | {field: [name] * len(errors) for field, name in names.items()}


def healthy(served, size):
    for place, key in enumerate(ODD_KEYS, start=1):
        for step, horizon in enumerate(HORIZONS, start=1):
            served.process(points([key], size * place, step, horizon=horizon, model_version="a"))


def broken(served, size):
    served.process(points(["calm", "bad", "worse"], size))
    if size > 100:
        served.process(points(["calm", "bad", "worse"], 60, [1, 30, 30]))
        # Far worse, since Prometheus extrapolates each counter over so few scrapes.
        served.process(points(["worse"], 300, 30 * 1.05 ** np.arange(300)[:, None]))


def outage(served, size):
    keys = [f"shop-{number}" for number in range(60)]
    served.process(points(keys, 50) if size == 100 else points(keys, 4, 8))


def unbounded(served, size):
    served.process(points(["calm"], 50 * size))
    served.process({"key": ["cold"] * size, "prediction": np.full(size, 10.0)})


def unlabelled(served, size):
    served.process(points(["calm", "mute", "silent"] if size == 100 else ["calm"], size))
    for key in ("mute", "silent") if size > 100 else ():
        served.process({"key": [key] * size, "prediction": np.full(size, 10.0)})


def classifier(served, size):
    chance = rng.random(4 * size)
    labels, ids = (rng.random(len(chance)) < chance) * 1, np.arange(len(chance)) + 100 * size
    for version, given in (("sharp", chance), ("blunt", 0.4 + chance / 5)):
        names = {"key": ["spam"] * len(ids), "model_version": [version] * len(ids)}
        served.process(names | {"id": ids, "probability": given})
    served.process({"id": ids[:-50], "label": labels[:-50]})


DEPLOYMENTS = {
    healthy: WINDOW,
    broken: WINDOW,
    outage: {},
    unbounded: WINDOW,
    unlabelled: WINDOW,
    classifier: WINDOW | {"performance": {"chunk": 100}},
}


class Fleet(ExitStack):
    """Each deployment has its own namespace. The healthy one shares its own with a stranger."""

    def start(self, folder):
        self.served = {
            play.__name__: self.enter_context(Served(config, forecasts=play is healthy))
            for play, config in DEPLOYMENTS.items()
        }
        stranger, _ = start_http_server(0, "127.0.0.1")
        self.callback(stranger.shutdown)
        places = [(name, urlsplit(each.url).netloc) for name, each in self.served.items()]
        places.append(("healthy", f"127.0.0.1:{stranger.server_port}"))
        targets = [{"targets": [at], "labels": {"namespace": name}} for name, at in places]
        # A series shows no increase before its first scrape. All must be in the same one, or
        # Prometheus would extrapolate each by another factor.
        self.play(100)
        self.monitoring = self.enter_context(Monitoring(folder, targets))
        self.await_scrapes(len(places))
        self.play(400)
        self.await_scrapes(len(places))

    def play(self, size):
        for play in DEPLOYMENTS:
            served = self.served[play.__name__]
            served.metrics.service.ready = True
            play(served, size)
        self.labels = sum(each.scrape().total("labels_total") for each in self.served.values())

    def await_scrapes(self, targets):
        self.wait_for(f"sum(stream_cp_labels_total) == {self.labels}")
        [[now, _]] = (each["value"] for each in self.monitoring.query("vector(0)"))
        self.wait_for(f"count(timestamp(up) > {now}) == {targets}")

    def wait_for(self, query):
        eventually(lambda: self.monitoring.query(query))

    def ask(self, query, namespace, **variables):
        found = self.monitoring.query(interpolate(query, namespace=namespace, **variables))
        return [(each["metric"], float(each["value"][1])) for each in found]

    def column(self, board, title, namespace, by=None, place=0, **variables):
        """The values of one of a panel's queries, by a label."""
        query = panel_of(board, title)["targets"][place]["expr"]
        found = self.ask(query, namespace, **variables)
        assert len({labels.get(by) for labels, _ in found}) == len(found)
        return {labels.get(by): value for labels, value in found}

    def verdict(self, namespace, board="keys", **variables):
        [code] = self.column(board, "Verdict", namespace, **variables).values()
        return LOOKS[code]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet() as started:
        started.start(tmp_path_factory.mktemp("dashboards"))
        yield started


@pytest.mark.parametrize("board", ["keys", "key"])
def test_every_query_has_something_to_show_somewhere(fleet, board):
    views = [("healthy", "a b"), ("classifier", "spam"), ("broken", "bad"), ("outage", "shop-0")]
    for title, query in queries_of(board):
        found = [value for at, key in views for _, value in fleet.ask(query, at, key=key)]
        assert np.isfinite(found).any() or title in ("Ended incidents", "Label delay"), title


@pytest.mark.parametrize(
    ("namespace", "words", "colour"),
    [
        ("healthy", "on target", "green"),
        ("broken", "below target", "red"),
        ("unbounded", "unbounded", "orange"),
        ("unlabelled", "no labels", "gray"),
        ("gone", "no replica is ready", "red"),
    ],
)
def test_each_namespace_has_its_own_verdict(fleet, namespace, words, colour):
    assert fleet.verdict(namespace) == (words, colour)


def test_one_keys_verdict_is_its_own(fleet):
    assert fleet.verdict("broken", "key", key="calm")[1] != "red"
    assert fleet.verdict("broken", "key", key="bad")[1] == "red"
    assert fleet.verdict("unlabelled", "key", key="mute")[0] == "no labels"


def test_a_stream_that_stands_still_is_not_green(fleet):
    eventually(lambda: fleet.verdict("healthy", window="4s")[0] == "no events in the window")
    statuses = fleet.column("keys", "Series, worst first", "healthy", "key", window="4s")
    assert {LOOKS[code][1] for code in statuses.values()} == {"gray"}


def run_promtool(test, folder):
    (folder / "test.yml").write_text(json.dumps({"tests": [test]}))
    subprocess.run([need("promtool"), "test", "rules", folder / "test.yml"], check=True)


def test_a_stalled_partition_and_an_ended_incident_show_in_minutes_of_history(tmp_path):
    series = {
        "ready{}": "1x10",
        'group_offset{topic="t",partition="0"}': "0+9x10",
        'group_offset{topic="t",partition="1"}': "0+9x4 36x5",
        'group_waiting_messages{topic="t",partition="0"}': "5x10",
        'group_waiting_messages{topic="t",partition="1"}': "5x10",
        'incident_open{key="eu"}': "1x4 0x5",
        'last_alarm_timestamp_seconds{key="eu",level="critical"}': "7x4",  # until a restart
    }

    def check(title, minute, *samples):
        query = interpolate(panel_of("keys", title)["targets"][0]["expr"])
        query = f"({query}) == {STALLED}" if title == "Verdict" else query
        expected = [{"labels": labels, "value": value} for labels, value in samples]
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}

    test = {
        "input_series": [
            {"series": "stream_cp_" + name.replace("{", '{job="stream-cp",'), "values": values}
            for name, values in series.items()
        ],
        "interval": "1m",
        "promql_expr_test": [
            check("Verdict", 4),
            check("Verdict", 10, ("{}", STALLED)),
            check("Ended incidents", 4),
            check("Ended incidents", 10, ('{key="eu", level="critical"}', 7000)),
        ],
    }
    run_promtool(test, tmp_path)


@pytest.mark.parametrize("scales", [[8, 1.5, 1.5, 1.5] + [1] * 12, [8, 1.2, 1.2, 1, 0.8]])
def test_overlapping_horizons_get_the_statuses_of_the_page(tmp_path, scales):
    names, counts = overlapping_walks(scales)
    ranking = Ranking(names, counts, [], 0.9)
    assert set(ranking.status) == {Status.BELOW_TARGET, Status.MAYBE_LOW, Status.ON_TARGET}
    in_window = counts._asdict() | {"predictions": counts.labels}
    series = {
        f'{metric}_total{{key="{name.key}",horizon="{name.horizon}",': f"0+{count / 2}x4"
        for metric, column in in_window.items()
        for name, count in zip(names, column, strict=True)
    }
    series["coverage_target_ratio{"] = "0.9x4"
    query = panel_of("keys", "Series, worst first")["targets"][0]["expr"]
    expected = [
        {"labels": f'{{key="{key}"}}', "value": int(status)}
        for key, status in zip(ranking.keys, ranking.status, strict=True)
    ]
    test = {
        "input_series": [
            {"series": f'stream_cp_{name}job="stream-cp"}}', "values": values}
            for name, values in series.items()
        ],
        "interval": "1m",
        "promql_expr_test": [
            {"expr": interpolate(query, window="2m"), "eval_time": "4m", "exp_samples": expected}
        ],
    }
    run_promtool(test, tmp_path)


def test_only_a_verdict_or_a_status_can_be_green():
    for board in BOARDS.values():
        green = {each["title"] for each in board["panels"] if '"green"' in json.dumps(each)}
        assert green <= {"Verdict", "Series, worst first"}


def test_series_rank_by_status_and_then_by_impact(fleet):
    status, impact = (
        fleet.column("keys", "Series, worst first", "broken", "key", place) for place in (0, 1)
    )
    assert sorted(status, key=lambda key: (status[key], impact[key])) == ["calm", "bad", "worse"]


def test_an_outage_of_every_key_is_one_open_incident(fleet):
    count, listed = (
        each["targets"][0]["expr"]
        for each in BOARDS["keys"]["panels"]
        if each["title"] == "Open incidents"
    )
    [(incident, _)] = [each for each in fleet.ask(listed, "outage") if "key" not in each[0]]
    assert (incident["scope"], incident["level"]) == ("pool", "critical")
    assert fleet.ask(count, "outage") == [({}, len(fleet.ask(listed, "outage")))]
    assert len(fleet.ask(listed, "outage")) < 10
    assert {labels["key"] for labels, _ in fleet.ask(listed, "broken")} == {"bad", "worse"}
    assert fleet.ask(listed, "healthy") == []


def test_cpu_and_memory_are_the_replicas_alone(fleet):
    assert len(fleet.monitoring.query('process_cpu_seconds_total{namespace="healthy"}')) == 2
    for title in ("CPU", "Memory"):
        [instance] = fleet.column("service", title, "healthy", "instance")
        assert fleet.served["healthy"].url.endswith(instance)


def test_any_key_can_be_opened_and_shows_itself_alone(fleet):
    labels = []
    for key in ODD_KEYS:
        link = interpolate(KEY_LINK, **{"__value.raw": key}, namespace="healthy", window="6h")
        chosen = {name: each[0] for name, each in parse_qs(urlsplit(link).query).items()}
        assert (chosen["var-window"], chosen["var-namespace"]) == ("6h", "healthy")
        assert quote(key, safe="") in link
        counts = fleet.column("key", "By horizon", "healthy", "horizon", 3, key=chosen["var-key"])
        labels.append(counts["2d"])
    assert np.array(labels) / labels[0] == pytest.approx([1, 2, 3, 4, 5], rel=0.05)


def test_widths_and_the_fan_follow_the_horizon(fleet):
    widths = fleet.column("keys", "By horizon", "healthy", "horizon", 1)
    assert [widths[each] for each in HORIZONS] == pytest.approx([3.3, 6.6, 9.9], rel=0.1)
    ahead, lower, centre, upper = (
        fleet.column("key", "Latest forecast", "healthy", "horizon", place, key="a b")
        for place in range(4)
    )
    assert sorted(ahead, key=ahead.get) == HORIZONS
    assert all(lower[each] < centre[each] == 10 < upper[each] for each in HORIZONS)
    assert upper["12h"] < upper["2d"] < upper["10d"]


def test_raw_forecasts_are_exported_only_when_asked_for():
    with Served(WINDOW) as served:
        healthy(served, 20)
        assert served.scrape().samples("latest_forecast") == []


def test_a_classifier_shows_its_classes_sets_and_better_version(fleet):
    covered = fleet.column("keys", "Coverage by class", "classifier", "class")
    assert covered == pytest.approx({"0": 0.9, "1": 0.9}, abs=0.05)
    shares = fleet.column("keys", "Set sizes", "classifier", "size")
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["1"], shares["2"]) > 0.1
    verdicts = fleet.column("keys", "Versions compared", "classifier", "model_version")
    assert verdicts == {"sharp": 1, "blunt": -1}


def test_an_annotations_title_names_only_labels_that_every_alarm_has(fleet):
    [annotation] = BOARDS["keys"]["annotations"]["list"]
    named = set(re.findall(r"{{(\w+)}}", ALARM_TITLE))
    for namespace in ("broken", "outage"):
        alarms = fleet.ask(annotation["expr"], namespace)
        assert alarms
        assert all(named <= labels.keys() for labels, _ in alarms)
