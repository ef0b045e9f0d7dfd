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
    impact,
    increase,
    total,
    unbounded,
)
from stream_cp_connectors.triage.series import DOUBT, FEWEST_MISSES, MATERIAL, Status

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
    return _first(_of_service() | _conditions(where, ""), "")


def below_target(where: Where, by: str) -> str:
    """Where a sum is short of the target, or one of the streams in it is.

    A key's horizons and versions meet the same labels. As on the page, they are taken to miss in
    clusters of the square root of their number.
    """
    streams = total("predictions_total", where, NAME, "group")
    cluster = f"sqrt(max by ({by}) (count by (key) ({streams})))"
    summed = _is_short(where, by, f"({SURPRISE} * {cluster})")
    return f"group by ({by}) (({summed}) or ({_is_short(where, NAME, str(SURPRISE))}))"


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
        Status.BELOW_TARGET: below_target(where, by),
        Status.IN_AN_INCIDENT: f"{total('incident_open', where, by)} > 0 and {known}",
        NO_EVENTS: f"{total('predictions_total', where, by)} unless {events} > 0",
        Status.UNBOUNDED: f"{unbounded(where, by)} > {MOST_UNBOUNDED} and {issued}",
        Status.NO_LABELS: f"{labels} == 0 and {events} > 0",
        Status.MAYBE_LOW: _is_short(where, by, f"{-math.log(DOUBT):.3g}"),
        Status.TOO_FEW_LABELS: few,
        Status.ON_TARGET: _allowed(where, by),
    }


def _first(conditions: dict[int, str], by: str) -> str:
    return " or ".join(f"{code:d} * group by ({by}) ({each})" for code, each in conditions.items())


def _allowed(where: Where, by: str) -> str:
    return f"(scalar(1 - {TARGET}) * {increase('bounded_labels_total', where, by)})"


def _events(where: Where, by: str) -> str:
    return f"({increase('predictions_total', where, by)} + {increase('labels_total', where, by)})"
