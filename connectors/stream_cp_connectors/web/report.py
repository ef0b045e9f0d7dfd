"""The report of a replay: one HTML file that lists every series, and draws the worst."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from stream_cp.engine import Engine, Results
from stream_cp.evaluation import Figures
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp_connectors.web.history import History
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.page import page
from stream_cp_connectors.web.pictures import View
from stream_cp_connectors.web.stories import incident_view
from stream_cp_connectors.web.survey import Survey
from stream_cp_connectors.web.verdict import verdict

INCIDENTS_LISTED = 1000
# The worst series are drawn in full, and the next get a sketch of their worst stream.
FULL_BYTES, ALL_BYTES = 1_400_000, 3_000_000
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
        self._names = {"source": source, "command": command}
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
        view, details = survey.overview(models), _details(survey, models)
        view["totals"]["pending"] = engine.counters()["pending"]
        told = {number for series in details for number in series["incidents"]}
        asked = [key for key in history.pinned if key in survey.ranking.place]
        return (
            view
            | self._names
            | {
                "verdict": verdict(survey, view["classifier"]),
                "incidents": [
                    incident_view(history, each)
                    for place, each in enumerate(survey.incidents)
                    if place < INCIDENTS_LISTED or each.number in told
                ],
                "lines": [survey.line(place) for place in range(len(survey.ranking.keys))],
                "first": asked[0] if asked else survey.first_key,
                "details": details,
            }
        )


def _details(survey: Survey, models: ModelFigures) -> list[View]:
    """Of the keys that were asked for, those that the first incidents name, and the worst."""
    pinned, details, spent = survey.history.pinned, [], 0
    named = [key for each in survey.incidents[:10] if each.severity for key in [*each.keys][:5]]
    for key in dict.fromkeys([*pinned, *named, *survey.ranking.keys]):
        if key not in survey.ranking.place:
            continue
        if spent > ALL_BYTES and key not in pinned:
            break
        series = survey.series(key)
        streams, first = range(len(series["streams"])), series["first"]
        if key in pinned:
            survey.draw(series, streams, models)
        elif spent > FULL_BYTES:
            survey.draw(series, [first], models, SKETCH_POINTS)
        else:
            survey.draw(series, [first], models)
            more = SERIES_BYTES // _size(series["streams"][first])
            survey.draw(series, {first, *streams[:more]}, models)
        details.append(series)
        spent += _size(series)
    return details


def _size(view: View) -> int:
    return len(msgspec.json.encode(view))
