"""The report of a replay: one HTML file that lists every series, and draws the worst."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from stream_cp.engine import Engine, Results
from stream_cp.evaluation import Figures
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp_connectors.web.detail import Detail
from stream_cp_connectors.web.history import History
from stream_cp_connectors.web.incident_views import KEYS_NAMED, incident_view
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.page import page
from stream_cp_connectors.web.pictures import View
from stream_cp_connectors.web.survey import Survey
from stream_cp_connectors.web.verdict import verdict

INCIDENTS_LISTED = 1000
# Pictures are added up to this size of report, and get at least the second figure.
MOST_BYTES, LEAST_PICTURE_BYTES = 4_000_000, 1_000_000
FULL_SHARE = 0.45  # for the worst series. The next get a sketch of their worst stream
SERIES_BYTES = 300_000  # for the full pictures of one
SKETCH_POINTS = 64


class Report:
    """Give it each batch of `engine` after `figures` has had it, and then ask for the HTML.

    Args:
        engine: The one that plays the events.
        figures: The replay's own.
        source: The name of what is played.
        command: The words of a command that writes this report again.
        drawn: Keys to draw in full, however well they do.
    """

    def __init__(
        self,
        engine: Engine,
        figures: Figures,
        source: str,
        command: Sequence[str] = (),
        drawn: Collection[str] = (),
    ) -> None:
        self._engine, self._figures = engine, figures
        self._about: View = {"source": source, "command": command}
        self._slots = SlotMap(figures.rows.__getitem__)
        self._history = History(
            engine.config, figures.totals, figures.rows, live=False, pinned=drawn
        )

    def record(self, results: Results) -> None:
        """Add a batch."""
        self._history.record(results, self._slots.rows_for(results))
        self._slots.keep_only([results.names])

    def notes(self) -> list[str]:
        """Which keys were to be drawn, but never came."""
        absent = set(self._history.pinned) - {name.key for name in self._history.names}
        return [f"The report cannot draw {key}: no event has that key." for key in sorted(absent)]

    def html(self, evaluation: Mapping[str, Any] | None = None, notes: Sequence[str] = ()) -> str:
        """The page, with `Evaluation.summary()` and sentences on why the figures may mislead."""
        return page(self.view() | {"evaluation": evaluation or {}, "notes": notes})

    def view(self) -> View:
        """What the page is drawn from."""
        engine, figures, history = self._engine, self._figures, self._history
        history.align({None: (engine, engine.keys())})
        survey, comparisons = Survey(history), figures.comparisons()
        models = ModelFigures(figures.performance, len(figures.rows), figures.rows.get, comparisons)
        asked = [key for key in history.pinned if key in survey.ranking.place]
        view = survey.overview(models) | self._about
        view["totals"]["pending"] = engine.counters()["pending"]
        view |= {
            "verdict": verdict(survey, view["classifier"]),
            "incidents": [
                incident_view(history, each) for each in survey.incidents[:INCIDENTS_LISTED]
            ],
            "lines": [survey.line(place) for place in range(len(survey.ranking.keys))],
            "first": asked[0] if asked else survey.first_key,
            "details": [],
        }
        _add_details(view, survey, models, asked)
        return view


def _add_details(view: View, survey: Survey, models: ModelFigures, asked: Sequence[str]) -> None:
    """Of the keys that were asked for, those that the first incidents name, and the worst."""
    budget, spent = max(MOST_BYTES - _size(view), LEAST_PICTURE_BYTES), 0
    told = set(survey.incidents[:INCIDENTS_LISTED])
    named = [
        key for each in survey.incidents[:10] if each.severity for key in [*each.keys][:KEYS_NAMED]
    ]
    known = [key for key in named if key in survey.ranking.place]
    for key in dict.fromkeys([*asked, *known, *survey.ranking.keys]):
        if spent > budget and key not in asked:
            break
        detail = Detail(survey, models, key)
        streams, first = range(len(detail.names)), detail.first
        if key in asked:
            detail.draw(streams)
        elif spent > FULL_SHARE * budget:
            detail.draw([first], SKETCH_POINTS)
        else:
            detail.draw([first])
            if more := set(streams[: SERIES_BYTES // _size(detail.view["streams"][first])]) - {
                first
            }:
                detail.draw(more | {first})
        untold = [each for each in detail.incidents if each not in told]
        told.update(untold)
        incidents = [incident_view(survey.history, each) for each in untold]
        view["details"].append(detail.view)
        view["incidents"] += incidents
        spent += _size(detail.view) + _size(incidents)


def _size(view: object) -> int:
    return len(msgspec.json.encode(view))
