"""Online ridge regression on up to 31 inputs, which slowly forgets.

Each input has its own penalty. It grows with how much the input's examples repeat one another, as
those of a slow input do when labels are late: that is measured as the variance of the gradient's
sums over blocks, against what independent examples would give. It falls as the weight grows.

Examples are counted four at a time, so that the sums of products are read and written less often.
"""

from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Layout, Record, record
from stream_cp.native.simd import WIDTH, Lanes, load, one_hot, store, total

WIDEST, BATCH = 2 * WIDTH, 4
INPUTS = record(values=(np.float32, WIDEST))
_BATCH = record(values=(np.float32, BATCH * WIDEST))
_SYSTEM = record(columns=(np.float32, WIDEST * WIDEST))

# Each input is also penalised by this share of its own square, so that 32 bits suffice to solve
# for inputs that repeat one another.
RELATIVE_PENALTY = 1e-4


def ridge_of(count: int) -> Layout:
    """The state of a regression on `count` inputs. Lanes beyond them get no weight."""
    width = WIDTH * -(-count // WIDTH)
    vector = (np.float32, width)
    return record(
        # Sums of products, by column; the last is with the target. They are symmetric, so the first
        # `WIDTH` columns leave out the rows past those.
        columns=(np.float32, (count + 1) * width - WIDTH * (width - WIDTH)),
        weights=vector,
        block=vector,  # the gradient, summed over the current block of examples
        block_squares=vector,
        squares=vector,
        waiting=np.uint8,  # examples that are not yet counted in those sums
        examples=record(
            inputs=(np.int16, BATCH * width),
            targets=(np.float32, BATCH),
            errors=(np.float32, BATCH),
            weights=(np.float32, BATCH),
        ),
    )


@kernel
def _count_of(ridge: Record) -> int:
    width = len(ridge.weights)
    return (len(ridge.columns) + WIDTH * (width - WIDTH)) // width - 1


@kernel
def _column(ridge: Record, index: int) -> int:
    """Where a column starts."""
    return WIDTH * index + (len(ridge.weights) - WIDTH) * max(index - WIDTH, 0)


@kernel
def predict(ridge: Record, inputs: Any) -> float:
    products = load(ridge.weights, 0) * load(inputs, 0)
    for start in range(WIDTH, len(ridge.weights), WIDTH):
        products = products + load(ridge.weights, start) * load(inputs, start)
    return total(products)


@kernel
def next_inputs(ridge: Record) -> int:
    """Where in `examples.inputs` to put the next example's, in grains, before `add_example`."""
    return ridge.waiting % BATCH * len(ridge.weights)


@kernel
def add_example(ridge: Record, grain: float, output: float, error: float, weight: float) -> None:
    """Take an example whose target was `error` above `output`. It takes effect at `refit`."""
    examples, at = ridge.examples, ridge.waiting % BATCH
    examples.targets[at], examples.errors[at], examples.weights[at] = output + error, error, weight
    ridge.waiting = at + 1
    if ridge.waiting == BATCH:
        _count_examples(ridge, grain)


@kernel
def catch_up(ridge: Record, grain: float) -> None:
    """Count the examples that wait. `end_block` and `refit` see only those that are counted."""
    if ridge.waiting:
        for at in range(ridge.waiting, BATCH):
            ridge.examples.weights[at] = 0
        _count_examples(ridge, grain)


@outlined_kernel
def _count_examples(ridge: Record, grain: float) -> None:
    columns, examples, inputs = ridge.columns, ridge.examples, scratch(_BATCH).values
    count, width, ridge.waiting = _count_of(ridge), len(ridge.weights), 0
    for start in range(0, BATCH * width, WIDTH):
        store(inputs, start, load(examples.inputs, start) * grain)
    for start in range(0, width, WIDTH):
        first, second, third, fourth = weighted = (
            load(inputs, start) * examples.weights[0],
            load(inputs, start + width) * examples.weights[1],
            load(inputs, start + 2 * width) * examples.weights[2],
            load(inputs, start + 3 * width) * examples.weights[3],
        )
        for index in range(start, count):
            _add(columns, _column(ridge, index) + start, _combined(weighted, inputs, index, width))
        _add(columns, _column(ridge, count) + start, _combined(weighted, examples.targets, 0, 1))
        errors = examples.errors
        first, second = first * errors[0], second * errors[1]
        third, fourth = third * errors[2], fourth * errors[3]
        _add(ridge.block, start, (first + second) + (third + fourth))
        _add(
            ridge.squares,
            start,
            (first * first + second * second) + (third * third + fourth * fourth),
        )


@kernel
def _combined(rows: Any, factors: Any, first: int, step: int) -> Lanes:
    """The sum of four rows, each times its factor."""
    early = rows[0] * factors[np.uint64(first)] + rows[1] * factors[np.uint64(first + step)]
    return early + (
        rows[2] * factors[np.uint64(first + 2 * step)]
        + rows[3] * factors[np.uint64(first + 3 * step)]
    )


@kernel
def _add(sums: Any, start: int, values: Lanes) -> None:
    store(sums, start, load(sums, start) + values)


@kernel
def end_block(ridge: Record) -> None:
    """Close a block of examples. It should be long enough to say little of the next."""
    for start in range(0, len(ridge.weights), WIDTH):
        block = load(ridge.block, start)
        store(ridge.block_squares, start, load(ridge.block_squares, start) + block * block)
        store(ridge.block, start, block * 0.0)


@kernel
def redundancy(ridge: Record, index: int, most: float) -> float:
    """How many of an input's examples are worth one independent example."""
    spread = ridge.block_squares[index] + ridge.block[index] ** 2
    return min(max(spread / (ridge.squares[index] + 1e-9), 1.0), most)


@kernel
def refit(
    ridge: Record, penalty: float, relief: float, most_redundancy: float, kept: float
) -> None:
    """Solve for the weights by Gauss-Jordan elimination, and fade the examples to `kept`."""
    columns, system, width = ridge.columns, scratch(_SYSTEM).columns, len(ridge.weights)
    count = _count_of(ridge)
    last = count * width
    for index in range(count + 1):
        for start in range(0, width if index >= WIDTH else WIDTH, WIDTH):
            store(system, index * width + start, load(columns, _column(ridge, index) + start))
    for index in range(WIDTH):
        for row in range(WIDTH, width):
            system[index * width + row] = system[row * width + index] if row < count else 0
    for start in range(0, len(columns), WIDTH):
        store(columns, start, load(columns, start) * kept)
    for index in range(count):
        own = penalty * redundancy(ridge, index, most_redundancy)
        own /= 1 + relief * min(ridge.weights[index] ** 2, 1.0)
        system[index * width + index] += own + RELATIVE_PENALTY * system[index * width + index]
    for index in range(count):
        _eliminate(system, width, last + width, index)
    for start in range(0, width, WIDTH):
        store(ridge.weights, start, load(system, last + start))
        store(ridge.squares, start, load(ridge.squares, start) * kept)
        store(ridge.block_squares, start, load(ridge.block_squares, start) * kept)
    for index in range(count, width):
        ridge.weights[index] = 0


@kernel
def _eliminate(system: Any, width: int, size: int, index: int) -> None:
    """Apply to every later column the row operations that turn this one into a unit vector."""
    own, place = index * width, index % WIDTH
    inverse = 1 / system[own + index]
    for turn in range(1, width // WIDTH + 1):  # the pivot's own lanes last: the others read it
        start = (index - place + turn * WIDTH) % width
        pivot_row = one_hot(place) * (1.0 if turn == width // WIDTH else 0.0)
        other_rows = pivot_row * -1.0 + 1.0
        multiples = (load(system, own + start) * other_rows - pivot_row) * inverse
        for column in range(own + width, size, width):
            reduced = load(system, column + start) * other_rows - multiples * system[column + index]
            store(system, column + start, reduced)
