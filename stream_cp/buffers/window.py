"""A sliding window of scores, with conformal quantiles and p-values.

Each operation takes O(log n), but for a quantile under fixed weights: these move at every step,
so it takes O(n). A window that is all zeros is empty.

While nobody asks for ranks, a window may drop its sorted copy, which is most of its cost.
"""

import numpy as np

from stream_cp.buffers.nodes import TREE, age_factor, node_at
from stream_cp.buffers.queue import CHUNK_LENGTH, QUEUE, chunk_at, dequeue, enqueue
from stream_cp.buffers.tree import count_below, insert, locate, remove_oldest, score_past
from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.native.tables import cell
from stream_cp.rank import ROUNDING_GUARD, conformal_rank

WINDOW = record(sorted=TREE, history=QUEUE)

SORTED_WORDS = 5
LARGEST_UNSORTED = 4000  # a step has room to sort this many scores again


@kernel
def push(heap: Record, windowing: Record, window: Record, value: float) -> None:
    """Add a finite value, and evict the oldest if the window is full."""
    tree, by_age = window.sorted, windowing.by_age
    if tree.count and not tree.root:
        if tree.count == windowing.size:
            dequeue(heap, window.history)
        enqueue(heap, window.history, value)
        tree.count, tree.newest = min(tree.count + 1, windowing.size), tree.newest + 1
        return
    if tree.count == windowing.size:
        remove_oldest(heap, tree, by_age, score_of(windowing, dequeue(heap, window.history)))
    enqueue(heap, window.history, value)
    insert(heap, tree, by_age, windowing.decay, score_of(windowing, value))


@kernel
def sort_window(heap: Record, windowing: Record, window: Record) -> None:
    """Undo `unsort_window`, if that was done. It takes up to `SORTED_WORDS` for each score."""
    tree, queue = window.sorted, window.history
    if tree.root or not tree.count:
        return
    count, block, place = tree.count, queue.first, queue.taken
    tree.count, tree.newest = 0, tree.newest - count
    for _ in range(count):
        if place == CHUNK_LENGTH:
            block, place = chunk_at(heap, block).next, 0
        score = score_of(windowing, chunk_at(heap, block).values[place])
        insert(heap, tree, windowing.by_age, windowing.decay, score)
        place += 1


@kernel
def score_of(windowing: Record, value: float) -> float:
    return abs(value) if windowing.folded else value


@kernel
def oldest_score(heap: Record, windowing: Record, window: Record) -> float:
    """The score that a full window evicts next."""
    return score_of(windowing, chunk_at(heap, window.history.first).values[window.history.taken])


@kernel
def ranked(heap: Record, window: Record, side: int, skipped: int) -> float:
    """The largest `side * score` once the `skipped` largest are left out; -inf if none is."""
    if not 0 <= skipped < window.sorted.count:
        return -np.inf
    block, at = locate(heap, window.sorted, side, skipped)
    return side * node_at(heap, block).keys[at]


@kernel
def quantile(heap: Record, windowing: Record, window: Record, side: int, coverage: float) -> float:
    """The conformal threshold on `side * score`, with the test point's weight at +inf.

    It is +inf when there are too few scores or `coverage` is 1 or more, and -inf at 0 or less.
    """
    tree = window.sorted
    if coverage <= 0:
        return -np.inf
    if not tree.count or coverage >= 1:
        return np.inf
    if windowing.fixed.size:
        return _fixed_quantile(heap, windowing.fixed, tree, side, coverage)
    if windowing.decay == 1:
        spare = tree.count - conformal_rank(tree.count, coverage)
        return ranked(heap, window, side, spare) if spare >= 0 else np.inf
    spare = spare_weight(tree.weight, tree.unit / windowing.decay, coverage)
    if spare < 0:
        return np.inf
    return side * score_past(heap, tree, windowing.by_age, side, spare)


@kernel
def spare_weight(scores_weight: float, test_weight: float, coverage: float) -> float:
    """How much of the scores' weight may lie beyond the threshold."""
    return scores_weight - (scores_weight + test_weight) * coverage * ROUNDING_GUARD


@kernel
def _fixed_quantile(heap: Record, fixed: Record, tree: Record, side: int, coverage: float) -> float:
    total = 0.0
    for age in range(tree.count):
        total += cell(fixed, age, np.float64)
    spare, skipped, score = spare_weight(total, 1.0, coverage), 0, np.inf
    while spare >= 0 and skipped < tree.count:
        block, at = locate(heap, tree, side, skipped)
        leaf = node_at(heap, block)
        while spare >= 0 and 0 <= at < leaf.size:
            spare -= age_factor(tree, fixed, leaf.links[at])
            score = side * leaf.keys[at]
            at, skipped = at - side, skipped + 1
    return score


@kernel
def rank(heap: Record, window: Record, score: float) -> tuple[int, int]:
    """How many scores are smaller than `score`, and how many equal it."""
    below, following = count_below(heap, window.sorted, score)
    if following != score:
        return below, 0
    return below, count_below(heap, window.sorted, np.nextafter(score, np.inf))[0] - below


@kernel
def p_value(heap: Record, window: Record, score: float, two_sided: bool, noise: float) -> float:
    """The smoothed conformal p-value, unweighted: exactly uniform on exchangeable scores.

    If `two_sided`, scores are compared by their absolute value.
    """
    count, size = window.sorted.count, abs(score) if two_sided else score
    below, equal = rank(heap, window, size)
    larger = count - below - equal
    if two_sided:
        mirrored_larger, mirrored_equal = rank(heap, window, -size)
        larger += mirrored_larger
        equal += mirrored_equal if size else 0
    return (larger + noise * (equal + 1)) / (count + 1)
