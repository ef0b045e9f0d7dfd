"""The dashboards' queries, with their variables filled in as Grafana documents it."""

import json
import re
from urllib.parse import quote

from tests.services.prometheus import DEPLOY

BOARDS = {
    name: json.loads((DEPLOY / f"grafana/stream-cp-{name}.json").read_text())
    for name in ("keys", "key", "service")
}
DEFAULTS = {
    "datasource": "prometheus",
    "job": "stream-cp",
    "namespace": "",
    "window": "1h",
    "figure": "accuracy",
    "__range": "1h",
    "__rate_interval": "1h",
    "__url_time_range": "from=now-1h&to=now",
}


def interpolate(text, **variables):
    variables = DEFAULTS | variables

    def value(found):
        name, form = found[1] or found[2], found[3]
        raw = variables[name]
        return {
            None: raw,
            "doublequote": '"' + raw.replace('"', '\\"') + '"',
            "percentencode": quote(raw, safe=""),
            "queryparam": f"var-{name}={quote(raw, safe='')}",
        }[form]

    return re.sub(r"\$(\w+)|\$\{([\w.]+)(?::(\w+))?\}", value, text)


def panel_of(board, title):
    return next(each for each in BOARDS[board]["panels"] if each["title"] == title)


def queries_of(board):
    """Those of its panels, annotations and variables, each with a title."""
    for panel in BOARDS[board]["panels"]:
        yield from ((panel["title"], target["expr"]) for target in panel.get("targets", ()))
    for annotation in BOARDS[board].get("annotations", {}).get("list", ()):
        yield annotation["name"], annotation["expr"]
    for variable in BOARDS[board]["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield variable["name"], f"count by ({found[2]}) ({found[1]})"
