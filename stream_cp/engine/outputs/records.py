"""A batch's prediction and outcome records, as Arrow tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES
from stream_cp.engine.assembly.join_rules import default_class
from stream_cp.engine.inputs.lists import Labels
from stream_cp.engine.outputs.origins import Origins
from stream_cp.engine.outputs.set_tables import class_column
from stream_cp.engine.outputs.tables import GIVES, HAS_POINT, band_columns, masked, name_columns

if TYPE_CHECKING:
    from stream_cp.engine.outputs.results import Results

_TIMES = ("timestamp", "target_time")


def predictions_table(results: "Results") -> pa.Table:
    """The prediction records, after a column `row`. A null is a field to leave out."""
    rows = np.flatnonzero(results.predicted)
    return _table(results, rows, results.inputs["slots"][rows], issued_columns(results))


def issued_columns(results: "Results") -> dict[str, Any]:
    """Those records without their rows, ids, names and times, as numpy or Arrow arrays."""
    rows = np.flatnonzero(results.predicted)
    bands = of_predicted(results, results.bands)
    columns = _shown_columns(results, results.inputs["predictions"][rows], bands, judged=False)
    columns |= results.issued_sets.columns(rows, results.assembly.config.coverages[1:])
    for name, addon in results.assembly.optional_parts.items():
        columns |= addon.announced_columns(of_predicted(results, results.announced(name)))
    if "calibrated" in results.assembly.addons:
        columns |= results.issued_sets.calibrated_columns(
            rows, results.announced("calibrated")[rows]
        )
    return columns


def outcomes_table(results: "Results") -> pa.Table:
    """The outcome records, in the same form as the predictions, with the revisions among them."""
    columns = {"p_value": results.settled["p_value"]}
    for name, addon in results.assembly.addons.items():
        columns |= addon.judged_columns(results.judged(name))
    table = _judged_table(results, results.outputs["outcomes"], results.outcome_origins, columns)
    if not len(revisions := results.outputs["revisions"]):
        return table
    revised = results.outputs["origins"]["revised"]
    flags = {"revision": np.ones(len(revisions), bool)}
    tables = [table, _judged_table(results, revisions, results.revision_origins, flags)]
    order = np.where(revised, len(table) + revised.cumsum(), (~revised).cumsum()) - 1
    return pa.concat_tables(tables, promote_options="permissive").take(order)


def label_classes(results: "Results") -> Any:
    """Each outcome's class, as an Arrow array."""
    return _judged_table(results, results.outputs["outcomes"], results.outcome_origins, {})["class"]


def id_column(results: "Results", rows: NDArray[Any]) -> Any:
    """The ids of some events, as text. An event with none is named by its position."""
    ids = None if results.ids is None else results.ids.take(rows).cast(pa.large_string())
    if ids is not None and not ids.null_count:
        return ids
    positions = pa.array(rows + np.int64(results.first_position)).cast(pa.large_string())
    return positions if ids is None else ids.fill_null(positions)


def _table(
    results: "Results",
    rows: NDArray[Any],
    slots: NDArray[Any],
    columns: dict[str, Any],
    origins: Origins | None = None,
) -> pa.Table:
    if origins and len(origins.rows):
        ids, times = origins.ids(), {name: origins.rows[name] for name in _TIMES}
    else:
        given = {name: results.inputs.get(f"{name}s", ()) for name in _TIMES}
        ids = id_column(results, rows)
        times = {name: column[rows] for name, column in given.items() if len(column)}
    head = {"row": rows, "id": ids, **name_columns(results.names, slots)}
    for name, column in times.items():
        if not (absent := np.isnan(column)).all():
            head[name] = pa.array(column, mask=absent)
    return pa.table(head | columns)


def _judged_table(
    results: "Results", judged: NDArray[np.void], origins: Origins, further: dict[str, Any]
) -> pa.Table:
    settled, bands = judged["engine"], judged["bands"]
    of_classes = GIVES[bands["form"][:, 0]] == CLASSES
    columns = _shown_columns(results, settled["prediction"], bands, judged=True)
    if (unjudged := origins.rows["unjudged"]).any():
        kept = pa.array(np.arange(len(judged)), mask=unjudged)
        columns = {name: pa.array(each).take(kept) for name, each in columns.items()}
        of_classes |= unjudged & np.isnan(settled["label"])
    columns["label"] = masked(settled["label"], of_classes)
    if "p_value" in further:
        columns["p_value"] = further["p_value"]
    if results.labels and of_classes.any():
        columns["class"] = _class_column(results, results.labels, settled, origins, of_classes)
    return _table(results, settled["row"], settled["slot"], columns | further, origins)


def _class_column(
    results: "Results",
    labels: Labels,
    settled: NDArray[np.void],
    origins: Origins,
    wanted: NDArray[np.bool_],
) -> Any:
    if not len(origins.rows):
        return class_column(labels, settled["row"], wanted)
    in_row = class_column(labels, settled["row"], wanted & origins.rows["label_in_row"])
    codes = np.where(wanted, settled["label"], np.nan)
    return origins.classes(codes, in_row, default_class(results.assembly.config))


def _shown_columns(
    results: "Results", centres: NDArray[Any], bands: NDArray[np.void], *, judged: bool
) -> dict[str, Any]:
    columns = {"prediction": masked(centres, ~HAS_POINT[bands["form"][:, 0]])}
    return columns | band_columns(bands, results.assembly.config.coverages, judged=judged)


def of_predicted(results: "Results", table: NDArray[np.void]) -> NDArray[np.void]:
    """Of a table with a row for each event, the rows of those that got an interval."""
    return table if results.predicted.all() else table.compress(results.predicted, axis=0)
