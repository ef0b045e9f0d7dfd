"""The live page and the data that it polls for."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from http import HTTPStatus

import msgspec
import numpy as np

from stream_cp.config import Config
from stream_cp.engine import Engine, Name, Results
from stream_cp.evaluation.slot_map import SlotMap
from stream_cp.evaluation.totals import Totals
from stream_cp_connectors.web.detail import Detail
from stream_cp_connectors.web.history import History, KeyTable
from stream_cp_connectors.web.incident_views import incident_view
from stream_cp_connectors.web.models import ModelFigures
from stream_cp_connectors.web.page import page
from stream_cp_connectors.web.pictures import View
from stream_cp_connectors.web.pulse import Pulse
from stream_cp_connectors.web.server import Request, Response, is_loopback, plain
from stream_cp_connectors.web.survey import Survey
from stream_cp_connectors.web.verdict import verdict

MOST_STREAMS = 200_000  # any more are counted as one
OTHERS = Name("(all further keys)")
SERIES_LISTED, INCIDENTS_LISTED = 200, 100
SURVEY_SHARE = 0.05  # of the time, at most, however many watch
# The least and the most seconds of silence after which the verdict greys.
PATIENCE = {"events": (60, 3600), "labels": (3600, 7 * 86_400), "loop": (30, 30)}

Route = Callable[[Request], Response]
Models = Callable[[], AbstractContextManager[ModelFigures]]


class LivePage:
    """One thread records and refreshes; any may call the routes.

    Args:
        config: That of the engines.
        models: Lends the figures of the model, which the metrics keep anyway.
        local_only: Whether to answer only to the names of this machine.
    """

    def __init__(self, config: Config, models: Models, *, local_only: bool) -> None:
        self._rows: dict[Name, int] = {}
        self._slots = SlotMap(self._row_of)
        self._history = History(config, Totals(config), self._rows, live=True)
        self._gone = np.zeros(0, np.int64)  # rows that no engine holds any more
        self._models, self._lock, self._started = models, threading.Lock(), time.time()
        self._pulses = {name: Pulse(*seconds) for name, seconds in PATIENCE.items()}
        self._survey, self._survey_due = Survey(self._history), 0.0
        routes: dict[str, Route] = {"/": self._html, "/live.json": self._json}
        self.routes: dict[str, Route] = {
            path: partial(_if_local, route) if local_only else route
            for path, route in routes.items()
        }

    def record(self, results: Results) -> None:
        """Add a batch."""
        with self._lock:
            rows = self._slots.rows_for(results)
            self._history.totals.add(results, rows)
            self._history.record(results, rows, engine=id(results.names))
            if len(results) > results.counts["rejected"]:
                self._pulses["events"].beat()
            if len(results.settled):
                self._pulses["labels"].beat()

    def refresh(self, engines: Collection[Engine], tables: Sequence[KeyTable]) -> None:
        """Note which keys are still held, and which incidents open. `tables` are their `keys()`."""
        with self._lock:
            held = [
                self._slots.rows(table["names"], live)[live]
                for table in tables
                for live in [np.flatnonzero(table["live"])]
            ]
            self._slots.keep_only(table["names"] for table in tables)
            self._history.adopt_new_streams()
            is_gone = np.ones(len(self._rows), bool)
            for rows in held:
                is_gone[rows] = False
            self._gone = np.flatnonzero(is_gone)
            pairs = zip(engines, tables, strict=True)
            self._history.align({id(table["names"]): (engine, table) for engine, table in pairs})
            self._pulses["loop"].beat()

    def _row_of(self, name: Name) -> int:
        if name not in self._rows and len(self._rows) >= MOST_STREAMS:
            name = OTHERS
        if name not in self._rows:
            self._rows[name] = self._history.totals.add_row()
        return self._rows[name]

    def _html(self, _: Request) -> Response:
        return Response([page().encode()], "text/html; charset=utf-8")

    def _json(self, request: Request) -> Response:
        with self._lock, self._models() as models:
            started = time.thread_time()
            if is_due := time.monotonic() >= self._survey_due:
                held = np.delete(np.arange(len(self._history.names)), self._gone)
                self._survey = Survey(self._history, held)
            view = _view(self._survey, models, request.query)
            if is_due:
                self._survey_due = time.monotonic() + (time.thread_time() - started) / SURVEY_SHARE
            pulses = {name: pulse.view() for name, pulse in self._pulses.items()}
        view |= {"started": self._started, "pulses": pulses}
        return Response([msgspec.json.encode(view)], "application/json")


def _view(survey: Survey, models: ModelFigures, query: Mapping[str, str]) -> View:
    """The page as `query` asks for it: what to `find`, and a `key` with its version and so on."""
    view, ranking = survey.overview(models), survey.ranking
    find, key = query.get("find", "").lower(), query.get("key", survey.first_key)
    found = [place for place, each in enumerate(ranking.keys) if find in each.lower()]
    found.sort(key=lambda place: ranking.keys[place].lower() != find)
    incidents, details = survey.incidents[:INCIDENTS_LISTED], []
    if key is not None and key in ranking.place:
        detail = Detail(survey, models, key)
        detail.draw([_chosen_stream(detail, query)])
        details = [detail.view]
        incidents += [each for each in detail.incidents if each not in incidents]
    return view | {
        "verdict": verdict(survey, view["classifier"]),
        "incidents": [incident_view(survey.history, each) for each in incidents],
        "lines": [survey.line(place) for place in found[:SERIES_LISTED]],
        "found": len(found),
        "first": survey.first_key,
        "details": details,
    }


def _chosen_stream(detail: Detail, query: Mapping[str, str]) -> int:
    """The first of those that have the query's version, group and horizon. `state.js` agrees."""
    for place in (detail.first, *range(len(detail.names))):
        parts = zip(("version", "group", "horizon"), detail.names[place][1:], strict=True)
        if all(query.get(name, part or "") == (part or "") for name, part in parts):
            return place
    return detail.first


def _if_local(route: Route, request: Request) -> Response:
    """A web site can point a name of its own at 127.0.0.1, and so read the page from a browser."""
    if is_loopback(request.host):
        return route(request)
    return plain("Open this page on localhost, or set metrics.page = true", HTTPStatus.FORBIDDEN)
