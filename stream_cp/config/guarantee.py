"""The `[guarantee]` and `[outliers]` tables."""

import math
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import force_setattr

from stream_cp.config.robust import robust_coverage
from stream_cp.config.score import Edge, check_rising
from stream_cp.config.section import Section, Share
from stream_cp.errors import ConfigError

MOST_LOCAL_FEATURES = 16
_NOT_FEATURES = {"id", "key", "model_version", "group", "horizon", "label", "score"}
Positive = Annotated[float, Meta(ge=1e-100, le=1e100)]


class GuaranteeSettings(Section, frozen=True):
    """What to promise beyond coverage on average."""

    # Coverage within each of some groups, under any calibrator:
    bins: dict[str, tuple[Edge, ...]] = field(default_factory=dict)  # field -> edges
    by_class: bool = False
    # At a fixed level:
    delta: Share | None = None
    radius: Annotated[float, Meta(gt=0, le=100)] | None = None
    divergence: Literal["kl", "chi_squared"] = "kl"
    covariate_shift: bool = False
    class_ratios: dict[str, Positive] = field(default_factory=dict)
    localize: Annotated[dict[str, Positive], Meta(max_length=MOST_LOCAL_FEATURES)] = field(
        default_factory=dict
    )  # field -> bandwidth

    def __hash__(self) -> int:  # the default would fail on the dicts
        return hash((self.delta, self.radius, len(self.bins), len(self.localize)))

    def __post_init__(self) -> None:
        for table in ("bins", "localize"):  # equal settings must behave alike
            force_setattr(self, table, dict(sorted(getattr(self, table).items())))
        for name, edges in self.bins.items():
            check_rising(edges, f"guarantee.bins.{name}")
            if not edges:
                raise ConfigError(f"guarantee.bins.{name} needs one or more edges")
        for name in sorted({*self.bins, *self.localize} & _NOT_FEATURES):
            raise ConfigError(
                f"guarantee.bins and .localize cannot use {name}: it is not a feature"
            )
        if self.radius is None and self.divergence != "kl":
            raise ConfigError("guarantee.divergence needs guarantee.radius")
        rivals = self._asked("delta", "covariate_shift", "class_ratios", "localize")
        if len(rivals) > 1:
            raise ConfigError(f"no method gives both guarantee.{rivals[0]} and .{rivals[1]}")
        if self.by_class and self.class_ratios:
            raise ConfigError("guarantee.by_class holds under any label shift: drop .class_ratios")

    @property
    def fixed_level(self) -> list[str]:
        """The guarantees asked for that need a fixed level, which a controller would move."""
        return self._asked("delta", "radius", "covariate_shift", "class_ratios", "localize")

    @property
    def module(self) -> str | None:
        """The module that has the calibrator for them, if there are any."""
        if self.localize:
            return "localized"
        if self.covariate_shift or self.class_ratios:
            return "shift"
        return "fixed" if self.fixed_level else None

    @property
    def per_class(self) -> bool:
        """Whether each class has its own threshold."""
        return self.by_class or bool(self.class_ratios)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The numeric fields that each prediction must bring."""
        return ("weight",) if self.covariate_shift else tuple(self.localize)

    def level_for(self, coverage: float) -> float:
        """The level to calibrate at: raised, if `coverage` must survive a shift."""
        if self.radius is None:
            return coverage
        return robust_coverage(coverage, self.radius, self.divergence == "chi_squared")

    def scores_needed(self, coverage: float, delta: float) -> int:
        """How many scores it takes before a threshold can be finite."""
        level = min(self.level_for(coverage), 1 - 1e-15)
        return math.ceil((math.log(delta, level) if delta else level / (1 - level)) - 1e-9)

    def _asked(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name)]


class OutlierSettings(Section, frozen=True):
    """Flagging single labels as outliers, with the false discovery rate under control."""

    fdr: Share | None = None
    reference: Annotated[int, Meta(ge=10, le=100_000)] = 1000  # a key's first scores: its inliers

    def __post_init__(self) -> None:
        if self.fdr is None and self.changed():
            raise ConfigError("outliers.reference needs outliers.fdr")
