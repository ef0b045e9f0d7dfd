import re
import subprocess
from collections import Counter
from urllib.error import HTTPError

import numpy as np
import pyarrow as pa
import pytest

from stream_cp.config import parse_config
from stream_cp.engine import Engine, Rejection
from stream_cp.errors import ConfigError
from stream_cp.evaluation import Figures
from stream_cp_connectors.prometheus import metrics as metrics_module
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings.metrics import MetricsSettings
from tests.services.prometheus import DEPLOY, Scrape, Served, get, need

AWKWARD_KEYS = ['say "hi"', "back\\slash", 'a"} 1\nstream_cp_up{key="b', "<script>", "größe 📦"]


def noise(keys, size, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    return {
        "key": random.choice(keys, size).tolist(),
        "prediction": np.zeros(size),
        "label": random.normal(0, scale, size),
    }


def test_each_key_has_the_sums_of_its_own_records():
    with Served() as served:
        batches = [served.process(noise(["a", "b"], size, seed=size)) for size in (1, 700, 1299)]
        scrape = served.scrape()
    records = [row for batch in batches for row in batch.outcomes_table().to_pylist()]
    for key in "ab":
        label, lower, upper, covered, p_value = (
            np.array([record[name] for record in records if record["key"] == key])
            for name in ("label", "lower", "upper", "covered", "p_value")
        )
        bounded = np.isfinite(upper - lower)
        scores = upper - lower + 20 * np.abs(label - np.clip(label, lower, upper))
        expected = {
            "predictions_total": len(label),
            "labels_total": len(label),
            "covered_total": covered.sum(),
            "unbounded_total": (~bounded).sum(),
            "bounded_labels_total": bounded.sum(),
            "bounded_covered_total": covered[bounded].sum(),
            "width_count": bounded.sum(),
            "width_sum": (upper - lower)[bounded].sum(),
            "interval_score_sum": scores[bounded].sum(),
            "absolute_error_total": np.abs(label).sum(),
            "squared_error_sum": (label**2).sum(),
            "p_value_sum": p_value.sum(),
        }
        assert {name: scrape.total(name, key=key) for name in expected} == pytest.approx(expected)
        assert scrape.total("misses_total", key=key, side="above") == (label > upper).sum() > 0
        assert scrape.total("misses_total", key=key, side="below") == (label < lower).sum() > 0
        for bucket in scrape.samples("p_value_bucket", key=key):
            assert bucket.value == (p_value <= float(bucket.labels["le"])).sum()
    assert {sample.labels["key"] for sample in scrape.samples("labels_total")} == {"a", "b"}


def test_a_one_sided_interval_is_unbounded_only_while_it_says_nothing():
    with Served({"calibrator": {"method": "window"}, "interval": {"sides": "upper"},
                 "score": {"kind": "signed"}}) as served:  # fmt: skip
        served.process(noise(["a"], 100))
        assert served.scrape().total("unbounded_total") == 9


def test_the_join_is_visible():
    with Served({"join": {"wait": "1000s"}, "calibrator": {"method": "window"}}) as served:
        served.process({"id": ["a", "b", "c"], "prediction": [1.0] * 3, "timestamp": [0.0] * 3})
        served.process({"id": ["a", "z"], "label": [1.0, 1.0], "timestamp": [30.0, 30.0]})
        waiting = served.scrape()
        served.process(noise(["later"], 3000) | {"timestamp": np.arange(3000.0) + 30})
        expired = served.scrape()
    assert waiting.total("pending_predictions") == 2
    assert waiting.total("early_labels") == 1
    assert waiting.total("label_delay_seconds_sum") == 30
    assert expired.total("pending_predictions") == expired.total("early_labels") == 0
    assert expired.total("expired_predictions_total") == 2
    assert expired.total("unmatched_labels_total") == 1


def test_rejects_are_counted_by_reason_and_create_no_key():
    columns = {"key": ["x", "y", None], "prediction": [np.nan, np.inf, None]}
    with Served() as served:
        served.process(columns, {2: Rejection("tombstone", "no value")})
        scrape = served.scrape()
    counts = {each.labels["reason"]: each.value for each in scrape.samples("rejected_total")}
    assert +Counter(counts) == {"not_finite": 2, "tombstone": 1}
    assert scrape.samples("predictions_total") == []


def test_versions_groups_and_horizons_are_labels_and_empty_is_absent():
    columns = noise(["a"], 4) | {"group": ["young", "old", "", None], "horizon": ["1"] * 4}
    with Served() as served:
        served.process(columns | {"model_version": ["v2"] * 4})
        samples = served.scrape().samples("labels_total", model_version="v2", horizon="1")
    counts = [(sample.labels.get("group", ""), sample.value) for sample in samples]
    assert sorted(counts) == [("", 2), ("old", 1), ("young", 1)]


def test_any_text_stays_a_label_value_and_promtool_finds_no_fault():
    with Served() as served:
        served.process(noise(AWKWARD_KEYS, 5000))
        served.process(noise(AWKWARD_KEYS, 2000, scale=50))
        scrape = served.scrape()
    for name in "labels_total", "last_alarm_timestamp_seconds":
        assert {sample.labels["key"] for sample in scrape.samples(name)} == set(AWKWARD_KEYS)
    subprocess.run([need("promtool"), "check", "metrics"], input=scrape.text.encode(), check=True)


def test_a_bias_pages_but_its_repair_does_not():
    with Served() as served:
        for seed, bias in enumerate([0, 3, 0]):
            columns = noise(["a"], 3000, seed)
            served.process(columns | {"label": columns["label"] + bias})
        alarms = served.scrape().samples("last_alarm_timestamp_seconds", kind="drift")
    assert [alarm.labels.get("improved") for alarm in alarms] == [None, "true"]


def test_a_classifier_has_set_sizes_and_misses_on_no_side():
    random = np.random.default_rng(0)
    shares = random.dirichlet([1, 1, 1], 500)
    columns = {
        "probabilities": pa.record_batch(dict(zip("abc", shares.T, strict=True))).to_struct_array(),
        "label": [random.choice(list("abc"), p=row) for row in shares],
    }
    with Served() as served:
        sets = served.process(columns).predictions_table()["set"].to_pylist()
        scrape = served.scrape()
    misses = sum(label not in each for label, each in zip(columns["label"], sets, strict=True))
    assert scrape.total("misses_total") == scrape.total("misses_total", side="other") == misses
    assert (scrape.total("unbounded_total"), scrape.total("width_count")) == (9, 491)
    assert scrape.total("width_sum") == sum(map(len, sets[9:]))
    assert scrape.total("interval_score_count") == 0


def test_a_given_score_has_a_threshold_but_no_width():
    with Served({"calibrator": {"method": "window"}}) as served:
        served.process({"score": np.random.default_rng(0).random(100)})
        scrape = served.scrape()
    assert (scrape.total("unbounded_total"), scrape.total("width_count")) == (9, 0)


def test_a_restored_engine_brings_gauges_but_no_counts_and_takes_them_away():
    old = Engine(parse_config({}))
    old.process(noise(["a"], 50))
    old.process({"key": ["a"], "id": ["late"], "prediction": [0.0]})
    with Served() as served:
        served.engine = Engine.restore(old.snapshot())
        restored = served.scrape()
        served.metrics.refresh([])
        revoked = Scrape(served.url)
    assert [sample.value for sample in restored.samples("labels_total", key="a")] == [0]
    assert restored.total("pending_predictions") == 1
    assert revoked.total("pending_predictions") == revoked.total("keys") == 0


def test_engines_with_different_slots_add_up_by_name():
    with Served() as served:
        second = Engine(served.engine.config)
        for _ in range(2):
            served.process({"key": ["a", "b", "b"], "prediction": [0.0] * 3})
            served.metrics.record(second.process({"key": ["b", "c"], "prediction": [0.0] * 2}))
        served.metrics.refresh([served.engine, second])
        scrape = Scrape(served.url)
    for name in "predictions_total", "pending_predictions":
        assert [scrape.total(name, key=key) for key in "abc"] == [2, 6, 2]


def test_probes(monkeypatch):
    with Served() as served:
        with pytest.raises(HTTPError, match="503"):
            get(f"{served.url}/readyz")
        served.metrics.service.ready = True
        served.metrics.refresh([])
        assert get(f"{served.url}/readyz") + get(f"{served.url}/healthz") == "ready\nok\n"
        monkeypatch.setattr(metrics_module, "STUCK_SECONDS", -1)
        with pytest.raises(HTTPError, match="503"):
            get(f"{served.url}/healthz")


def test_a_port_in_use_is_named():
    with Served() as served:
        taken = MetricsSettings(listen=served.url.removeprefix("http://"))
        second = Metrics(taken, served.engine.config)
        with pytest.raises(ConfigError, match=f"{taken.listen}: Address already"), second.serve():
            pass


@pytest.mark.parametrize("listen", ["9464", "host", "host:port", "host:70000", "http://host:1"])
def test_a_bad_address_is_refused(listen):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        MetricsSettings(listen=listen)


def test_the_docs_list_exactly_the_metrics_that_are_served():
    with Served() as served:
        exported = set(re.findall(r"# TYPE (stream_cp_\w+)", served.scrape().text))
    docs = (DEPLOY.parent / "docs/metrics.md").read_text()
    assert set(re.findall(r"^\| `(stream_cp_\w+)`", docs, re.MULTILINE)) == exported


def test_a_classifier_exports_what_python_callers_get():
    random, ids = np.random.default_rng(0), np.arange(3000)
    chances = random.beta(1, 3, 3000)
    labels = np.where(random.random(3000) < chances, 'fr"aud', "ok")
    settings = {"score": {"positive_class": 'fr"aud'}}
    figures = Figures(parse_config(settings))
    with Served(settings) as served:
        for version, stated in {"new": chances, "old": random.permutation(chances)}.items():
            outputs = [{"ok": 1 - chance, 'fr"aud': chance} for chance in stated]
            events = {"id": ids, "model_version": version, "probabilities": outputs}
            figures.record(served.process(events))
        figures.record(served.process({"id": ids[:2500], "label": labels[:2500]}))
        scrape = served.scrape()
    entry, own = figures.by_key()[0], {"model_version": "new"}
    fraud = own | {"class": 'fr"aud'}
    exported = {
        "auc": scrape.total("ranking_ratio", figure="auc", **own),
        "brier": scrape.total("brier_sum", **own) / scrape.total("brier_count", **own),
        "recall": scrape.total("class_correct_total", **fraud)
        / scrape.total("class_labels_total", **fraud),
    }
    assert exported == pytest.approx({name: entry["performance"][name] for name in exported})
    lower = scrape.total("estimated_performance_lower", figure="auc", **own)
    assert lower == pytest.approx(entry["estimates"]["auc"]["lower"])
    assert scrape.total("version_verdict", against="old", **own) == 1
    assert scrape.total("version_loss_difference_upper", against="old", **own) < 0
    assert scrape.total("version_loss_difference_lower", against="new") > 0
