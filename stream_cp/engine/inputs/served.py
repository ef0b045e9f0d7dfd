"""The intervals or sets that were really handed out for a batch's predictions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import CLASSES, FORMS, POINT, UNION
from stream_cp.engine.core.batch import ENDS, HAS_PREDICTION, REFUSED, SERVING
from stream_cp.engine.core.rejections import Rejection
from stream_cp.engine.core.state import OVERRULED
from stream_cp.engine.inputs.columns import Refusals, read_field, read_numbers, refuse
from stream_cp.engine.inputs.columns import given as is_given
from stream_cp.engine.inputs.events import Events
from stream_cp.engine.inputs.lists import read_labels
from stream_cp.fields import SERVED_FIELDS, FieldType

NOT_SERVED = -1
NOTHING_SERVED = {"served": np.zeros(0, SERVING), "served_ends": np.zeros(0, ENDS)}
_END_FIELDS = ("served_lower", "served_upper")
_GIVES, _NO_PREDICTION = np.array([form.gives for form in FORMS]), -1
_CROSSED = Rejection("bad_forecast", "served_lower and served_upper hold no value between them")
_NO_INTERVAL = Rejection("bad_forecast", "what was served for classes goes in served_set")
_NO_SET = Rejection("bad_forecast", "served_set needs a classifier's probabilities beside it")
_UNLISTED = Rejection("bad_forecast", "served_set has a class that the probabilities do not list")
_NO_PAIRS = Rejection("bad_forecast", "served_intervals must be pairs of ends, in rising order")
_NO_UNION = Rejection("bad_forecast", "served_intervals can have only one pair for this output")
_SAID_TWICE = Rejection("bad_forecast", "served_intervals takes no served_lower or served_upper")


class Served(NamedTuple):
    """What to judge in place of the engine's own intervals or sets.

    Attributes:
        counts: By event and level, the number of pieces: 1 for an interval, 0 for an empty one, any
            number for a union or a set. `NOT_SERVED` leaves the engine's own.
        ends: The lower and upper end of each piece, in that order. Both ends of a class are its
            `class_code`.
    """

    counts: NDArray[np.int32]
    ends: NDArray[np.float64]

    def tables(self, size: int, levels: int) -> dict[str, Any]:
        """The fields of a `BATCH` of `size` events. Kernels index by these, so they are checked."""
        taken = np.maximum(self.counts, 0).ravel()
        if self.counts.shape != (size, levels) or self.ends.shape != (taken.sum(), 2):
            raise ValueError("what was served does not fit the events and the coverage levels")
        servings = np.empty(len(taken), SERVING)
        servings["first"], servings["count"] = taken.cumsum() - taken, self.counts.ravel()
        ends = np.ascontiguousarray(self.ends, np.float64).reshape(-1).view(ENDS)
        return {"served": servings, "served_ends": ends, "served_standing": OVERRULED}


class _Pieces(NamedTuple):
    """What one kind of field says: which events have it, and each piece's event and ends."""

    given: NDArray[np.bool_]
    rows: NDArray[np.intp]
    ends: NDArray[np.float64]


def served_in(columns: Mapping[str, Any], events: Events, levels: int) -> Served | None:
    """The main intervals and sets that the events say were served.

    Events whose served interval or set makes no sense are refused.
    """
    stated = {field: columns[field] for field in SERVED_FIELDS if columns.get(field) is not None}
    if not stated:
        return None
    for field in stated.keys() & _END_FIELDS:  # as in `shapes`, a matrix has an event in each cell
        if getattr(stated[field], "ndim", 1) > 1:
            stated[field] = np.ravel(stated[field])
    flags, faults = events.inputs["flags"], Refusals()
    forms = events.sources.rows["form"] if events.sources else np.full(events.size, POINT)
    gives = np.where(flags & HAS_PREDICTION, _GIVES[forms], _NO_PREDICTION)
    found = [
        read(stated, events, gives, faults)
        for fields, read in _READERS.items()
        if not stated.keys().isdisjoint(fields)
    ]
    kinds = np.sum([each.given for each in found], axis=0)
    refuse(faults, kinds > 1, _SAID_TWICE)
    flags[list(faults)], kinds[list(faults)] = REFUSED, 0
    events.refused = faults | events.refused
    rows, ends = np.concatenate([e.rows for e in found]), np.concatenate([e.ends for e in found])
    kept = np.flatnonzero(kinds[rows])
    counts = np.full((events.size, levels), NOT_SERVED, np.int32)
    counts[:, 0] = np.where(kinds, np.bincount(rows, minlength=events.size), NOT_SERVED)
    return Served(counts, ends[kept[np.argsort(rows[kept], kind="stable")]])


def _intervals(
    stated: Mapping[str, Any], events: Events, gives: NDArray[Any], faults: Refusals
) -> _Pieces:
    """An absent end is unbounded, unless both are."""
    ends = np.full((events.size, 2), np.nan)
    for place, field in enumerate(_END_FIELDS):
        if field in stated:
            ends[:, place] = read_numbers(stated[field], field, faults).values
    given = (gives != _NO_PREDICTION) & ~np.isnan(ends).all(axis=1)
    ends = np.where(np.isnan(ends), (-np.inf, np.inf), ends)
    refuse(faults, given & _hold_nothing(ends), _CROSSED)
    refuse(faults, given & (gives == CLASSES), _NO_INTERVAL)
    return _Pieces(given, np.flatnonzero(given), ends[given])


def _unions(
    stated: Mapping[str, Any], events: Events, gives: NDArray[Any], faults: Refusals
) -> _Pieces:
    field = "served_intervals"
    lists = read_field(FieldType.NUMBERS, stated[field], field, faults)
    given = (gives != _NO_PREDICTION) & is_given(lists)
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    refuse(faults, given & (gives == CLASSES), _NO_INTERVAL)
    refuse(faults, given & (lengths % 2 == 1), _NO_PAIRS)
    refuse(faults, given & (gives != UNION) & (lengths > 2), _NO_UNION)
    given &= lengths % 2 == 0
    ends = lists.filter(given).flatten().to_numpy().reshape(-1, 2)
    rows = np.flatnonzero(given).repeat(lengths[given] // 2)
    is_wrong = _hold_nothing(ends)
    is_wrong[1:] |= (rows[1:] == rows[:-1]) & (ends[1:, 0] < ends[:-1, 1])
    refuse(faults, np.bincount(rows[is_wrong]) > 0, _NO_PAIRS)
    return _Pieces(given, rows, ends)


def _sets(
    stated: Mapping[str, Any], events: Events, gives: NDArray[Any], faults: Refusals
) -> _Pieces:
    """Each class once, and in the order of its event's probabilities, as the engine's own are."""
    lists = read_field(FieldType.CLASSES, stated["served_set"], "served_set", faults)
    given = (gives != _NO_PREDICTION) & is_given(lists)
    refuse(faults, given & (gives != CLASSES), _NO_SET)
    given &= gives == CLASSES
    if not (given.any() and events.sources and events.sources.classes):
        return _Pieces(given, np.zeros(0, np.intp), np.zeros((0, 2)))
    rows, lists, listed = np.flatnonzero(given), lists.filter(given), events.sources.classes.codes
    lengths = events.sources.rows["length"][rows]
    firsts = np.broadcast_to(listed.starts, events.size)[rows] - (lengths.cumsum() - lengths)
    listed_rows = rows.repeat(lengths)
    listed_codes = listed.values[firsts.repeat(lengths) + np.arange(len(listed_rows))]
    served_rows = rows.repeat(lists.value_lengths().to_numpy())
    served_codes = read_labels(lists.flatten(), {}).codes

    codes, places = np.unique(np.append(listed_codes, served_codes), return_inverse=True)
    pairs = np.append(listed_rows, served_rows) * len(codes) + places
    listed_pairs, served_pairs = np.split(pairs, [len(listed_rows)])
    refuse(faults, np.bincount(served_rows[~np.isin(served_pairs, listed_pairs)]) > 0, _UNLISTED)
    chosen = np.isin(listed_pairs, served_pairs)
    return _Pieces(given, listed_rows[chosen], listed_codes[chosen].repeat(2).reshape(-1, 2))


def _hold_nothing(ends: NDArray[np.float64]) -> NDArray[np.bool_]:
    lower, upper = ends.T
    return ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)


_READERS = {_END_FIELDS: _intervals, ("served_intervals",): _unions, ("served_set",): _sets}
