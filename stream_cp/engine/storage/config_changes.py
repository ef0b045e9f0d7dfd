"""Carrying state over to a changed config.

Pending predictions, alarm evidence and counters always carry over. If the calibration changes, the
new calibrator learns from each key's window, oldest value first. A pending prediction is still
judged against the interval issued for it. What cannot carry over is refused by name.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from stream_cp.config import Config
from stream_cp.config.score import POINT
from stream_cp.engine.assembly import Assembly
from stream_cp.engine.core.state import ANY_FORM
from stream_cp.errors import ConfigError

_BUDGET_SETTINGS = {"false_alarm_labels", "false_alarm_time"}


def check_change(old: Assembly, new: Assembly, forms: set[int]) -> None:
    """Refuse a change that would lose state. `forms` are those of the keys' outputs."""
    before, after = old.config, new.config
    fixed = [
        f"drift.{name}"
        for name in before.drift.__struct_fields__
        if getattr(before.drift, name) != getattr(after.drift, name)
        and name not in _BUDGET_SETTINGS
        and (old.detector.hooks, old.detector.state) != (new.detector.hooks, new.detector.state)
    ]
    if before.drift.features != after.drift.features:
        fixed.append("drift.features")
    if len(before.coverages) != len(after.coverages):
        fixed.append("the number of interval.levels")
    fixed += _score_changes(before, after, forms) + _guarantee_changes(old, new)
    fixed += _addon_changes(old, new)
    if fixed:
        raise ConfigError(
            f"{fixed[0]} differs from the stored state's and cannot be changed on it: "
            "change it back, or start with new state"
        )


def _differing(before: Config, after: Config, table: str, names: Iterable[str]) -> list[str]:
    old, new = getattr(before, table), getattr(after, table)
    return [f"{table}.{name}" for name in names if getattr(old, name) != getattr(new, name)]


def _score_changes(before: Config, after: Config, forms: set[int]) -> list[str]:
    """Residuals suit any score for point forecasts; other scores suit only themselves."""
    kinds = {before.score.kind, after.score.kind}
    if forms - {ANY_FORM, *after.forms} or (len(kinds) > 1 and kinds & {"aps", "raps"} and forms):
        return ["score.kind"]
    names = before.score.__struct_fields__[1:] if max(forms, default=POINT) > POINT else ()
    return _differing(before, after, "score", names)


def _keeps_more_than_scores(config: Config) -> bool:
    return config.guarantee.per_class or bool(config.guarantee.inputs)


def _guarantee_changes(old: Assembly, new: Assembly) -> list[str]:
    before, after = old.config, new.config
    names = ("bins", "by_class", "covariate_shift", "class_ratios", "localize")
    fixed = _differing(before, after, "guarantee", names)
    if _keeps_more_than_scores(before):
        fixed += _differing(before, after, "calibrator", before.calibrator.__struct_fields__)
        if _calibrator_layouts(old) != _calibrator_layouts(new):
            fixed.append("the shape of the window or of the predictions, under this guarantee,")
    return fixed


def _calibrator_layouts(assembly: Assembly) -> tuple[object, ...]:
    return assembly.windowing, assembly.ticket, assembly.slot["calibrator"], assembly.slot["tracks"]


def _addon_changes(old: Assembly, new: Assembly) -> list[str]:
    """An add-on may be switched on, but not off, nor resized."""
    settings = {
        "distribution": ("distribution", ("window", "max_delay")),
        "calibrated": ("distribution", ("probability_bins",)),
        "outliers": ("outliers", ("fdr", "reference")),
    }
    fixed = ["distribution.enabled"] if "distribution" in old.addons.keys() - new.addons else []
    for name in old.addons.keys() & settings:
        fixed += _differing(old.config, new.config, *settings[name])
    return fixed


def recalibrates(old: Assembly, new: Assembly) -> bool:
    """Whether the calibrator's state no longer applies."""
    before, after = (
        (
            replace(each.config.calibrator, pool=True),
            each.config.guarantee,
            each.config.tails,
            each.config.covers_each_class,
            each.windowing,
        )
        for each in (old, new)
    )
    return before != after and not _keeps_more_than_scores(old.config)
