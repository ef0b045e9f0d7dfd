"""An alarm and the end of an incident, as their records and as Python callers get them."""

from typing import Literal

import msgspec

Scope = Literal["key", "pool", "segment"]
Severity = Literal["info", "warning", "critical"]
ALL_KEYS = "*"

_HEADLINES = {
    ("drift", "larger"): "Errors grew",
    ("drift", "smaller"): "Errors shrank",
    ("drift", "above"): "Labels rose against the predictions",
    ("drift", "below"): "Labels fell against the predictions",
    ("input", "above"): "{field} rose",
    ("input", "below"): "{field} fell",
    ("input", "wider"): "{field} spread out",
    ("input", "narrower"): "{field} narrowed",
    **{("constant", way): "{field} went constant" for way in ("above", "below", "narrower")},
    ("missing", "above"): "{field} went missing",
    ("missing", "below"): "{field} is missing less often",
    ("new", "above"): "{field} has the new value {value}",
    ("vanished", "below"): "{field} no longer has the value {value}",
    ("mix", "above"): "{field} has {value} more often",
    ("mix", "below"): "{field} has {value} less often",
    ("coverage", "below"): "Coverage fell",
    ("performance", "below"): "{field} has likely fallen",
}
_FIGURES = {
    "error": "mean error",
    "bias": "bias",
    "mean": "mean",
    "spread": "spread",
    "share": "share",
    "estimate": "estimate",
}


class Alarm(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change in a key or a pool. Figures that do not apply to its kind are None."""

    id: str  # of the event that raised it
    key: str  # `ALL_KEYS` if a pool or a segment raised it
    kind: str
    direction: str
    change_id: str  # of the event where the change most likely began
    evidence: float  # over its threshold
    incident: int  # from 1 in each key, pool or segment; the alarms of one outage share it
    # These four are None only in a record that an earlier release wrote.
    scope: Scope | None = None
    keys: int | None = None  # how many are affected
    severity: Severity | None = None
    improved: bool | None = None
    pool: str | None = None  # if the scope is a pool or a segment, and events name the pool
    segment: dict[str, str] | None = None
    model_version: str | None = None
    group: str | None = None
    horizon: str | None = None
    timestamp: float | None = None
    heaviest_keys: tuple[str, ...] | None = None  # whose errors grew most, in the label's unit
    change_time: float | None = None  # of the event `change_id`
    class_: str | None = msgspec.field(default=None, name="class")  # that the figures are of
    # Drift: the mean size of the errors, or the log loss; and the mean of label - prediction.
    error_before: float | None = None
    error_after: float | None = None
    bias_before: float | None = None
    bias_after: float | None = None
    nonzero: bool | None = None  # they leave out labels and errors that were zero
    moved_inputs: tuple[str, ...] | None = None  # that raised alarms just before
    # Input: which one, its mean, and its mean distance from where it used to lie.
    field: str | None = None
    mean_before: float | None = None
    mean_after: float | None = None
    spread_before: float | None = None
    spread_after: float | None = None
    change: Literal["constant", "missing", "new", "vanished", "mix"] | None = None
    value: str | None = None  # of a text feature
    share_before: float | None = None  # of events with that value, or with none
    share_after: float | None = None
    # Performance: the figure that `field` names, as the probabilities imply it.
    estimate_before: float | None = None
    estimate_after: float | None = None
    # Coverage: as seen since the change, and the upper confidence bound on recent coverage.
    coverage: float | None = None
    coverage_bound: float | None = None

    @property
    def summary(self) -> str:
        """One sentence for a person to read."""
        figures = [f"{label} {before:.4g} to {after:.4g}" for label, before, after in self.changes]
        if self.coverage is not None:
            figures.append(f"{self.coverage:.1%} since then")
        if self.moved_inputs:
            figures.append(f"after {' and '.join(self.moved_inputs)} moved")
        if self.heaviest_keys:
            figures.append(f"most of all in {', '.join(self.heaviest_keys[:3])}")
        return f"{self.headline}{self._place} at event {self.change_id}: {', '.join(figures)}."

    @property
    def changes(self) -> list[tuple[str, float, float]]:
        """Each figure worth showing: its name in words, and its values before and after."""
        has_moved = self.direction in ("above", "below")  # a spread would measure that move again
        return [
            (label, getattr(self, f"{name}_before"), after)
            for name, label in _FIGURES.items()
            if (after := getattr(self, f"{name}_after")) is not None
            and not (name == "spread" and has_moved)
        ]

    @property
    def is_joined(self) -> bool:
        """Whether it is one key's alarm, in the incident of a pool or a segment."""
        return self.scope in ("pool", "segment") and self.key != ALL_KEYS

    @property
    def _place(self) -> str:
        if self.scope not in ("pool", "segment") or self.is_joined:
            return ""
        where = "".join(f" with {field} {value}" for field, value in (self.segment or {}).items())
        return f" in {self.keys:,} key{'s' * (self.keys != 1)}{where}"

    @property
    def headline(self) -> str:
        """What happened, in a few words."""
        headline = _HEADLINES[self.change or self.kind, self.direction]
        if self.kind in ("input", "performance"):
            of_class = "" if self.class_ is None else f" of class {self.class_}"
            value = "other values" if self.value is None else f'"{self.value}"'
            return headline.format(field=f"{self.field}{of_class}", value=value)
        if self.class_ is not None:
            return f"{headline} for class {self.class_}"
        return f"{headline} where not zero" if self.nonzero else headline


class IncidentEnd(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An incident is over: it has been calm for long enough, and coverage has recovered."""

    id: str  # of the event that ended it
    key: str
    scope: Scope
    incident: int
    severity: Severity  # the highest of its alarms since it was opened
    alarms: int
    pool: str | None = None  # if the scope is a pool or a segment, and events name the pool
    segment: dict[str, str] | None = None
    model_version: str | None = None
    group: str | None = None
    horizon: str | None = None
    timestamp: float | None = None
