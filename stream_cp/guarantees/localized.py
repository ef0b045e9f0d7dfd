"""Localized conformal prediction (Guan 2023).

Weighting scores by their nearness to the test point is not valid as it is. So each point, the test
point among them, gets a *local rank*: the share of its neighbours' weight that has a smaller score.
Local ranks are exchangeable, and their conformal quantile is the paper's adjusted level.

Each row keeps the two sums behind its local rank. A label updates them in O(n), and a threshold is
a search of O(n log n), where the definition takes O(n^2) for each candidate.
"""

from typing import Any

import numpy as np

from stream_cp.buffers.sorted_table import (
    SORTED_TABLE,
    add_row,
    check_table,
    column,
    oldest_row,
    reuse_row,
    table_words,
)
from stream_cp.buffers.sorting import count_up_to, sum_of
from stream_cp.buffers.window import oldest_score
from stream_cp.config import Config
from stream_cp.config.guarantee import MOST_LOCAL_FEATURES
from stream_cp.guarantees.fixed import tail_coverages
from stream_cp.guarantees.weights import count_within
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import record
from stream_cp.native.stored import Conditions, Stored
from stream_cp.native.tables import TABLE, cell
from stream_cp.parts import CalibratorCall, Part
from stream_cp.rank import conformal_rank

# A row's score; its neighbours' weight with a smaller score, and in all; its nearness to the point
# in hand; and its features, in bandwidths.
SCORES, BELOW, TOTAL, NEARNESS, FEATURES = range(5)
OWN_WEIGHT = 2.0**16  # weights are whole numbers, so their sums stay exact however long they run
MOST_INTERPOLATIONS = 8  # after which the search bisects

SETTINGS = record(coverages=TABLE, feature=np.int64, bandwidths=TABLE)
STATE = record(table=SORTED_TABLE)
POINT = record(features=(np.float64, MOST_LOCAL_FEATURES))


@kernel
def _weigh(c: CalibratorCall, point: Any) -> None:
    """Set each row's nearness to `point`: a bell, (1 - d^2 / 16)^8, which ends at 4 bandwidths."""
    nearness, last = column(c.heap, c.state.table, NEARNESS), len(point) - 1
    for feature in range(len(point)):
        places, place = column(c.heap, c.state.table, FEATURES + feature), point[feature]
        for at in range(len(nearness)):
            left = (nearness[at] if feature else 1.0) - (places[at] - place) ** 2 / 16
            nearness[at] = left if feature < last else np.floor(OWN_WEIGHT * max(left, 0.0) ** 8)


def prepare(c: CalibratorCall) -> None:
    for feature in range(len(c.frozen.point)):
        bandwidth = cell(c.settings.bandwidths, feature, np.float64)
        c.frozen.point[feature] = c.event.features[c.settings.feature + feature] / bandwidth
    _weigh(c, c.frozen.point)


def issue(c: CalibratorCall) -> float:
    scores, nearness = (
        column(c.heap, c.state.table, SCORES),
        column(c.heap, c.state.table, NEARNESS),
    )
    rank = conformal_rank(len(scores), cell(c.settings.coverages, c.tail.index, np.float64))
    near = sum_of(nearness)
    # A label above the first `inside` scores is in the set, and one above `outside` is not. With
    # each goes the weight of those scores, and how many rows that label outranks.
    inside, inside_weight, inside_count = 0, 0.0, 0
    outside, outside_weight, outside_count = len(scores) + 1, near + OWN_WEIGHT, len(scores) + 1
    tries = 0
    while outside - inside > 1:
        passed, tries = (inside + outside) // 2, tries + 1
        if tries <= MOST_INTERPOLATIONS:  # local ranks are about uniform: counts follow weights
            share = (outside_count - rank + 0.5) / (outside_count - inside_count)
            above = share * (outside_weight - inside_weight) - OWN_WEIGHT * (outside > len(scores))
            between = nearness[inside:outside]
            passed = inside + len(between) - count_within(between, 1, above)
            passed = min(max(passed, inside + 1), outside - 1)
        weight = inside_weight + sum_of(nearness[inside:passed])
        count = _outranked(c, passed, weight, near + OWN_WEIGHT)
        if count < rank:
            inside, inside_weight, inside_count = passed, weight, count
        else:
            outside, outside_weight, outside_count = passed, weight, count
    return scores[inside] if inside < len(scores) else np.inf


@kernel
def _outranked(c: CalibratorCall, passed: int, own_below: float, own_total: float) -> int:
    """How many rows have a lower local rank than a test score above the first `passed`."""
    below, total = column(c.heap, c.state.table, BELOW), column(c.heap, c.state.table, TOTAL)
    nearness, count = column(c.heap, c.state.table, NEARNESS), 0
    for at in range(passed):
        count += below[at] * own_total < own_below * (total[at] + nearness[at])
    below, total, nearness = below[passed:], total[passed:], nearness[passed:]
    for at in range(len(nearness)):
        count += (below[at] + nearness[at]) * own_total < own_below * (total[at] + nearness[at])
    return count


def absorb(c: CalibratorCall) -> None:
    heap, table, point = c.heap, c.state.table, c.frozen.point
    columns = FEATURES + len(point)
    if table.rows < c.windowing.size:
        old = add_row(heap, table, columns, c.windowing.size)
    else:
        old = oldest_row(heap, table, oldest_score(heap, c.windowing, c.window))
        _count_as_neighbour(c, old, -1.0)
    new = reuse_row(heap, table, columns, old, c.event.score)
    for feature in range(len(point)):
        column(heap, table, FEATURES + feature)[new] = point[feature]
    _count_as_neighbour(c, new, 1.0)
    nearness, smaller = column(heap, table, NEARNESS), oldest_row(heap, table, c.event.score)
    column(heap, table, BELOW)[new] = sum_of(nearness[:smaller])
    column(heap, table, TOTAL)[new] = sum_of(nearness)


@kernel
def _count_as_neighbour(c: CalibratorCall, place: int, sign: float) -> None:
    """Add one row's weight to every row's sums, or take it away."""
    heap, table = c.heap, c.state.table
    point = scratch(POINT).features[: len(c.frozen.point)]
    for feature in range(len(point)):
        point[feature] = column(heap, table, FEATURES + feature)[place]
    _weigh(c, point)
    nearness, scores = column(heap, table, NEARNESS), column(heap, table, SCORES)
    below, total, score = column(heap, table, BELOW), column(heap, table, TOTAL), scores[place]
    for at in range(len(nearness)):
        total[at] += sign * nearness[at]
    larger = count_up_to(scores, score)
    below, nearness = below[larger:], nearness[larger:]
    for at in range(len(nearness)):
        below[at] += sign * nearness[at]


def build(config: Config) -> Part:
    bandwidths = np.array(list(config.guarantee.localize.values()), np.float64)
    values = {
        "coverages": tail_coverages(config),
        "feature": len(config.drift.features),
        "bandwidths": bandwidths,
    }
    hooks = {"prepare": prepare, "issue": issue, "absorb": absorb}
    frozen = record(point=(np.float64, bandwidths.shape))
    shape = FEATURES + len(bandwidths), config.window_size

    def check(stored: Stored) -> Conditions:
        yield from check_table(stored.under("state.table"), *shape)
        yield stored["state.table.rows"] == stored["window.count"]

    return Part(hooks, SETTINGS, values, STATE, frozen, heap_words=table_words(*shape), check=check)
