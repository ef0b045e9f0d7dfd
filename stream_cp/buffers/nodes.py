"""The nodes of a B+ tree of weighted scores, and how they split and merge.

A leaf's entry is a score and its stamp, the number of its arrival. A branch's entry describes a
child: its largest score, its block, and the count and weight of all its scores. Unused keys are
+inf, so a search compares all of a node's keys at once, with no branch to mispredict.

A score's weight is `unit` times a factor for its age. To make all weights decay, `unit` grows.
Before it overflows it shrinks by `ERA`, and each branch follows when it is next visited.
"""

import numpy as np

from stream_cp.native.heap import allocate, block_address, release
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes, record_at, short_record_at
from stream_cp.native.records import Record, offset_of, record
from stream_cp.native.simd_fields import delete_at, insert_at
from stream_cp.native.tables import cell

WIDTH = 32
SPARSE = 14  # a node with fewer entries looks for a neighbour to merge with
ERA = 2.0**-300

NODE = record(
    size=np.int64,
    keys=(np.float64, WIDTH),
    links=(np.int32, WIDTH),
    # A leaf's block ends here.
    era=np.int64,
    counts=(np.int32, WIDTH),
    weights=(np.float64, WIDTH),
)
LEAF_WORDS, BRANCH_WORDS = offset_of(NODE, "era") // 8, NODE.itemsize // 8

TREE = record(
    root=np.int32,
    height=np.int32,  # 0 while the root is a leaf
    count=np.int32,
    newest=np.int32,  # the latest stamp; stamps wrap around
    era=np.int64,
    unit=np.float64,  # the newest score's weight
    weight=np.float64,  # of all scores
)


@kernel
def node_at(heap: Record, block: int) -> Record:
    return short_record_at(block_address(heap, block), NODE, 8 * LEAF_WORDS)


@kernel
def branch_at(heap: Record, tree: Record, block: int) -> Record:
    """A branch whose weights are in the tree's present unit."""
    branch = record_at(block_address(heap, block), NODE)
    if branch.era != tree.era:
        shrink = ERA ** min(tree.era - branch.era, 3)
        for index in range(WIDTH):
            branch.weights[index] *= shrink
        branch.era = tree.era
    return branch


@kernel
def visit(heap: Record, tree: Record, block: int, is_branch: bool) -> Record:
    return branch_at(heap, tree, block) if is_branch else node_at(heap, block)


@kernel
def new_node(heap: Record, tree: Record, is_branch: bool) -> int:
    block = allocate(heap, BRANCH_WORDS if is_branch else LEAF_WORDS)
    node = node_at(heap, block)
    truncate(node, 0)
    if is_branch:
        node.era = tree.era
    return block


@kernel
def age_factor(tree: Record, by_age: Record, stamp: int) -> float:
    """The last of the factors `by_age` stands for all greater ages."""
    return cell(by_age, min((tree.newest - stamp) & 0xFFFFFFFF, by_age.size - 1), np.float64)


@kernel
def truncate(node: Record, size: int) -> None:
    node.size = size
    for index in range(size, WIDTH):
        node.keys[index] = np.inf


@kernel
def copy_entries(target: Record, to: int, source: Record, start: int, is_branch: bool) -> None:
    """Copy the entries of `source` from `start` on, to the end of `target` from `to` on."""
    count = source.size - start
    move_bytes(address_of(target.keys) + 8 * to, address_of(source.keys) + 8 * start, 8 * count)
    move_bytes(address_of(target.links) + 4 * to, address_of(source.links) + 4 * start, 4 * count)
    if is_branch:
        counts, weights = address_of(source.counts), address_of(source.weights)
        move_bytes(address_of(target.counts) + 4 * to, counts + 4 * start, 4 * count)
        move_bytes(address_of(target.weights) + 8 * to, weights + 8 * start, 8 * count)
    target.size = to + count


@kernel
def add_entry(node: Record, at: int, key: float, link: int) -> None:
    insert_at(node.keys, at, key)
    insert_at(node.links, at, link)
    node.size += 1


@kernel
def drop_entry(node: Record, at: int) -> None:
    delete_at(node.keys, at, np.inf)
    delete_at(node.links, at, 0)
    node.size -= 1


@kernel
def _drop_child(heap: Record, parent: Record, at: int) -> None:
    release(heap, parent.links[at])
    drop_entry(parent, at)
    delete_at(parent.counts, at, 0)
    delete_at(parent.weights, at, 0.0)


@kernel
def split(heap: Record, tree: Record, by_age: Record, parent: Record, at: int, level: int) -> None:
    """Halve the full child `at`, which is `level` above the leaves."""
    is_branch = level > 0
    left = visit(heap, tree, parent.links[at], is_branch)
    block = new_node(heap, tree, is_branch)
    copy_entries(node_at(heap, block), 0, left, WIDTH // 2, is_branch)
    truncate(left, WIDTH // 2)
    add_entry(parent, at + 1, 0.0, block)
    insert_at(parent.counts, at + 1, 0)
    insert_at(parent.weights, at + 1, 0.0)
    for index in range(at, at + 2):
        half = node_at(heap, parent.links[index])
        count, weight = 0, 0.0
        for entry in range(half.size):
            if is_branch:
                count, weight = count + half.counts[entry], weight + half.weights[entry]
            else:
                count, weight = count + 1, weight + age_factor(tree, by_age, half.links[entry])
        parent.keys[index] = half.keys[half.size - 1]
        parent.counts[index] = count
        parent.weights[index] = weight if is_branch else weight * tree.unit


@kernel
def mend(heap: Record, tree: Record, parent: Record, at: int, level: int) -> None:
    """After the child `at` has lost a score: drop it if empty, merge it if sparse."""
    child = node_at(heap, parent.links[at])
    if not child.size:
        _drop_child(heap, parent, at)
        return
    # A needless store would stall the next search.
    if parent.keys[at] != child.keys[child.size - 1]:
        parent.keys[at] = child.keys[child.size - 1]
    if child.size >= SPARSE:
        return
    for first in range(max(at - 1, 0), min(at + 1, parent.size - 1)):
        left = visit(heap, tree, parent.links[first], level > 0)
        right = visit(heap, tree, parent.links[first + 1], level > 0)
        if left.size + right.size < WIDTH:
            copy_entries(left, left.size, right, 0, level > 0)
            parent.keys[first] = parent.keys[first + 1]
            parent.counts[first] += parent.counts[first + 1]
            parent.weights[first] += parent.weights[first + 1]
            _drop_child(heap, parent, first + 1)
            return
