"""From an engine's alarm, through Prometheus and Alertmanager, to what Slack and PagerDuty get."""

import numpy as np
import yaml

from tests.services.prometheus import DEPLOY, Monitoring, Served, eventually

KEY = "<!channel> & JFK"


def receiver(webhook):
    slack, pagerduty = yaml.safe_load((DEPLOY / "prometheus/receivers.yml").read_text())[
        "receivers"
    ]
    del (
        slack["slack_configs"][0]["api_url_file"],
        pagerduty["pagerduty_configs"][0]["routing_key_file"],
    )
    slack["slack_configs"][0]["api_url"] = webhook
    pagerduty["pagerduty_configs"][0] |= {"url": webhook, "routing_key": "none"}
    return slack | pagerduty


def test_a_page_says_what_broke_since_when_and_how_badly(tmp_path):
    errors = np.random.default_rng(0).normal(size=3020) * np.repeat([1, 50], [3000, 20])
    columns = {"key": [KEY] * 3020, "prediction": 0 * errors, "label": errors}
    with Served() as served:
        served.process(columns | {"timestamp": 1_700_000_000 + np.arange(3020.0)})
        target = {"targets": [served.url.removeprefix("http://")], "labels": {"namespace": "air"}}
        with Monitoring(tmp_path, [target], receiver) as monitoring:
            slack = eventually(
                lambda: [body for body in monitoring.bodies if "attachments" in body]
            )
            paged = eventually(lambda: [body for body in monitoring.bodies if "payload" in body])

    text, payload = slack[0]["attachments"][0]["text"], paged[0]["payload"]
    assert text.startswith("critical: &lt;!channel&gt; &amp; JFK: Errors grew at event 300")
    assert "mean error 0." in text
    assert "Since 2023-11-14 23:03:2" in text
    assert payload["summary"].startswith(f"{KEY}: Errors grew")
    assert payload["severity"] == "critical"
    link = (
        "http://127.0.0.1:3000/d/stream-cp-key?var-key=%3C%21channel%3E+%26+JFK&var-job=stream-cp"
        "&var-namespace=air"
    )
    assert paged[0]["links"][0]["href"] == link
    assert f"<{link}|Dashboard>" in text
