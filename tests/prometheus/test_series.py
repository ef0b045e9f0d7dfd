import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp_connectors.prometheus.keys import KeyMetrics
from stream_cp_connectors.settings.metrics import MetricsSettings

OTHER = "__other__ (overflow)"
HOUR = 3601


class Bench:
    """Key metrics on a clock that the test moves. Each reading checks that no counter fell."""

    def __init__(self, **settings):
        self.now, self.seen, self.random = 0.0, {}, np.random.default_rng(0)
        self.config = parse_config({"calibrator": {"method": "window"}})
        self.engine = Engine(self.config)
        self.metrics = KeyMetrics(MetricsSettings(**settings), self.config, lambda: self.now)

    def send(self, keys, each=1, scale=1.0):
        labels = self.random.normal(0, scale, each * len(keys))
        results = self.engine.process(
            {"key": keys * each, "prediction": 0 * labels, "label": labels}
        )
        self.metrics.record(results)
        self.metrics.refresh([self.engine.keys()])

    def break_models(self, keys):
        self.send(keys, 1000)
        self.send(keys, 300, scale=100)

    def replace_engine(self, after):
        self.now += after
        self.engine = Engine(self.config)
        self.metrics.refresh([])

    def read(self, name="labels_total"):
        values = {}
        for family in text_string_to_metric_families(b"".join(self.metrics.text()).decode()):
            for sample in family.samples:
                series = sample.name, *sample.labels.items()
                assert family.type == "gauge" or sample.value >= self.seen.get(series, 0)
                self.seen[series] = sample.value
                if sample.name == f"stream_cp_{name}":
                    key = sample.labels["key"] + " (overflow)" * ("overflow" in sample.labels)
                    values[key] = values.get(key, 0) + sample.value
        return values


def test_keys_beyond_the_cap_are_summed_apart_from_any_real_key():
    bench = Bench(max_keys=2)
    bench.send(["a", "__other__"], 3)
    assert bench.read() == {"a": 3, "__other__": 3}
    bench.send([f"k{index}" for index in range(500)])
    assert bench.read() == {"a": 3, "__other__": 3, OTHER: 500}


def test_a_hidden_key_gets_a_series_with_its_first_alarm():
    bench = Bench(max_keys=1)
    bench.send(["a", "quiet", "broken"], 1000)
    assert bench.read() == {"a": 1000, OTHER: 2000}
    bench.send(["broken"], 300, scale=100)
    assert bench.read() == {"a": 1000, OTHER: 2000, "broken": 300}
    assert bench.read("alarms_total")["broken"] >= 1
    assert set(bench.read("last_alarm_timestamp_seconds")) == {"broken"}


def test_in_a_mass_outage_the_cap_holds_and_the_rest_alarm_as_one():
    bench = Bench(max_keys=0, max_troubled_keys=2)
    bench.break_models(list("abcde"))
    labels = bench.read()
    assert len(labels) == 3
    assert sum(labels.values()) == 5 * 1300
    assert bench.read("alarms_total")[OTHER] >= 3


def test_a_troubled_key_that_calms_down_makes_way_and_resumes_its_counts_when_it_returns():
    bench = Bench(max_keys=0, max_troubled_keys=1)
    for key, labels in ("a", 300), ("b", 300), ("a", 600):
        bench.replace_engine(after=HOUR)
        bench.break_models([key])
        counts = bench.read()
        assert (set(counts), counts[key]) == ({OTHER, key}, labels)


def test_old_versions_make_way_for_new_ones_and_are_forgotten():
    bench = Bench(max_keys=1)
    for day in range(30):
        bench.send([f"v{day}", "hidden"], 2)
        assert bench.read() == {f"v{day}": 2, OTHER: 2 * (day + 1)}
        bench.replace_engine(after=24 * HOUR)
    assert len(bench.metrics._series.labels) <= 3


def test_a_key_that_is_held_keeps_its_series_however_idle():
    bench = Bench(max_keys=1)
    bench.send(["idle", "busy"])
    bench.now += 100 * HOUR
    bench.send(["busy"])
    assert bench.read() == {"idle": 1, OTHER: 2}


def test_classes_and_estimates_follow_their_key_when_others_are_forgotten():
    bench = Bench(max_keys=1)
    for day in range(4):
        size, chance = 100 + day, 0.6 + day / 10
        outputs = {
            "key": [f"v{day}"] * 200 + ["hidden"],
            "probabilities": [[chance, 1 - chance]] * 201,
        }
        labels = {"label": [1] + [0] * (size - 1) + [None] * (201 - size)}
        bench.metrics.record(bench.engine.process(outputs | labels))
        bench.metrics.refresh([bench.engine.keys()])
        assert bench.read("class_labels_total") == {f"v{day}": size}
        assert f"v{day}" in bench.read("estimated_performance")
        bench.replace_engine(after=25 * HOUR)
