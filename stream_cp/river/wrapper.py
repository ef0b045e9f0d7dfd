"""What the regressor and the classifier share: a `Monitor`, and pairing labels with predictions."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from stream_cp.answers import Outcome
from stream_cp.errors import ConfigError
from stream_cp.monitor import Monitor
from stream_cp.river.waiting import Waiting, same

Features = Any  # usually a dict; text, before a vectoriser


class ConformalWrapper(base.Wrapper):  # type: ignore[type-arg]
    """Calls are counted. The count is each prediction's id, or *ticket*, and the event time."""

    def __init__(
        self,
        model: Any,
        coverage: float = 0.9,
        window_size: int | None = None,
        patience: int = 100_000,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if patience < 2:
            raise ConfigError(f"patience must be 2 or more, not {patience}")
        if "coverage" in (settings or {}):
            raise ConfigError("give coverage as a parameter of its own, not in settings")
        self.model = model
        self.coverage = coverage
        self.window_size = window_size
        self.patience = patience
        self.settings = settings
        window = {} if window_size is None else {"window": window_size}
        own: dict[str, dict[str, Any]] = {
            "calibrator": window,
            "join": {"wait": f"{patience + 1}s", "idle": "100000d"},
            "drift": {"false_alarm_time": "1s"},  # so that only the budget in labels counts
            "limits": {"settled_ids": 1},  # no ticket gets a second label
        }
        tables = dict(settings or {})
        tables |= {name: {**tables.get(name, {}), **table} for name, table in own.items()}
        self.monitor = Monitor(coverage=coverage, **tables)
        self.outcome: Outcome | None = None
        self._clock = 0
        self._waiting = Waiting(patience)
        self._newest: Any = None  # the monitor's latest answer
        self._asked: tuple[str, ...] = ()  # which views of it were asked for, until a label comes

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would follow the kernels into the compiler, and add all of that."""
        size_of = base.Base._raw_memory_usage.fget  # type: ignore[attr-defined]
        return int(size_of((self.model, self._waiting)) + self.monitor.engine.memory_used())

    @property
    def drift_detected(self) -> bool:
        """Whether the last label raised an alarm, which is then in `outcome.alarm`."""
        return self.outcome is not None and self.outcome.alarm is not None

    @abstractmethod
    def _output(self, x: Features) -> Any:
        """What the model says of `x`."""

    @abstractmethod
    def _issue(self, output: Any, ticket: int) -> Any:
        """Hand the model's output to the monitor, and return its answer."""

    def _answer(self, x: Features, id: Hashable | None, output: Any, view: str) -> Any:
        """Asking at once for another `view` of an event, such as its interval, is no new event."""
        if self._asked:
            _, newest_x, newest_id = self._waiting.queue[-1]
            if id == newest_id and (
                id is not None or (view not in self._asked and same(x, newest_x))
            ):
                self._asked += (view,)
                return self._newest
        ticket = self._clock + 1
        self._newest, self._asked, self._clock = self._issue(output, ticket), (view,), ticket
        self._waiting.queue.append((ticket, x.copy() if type(x) is dict else x, id))
        return self._newest

    def _learn(self, x: Features, y: Any, id: Hashable | None) -> None:
        """Judge the prediction that was made for `x`, or a fresh one if there was none."""
        self._clock = now = self._clock + 1
        self._asked = ()
        ticket = self._waiting.claim(x, id, now)
        if ticket is None:
            self._issue(self._output(x), ticket := now)
        self.outcome = self.monitor.observe(y, ticket, None, now)
