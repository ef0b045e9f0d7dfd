"""One look at the whole fleet: its incidents and its series, worst first, ready for JSON."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine import Name
from stream_cp.evaluation.totals import ratio
from stream_cp_connectors.triage.incidents import Incident, subject_of
from stream_cp_connectors.triage.series import Counts, Ranking, Status, judge, reading_order
from stream_cp_connectors.web.history import History
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.pictures import View, fleet_picture

RECOVERY_SECONDS = 86_400  # for which the live page says that a series has recovered
STRIP_LENGTH = 40  # streams that a series' row shows
MOST_PARTS = 500  # horizons or groups, in the figures of all series
INHERITED_NAMED = 20
_SUMMED = ("labels", "width_sum", "width_count", "errors_above", "errors_below", "error_count")


class Survey:
    """It judges recent labels if the history is live, and otherwise all.

    Args:
        history: What was recorded.
        rows: The streams to look at, if not all.

    Attributes:
        sums: For each of `names`, the `Counts` that are judged, and then some of its totals.
        together: The `Counts` of all.
    """

    def __init__(self, history: History, rows: NDArray[np.intp] | None = None) -> None:
        self.history, self.target = history, history.config.coverage
        self.rows = np.arange(len(history.names)) if rows is None else rows
        self.names = [history.names[row] for row in self.rows.tolist()]
        self._totals = history.totals.table.take(self.rows)
        judged = history.traces.table["recent"][self.rows] if history.live else self._totals
        self._counts = Counts.of(judged)
        self.sums = np.column_stack([*self._counts, *(self._totals[name] for name in _SUMMED)])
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
        history = self.history
        scopes = [subject_of(scope) for scope in history.inherited_scopes]
        counts = {
            "unbounded": int(self._totals["unbounded"].sum()),
            "series": len(self.ranking.keys),
            "incidents": history.incidents.total,
            "open": sum(each.is_open for each in self.incidents),
            "inherited": len(scopes) + len(history.inherited_keys),
            "rejected": history.rejected,
        }
        return {
            "target": self.target,
            "levels": history.config.coverages,
            "statuses": [(status.words, status.tone) for status in Status],
            "totals": figures_of(self.sums.sum(axis=0)) | counts,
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

    def excess_misses(self, sums: NDArray[Any]) -> NDArray[np.float64]:
        """For each of some rows of `sums`."""
        return Counts(*sums[:, :3].T).excess_misses(self.target)

    @cached_property
    def urgency(self) -> Mapping[Incident, int]:
        """Where each incident stands in `incidents`."""
        return {incident: place for place, incident in enumerate(self.incidents)}

    @cached_property
    def shared_incidents(self) -> list[Incident]:
        """Those of pools and segments."""
        return [each for each in self.incidents if each.is_shared]

    @cached_property
    def incidents_naming(self) -> Mapping[str, list[Incident]]:
        """By key."""
        named = defaultdict(list)
        for incident in self.incidents:
            for key in incident.keys:
                named[key].append(incident)
        return named

    @cached_property
    def _of_all_series(self) -> View:
        return {
            "fleet": self.fleet,
            "horizons": self._by("model_version", "horizon"),
            "groups": self._by("group"),
            "versions": self._by("model_version"),
        }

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
        sums = np.column_stack([np.bincount(groups, column) for column in self.sums.T])
        names = [
            Name._make(map(dict(zip(fields, each, strict=True)).get, Name._fields))
            for each in numbers
        ]
        effect = self.ranking.overlap ** (0.5 if "horizon" in fields else 1)
        statuses = judge(Counts(*sums[:, :3].T), self.target, MOST_PARTS, effect).tolist()
        worst = np.argsort(-self.excess_misses(sums))[:MOST_PARTS].tolist()
        return [
            {"stream": names[at][1:], "status": statuses[at]} | figures_of(sums[at])
            for at in sorted(worst, key=lambda at: reading_order(names[at]))
        ]


def figures_of(sums: NDArray[np.float64]) -> View:
    """From a row of `Survey.sums`, or the sum of several. `n` labels were judged."""
    _, bounded, covered, labels, widths, issued, above, below, errors = sums.tolist()
    return {
        "coverage": _short(ratio(covered, bounded)),
        "n": round(bounded),
        "labels": int(labels),
        "width": _short(ratio(widths, issued)),
        "mae": _short(ratio(above + below, errors)),
    }


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
