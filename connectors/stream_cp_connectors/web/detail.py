"""One series of a survey: its streams, incidents, alarms and pictures, ready for JSON."""

from collections.abc import Collection
from itertools import groupby

import numpy as np

from stream_cp.engine import Name
from stream_cp_connectors.triage.incidents import Incident, stream_of
from stream_cp_connectors.triage.series import Status
from stream_cp_connectors.web.incident_views import mark_view
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.pictures import View, fan, stream_picture
from stream_cp_connectors.web.survey import Survey, figures_of
from stream_cp_connectors.web.traces import MOST_CELLS

MOST_INCIDENTS = 30


class Detail:
    """Its `view` has no picture until it is asked to `draw`.

    Attributes:
        names: Its streams, by version, group and horizon.
        first: Which of them to show first.
        incidents: Those that name it, and those of a pool, group or horizon that it is in.
    """

    def __init__(self, survey: Survey, models: ModelFigures, key: str) -> None:
        self._survey, self._models = survey, models
        ranking, history = survey.ranking, survey.history
        streams = ranking.streams(ranking.place[key])
        self._rows, self._sums = survey.rows[streams].tolist(), survey.sums[streams]
        self._statuses = ranking.stream_status[streams]
        self.names = [survey.names[at] for at in streams]
        named = survey.incidents_naming.get(key, [])
        shared = filter(self._is_part_of, survey.shared_incidents[:MOST_INCIDENTS])
        self.incidents = sorted({*named, *shared}, key=survey.urgency.__getitem__)[:MOST_INCIDENTS]
        self.first = self._worst([each for each in named if each.severity])
        parts = zip(self.names, self._statuses.tolist(), self._sums, strict=True)
        self.view: View = {
            "line": survey.line(ranking.place[key]),
            "totals": figures_of(self._sums.sum(axis=0)),
            "streams": [
                {"stream": name[1:], "status": status} | figures_of(sums)
                for name, status, sums in parts
            ],
            "first": self.first,
            "incidents": [each.number for each in self.incidents],
            "alarms": [mark_view(history, mark) for mark in history.marks.get(key, ())],
            "classifier": models.classifier(survey.target, self.names),
        }

    def draw(self, wanted: Collection[int], points: int = MOST_CELLS) -> None:
        """Add the `wanted` streams' pictures, of at most so many `points`, and their fan charts."""
        history, names = self._survey.history, self.names
        for place in wanted:
            stream = self.view["streams"][place]
            stream["picture"] = stream_picture(history, self._rows[place], points)
            if points == MOST_CELLS:
                stream["estimates"] = self._models.estimates(names[place])
        shown = {names[place][1:3] for place in wanted}  # versions and groups
        self.view["fans"] = [
            view | {"stream": part}
            for part, places in groupby(range(len(names)), lambda place: names[place][1:3])
            if part in shown and (view := fan(history, [self._rows[place] for place in places]))
        ]

    def _worst(self, harmful: list[Incident]) -> int:
        """The stream that raised the worst alarm, or else the one most short of the target."""
        if harmful:
            alarmed = stream_of(harmful[0].cause)[1:]
            # A pool's alarm names no horizon, and the shortest shows a change first.
            fits = [(name[1:] == alarmed, name[1] == alarmed[0]) for name in self.names]
            return fits.index(max(fits))
        short = self._survey.excess_misses(self._sums).clip(0)
        short *= self._statuses >= Status.MAYBE_LOW
        # On the live page, the choice must not change with each label.
        return int(np.argmax(short > 0 if self._survey.history.live else short))

    def _is_part_of(self, incident: Incident) -> bool:
        """Streams do not say which named pool they are in, nor their values of `drift.segments`."""
        alarm = incident.first
        parts = {"model_version": alarm.model_version, **(alarm.segment or {})}
        if alarm.pool or not parts.keys() <= set(Name._fields):
            return False
        return any(parts.items() <= name._asdict().items() for name in self.names)
