"""How long ago something last happened, and whether that is too long."""

from time import monotonic

from stream_cp_connectors.web.pictures import View

GAPS_WAITED = 3  # times the longest gap so far


class Pulse:
    """It is late after a few of its longest gaps, but within `least` and `most` seconds."""

    def __init__(self, least: float, most: float) -> None:
        self._least, self._most = least, most
        self._last: float | None = None
        self._longest_gap = 0.0

    def beat(self) -> None:
        """It has just happened."""
        now = monotonic()
        self._longest_gap = max(self._longest_gap, now - (self._last or now))
        self._last = now

    def view(self) -> View | None:
        """Its `age` in seconds, and whether it is `late`. None if it has never happened."""
        if self._last is None:
            return None
        age = monotonic() - self._last
        limit = min(max(GAPS_WAITED * self._longest_gap, self._least), self._most)
        return {"age": round(age, 1), "late": age > limit}
