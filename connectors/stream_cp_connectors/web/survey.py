"""One look at the whole fleet: its incidents and its series, worst first, ready for JSON."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Name
from stream_cp.evaluation.totals import ratio
from stream_cp_connectors.triage.incidents import Incident, stream_of, subject_of
from stream_cp_connectors.triage.series import Counts, Ranking, Status, judge, reading_order
from stream_cp_connectors.web.history import History
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.pictures import View, fan, fleet_picture, stream_picture
from stream_cp_connectors.web.stories import mark_view
from stream_cp_connectors.web.traces import MOST_CELLS

RECOVERY_SECONDS = 86_400  # for which the live page says that a series has recovered
STRIP_LENGTH = 40  # streams that a series' row shows
MOST_PARTS = 500  # horizons or groups, in the figures of all series
INCIDENTS_OF_A_SERIES = 30
INHERITED_NAMED = 20
_SUMMED = ("labels", "width_sum", "width_count", "errors_above", "errors_below", "error_count")


class Survey:
    """It judges recent labels if the history is live, and otherwise all.

    Args:
        history: What was recorded.
        rows: The streams to look at, if not all.
    """

    def __init__(self, history: History, rows: NDArray[np.intp] | None = None) -> None:
        self.history, self.target = history, history.config.coverage
        self._rows = np.arange(len(history.names)) if rows is None else rows
        self.names = [history.names[row] for row in self._rows.tolist()]
        self._totals = history.totals.table.take(self._rows)
        judged = history.traces.table["recent"][self._rows] if history.live else self._totals
        self._counts = Counts.of(judged)
        self._sums = np.column_stack([*self._counts, *(self._totals[name] for name in _SUMMED)])
        self.together = Counts(*(column.sum() for column in self._counts))
        self.incidents = history.incidents.ranked()
        if history.live:  # what is over matters less the older it is
            self.incidents.sort(key=lambda each: 0 if each.is_open else 1 / each.number)
        self.ranking = Ranking(
            self.names,
            self._counts,
            filter(self._is_recent, self.incidents),
            self.target,
            inherited=history.inherited_keys,
            steady=history.live,
        )

    def overview(self, models: ModelFigures) -> View:
        """All but the verdict, the incidents and the series."""
        history, totals = self.history, self._totals
        scopes = [subject_of(scope) for scope in history.inherited_scopes]
        return {
            "target": self.target,
            "levels": history.config.coverages,
            "statuses": [(status.words, status.tone) for status in Status],
            "totals": self._figures(self._sums.sum(axis=0))
            | {
                **{name: int(totals[name].sum()) for name in ("predictions", "unbounded")},
                "series": len(self.ranking.keys),
                "incidents": history.incidents.total,
                "open": sum(each.is_open for each in self.incidents),
                "inherited": len(scopes) + len(history.inherited_keys),
                "rejected": history.rejected,
            },
            "inherited": {"scopes": scopes, "keys": history.inherited_keys[:INHERITED_NAMED]},
            "classifier": models.classifier(self.target),
            "comparisons": models.comparisons,
            **self._of_all_series,
        }

    @cached_property
    def fleet(self) -> View | None:
        """The coverage of all series over time, if there are several."""
        return fleet_picture(self.history) if len(self.ranking.keys) > 1 else None

    @property
    def first_key(self) -> str | None:
        """The series to look at first."""
        ranking, urgent = self.ranking, self.incidents[:1]
        named = (key for each in urgent if each.is_open and each.hurts for key in each.keys)
        return next((key for key in named if key in ranking.place), next(iter(ranking.keys), None))

    def line(self, place: int) -> tuple[Any, ...]:
        """A series' row: its key, status, coverage, labels, impact, and its streams' statuses."""
        ranking, streams = self.ranking, self.ranking.streams(place)
        _, bounded, covered = (column[place] for column in ranking.counts)
        statuses = ranking.stream_status[streams].tolist()
        step = -(-len(streams) // STRIP_LENGTH)
        strip = (max(statuses[at : at + step]) for at in range(0, len(streams), step))
        return (
            ranking.keys[place],
            int(ranking.status[place]),
            _short(ratio(covered, bounded)),
            int(self._totals["labels"][streams].sum()),
            round(ranking.impact[place]),
            "".join(map(str, strip)) if len(streams) > 1 else "",
        )

    def series(self, key: str) -> View:
        """A series' streams, incidents and alarms, with no picture yet."""
        streams = self._streams(key)
        return {
            "line": self.line(self.ranking.place[key]),
            "totals": self._figures(self._sums[streams].sum(axis=0)),
            "streams": [self._part(self.names[at], self._sums[at], at) for at in streams],
            "first": streams.index(self._worst_of(key, streams)),
            "incidents": [each.number for each in self.incidents_of(key)],
            "alarms": [mark_view(self.history, mark) for mark in self.history.marks.get(key, ())],
        }

    def draw(
        self, series: View, wanted: Iterable[int], models: ModelFigures, points: int = MOST_CELLS
    ) -> None:
        """Add to a `series` the pictures of its `wanted` streams, and their fan charts."""
        streams, history = self._streams(series["line"][0]), self.history
        names, rows = [self.names[at] for at in streams], self._rows[streams].tolist()
        series["classifier"] = models.classifier(self.target, names)
        for place in (wanted := list(wanted)):
            stream = series["streams"][place]
            stream["picture"] = stream_picture(history, rows[place], points)
            stream["estimates"] = models.estimates(names[place]) if points == MOST_CELLS else {}
        series["fans"] = [
            view | {"stream": part}
            for part, places in groupby(range(len(names)), lambda place: names[place][1:3])
            if any(names[place][1:3] == part for place in wanted)
            and (view := fan(history, [rows[place] for place in places]))
        ]

    def incidents_of(self, key: str) -> list[Incident]:
        """Those that name it, and those of a pool, group or horizon that it is known to be in."""
        names = [self.names[at] for at in self._streams(key)]
        shared = [each for each in self._shared if any(_takes_in(each, name) for name in names)]
        found = dict.fromkeys([*self._named.get(key, ()), *shared])
        return sorted(found, key=self._urgency.__getitem__)[:INCIDENTS_OF_A_SERIES]

    @cached_property
    def _of_all_series(self) -> View:
        return {
            "fleet": self.fleet,
            "horizons": self._by("model_version", "horizon"),
            "groups": self._by("group"),
            "versions": self._by("model_version"),
        }

    @cached_property
    def _urgency(self) -> Mapping[Incident, int]:
        return {incident: place for place, incident in enumerate(self.incidents)}

    @cached_property
    def _shared(self) -> list[Incident]:
        return [each for each in self.incidents if each.is_shared][:INCIDENTS_OF_A_SERIES]

    @cached_property
    def _named(self) -> Mapping[str, list[Incident]]:
        named = defaultdict(list)
        for incident in self.incidents:
            for key in incident.keys:
                named[key].append(incident)
        return named

    def _streams(self, key: str) -> list[int]:
        return self.ranking.streams(self.ranking.place[key])

    def _worst_of(self, key: str, streams: Sequence[int]) -> int:
        """The one that raised its worst alarm, or else the most short of the target."""
        if causes := [each.cause for each in self._named.get(key, ()) if each.severity]:
            alarmed = stream_of(causes[0])._replace(key=key)
            # A pool's alarm names no horizon, and the shortest shows a change first.
            fitting = (at for at in streams if self.names[at][:2] == alarmed[:2])
            return max(fitting, key=lambda at: self.names[at] == alarmed, default=streams[0])
        short = Counts(*self._sums[streams, :3].T).excess_misses(self.target).clip(0)
        short *= self.ranking.stream_status[streams] >= Status.MAYBE_LOW
        # On the live page, the choice must not change with each label.
        return streams[int(np.argmax(short > 0 if self.history.live else short))]

    def _is_recent(self, incident: Incident) -> bool:
        ended = incident.end and incident.end.timestamp
        return not (
            self.history.live and ended and self.history.latest_time > ended + RECOVERY_SECONDS
        )

    def _by(self, *fields: str) -> list[View]:
        """The figures of all series together, for each value of the last field that there is."""
        numbers: dict[tuple[str | None, ...], int] = {}
        places = [Name._fields.index(field) for field in fields]
        values = zip(*([name[place] for name in self.names] for place in places), strict=True)
        groups = np.array([numbers.setdefault(each, len(numbers)) for each in values], np.int64)
        if len({each[-1] for each in numbers}) < 2:
            return []
        sums = np.column_stack([np.bincount(groups, column) for column in self._sums.T])
        parts = {Name(**dict(zip(fields, each, strict=True))): at for each, at in numbers.items()}  # type: ignore[arg-type]
        excess = Counts(*sums[:, :3].T).excess_misses(self.target)
        worst = sorted(parts, key=lambda name: -excess[parts[name]])[:MOST_PARTS]
        return [self._part(name, sums[parts[name]]) for name in sorted(worst, key=reading_order)]

    def _part(self, name: Name, sums: NDArray[np.float64], stream: int | None = None) -> View:
        if stream is None:
            status = judge(Counts(*sums[:3]), self.target, MOST_PARTS)
        else:
            status = self.ranking.stream_status[stream]
        return {"stream": name[1:], "status": int(status)} | self._figures(sums)

    @staticmethod
    def _figures(sums: NDArray[np.float64]) -> View:
        _, bounded, covered, labels, widths, issued, above, below, errors = sums.tolist()
        return {
            "coverage": _short(ratio(covered, bounded)),
            "n": round(bounded),
            "labels": int(labels),
            "width": _short(ratio(widths, issued)),
            "mae": _short(ratio(above + below, errors)),
        }


def _takes_in(incident: Incident, name: Name) -> bool:
    """Streams do not say which named pool they are in, nor their values of `drift.segments`."""
    alarm = incident.first
    parts = {"model_version": alarm.model_version, **(alarm.segment or {})}.items()
    return not alarm.pool and all(name._asdict().get(field) == value for field, value in parts)


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
