"""`Monitor`: the engine, for Python callers."""

from collections.abc import Mapping
from math import nan
from typing import Any, BinaryIO, Self, Unpack

from msgspec.structs import replace

from stream_cp.answers import Calibrated, Interval, Outcome, interval_of, name_classes, outcome_of
from stream_cp.config import Config, parse_config
from stream_cp.config.keywords import Keywords
from stream_cp.engine import Engine, Rejection, Results
from stream_cp.engine.inputs.lists import ClassTable
from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.engine.preview.preview import Preview
from stream_cp.engine.single.entry import SingleEntry
from stream_cp.engine.single.layout import NO_OUTCOME, UNREAD
from stream_cp.engine.storage.loading import Snapshot
from stream_cp.errors import RejectedEvent
from stream_cp.values.scalars import read_text

_PLURALS = {
    "predictions": "prediction",
    "labels": "label",
    "losses": "loss",
    "ids": "id",
    "keys": "key",
    "timestamps": "timestamp",
    "target_times": "target_time",
    "label_times": "label_time",
    "model_versions": "model_version",
    "groups": "group",
    "horizons": "horizon",
}


class Monitor:
    """Wraps a model's predictions in conformal intervals, and raises alarms when its errors change.

    Threads may share a monitor: each call runs whole, before or after another's. A call that Ctrl-C
    interrupts has taken all of its events or none, which `counters` tells.

    Args:
        **settings: Named as in the config file, with a dict for each table. See docs/config.md.

    Raises:
        ConfigError: A setting is unknown, out of range, or in conflict with another.

    >>> monitor = Monitor(coverage=0.8, calibrator={"method": "window"})
    >>> monitor.process(predictions=[10] * 9, labels=range(11, 20))
    Results(predictions=9, labels=9, covered=4, alarms=0, rejected=0)
    >>> interval = monitor.predict(20, id="a")
    >>> interval.lower, interval.upper
    (12.0, 28.0)
    >>> monitor.observe(27.5, id="a").covered
    True
    """

    def __init__(self, **settings: Unpack[Keywords]) -> None:
        self._adopt(Engine(parse_config(settings)))

    def _adopt(self, engine: Engine) -> None:
        self.engine = engine
        self._names = engine.names
        self._entry = SingleEntry(engine, interval=Interval, outcome=Outcome, calibrated=Calibrated)
        self._preview: tuple[Preview, Monitor] | None = None
        self._exclusively = self._entry.exclusively

    @property
    def config(self) -> Config:
        return self.engine.config

    def predict(
        self,
        prediction: Any = None,
        id: str | int | None = None,
        key: str | None = None,
        timestamp: Any = nan,
        **fields: Any,
    ) -> Interval:
        """The interval for one prediction, which then waits for its label.

        Args:
            prediction: The model's point forecast. Other outputs go in `fields`.
            id: What its label will name it by. By default, its position among the events.
            key: The series that it belongs to. Each has its own intervals and alarms.
            timestamp: When it was made: epoch seconds, a datetime or ISO 8601 text.
            **fields: The event's other fields, such as `target_time` or `probabilities`.
                `classes` names the entries of a list of `probabilities`.

        Raises:
            RejectedEvent: The event is bad, and has changed nothing.
        """
        entry, names = self._entry, self._names
        if entry.is_plain and not fields:
            offer = entry.offer_point  # calling a local is quicker than calling an attribute
            answer = offer(names.bare_keys, key, id, timestamp, prediction)
        else:
            if prediction is not None:
                fields["prediction"] = prediction
            answer = UNREAD
            if shape := entry.packed_shapes.get(tuple(fields)):
                offer = entry.offer_fields
                answer = offer(names.known, names.by_slot, key, id, timestamp, shape, fields)
        if type(answer) is Interval:
            return answer
        return self._exclusively(self._predict, answer, prediction, id, key, timestamp, fields)

    def peek(
        self,
        prediction: Any = None,
        id: str | int | None = None,
        key: str | None = None,
        timestamp: Any = nan,
        **fields: Any,
    ) -> Interval:
        """The interval or set that `predict` would give now. Nothing changes, and nothing waits.

        It takes the arguments of `predict`. It raises no alarm and finds no outcome. To have the
        interval judged, give its `served` fields to a later `predict`.

        Raises:
            RejectedEvent: The event is bad.

        >>> monitor = Monitor(coverage=0.8, calibrator={"method": "window"})
        >>> monitor.warm(predictions=[10] * 9, labels=range(11, 20))
        >>> monitor.peek(20).upper, monitor.counters()["pending"]
        (28.0, 0)
        """
        if "label" in fields:
            raise TypeError("peek takes no label: it learns nothing")
        return self._exclusively(self._peek, prediction, id, key, timestamp, fields)

    def observe(
        self,
        label: Any,
        id: str | int | None = None,
        key: str | None = None,
        timestamp: Any = nan,
        loss: float | None = None,
        target_time: Any = None,
        label_time: Any = None,
    ) -> Outcome | None:
        """Judge the interval that was issued for a label, and learn from the label.

        Args:
            label: The true value, or class.
            id: Its prediction's. By default, that of the prediction just made, if it had none.
            key: Its prediction's. With none, it settles that id in every key.
            timestamp: When the label became known.
            loss: From 0 to 1: what method `rolling_risk` controls in place of miscoverage.
            target_time: In place of `id`: it settles all of the key's forecasts for this time.
            label_time: When it could be known, for forecasts that are yet to come.

        Returns:
            The outcome; or None if the label must wait, for its prediction or to mature, or if it
            only repeats an earlier one.

        Raises:
            RejectedEvent: The label is bad or is a second one, and has changed nothing.
        """
        if id is None and target_time is None and (id := self._entry.last_id()) is None:
            raise RejectedEvent(
                "give the label's id: only a prediction just made without an id needs none"
            )
        offer, names = self._entry.offer_label, self._names
        answer = offer(
            names.bare_keys, names.by_slot, key, id, timestamp, label, loss, target_time, label_time
        )
        if type(answer) is Outcome:
            return answer
        if answer == NO_OUTCOME:
            return None
        return self._exclusively(
            self._observe, answer, label, id, key, timestamp, loss, target_time, label_time
        )

    def process(self, predictions: Any = None, labels: Any = None, **columns: Any) -> Results:
        """Take many events in order; a row with both is predicted first, then learned from.

        Each argument is a column: an array, a list or a series. None, or a masked or null value,
        is absent. Bad rows are listed in `.rejected`, and the others are taken.

        Args:
            predictions: Point forecasts.
            labels: True values, or classes.
            **columns: `ids`, `keys`, `timestamps` and an event's other fields. A field that holds
                lists may be a matrix; `classes` names the columns of `probabilities`.
        """
        return self._exclusively(self._entry.process, _by_field(predictions, labels, columns))

    def flush(self) -> Results:
        """Settle the labels that are still held back, as at the end of a table of forecasts.

        A label in its prediction's row is learned only once a later forecast could know it.
        """
        return self._exclusively(self.engine.flush)

    def warm(self, predictions: Any = None, labels: Any = None, **columns: Any) -> None:
        """Learn from past predictions and labels, given as to `process`, with no outputs or alarms.

        Bad rows are left out, and then reported by `RejectedEvent`.
        """
        if rejected := self._exclusively(self._warm, _by_field(predictions, labels, columns)):
            row, rejection = rejected[0]
            raise RejectedEvent(f"{len(rejected)} left out; in row {row}, {rejection.reason}")

    def reset(self, key: str | int = DEFAULT_KEY, model_version: str | int | None = None) -> None:
        """Forget what a key has learned, as after retraining its model.

        Args:
            key: Its place is free again. Its pending predictions get outcomes, but teach nothing.
            model_version: If given, only this version of the key forgets.
        """
        name, version = map(self._names.spelled, (key, model_version))
        self._exclusively(self.engine.reset, name or DEFAULT_KEY, version)

    def counters(self) -> dict[str, int]:
        """Totals since the first event, and how much is waiting now."""
        return self._exclusively(self.engine.counters)

    def snapshot(self) -> bytes:
        """All state and settings: versioned, checksummed, and free of pickle."""
        return self._exclusively(self.engine.snapshot)

    def save(self, file: BinaryIO) -> None:
        """Write a snapshot piece by piece, which takes next to no further memory.

        Args:
            file: Open for writing bytes.
        """
        if not hasattr(file, "writelines"):
            raise TypeError(f"save takes a file open for writing bytes, not {file!r}")
        self._exclusively(lambda: file.writelines(self.engine.begin_snapshot()))

    @classmethod
    def restore(cls, data: bytes | BinaryIO, **settings: Unpack[Keywords]) -> Self:
        """The monitor that made a snapshot.

        Args:
            data: The snapshot's bytes, or a binary file to read them from, piece by piece.
            **settings: They replace the stored ones, a whole table at a time.

        Raises:
            SnapshotError: It is damaged, or comes from a newer release.
            ConfigError: A setting cannot be changed on this state.
        """
        snapshot = Snapshot.open(data)
        stored = {name: getattr(snapshot.config, name) for name in Config.__struct_fields__}
        engine = Engine.load(snapshot, parse_config({**stored, **settings}) if settings else None)
        return cls.around(engine)

    @classmethod
    def around(cls, engine: Engine) -> Self:
        """A monitor for an engine that exists already. Nothing else may use the engine."""
        monitor = cls.__new__(cls)
        monitor._adopt(engine)
        return monitor

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _warm(self, columns: dict[str, Any]) -> list[tuple[int, Rejection]]:
        rejected = self.engine.warm(columns)
        self.engine.end_warming()
        return rejected

    def _peek(
        self, prediction: Any, id: Any, key: Any, timestamp: Any, fields: dict[str, Any]
    ) -> Interval:
        if not self._preview:
            preview = Preview(self.engine)
            self._preview = preview, Monitor.around(preview)
        preview, monitor = self._preview
        interval = preview.run(lambda: monitor.predict(prediction, id, key, timestamp, **fields))
        if preview.is_behind:  # labels of any key are due first, so all state is copied
            monitor = Monitor.restore(self.engine.snapshot())
            interval = monitor.predict(prediction, id, key, timestamp, **fields)
        if interval.alarm or interval.outcome:
            return replace(interval, alarm=None, outcome=None)
        return interval

    def _predict(
        self,
        answer: Any,
        prediction: Any,
        id: Any,
        key: Any,
        timestamp: Any,
        fields: dict[str, Any],
    ) -> Interval:
        """The rest of `predict`, given what the fast entry has answered so far."""
        if answer == UNREAD:
            if (classes := fields.pop("classes", None)) is not None:
                fields["probabilities"] = _by_class(classes, fields.get("probabilities"))
            if prediction is not None:
                fields["prediction"] = prediction
            answer = self._entry.predict(id, key, timestamp, fields)
            if type(answer) is Interval:
                return answer
        results = self._results(answer, fields, id=id, key=key, timestamp=timestamp)
        id = None if read_text(id) is None else id
        return interval_of(self.engine, results, id, fields.get("probabilities"))

    def _observe(
        self, answer: Any, label: Any, id: Any, key: Any, timestamp: Any, *rest: Any
    ) -> Outcome | None:
        """The rest of `observe`, given what the fast entry has answered so far."""
        if answer == UNREAD:
            answer = self._entry.observe(label, id, key, timestamp, *rest)
            if type(answer) is Outcome:
                return answer
            if answer == NO_OUTCOME:
                return None
        given = zip(("loss", "target_time", "label_time"), rest, strict=True)
        fields = {name: value for name, value in given if value is not None} | {"label": label}
        return outcome_of(self._results(answer, fields, id=id, key=key, timestamp=timestamp), id)

    def _results(self, answer: int, fields: dict[str, Any], **others: Any) -> Results:
        """Claim an event's results from the fast entry; or process it, if it was not read."""
        if answer == UNREAD:
            results = self._entry.process_one(others | fields)
        else:
            results = self._entry.claim(answer, others["id"])
            name_classes(results, fields)
        for _, rejection in results.rejected:
            raise RejectedEvent(rejection.reason)
        return results


def _by_field(predictions: Any, labels: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns under their fields' own names."""
    named = {"prediction": predictions, "label": labels}
    for name, column in columns.items():
        field = _PLURALS.get(name, name)
        if named.get(field) is None:
            named[field] = column
        elif column is not None:
            raise TypeError(f"{field} is given twice, in the singular and in the plural")
    if (classes := named.pop("classes", None)) is not None:
        named["probabilities"] = ClassTable(named.get("probabilities"), _distinct(classes))
    return named


def _by_class(classes: Any, probabilities: Any) -> Any:
    """One event's list of probabilities, as a dict."""
    if isinstance(probabilities, Mapping):
        raise RejectedEvent("classes is for a list of probabilities: a dict names its own")
    classes = _distinct(classes)
    try:
        named = dict(zip(classes, probabilities, strict=True))
    except (TypeError, ValueError):
        raise RejectedEvent("probabilities must be one number for each of the classes") from None
    return named if len(named) > 1 else probabilities  # one number is a binary classifier's


def _distinct(classes: Any) -> list[Any]:
    try:
        if len(set(listed := list(classes))) == len(listed):
            return listed
    except TypeError:
        pass
    raise RejectedEvent("classes must be a list that names each class once")
