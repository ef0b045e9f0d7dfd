"""Making the `Interval` and the `Outcome` of an event that raised no alarm and revised nothing.

They equal those of `stream_cp.answers`, which works from any `Results`.
"""

from typing import Any

import numpy as np

from stream_cp.config.score import CLASSES, UNION
from stream_cp.distributions import binning, streaming
from stream_cp.engine.core.batch import HAS_ID, HAS_PREDICTION, ORIGIN, OUTCOME
from stream_cp.engine.core.hook_arguments import band_at, form_at
from stream_cp.engine.core.layout import ADDON
from stream_cp.engine.core.steps import OUTCOME_SIZE
from stream_cp.engine.single.layout import LISTS
from stream_cp.guarantees import discoveries
from stream_cp.native import objects
from stream_cp.native.jit import kernel
from stream_cp.native.objects import construct, object_at, to_python
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import address_of, record_at
from stream_cp.native.records import Record
from stream_cp.native.tables import row, row_address
from stream_cp.scores.forecast import PIECE

_issued_words = kernel(streaming.issued_words)


@kernel
def _addon(core: Record, index: int) -> Record:
    return row(core.wiring.addons, index, ADDON)


@kernel
def _number_or_none(number: float) -> Any:
    return to_python(None) if np.isnan(number) else to_python(number)


@outlined_kernel
def outcome_of(entry: Record, core: Record, batch: Record, id: Any, names: Any) -> Any:
    """The first outcome, which holds the others. `names` are by slot."""
    if batch.outcomes.size == 1:
        return _outcome(entry, core, batch, 0, id, names, objects.new_tuple(0))
    collects = objects.pause_collector()
    others = objects.new_tuple(batch.outcomes.size - 1)
    for index in range(1, batch.outcomes.size):
        other = _outcome(entry, core, batch, index, id, names, objects.new_tuple(0))
        objects.set_tuple_item(others, index - 1, other)
    first = _outcome(entry, core, batch, 0, id, names, others)
    objects.resume_collector(collects)
    return first


@outlined_kernel
def _outcome(
    entry: Record, core: Record, batch: Record, index: int, id: Any, names: Any, others: Any
) -> Any:
    outcome, pit, crps, is_outlier = row(batch.outcomes, index, OUTCOME), np.nan, np.nan, False
    if entry.distribution >= 0:
        judged = record_at(
            address_of(outcome) + _addon(core, entry.distribution).judged, streaming.JUDGED
        )
        if judged.known:
            pit, crps = judged.pit, judged.crps
    if entry.outliers >= 0:
        is_outlier = record_at(
            address_of(outcome) + _addon(core, entry.outliers).judged, discoveries.JUDGED
        ).outlier
    target_time = row(batch.origins, index, ORIGIN).target_time if batch.origins.size else np.nan
    band = band_at(address_of(outcome) + OUTCOME_SIZE, 0)
    key = objects.tuple_item(objects.list_item(names, outcome.slot), 0)
    named = _id_of(entry, batch, index, id), key
    shown = outcome.p_value, band.lower, band.upper, band.empty, band.covered
    if batch.outcomes.size == 1 and not (core.wiring.addons.size or batch.origins.size):
        objects.release(others)
        return construct(entry.objects.outcome, (*named, *shown))  # the defaults cost less
    added = None, _number_or_none(pit), _number_or_none(crps), is_outlier, others, False
    return construct(entry.objects.outcome, (*named, *shown, *added, _number_or_none(target_time)))


@kernel
def _id_of(entry: Record, batch: Record, index: int, id: Any) -> Any:
    """The event's own id; or for a label with only a target time, its prediction's."""
    if entry.row.flags & (HAS_ID | HAS_PREDICTION):
        return to_python(id)
    origin = row(batch.origins, index, ORIGIN)
    if origin.id_text.length:
        return objects.from_utf8(batch.texts.address + origin.id_text.start, origin.id_text.length)
    return to_python(origin.id)


@kernel
def interval_of(entry: Record, core: Record, batch: Record, id: Any, names: Any) -> Any:
    collects, gives = objects.pause_collector(), form_at(core, entry.source.form).gives
    levels = objects.new_dict() if entry.levels > 1 else to_python(None)
    for level in range(1, entry.levels):
        coverage = objects.tuple_item(object_at(entry.objects.coverages), level)
        nothing = to_python(None), to_python(None), to_python(None), to_python(None)
        objects.set_item(levels, coverage, _at_level(entry, batch, id, level, gives, nothing))
    is_distributed, is_binned = entry.distribution >= 0, entry.calibrated >= 0
    added = (
        levels,
        outcome_of(entry, core, batch, id, names) if batch.outcomes.size else to_python(None),
        _distribution(entry, core, batch) if is_distributed and gives <= UNION else to_python(None),
        _calibrated(entry, core, batch) if is_binned and gives == CLASSES else to_python(None),
    )
    main = _at_level(entry, batch, id, 0, gives, added)
    objects.resume_collector(collects)
    return main


@outlined_kernel
def _at_level(entry: Record, batch: Record, id: Any, level: int, gives: int, added: Any) -> Any:
    levels, outcome, distribution, calibrated = added
    union = objects.new_list(0) if gives == UNION else to_python(None)
    classes = objects.new_list(0) if gives == CLASSES else to_python(None)
    for index in range(batch.pieces.size):
        piece = row(batch.pieces, index, PIECE)
        if piece.level == level and gives == UNION:
            objects.append(union, to_python((piece.lower, piece.upper)))
        elif piece.level == level and gives == CLASSES:
            objects.append(classes, _class_at(entry, piece.index))
    band = band_at(batch.bands.address, level)
    first = id, band.lower, band.upper, band.empty, levels, None, outcome
    return construct(entry.objects.interval, (*first, union, classes, distribution, calibrated))


@kernel
def _class_at(entry: Record, place: int) -> Any:
    name = record_at(entry.lists, LISTS).classes[place]
    return to_python(object_at(name)) if name else to_python(place)


@kernel
def _calibrated(entry: Record, core: Record, batch: Record) -> Any:
    said = record_at(
        batch.bands.address + _addon(core, entry.calibrated).announced, binning.ANNOUNCED
    )
    items = _class_at(entry, said.index), said.probability, said.error_bound
    return construct(entry.objects.new_tuple, (object_at(entry.objects.calibrated), items))


@kernel
def _distribution(entry: Record, core: Record, batch: Record) -> Any:
    addon, known = _addon(core, entry.distribution), entry.objects
    said = record_at(batch.bands.address + addon.announced, streaming.ANNOUNCED)
    state = record_at(row_address(core.state.slots, entry.row.slots) + addon.state, streaming.STATE)
    start, count = _issued_words(state, said, entry.window)
    words = objects.to_bytes(core.state.heap.words.address + 8 * start, 8 * count)
    issued = words, said.tau, entry.row.predictions, said.spread, object_at(known.bounds)
    kind = known.issued_curve if said.learned < 0 else known.issued_residuals
    return objects.instance_with(kind, known.issued_attribute, to_python(issued))
