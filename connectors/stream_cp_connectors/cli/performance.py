"""The part of a replay's summary that tells how good the model is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from stream_cp.engine import Name
from stream_cp_connectors.files.summary import Summary
from stream_cp_connectors.terminal.drawing import coverage_text, name_text
from stream_cp_connectors.terminal.tables import Row, figure_listing
from stream_cp_connectors.terminal.text import printable

_ROWS_SHOWN = 10
_TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "bias": "bias",
    "auc": "AUC",
    "average_precision": "avg prec",
    "precision": "precision",
    "recall": "recall",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier": "Brier",
}
_OF_CLASSES = ("precision", "recall")
_ESTIMATED = ("mae", "bias", "accuracy", "auc", "precision", "recall")


def performance_parts(summary: Summary) -> Iterator[RenderableType]:
    """The figures of each version and class; verdicts on versions; and estimates."""
    figures = summary.figures
    overall, versions = figures.overall(), figures.by("model_version")
    if overall["performance"] and not figures.notes():
        named = {each["model_version"]: each["performance"] for each in versions}
        yield _performance(named if len(named) > 1 else {"all labels": overall["performance"]})
    if comparisons := figures.comparisons()[:_ROWS_SHOWN]:
        yield Text("\n".join(printable(each["verdict"]) for each in comparisons))
    if overall["by_class"]:
        yield _classes(overall["by_class"], summary.engine.config.coverage)
    # A fleet of forecasts always has some waiting, and ten rows of it would say nothing.
    waiting = summary.waiting()
    if (summary.sets or len(waiting) <= _ROWS_SHOWN) and (estimates := figures.estimates(waiting)):
        yield _estimates(estimates)


def _performance(named: Mapping[str, Mapping[str, float]]) -> RenderableType:
    shown = [figure for figure in _TITLES if any(figure in each for each in named.values())]
    rows = [(printable(name), *_cells(named[name], shown)) for name in list(named)[:_ROWS_SHOWN]]
    return figure_listing(["Model", *map(_TITLES.__getitem__, shown)], rows, len(named))


def _classes(classes: Mapping[str, Any], target: float) -> RenderableType:
    def trouble(name: str) -> float:
        """The class's excess misses, in standard errors but for a constant."""
        labels, covered = classes[name]["bounded_labels"], classes[name]["bounded_covered"]
        return (covered - target * labels) / max(labels, 1) ** 0.5

    rows: list[Row] = [
        (
            printable(name),
            f"{classes[name]['labels']:,}",
            coverage_text(
                classes[name]["bounded_covered"], classes[name]["bounded_labels"], target
            ),
            *_cells(classes[name]["performance"], _OF_CLASSES),
        )
        for name in sorted(classes, key=trouble)[:_ROWS_SHOWN]
    ]
    header = ["Worst classes", "labels", "coverage", *_OF_CLASSES]
    return figure_listing(header, rows, len(classes))


def _estimates(estimates: Mapping[Name, Any]) -> RenderableType:
    names = sorted(estimates, key=lambda name: -estimates[name]["predictions"])[:_ROWS_SHOWN]
    shown = [figure for figure in _ESTIMATED if any(figure in estimates[name] for name in names)]
    if "recall" in shown:  # of a binary classifier, and more telling
        shown.remove("accuracy")
    rows: list[Row] = [
        (
            name_text(name),
            f"{estimates[name]['predictions']:,}",
            *(_with_bounds(estimates[name].get(figure)) for figure in shown),
        )
        for name in names
    ]
    header = ["Estimated, 90% bounds", "latest", *map(_TITLES.__getitem__, shown)]
    return figure_listing(header, rows, len(estimates))


def _with_bounds(figure: Mapping[str, float] | None) -> Text:
    if not figure:
        return Text("-", "dim")
    reach = max(figure["upper"] - figure["estimate"], figure["estimate"] - figure["lower"])
    return Text.assemble(_number(figure["estimate"]), (f" ±{_number(reach)}", "dim"))


def _cells(figures: Mapping[str, float], names: Sequence[str]) -> list[str]:
    return [_number(figures[name]) if name in figures else "-" for name in names]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:#.3g}"
