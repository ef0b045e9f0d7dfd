"""The page's statuses in PromQL, and those that only a running service can have.

A query gives a `Status`, or one of the codes below. Only ON_TARGET is green, and it comes last, so
that it shows only when nothing else applies.
"""

import math

from deploy.grafana.queries import (
    ALL,
    NAME,
    SERVICE,
    TARGET,
    Where,
    having,
    impact,
    increase,
    total,
    unbounded,
)
from stream_cp_connectors.triage.series import (
    ASSUMED_OVERLAP,
    DOUBT,
    DOUBT_SCORE,
    FEWEST_MISSES,
    FEWEST_SERIES,
    MAD_TO_SD,
    MATERIAL,
    MOST_OVERLAP,
    Status,
)

NO_EVENTS, STALLED, DOWN = -1, -2, -3
SURPRISE = 14  # as in the alert rules: chance alone gives under one window in a million
MOST_UNBOUNDED = 0.2  # likewise

_COLOURS = {"good": "green", "warn": "orange", "bad": "red", "none": "gray"}
LOOKS: dict[int, tuple[str, str]] = {
    **{int(status): (status.words, _COLOURS[status.tone]) for status in Status},
    NO_EVENTS: ("no events in the window", "gray"),
    STALLED: ("a partition is stalled", "red"),
    DOWN: ("no replica is ready", "red"),
}
"""The words and the colour for each code."""


def status(where: Where = ALL) -> str:
    """For each key."""
    return _first(_conditions(where, "key"), "key")


def verdict() -> str:
    """The worst key's status, or that of all together if that is worse."""
    conditions, of_keys = _conditions(ALL, ""), _conditions(ALL, "key")
    for code in (Status.BELOW_TARGET, Status.UNBOUNDED):
        conditions[code] = f"({conditions[code]}) or ({of_keys[code]})"
    active = f"count({_events(ALL, 'key')} > 0)"
    conditions[Status.NO_LABELS] = f"2 * count({of_keys[Status.NO_LABELS]}) >= {active}"
    return _first(_of_service() | conditions, "")


def verdict_of(where: Where) -> str:
    """For one key."""
    return _first(_of_service() | _conditions(where, "key"), "")


def below_target(where: Where = ALL) -> str:
    """The keys that are short of the target, in sum or in one of their streams."""
    summed = _is_short_in_sum(where, "key")
    alone = _is_short(where, NAME, str(SURPRISE))
    alone += (
        f" unless {_surprise(where, NAME)} <= on (key) group_left {SURPRISE} * sqrt({_overlap()})"
    )
    return f"group by (key) (({summed}) or ({alone}))"


def _is_short_in_sum(where: Where, by: str) -> str:
    short = _is_short(where, by, f"({SURPRISE} * {_cluster(where, by)})")
    return f"{short} unless {_surprise(where, by)} <= {SURPRISE} * {_mean_overlap(by)}"


def _maybe_low(where: Where, by: str) -> str:
    short = _is_short(where, by, f"{-math.log(DOUBT):.3g}")
    effect = f"({_z_score(where, by)} / {DOUBT_SCORE}) ^ 2"  # the most that leaves it unusual
    unusual = f"{effect} > {_cluster(where, by)}"
    return f"{short} and {unusual} unless {effect} <= {_mean_overlap(by)}"


def _cluster(where: Where, by: str) -> str:
    """The design effect from a key's horizons and versions, which meet the same labels."""
    return f"sqrt(max by ({by}) ({_streams(where)}))"


def _overlap() -> str:
    """Each key's design effect from overlapping forecasts, estimated as on the page.

    It is absent for a key with one horizon, so compare with it only after `unless`.
    """
    where = having(ALL, 'horizon!=""')
    horizons = f"({_streams(where)} > 1)"
    used = f"{_allowed(where, 'key')} >= {FEWEST_MISSES} and {horizons}"
    scores = f"({_z_score(where, 'key')} and {used})"
    deviation = f"quantile(0.5, abs({scores} - scalar(quantile(0.5, {scores}))))"
    variance = f"({MAD_TO_SD} * {deviation}) ^ 2 and count({used}) >= {FEWEST_SERIES}"
    estimate = f"clamp_max({MOST_OVERLAP} * {horizons} ^ 2, scalar({variance})) >= 0"  # or NaN
    return f"({estimate} or {ASSUMED_OVERLAP:.4g} * {horizons} ^ 2)"


def _mean_overlap(by: str) -> str:
    return f"avg by ({by}) {_overlap()}"


def _streams(where: Where) -> str:
    return f"count by (key) ({total('predictions_total', where, NAME, 'group')})"


def _z_score(where: Where, by: str) -> str:
    """The excess misses, in standard deviations of independent ones."""
    return f"({impact(where, by)} / sqrt(scalar({TARGET}) * {_allowed(where, by)}))"


def _surprise(where: Where, by: str) -> str:
    """The `surprise` up to which `_is_short` holds."""
    twice, excess = f"2 * {_allowed(where, by)}", impact(where, by)
    return f"(0.75 * (sqrt({twice} + 8 / 3 * {excess}) - sqrt({twice}))) ^ 2"


def _is_short(where: Where, by: str, surprise: str) -> str:
    """Where the misses are too many to ignore, and, by Bernstein's inequality, for chance."""
    allowed, excess = _allowed(where, by), impact(where, by)
    chance = f"sqrt(2 * {surprise} * {allowed}) + 2 * {surprise} / 3"
    return f"{excess} > {MATERIAL - 1:.4g} * {allowed} > {chance}"


def _of_service() -> dict[int, str]:
    offsets = (
        f"{how} by (topic, partition) ({how}_over_time(stream_cp_group_offset{{{SERVICE}}}[2m]))"
        for how in ("max", "min")
    )
    waiting = f"min_over_time(stream_cp_group_waiting_messages{{{SERVICE}}}[2m]) > 0"
    was_known = f"stream_cp_group_offset{{{SERVICE}}} offset 2m"
    return {
        DOWN: f"absent({total('ready', how='max')} == 1)",
        STALLED: " and on (topic, partition) ".join([waiting, was_known, " == ".join(offsets)]),
    }


def _conditions(where: Where, by: str) -> dict[int, str]:
    """The most urgent first."""
    events, labels = _events(where, by), increase("labels_total", where, by)
    # A pool's incident is under the key "*", which has no row of its own.
    known = f"on ({by}) {total('predictions_total', where, by)}"
    few = f"{_allowed(where, by)} < {FEWEST_MISSES}"
    issued = f"{increase('predictions_total', where, by)} * scalar(1 - {TARGET}) >= {FEWEST_MISSES}"
    return {
        Status.BELOW_TARGET: below_target(where) if by else _is_short_in_sum(where, ""),
        Status.IN_AN_INCIDENT: f"{total('incident_open', where, by)} > 0 and {known}",
        NO_EVENTS: f"{total('predictions_total', where, by)} unless {events} > 0",
        Status.UNBOUNDED: f"{unbounded(where, by)} > {MOST_UNBOUNDED} and {issued}",
        Status.NO_LABELS: f"{labels} == 0 and {events} > 0",
        Status.MAYBE_LOW: _maybe_low(where, by),
        Status.TOO_FEW_LABELS: few,
        Status.ON_TARGET: _allowed(where, by),
    }


def _first(conditions: dict[int, str], by: str) -> str:
    return " or ".join(f"{code:d} * group by ({by}) ({each})" for code, each in conditions.items())


def _allowed(where: Where, by: str) -> str:
    return f"(scalar(1 - {TARGET}) * {increase('bounded_labels_total', where, by)})"


def _events(where: Where, by: str) -> str:
    return f"({increase('predictions_total', where, by)} + {increase('labels_total', where, by)})"
