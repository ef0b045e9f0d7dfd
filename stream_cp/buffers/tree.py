"""Sorted, weighted scores: insertion, removal, rank and quantile, each in O(log n).

1. It is a B+ tree, whose leaves hold the scores. Equal scores stay in order of arrival.
2. A branch holds each child's largest score, count and weight. So one walk from the root finds a
   score by its value, by its rank or by the weight below it.
3. An insertion splits each full node on its way down, and so never has to go back up.

Scores must be finite. `nodes` describes the entries, and how weights decay.
"""

import numpy as np

from stream_cp.buffers.nodes import (
    ERA,
    WIDTH,
    add_entry,
    age_factor,
    branch_at,
    drop_entry,
    mend,
    new_node,
    node_at,
    split,
)
from stream_cp.native.heap import release
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record
from stream_cp.native.simd_fields import count_at_most, count_less, sum_before

_PATH = record(blocks=(np.int32, 32), places=(np.int32, 32))


@kernel
def insert(heap: Record, tree: Record, by_age: Record, decay: float, score: float) -> None:
    """Add a score, and shrink the weights of the others by `decay`."""
    if not tree.root:
        tree.root, tree.unit, tree.weight = new_node(heap, tree, False), 1.0, 0.0
    tree.newest += 1
    tree.unit /= decay
    if tree.unit > 1 / ERA:
        tree.unit, tree.weight, tree.era = tree.unit * ERA, tree.weight * ERA, tree.era + 1
    if node_at(heap, tree.root).size == WIDTH:
        _add_level(heap, tree)

    block = tree.root
    for level in range(tree.height - 1, -1, -1):
        branch = branch_at(heap, tree, block)
        at = min(count_at_most(branch.keys, score), branch.size - 1)
        if node_at(heap, branch.links[at]).size == WIDTH:
            split(heap, tree, by_age, branch, at, level)
            at += score >= branch.keys[at]
        if score > branch.keys[at]:
            branch.keys[at] = score
        branch.counts[at] += 1
        branch.weights[at] += tree.unit
        block = branch.links[at]

    leaf = node_at(heap, block)
    add_entry(leaf, count_at_most(leaf.keys, score), score, tree.newest)
    tree.count += 1
    tree.weight += tree.unit


@kernel
def _add_level(heap: Record, tree: Record) -> None:
    """Put a branch above the full root. Splitting the old root then fills in its entries."""
    block = new_node(heap, tree, True)
    root = node_at(heap, block)
    root.size, root.links[0] = 1, tree.root
    tree.root = block
    tree.height += 1


@kernel
def remove_oldest(heap: Record, tree: Record, by_age: Record, score: float) -> None:
    """Remove the oldest score, whose value the caller knows."""
    weight = tree.unit * age_factor(tree, by_age, tree.newest - tree.count + 1)
    path = scratch(_PATH)
    block = tree.root
    for level in range(tree.height - 1, -1, -1):
        branch = branch_at(heap, tree, block)
        at = count_less(branch.keys, score)
        branch.counts[at] -= 1
        branch.weights[at] -= weight
        path.blocks[level], path.places[level] = block, at
        block = branch.links[at]

    leaf = node_at(heap, block)
    drop_entry(leaf, count_less(leaf.keys, score))
    tree.count -= 1
    tree.weight -= weight
    for level in range(tree.height):
        mend(heap, tree, node_at(heap, path.blocks[level]), path.places[level], level)

    while tree.height and node_at(heap, tree.root).size == 1:
        only_child = node_at(heap, tree.root).links[0]
        release(heap, tree.root)
        tree.root, tree.height = only_child, tree.height - 1
    if not tree.count:
        release(heap, tree.root)
        tree.root = 0


@kernel
def count_below(heap: Record, tree: Record, score: float) -> tuple[int, float]:
    """How many scores are smaller than `score`, and the least of the others, or +inf."""
    if not tree.root:
        return 0, np.inf
    node, below = node_at(heap, tree.root), 0
    for _ in range(tree.height):
        at = min(count_less(node.keys, score), node.size - 1)
        below += sum_before(node.counts, at)
        node = node_at(heap, node.links[at])
    at = count_less(node.keys, score)
    return below + at, node.keys[at] if at < WIDTH else np.inf


@kernel
def locate(heap: Record, tree: Record, side: int, skipped: int) -> tuple[int, int]:
    """The leaf's block and place of the score next after `skipped` others, from the top or bottom.

    `side` is 1 to count from the largest, and -1 from the smallest.
    """
    block = tree.root
    for _ in range(tree.height):
        node = node_at(heap, block)
        at = node.size - 1 if side > 0 else 0
        while skipped >= node.counts[at]:
            skipped -= node.counts[at]
            at -= side
        block = node.links[at]
    return block, node_at(heap, block).size - 1 - skipped if side > 0 else skipped


@kernel
def score_past(heap: Record, tree: Record, by_age: Record, side: int, weight: float) -> float:
    """The first score, coming from `side`, at which the weight passed exceeds `weight`."""
    block = tree.root
    for _ in range(tree.height):
        branch = branch_at(heap, tree, block)
        at, last = (branch.size - 1, 0) if side > 0 else (0, branch.size - 1)
        while at != last and weight >= branch.weights[at]:
            weight -= branch.weights[at]
            at -= side
        block = branch.links[at]

    leaf = node_at(heap, block)
    at, last = (leaf.size - 1, 0) if side > 0 else (0, leaf.size - 1)
    while at != last:
        weight -= tree.unit * age_factor(tree, by_age, leaf.links[at])
        if weight < 0:
            break
        at -= side
    return leaf.keys[at]
