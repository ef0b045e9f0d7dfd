"""Writes the dashboards beside this file: `python -m deploy.grafana.generate`."""

import json
from collections.abc import Sequence
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from deploy.grafana import models
from deploy.grafana.panels import (
    SOURCE,
    Column,
    banner,
    figure,
    graph,
    histogram,
    listing,
    log_scale,
)
from deploy.grafana.queries import (
    ALL,
    KEY,
    NAME,
    NAME_LEGEND,
    PART,
    PART_LEGEND,
    POOLS,
    SERVICE,
    TARGET,
    Where,
    coverage,
    having,
    impact,
    incidents,
    increase,
    last_alarm,
    latest,
    mean,
    of_replicas,
    open_subjects,
    quantile,
    rate,
    total,
    unbounded,
)
from deploy.grafana.verdicts import LOOKS, below_target, status, verdict, verdict_of

KEY_LINK = (
    "/d/stream-cp-key?var-key=${__value.raw:percentencode}&${datasource:queryparam}"
    "&${job:queryparam}&${namespace:queryparam}&${window:queryparam}&${__url_time_range}"
)
VERDICT = "From the window. It is green only while events come, get labels and have bounds."
# Grafana prints a missing label's name in a title, and reads a title as HTML. So a title has only
# labels that every alarm has, and users' text goes in tags.
ALARM_TITLE = "{{kind}} alarm: {{direction}}"
ALARM_TAGS = f"{NAME}, pool, segment, level, summary, onset"


def all_keys() -> dashboard.Dashboard:
    """What is broken, since when, and what to look at first."""
    evidence = total("evidence_ratio", by=NAME, how="max")
    short = below_target()
    series = [
        Column("Status", status(), looks=LOOKS),
        Column("Impact", impact(by="key")),
        Column("Coverage", coverage(by="key"), "percentunit"),
        Column("Unbounded", unbounded(by="key"), "percentunit", bad=0.2),
        Column("Labels", increase("labels_total", by="key")),
        Column("Width", mean("width", by="key")),
        Column("Evidence", total("evidence_ratio", by="key", how="max"), bad=1),
        Column("Last alarm", last_alarm(having(ALL, 'key!="*"'), "key"), "dateTimeFromNow"),
    ]
    panels = [
        banner("Verdict", VERDICT, verdict(), LOOKS),
        figure("Open incidents", "A pool's counts once.", f"count({open_subjects()})", bad=1),
        figure("Keys below target", "Beyond chance, in the window.", f"count({short})", bad=1),
        figure("Coverage", "Of bounded intervals, in the window.", coverage(), "percentunit"),
        figure("Target", "The coverage that is promised.", TARGET, "percentunit"),
        figure("Unbounded", "Of the intervals in the window.", unbounded(), "percentunit", bad=0.2),
        figure(
            "Last event",
            "When a prediction or a label was last processed.",
            latest("last_event_timestamp_seconds"),
            "dateTimeFromNow",
        ),
        incident_list("Open incidents", are_open=True),
        incident_list("Ended incidents", are_open=False),
        listing(
            "Series, worst first",
            "A key with all its horizons, groups and versions. Impact is how many more labels it "
            "missed than the promise allows. __other__ sums the keys beyond metrics.max_keys.",
            series,
            worst_first=["Status", "Impact"],
            link=KEY_LINK,
            height=12,
        ),
        graph(
            "Lowest coverage",
            "The five keys that cover least.",
            {NAME_LEGEND: f"bottomk(5, {coverage(by=NAME)})", "target": TARGET},
            "percentunit",
            dashed="target",
        ),
        evidence_graph(f"topk(5, {evidence})", NAME_LEGEND),
        "Forecasts",
        models.by_horizon(ALL, width=24),
        "Classifiers",
        models.by_class(ALL),
        models.set_sizes(ALL),
        models.estimates(KEY_LINK),
        "Versions",
        models.comparison(),
        models.by_version(ALL),
    ]
    return board("keys", "all keys", panels).annotation(alarms("Alarms", having(ALL, 'joined=""')))


def incident_list(title: str, are_open: bool) -> object:
    time = Column(
        "Last alarm", incidents(are_open), "dateTimeFromNow", looks={0: ("not known", "text")}
    )
    about = "The latest alarm of each key, segment and pool. Onset is when the change likely began."
    return listing(title, about, [time], worst_first=[time.title], link=KEY_LINK, height=5)


def one_key() -> dashboard.Dashboard:
    """What went wrong with one key."""
    panels = [
        banner("Verdict", VERDICT, verdict_of(KEY), LOOKS),
        figure("Impact", "Misses beyond those allowed, in the window.", impact(KEY)),
        figure("Last alarm", "Of any kind.", last_alarm(KEY, ""), "dateTimeFromNow"),
        figure("Coverage", "Of bounded intervals, in the window.", coverage(KEY), "percentunit"),
        figure("Target", "The coverage that is promised.", TARGET, "percentunit"),
        figure("Unbounded", "Of its intervals.", unbounded(KEY), "percentunit", bad=0.2),
        figure("Pending", "Predictions that wait for a label.", total("pending_predictions", KEY)),
        graph(
            "Coverage",
            "By version, group and horizon.",
            {f"coverage {PART_LEGEND}": coverage(KEY, PART), "target": TARGET},
            "percentunit",
            dashed="target",
        ),
        evidence_graph(total("evidence_ratio", KEY, PART, "max"), f"evidence {PART_LEGEND}"),
        graph(
            "Misses",
            "Misses on one side only mean that the model is biased.",
            {
                "{{side}}": f"{increase('misses_total', KEY, 'side')}"
                f" / scalar({increase('bounded_labels_total', KEY)})"
            },
            "percentunit",
        ),
        histogram(
            "P-values",
            "Even while nothing changes. A strong bottom row means unusually large errors.",
            increase("p_value_bucket", KEY, "le"),
        ),
        graph(
            "Width and interval score",
            "Means, in the label's unit. A set's width is its number of classes.",
            {
                f"width {PART_LEGEND}": mean("width", KEY, PART),
                f"score {PART_LEGEND}": mean("interval_score", KEY, PART),
            },
        ),
        graph(
            "Controller",
            "Its answer to misses: the coverage it asks for, or what it adds to the width.",
            {
                f"level {PART_LEGEND}": total("controller_level_ratio", KEY, PART, "max"),
                f"widening {PART_LEGEND}": total("controller_widening_ratio", KEY, PART, "max"),
            },
            "percentunit",
        ),
        graph(
            "Traffic",
            "Events a second.",
            {
                "predictions": rate("predictions_total", KEY),
                "labels": rate("labels_total", KEY),
                "unbounded intervals": rate("unbounded_total", KEY),
            },
        ),
        graph(
            "Label delay",
            "Mean event time from a prediction to its label.",
            {"delay": mean("label_delay_seconds", KEY)},
            "s",
        ),
        "Forecasts",
        models.by_horizon(KEY, width=12),
        models.latest_fan(),
        "Classifiers",
        models.by_class(KEY),
        models.set_sizes(KEY),
        models.estimate_graph(),
        "Versions",
        models.by_version(KEY),
    ]
    return (
        board("key", "one key", panels)
        .with_variable(choice("key", "predictions_total", SERVICE))
        .with_variable(choice("figure", "estimated_performance", SERVICE))
        .annotation(alarms("Alarms", KEY))
        .annotation(alarms("Alarms of pools", POOLS).icon_color("orange"))
    )


def service() -> dashboard.Dashboard:
    """Whether the service itself is well."""
    lag = "consumer_lag_messages"
    panels = [
        figure("Ready replicas", "Those whose /readyz succeeds.", total("ready")),
        figure("Lag", "Input messages not yet processed.", total(lag)),
        figure("Pending", "Predictions that wait for a label.", total("pending_predictions")),
        figure("Rejected", "Events, in the window.", increase("rejected_total"), bad=1),
        figure("Aborts", "In the window.", increase("aborted_transactions_total"), bad=1),
        figure(
            "Mispartitioned",
            "Whether labels arrive on other partitions than their predictions.",
            total("mispartitioned", how="max"),
            "bool_yes_no",
            bad=1,
        ),
        graph(
            "Throughput",
            "Events a second.",
            {
                "predictions {{instance}}": rate("predictions_total", by="instance"),
                "labels {{instance}}": rate("labels_total", by="instance"),
            },
        ),
        graph(
            "Consumer lag",
            "Messages, by input partition.",
            {"{{topic}} {{partition}}": total(lag, by="topic, partition", how="max")},
        ),
        graph(
            "Commit time",
            "Of one transaction.",
            {
                "median": quantile(0.5, "commit_duration_seconds"),
                "99th percentile": quantile(0.99, "commit_duration_seconds"),
            },
            "s",
            width=8,
        ),
        graph(
            "Restore time",
            "Mean since each replica started.",
            {
                "{{instance}}": f"{total('restore_duration_seconds_sum', by='instance')}"
                f" / {total('restore_duration_seconds_count', by='instance')}"
            },
            "s",
            width=8,
        ),
        graph(
            "Rejected events",
            "Each second, by reason. The rejected topic has the events.",
            {"{{reason}}": rate("rejected_total", by="reason")},
            width=8,
        ),
        graph(
            "Not joined",
            "Each second. These events never count towards coverage.",
            {
                "predictions expired": rate("expired_predictions_total"),
                "predictions sampled out": rate("unsampled_predictions_total"),
                "labels unmatched": rate("unmatched_labels_total"),
            },
            width=8,
        ),
        graph(
            "CPU",
            "Cores in use.",
            {
                "{{instance}}": of_replicas(
                    f"rate(process_cpu_seconds_total{{{SERVICE}}}[$__rate_interval])"
                )
            },
            width=8,
        ),
        graph(
            "Memory",
            "Resident.",
            {"{{instance}}": of_replicas(f"process_resident_memory_bytes{{{SERVICE}}}")},
            "bytes",
            width=8,
        ),
    ]
    for panel in panels[:6]:
        panel.span(4)
    return board("service", "service", panels)


def evidence_graph(query: str, legend: str) -> object:
    about = "The detectors' evidence of a change. At 1 they raise an alarm."
    lines = {legend: query, "threshold": "vector(1)"}
    return log_scale(graph("Evidence of change", about, lines, "sci", dashed="threshold"))


def alarms(name: str, where: Where) -> dashboard.AnnotationQuery:
    times = total("last_alarm_timestamp_seconds", where, f"kind, direction, {ALARM_TAGS}", "max")
    annotation = dashboard.AnnotationQuery().name(name).datasource(SOURCE)
    return annotation.icon_color("red").expr(f"1000 * {times}")


def choice(name: str, metric: str, matchers: str = "") -> dashboard.QueryVariable:
    """A variable for the values of the label `name`."""
    query = f"label_values(stream_cp_{metric}{{{matchers}}}, {name})"
    variable = dashboard.QueryVariable(name).datasource(SOURCE).query(query)
    variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    return variable.sort(model.VariableSort.ALPHABETICAL_ASC)


def board(uid: str, title: str, panels: Sequence) -> dashboard.Dashboard:
    """What all three dashboards share. A text among the panels starts a section."""
    window = dashboard.IntervalVariable("window").values("1m,5m,30m,1h,6h,1d,7d")
    siblings = dashboard.DashboardLink("stream-cp").type(model.DashboardLinkType.DASHBOARDS)
    result = (
        dashboard.Dashboard(f"stream-cp: {title}")
        .uid(f"stream-cp-{uid}")
        .tags(["stream-cp"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings.tags(["stream-cp"]).keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(choice("job", "ready"))
        .with_variable(choice("namespace", "ready", "job=${job:doublequote}"))
        .with_variable(window.current(model.VariableOption(True, "5m", "5m")))
    )
    for number, panel in enumerate(panels, start=1):
        if isinstance(panel, str):
            result.with_row(dashboard.Row(panel).id(number))
        else:
            result.with_panel(panel.id(number))
    return result


def render() -> dict[str, str]:
    """Each dashboard's JSON, by file name."""
    files = {}
    for builder in all_keys(), one_key(), service():
        document = json.loads(JSONEncoder().encode(builder.build()))
        for annotation in document.get("annotations", {}).get("list", []):
            # The Prometheus data source's own options, which the SDK has no builder for.
            annotation.update(
                useValueForTime=True,
                titleFormat=ALARM_TITLE,
                tagKeys=ALARM_TAGS.replace(" ", ""),
                step="15s",
            )
        files[f"{document['uid']}.json"] = json.dumps(document, indent=2, sort_keys=True) + "\n"
    return files


if __name__ == "__main__":
    for name, text in render().items():
        Path(__file__).with_name(name).write_text(text)
