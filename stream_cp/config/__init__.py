"""The library's settings. Importing this module compiles nothing."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from stream_cp.config.calibrator import LARGEST_WINDOW, CalibratorSettings
from stream_cp.config.distribution import DistributionSettings
from stream_cp.config.drift import DriftSettings
from stream_cp.config.guarantee import GuaranteeSettings, OutlierSettings
from stream_cp.config.join import JoinSettings, Limits
from stream_cp.config.performance import PerformanceSettings
from stream_cp.config.score import CLASSES, INTERVAL, POINT, Form, ScoreSettings, check_rising
from stream_cp.config.section import Section, Share
from stream_cp.errors import ConfigError

MOST_TOTALS = 4
Total = Annotated[int, Meta(ge=1, le=1000)]


class IntervalSettings(Section, frozen=True):
    """The shape of the intervals."""

    sides: Literal["both", "upper", "lower"] = "both"
    below_share: Share = 0.5  # of the misses of a signed interval
    levels: Annotated[tuple[Share, ...], Meta(max_length=15)] = ()  # further coverages, nested
    minimum: float | None = None  # no label is smaller
    maximum: float | None = None
    paths: bool = False  # a band that holds all the horizons of one origin at once
    totals: Annotated[tuple[Total, ...], Meta(max_length=MOST_TOTALS)] = ()  # sums of so many

    @property
    def bounds(self) -> tuple[float, float]:
        return (
            -math.inf if self.minimum is None else self.minimum,
            math.inf if self.maximum is None else self.maximum,
        )

    def __post_init__(self) -> None:
        if not self.bounds[0] < self.bounds[1]:
            raise ConfigError("interval.minimum must be below interval.maximum")
        check_rising(self.totals, "interval.totals")
        if self.sides != "both" and "below_share" in self.changed():
            raise ConfigError('interval.below_share needs interval.sides = "both"')


class Tail(NamedTuple):
    """One side of one coverage level, and the share of labels that may lie beyond it."""

    level: int
    side: int
    alpha: float


class Config(Section, frozen=True, dict=True):
    """Everything that decides an engine's results, besides the events."""

    coverage: Share = 0.9
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    calibrator: CalibratorSettings = CalibratorSettings()
    score: ScoreSettings = ScoreSettings()
    interval: IntervalSettings = IntervalSettings()
    guarantee: GuaranteeSettings = GuaranteeSettings()
    distribution: DistributionSettings = DistributionSettings()
    outliers: OutlierSettings = OutlierSettings()
    performance: PerformanceSettings = PerformanceSettings()
    drift: DriftSettings = DriftSettings()
    join: JoinSettings = JoinSettings()
    limits: Limits = Limits()

    @property
    def coverages(self) -> tuple[float, ...]:
        """All coverage levels, the main one first."""
        return (self.coverage, *sorted(set(self.interval.levels) - {self.coverage}))

    @property
    def signed(self) -> bool:
        """Whether each side of an interval has its own threshold."""
        if self.score.kind != "auto":
            return self.score.kind == "signed"
        return self.calibrator.method == "auto" or self._is_asymmetric

    @property
    def recentred(self) -> tuple[int, ...]:
        """The forms, besides a point, whose thresholds are on the residual from their centre."""
        if (self.calibrator.method, self.score.kind) != ("auto", "auto") or self.guarantee.module:
            return ()
        return tuple(
            at for at, form in self.forms.items() if at != POINT and form.gives == INTERVAL
        )

    @property
    def pools_calibration(self) -> bool:
        """Whether the keys of a pool learn their intervals from each other."""
        asked = self.calibrator
        return asked.pool and asked.method == "auto" and self.signed and not self.guarantee.module

    @property
    def _is_asymmetric(self) -> bool:
        return bool({"sides", "below_share"} & self.interval.changed())

    @property
    def tails(self) -> list[Tail]:
        """From the narrowest level to the widest; within a level, the lower side first."""
        below = self.interval.below_share
        shares = {"both": {-1: below, 1: 1 - below}, "upper": {1: 1.0}, "lower": {-1: 1.0}}
        return [
            Tail(self.coverages.index(coverage), side, (1 - coverage) * share)
            for coverage in sorted(self.coverages)
            for side, share in shares[self.interval.sides if self.signed else "upper"].items()
        ]

    @property
    def least_alpha(self) -> float:
        """The miss rate of the farthest tail, which decides how many scores are needed."""
        return min(tail.alpha for tail in self.tails)

    @property
    def window_size(self) -> int:
        return self.calibrator.window_size(self.least_alpha)

    @property
    def tail_delta(self) -> float:
        """Each tail's share of the chance that the PAC guarantee fails; 0 without it."""
        return (self.guarantee.delta or 0.0) * len(self.coverages) / len(self.tails)

    @cached_property
    def forms(self) -> dict[int, Form]:
        """The forms of output that events may have, by number, in the order they are tried."""
        features = {*self.inputs, *self.guarantee.bins}  # such as one called `density`
        forms = [each for each in self.score.forms().items() if features.isdisjoint(each[1].lists)]
        if self.guarantee.per_class:
            return {number: form for number, form in forms if form.gives == CLASSES}
        if self._is_asymmetric:
            return {number: form for number, form in forms if number == POINT}
        return dict(forms)

    @cached_property
    def output_fields(self) -> tuple[str, ...]:
        """The fields that a model's output may be in. `probability` stands for `probabilities`."""
        fields = [field for form in self.forms.values() for field in form.fields]
        if "probabilities" in fields and "probability" not in {*self.inputs, *self.guarantee.bins}:
            fields.append("probability")
        return tuple(dict.fromkeys(fields))

    @property
    def covers_each_class(self) -> bool:
        """Whether sets of classes are the default ones, and not a named score's or method's."""
        is_default = self.score.kind == self.calibrator.method == "auto"
        return is_default and not self.guarantee.per_class

    @property
    def inputs(self) -> tuple[str, ...]:
        """The fields that parts read from `event.features`, in its order."""
        return (*self.drift.features, *self.guarantee.inputs, *self.drift.segments)

    def __post_init__(self) -> None:
        if self.guarantee.fixed_level:
            self._fix_level(f"guarantee.{self.guarantee.fixed_level[0]}")
        if self._is_asymmetric and not self.signed:
            raise ConfigError('interval.sides and interval.below_share need score.kind = "signed"')
        if not self.forms and self.guarantee.per_class:
            raise ConfigError("guarantee.by_class and .class_ratios need a score for classes")
        if not self.forms:
            raise ConfigError(f"a feature has the name of a field that {self.score.kind} reads")
        if self.guarantee.localize and self.signed:
            raise ConfigError("guarantee.localize needs symmetric intervals, not a signed score")
        self.calibrator.check_reach(self.least_alpha)

    def _fix_level(self, guarantee: str) -> None:
        """Select the plain window, which is what these guarantees are proved for."""
        method = self.calibrator.method
        if method not in ("auto", "window"):
            raise ConfigError(f'{guarantee} needs calibrator.method = "window", not {method!r}')
        plain = msgspec.structs.replace(self.calibrator, method="window")
        force_setattr(self, "calibrator", plain)
        shifted = self.guarantee.covariate_shift or self.guarantee.class_ratios
        if shifted and not self.drift.changed() & {"kinds", "coverage_tolerance"}:
            # The labelled events are not those that the coverage is promised for.
            kinds = tuple(kind for kind in self.drift.kinds if kind != "coverage")
            force_setattr(self, "drift", msgspec.structs.replace(self.drift, kinds=kinds))
        needed = self.guarantee.scores_needed(1 - self.least_alpha, self.tail_delta)
        if plain.window is None and 2 * needed > self.window_size and 2 * needed <= LARGEST_WINDOW:
            force_setattr(self, "calibrator", msgspec.structs.replace(plain, window=2 * needed))
        if needed > self.window_size:
            raise ConfigError(
                f"calibrator.window is too small for {guarantee}: "
                f"a finite set needs {needed:,} scores"
            )


def parse_config(settings: Mapping[str, Any]) -> Config:
    """Check settings that are named as in the TOML file.

    >>> parse_config({"calibrator": {"windw": 500}})
    Traceback (most recent call last):
    stream_cp.errors.ConfigError: calibrator: Object contains unknown field `windw`
    """
    try:
        return msgspec.convert(msgspec.to_builtins(settings, enc_hook=_from_numpy), Config)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, ConfigError):
            raise error.__cause__ from None
        raise ConfigError(re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))) from None


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise ConfigError(f"a setting cannot be a {type(value).__name__}")
    return value.tolist()
