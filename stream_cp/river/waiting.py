"""Which prediction a late label belongs to. River gives no ids, so the features have to tell."""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping
from typing import Any


class Waiting:
    """Predictions without a label yet. Each is known by a ticket: the time at which it was made."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        # While each label is for the oldest prediction, a plain queue will do, with no index.
        self.queue: deque[tuple[int, Any, Hashable | None]] = deque(maxlen=patience)
        self._index = Index()

    def claim(self, x: Any, id: Hashable | None, now: int) -> int | None:
        """The ticket of the prediction that was made for this label, if there was one."""
        if self.queue and not self._index.names:
            ticket, oldest_x, oldest_id = self.queue[0]
            if id == oldest_id and now - ticket <= self._patience and same(x, oldest_x):
                self.queue.popleft()
                return ticket
        while self.queue:
            self._index.add(*self.queue.popleft())
        self._index.expire(now - self._patience)
        return self._index.claim(x, id)


class Index:
    """Finds predictions in any order: by id, by equal features, or else by `InStep`."""

    def __init__(self) -> None:
        self.names: OrderedDict[int, Hashable] = OrderedDict()
        self._tickets: dict[Hashable, deque[int]] = {}
        self._line: deque[tuple[int, Any]] = deque()  # each label moves it on by one
        self._last_matched = True
        self._step = InStep()

    def add(self, ticket: int, x: Any, id: Hashable | None) -> None:
        if not self.names:
            self._line.clear()
        self.names[ticket] = name = _name(x, id)
        self._tickets.setdefault(name, deque()).append(ticket)
        if id is None:
            self._line.append((ticket, x))

    def expire(self, before: int) -> None:
        while self.names and (oldest := next(iter(self.names))) < before:
            self._remove(oldest)
        while self._line and self._line[0][0] < before:
            self._line.popleft()

    def claim(self, x: Any, id: Hashable | None) -> int | None:
        """The oldest prediction with this id or these features, or else the next in line."""
        equal = self._tickets.get(_name(x, id))
        if id is None and self._line:
            ticket, predicted = self._line.popleft()
            # Among rescaled features, a lone match is a coincidence.
            matching = equal and self._last_matched
            self._last_matched = bool(equal)
            if not matching and self._step.holds(predicted, x) and ticket in self.names:
                return self._remove(ticket)
        return self._remove(equal[0]) if equal else None

    def _remove(self, ticket: int) -> int:
        name = self.names.pop(ticket)
        self._tickets[name].remove(ticket)
        if not self._tickets[name]:
            del self._tickets[name]
        return ticket


class InStep:
    """Whether labels come in the order of the predictions, with their features rescaled.

    A scaler earlier in a pipeline keeps learning, so an event's features differ by the time its
    label comes. But the move from one event to the next is nearly the same both times, and for
    unrelated events it is not.
    """

    MEMORY = 0.9
    # Disagreement over total movement: near 0 when in step, and about 0.7 for unrelated events.
    LIMIT = 0.35

    def __init__(self) -> None:
        self._previous: tuple[Mapping[Any, Any], Mapping[Any, Any]] = ({}, {})
        self._disagreement = 1.0

    def holds(self, predicted: Any, labelled: Any) -> bool:
        if not (isinstance(predicted, Mapping) and isinstance(labelled, Mapping)):
            return False
        (predicted_before, labelled_before), apart, moved = self._previous, 0.0, 0.0
        self._previous = predicted, dict(labelled)
        for name, value in labelled.items():
            try:
                now, then = value - labelled_before[name], predicted[name] - predicted_before[name]
                apart, moved = apart + math.fabs(now - then), moved + abs(now) + abs(then)
            except (KeyError, TypeError):  # a feature that is absent, or no number, says nothing
                continue
        if moved > 0:
            self._disagreement += (1 - self.MEMORY) * (apart / moved - self._disagreement)
        return self._disagreement < self.LIMIT


def same(x: Any, other: Any) -> bool:
    try:
        return x == other
    except ValueError:  # arrays among the features
        return _name(x, None) == _name(other, None)


def _name(x: Any, id: Hashable | None) -> Hashable:
    if id is not None:
        return "id", id
    if not isinstance(x, Mapping):
        return repr(x)
    try:
        return frozenset(x.items())
    except TypeError:  # a list or an array among the features
        return frozenset((name, repr(value)) for name, value in x.items())
