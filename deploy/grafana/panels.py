"""The few kinds of panel that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    heatmap,
    prometheus,
    stat,
    table,
    trend,
)
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")

Looks = Mapping[int, tuple[str, str]]
"""The words and the colour that stand for each value."""


@dataclass(frozen=True)
class Column:
    """A table's column. Its cells turn red from `bad` upwards, or are bars, or have `looks`."""

    title: str
    query: str
    unit: str = "short"
    bad: float | None = None
    bar: bool = False
    looks: Looks = field(default_factory=dict)
    hidden: bool = False


def figure(
    title: str, about: str, query: str, unit: str = "short", bad: float | None = None
) -> stat.Panel:
    """One large number, which turns red from `bad` upwards. It is never green: a verdict is."""
    panel = stat.Panel().with_target(_query(query).instant())
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    panel.graph_mode(style.BigValueGraphMode.NONE).thresholds(_red_from(bad)).no_value("none")
    return _framed(panel, title, about, width=3, height=4).unit(unit)


def banner(title: str, about: str, query: str, looks: Looks) -> stat.Panel:
    """A few words on a coloured ground."""
    panel = figure(title, about, query).mappings(_mappings(looks)).no_value("no data")
    return panel.color_mode(style.BigValueColorMode.BACKGROUND).thresholds(_plain("gray")).span(6)


def graph(
    title: str,
    about: str,
    lines: Mapping[str, str],
    unit: str = "short",
    width: int = 12,
    dashed: str | None = None,
) -> series.Panel:
    """Lines over time, given as legend -> query. The one called `dashed` is a reference line."""
    panel = series.Panel().line_width(2).fill_opacity(0)
    for index, (legend, query) in enumerate(lines.items()):
        panel.with_target(_query(query, index).range().legend_format(legend))
    legend_below = common.VizLegendOptions().placement(style.LegendPlacement.BOTTOM)
    panel.legend(legend_below.show_legend(True).display_mode(style.LegendDisplayMode.LIST))
    panel.tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
    if dashed:
        look = {
            "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
            "color": {"mode": "fixed", "fixedColor": "text"},
        }
        panel.override_by_name(dashed, _properties(look))
    return _framed(panel, title, about, width).unit(unit)


def log_scale(panel: series.Panel) -> series.Panel:
    """The same graph on a logarithmic axis."""
    scale = common.ScaleDistributionConfig().type(style.ScaleDistribution.LOG).log(10)
    return panel.scale_distribution(scale)


def histogram(title: str, about: str, query: str) -> heatmap.Panel:
    """A Prometheus histogram over time."""
    target = _query(query).range().format(PromQueryFormat.HEATMAP).legend_format("{{le}}")
    colours = heatmap.HeatmapColorOptions().scheme("Blues").exponent(0.5).steps(64).min(0)
    panel = heatmap.Panel().with_target(target).color(colours).show_tooltip()
    return _framed(panel, title, about, width=12)


def listing(
    title: str,
    about: str,
    columns: Sequence[Column],
    *,
    worst_first: Sequence[str] = (),
    order: str | None = None,
    numbers: Sequence[str] = (),
    link: str | None = None,
    empty: str = "None",
    width: int = 24,
    height: int = 9,
) -> table.Panel:
    """A row for each label set.

    It is sorted down by the columns `worst_first`, or up by the column or label `order`. The labels
    in `numbers` are sorted as such. Cells of `key` lead to `link`.
    """
    panel = _joined(table.Panel(), columns, order, numbers).no_value(empty)
    for column in columns:
        look: dict[str, object] = {"unit": column.unit, "noValue": "-"}
        if column.bad is not None:
            look["thresholds"] = _red_from(column.bad).build()
        if column.looks:
            look["mappings"] = _mappings(column.looks)
        if column.bad is not None or column.looks:
            look["custom.cellOptions"] = {"type": "color-text"}
        if column.bar:
            look |= {"min": 0, "fieldMinMax": True, "thresholds": _plain("blue").build()}
            look |= {"max": 1} if column.unit == "percentunit" else {}
            look["custom.cellOptions"] = {"type": "gauge", "mode": "basic"}
        panel.override_by_name(column.title, _properties(look))
    panel.override_by_field_type("string", _properties({"noValue": " "}))
    if link:
        panel.override_by_name("key", _properties({"links": [{"title": "Open", "url": link}]}))
    panel.sort_by([common.TableSortByFieldState().display_name(n).desc(True) for n in worst_first])
    return _framed(panel.thresholds(_red_from(None)), title, about, width, height)


def fan(title: str, about: str, ahead: Column, lines: Sequence[Column], empty: str) -> trend.Panel:
    """Lines along `ahead`, with the band from the last down to the first filled."""
    panel = _joined(trend.Panel(), [ahead, *lines], ahead.title).x_field(ahead.title)
    panel.color_scheme(
        dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue")
    )
    band = {"custom.fillBelowTo": lines[0].title, "custom.fillOpacity": 25, "custom.lineWidth": 0}
    panel.override_by_name(lines[-1].title, _properties(band))
    panel.override_by_name(lines[0].title, _properties({"custom.lineWidth": 0}))
    return _framed(panel.line_width(2).no_value(empty), title, about, width=12, height=9)


def _joined(panel, columns: Sequence[Column], order: str | None, numbers: Sequence[str] = ()):
    """Gives the panel one table, in which each query's values are a column."""
    fields = {}
    for index, column in enumerate(columns):
        panel.with_target(_query(column.query, index).instant().format(PromQueryFormat.TABLE))
        fields[column.title] = f"Value #{_ref(index)}" if len(columns) > 1 else "Value"
    hidden = ["Time", *(fields[column.title] for column in columns if column.hidden)]
    conversions = [{"targetField": name, "destinationType": "number"} for name in numbers]
    steps = {
        "merge": {},
        "convertFieldType": {"conversions": conversions} if numbers else None,
        "sortBy": {"sort": [{"field": fields.get(order, order)}]} if order else None,
        "organize": {
            "excludeByName": dict.fromkeys(hidden, True),
            "renameByName": {name: title for title, name in fields.items()},
        },
    }
    for name, options in steps.items():
        if options is not None:
            panel.with_transformation(model.DataTransformerConfig(id_val=name, options=options))
    return panel


def _ref(index: int) -> str:
    return chr(ord("A") + index)


def _query(expr: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).ref_id(_ref(index))


def _framed(panel, title: str, about: str, width: int, height: int = 8):
    return panel.title(title).description(about).datasource(SOURCE).span(width).height(height)


def _plain(colour: str, *steps: model.Threshold) -> dashboard.ThresholdsConfig:
    absolute = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return absolute.steps([model.Threshold(color=colour), *steps])


def _red_from(bad: float | None) -> dashboard.ThresholdsConfig:
    return _plain("text") if bad is None else _plain("text", model.Threshold(bad, "red"))


def _mappings(looks: Looks) -> list[model.ValueMap]:
    results = {f"{value:d}": model.ValueMappingResult(*look) for value, look in looks.items()}
    return [model.ValueMap(results)]


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]
