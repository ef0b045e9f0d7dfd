"""The metrics of a model's performance: its classes, its estimates, and its versions compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.evaluation.classes import ClassTotals
from stream_cp.evaluation.performance import Estimates
from stream_cp_connectors.prometheus.exposition import Family, Sample, expose, label_text

MOST_CLASSES = 32  # of one key, that get series
USUAL_SIZES = 3

Pieces = list[bytes | memoryview]


def class_metrics(totals: ClassTotals, groups: NDArray[np.int64], labels: Sequence[str]) -> Pieces:
    """`groups` has, for each row of `totals`, the position of its `labels` or -1."""
    classes, names, by_class, by_group = totals.figures(groups, len(labels))

    def total(field: str) -> NDArray[Any]:
        sums = np.bincount(classes["owner"], classes[field], len(labels))
        return np.where(np.isnan(by_group["accuracy"]), np.nan, sums)

    def summary(name: str, help: str) -> Family:
        samples = [Sample(total(name), "_sum"), Sample(total("labels"), "_count")]
        return Family(name, "summary", help, samples)

    ranking = [
        Sample(by_group[name], "", {"figure": name}) for name in ("auc", "average_precision")
    ]
    each_key = [
        summary("log_loss", "Log loss of the labels."),
        summary("brier", "Brier score of the labels."),
        Family("correct_total", "counter", "Right decisions.", [Sample(total("correct"))]),
        Family("ranking_ratio", "gauge", "Since the series began.", ranking),
    ]
    owners = classes["owner"]
    shown = np.flatnonzero(np.arange(len(owners)) - owners.searchsorted(owners) < MOST_CLASSES)
    own_labels = [f"{labels[owners[at]]},{label_text({'class': names[at]})}" for at in shown]
    counters = {
        "labels": "Labels of this class.",
        "covered": "Those whose set held it.",
        "bounded_labels": "Those whose set was calibrated.",
        "bounded_covered": "Those of them whose set held it.",
        "correct": "Those that were decided as it.",
        "decisions": "Labels of any class that were decided as this one.",
    }
    each_class = [
        Family(f"class_{field}_total", "counter", help, [Sample(classes[field][shown])])
        for field, help in counters.items()
    ]
    figures = [
        Sample(by_class[name][shown], "", {"figure": name})
        for name in ("auc", "average_precision", "log_loss", "brier")
    ]
    each_class.append(Family("class_performance", "gauge", "Against all other classes.", figures))
    return expose(each_key, labels) + expose(each_class, own_labels)


def size_metrics(counts: NDArray[np.int64], labels: Sequence[str]) -> Pieces:
    """`counts` is by label set and by size. Sizes past a key's largest are left out."""
    is_shown = counts[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    is_shown[:, :USUAL_SIZES] = is_shown[:, :1]  # from 0, so that their first increase shows
    sizes = np.where(is_shown, counts, np.nan).T
    samples = [Sample(values, "", {"size": str(size)}) for size, values in enumerate(sizes)]
    return expose([Family("sets_total", "counter", "Sets of classes issued.", samples)], labels)


def estimate_metrics(
    found: Sequence[Estimates], groups: NDArray[np.int64], labels: Sequence[str]
) -> Pieces:
    """`groups` is as for `class_metrics`."""
    helps = {
        "estimate": ("estimated_performance", "Of the latest predictions, before their labels."),
        "lower": ("estimated_performance_lower", "Its lower 90% bound."),
        "upper": ("estimated_performance_upper", "Its upper 90% bound."),
        "last_realised": ("realised_performance", "Of the latest full chunk of labels."),
    }
    parts = [(rows, *each) for rows, _, figures in found for each in figures.items()]
    label_sets = [
        f'{labels[at]},figure="{figure}"' for rows, figure, _ in parts for at in groups[rows]
    ]
    families = [
        Family(name, "gauge", help, [Sample(np.concatenate([[], *(p[2][field] for p in parts)]))])
        for field, (name, help) in helps.items()
    ]
    return expose(families, label_sets)


def version_metrics(comparisons: Sequence[Mapping[str, Any]]) -> Pieces:
    """Each comparison appears twice, once from either side."""
    label_sets, rows = [], []
    for each in comparisons:
        bounds = np.array([each["lower"], each["upper"]], float)
        for sign, (other, own) in ((1, each["versions"]), (-1, each["versions"][::-1])):
            names = {"model_version": own, "against": other, "loss": each["loss"]}
            label_sets.append(label_text(names))
            verdict = (each["better"] == own) - (each["better"] == other)
            rows.append((each["pairs"], sign * each["difference"], *sign * bounds[::sign], verdict))
    columns = np.reshape(rows, (-1, 5)).T
    kinds = [
        ("version_pairs_total", "counter", "Labels that both versions predicted."),
        ("version_loss_difference", "gauge", "This version's mean loss, less the other's."),
        ("version_loss_difference_lower", "gauge", "Its lower 95% bound, valid at any time."),
        ("version_loss_difference_upper", "gauge", "Its upper bound."),
        ("version_verdict", "gauge", "1 if this version is better, -1 if worse, 0 if unclear."),
    ]
    families = [
        Family(*kind, [Sample(values)]) for kind, values in zip(kinds, columns, strict=True)
    ]
    return expose(families, label_sets)
