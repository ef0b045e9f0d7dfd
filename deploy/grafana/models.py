"""The panels for forecasts, classifiers and versions: of all keys, or of one."""

from deploy.grafana.panels import Column, fan, graph, listing
from deploy.grafana.queries import (
    ALL,
    KEY,
    NAME,
    PART,
    PART_LEGEND,
    Where,
    coverage,
    having,
    horizon_lengths,
    increase,
    latest_forecast,
    mean,
    ratio,
    total,
    unbounded,
)

_ESTIMATES = {
    "estimated": "estimated_performance",
    "lower": "estimated_performance_lower",
    "upper": "estimated_performance_upper",
    "realised": "realised_performance",
}
_VERDICTS = {1: ("better", "blue"), 0: ("unclear", "gray"), -1: ("worse", "orange")}


def _intervals(where: Where, by: str) -> list[Column]:
    return [
        Column("Coverage", coverage(where, by), "percentunit", bar=True),
        Column("Width", mean("width", where, by), bar=True),
        Column("Unbounded", unbounded(where, by), "percentunit", bad=0.2),
        Column("Labels", increase("labels_total", where, by)),
    ]


def by_horizon(where: Where, width: int):
    where = having(where, 'horizon!=""')
    lengths = horizon_lengths(total("predictions_total", where, "horizon"))
    return listing(
        "By horizon",
        "Coverage and mean width of bounded intervals, in the window.",
        [*_intervals(where, "horizon"), Column("Length", lengths, hidden=True)],
        order="Length",
        empty="No horizons",
        width=width,
    )


def latest_fan():
    parts = [Column(part, latest_forecast(part)) for part in ("lower", "prediction", "upper")]
    return fan(
        "Latest forecast",
        "Of the version and group that forecast last. A horizon such as 2d is in seconds. "
        "An unbounded interval leaves a gap.",
        Column("ahead", horizon_lengths(parts[1].query)),
        parts,
        empty="Needs horizons, and metrics.forecasts = true",
    )


def by_class(where: Where):
    covered = ratio("class_bounded_covered_total", "class_bounded_labels_total", where, "class")
    recall = ratio("class_correct_total", "class_labels_total", where, "class")
    return listing(
        "Coverage by class",
        "How often the set held the label, in the window. The full sets of a warm-up do not count.",
        [
            Column("Coverage", covered, "percentunit", bar=True),
            Column("Recall", recall, "percentunit"),
            Column("Labels", increase("class_labels_total", where, "class")),
        ],
        order="Coverage",
        empty="No classifier",
        width=12,
    )


def set_sizes(where: Where):
    share = f"{increase('sets_total', where, 'size')} / scalar({increase('sets_total', where)} > 0)"
    return listing(
        "Set sizes",
        "The share of the sets in the window with so many classes. 10 stands for 10 or more.",
        [Column("Share", share, "percentunit", bar=True)],
        order="size",
        numbers=["size"],
        empty="No classifier",
        width=12,
    )


def estimates(link: str):
    columns = {
        title: total(metric, ALL, f"{NAME}, figure", "max") for title, metric in _ESTIMATES.items()
    }
    return listing(
        "Estimated against realised",
        "The estimate and its 90% bounds are of the predictions that wait for a label. "
        "The realised figure is of the latest labels.",
        [Column(title.capitalize(), query) for title, query in columns.items()],
        order="figure",
        link=link,
        empty="No predictions wait for a label",
    )


def estimate_graph():
    where = having(KEY, 'figure="$figure"')
    lines = {
        f"{title} {PART_LEGEND}": total(metric, where, PART, "max")
        for title, metric in _ESTIMATES.items()
    }
    about = "The estimate and its 90% bounds need no labels. The realised figure follows them."
    return graph("Estimated against realised: $figure", about, lines, width=24)


def by_version(where: Where):
    where = having(where, 'model_version!=""')
    score = Column("Interval score", mean("interval_score", where, "model_version"))
    return listing(
        "By version",
        "In the window. Versions may have seen different events: the comparison allows for that.",
        [*_intervals(where, "model_version"), score],
        order="model_version",
        empty="No versions",
        height=6,
    )


def comparison():
    def column(title: str, metric: str, **look) -> Column:
        by = "model_version, against, loss, instance"
        return Column(title, total(f"version_{metric}", by=by, how="max"), **look)

    return listing(
        "Versions compared",
        "On the labels that both predicted. Each replica judges by its own keys, since it started. "
        "The bounds are at 95%, and hold however often you look.",
        [
            column("Verdict", "verdict", looks=_VERDICTS),
            column("Loss less the other's", "loss_difference"),
            column("Lower", "loss_difference_lower"),
            column("Upper", "loss_difference_upper"),
            column("Pairs", "pairs_total"),
        ],
        worst_first=["Verdict"],
        empty="No two versions predict the same labels",
        height=6,
    )
