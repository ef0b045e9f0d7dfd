"""Four scores for each block of values, measured so that no unit or outlier matters.

- size: the logarithm of how large the values are.
- roughness: the same of the steps between them. It sees a change of scale on an autocorrelated
  stream, whose size wanders too much to show one.
- level: how far they lie from their usual centre.
- jump: the part of that level which was reached in one step, and has been held since. It sees a
  sudden bias on an autocorrelated stream, whose level wanders as far, but slowly.
"""

import math
from typing import Any

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.outlined import outlined_kernel
from stream_cp.native.pointers import scratch
from stream_cp.native.records import Record, record

BLOCK = 4
SCORES = 4
SIZE, ROUGHNESS, LEVEL, JUMP = range(SCORES)
WARM_UP = 32  # values that only set the scales

MEMORY = 800  # values over which what is usual is averaged
_CLIP = 4.0  # usual sizes or steps, beyond which a value counts for little more
_JUMP = 7.0  # usual steps
_ROOT_OF_HALF = int(np.sqrt(0.5).view(np.int64))  # its bits

SCALE = record(usual=np.float64, first=np.float64, count=np.float64)
"""The slow mean of some magnitudes. Zeros are left out, or rare errors would drive it to zero."""

SCALES = record(
    size=SCALE,
    step=SCALE,
    spread=SCALE,
    centre=np.float64,
    rounding=np.float64,  # variation below it does not count
    previous=np.float64,
    last_step=np.float64,
    jump=np.float64,
    values=(np.float64, BLOCK),
    scores=(np.float32, SCORES),
)

_SAMPLE = record(values=(np.float64, WARM_UP))


@outlined_kernel
def median(numbers: Any, count: int, without_zeros: bool) -> float:
    """The upper median of the first `count` of a warm-up's numbers, or 0 if there are none."""
    ordered, kept = scratch(_SAMPLE).values, 0
    for index in range(count):
        number = numbers[index]
        if number or not without_zeros:
            place, kept = kept, kept + 1
            while place and ordered[place - 1] > number:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = number
    return ordered[kept // 2] if kept else 0.0


@kernel
def _start_scale(scale: Record, magnitudes: Any, count: int, rounding: float) -> None:
    scale.count = 0
    for index in range(count):
        magnitudes[index] *= magnitudes[index] > rounding
        scale.count += magnitudes[index] > 0
    scale.usual = scale.first = 1.2 * median(magnitudes, count, True)  # the mean, were they normal


@kernel
def start_scales(scales: Record, values: Any, count: int, magnitude: float) -> None:
    """Take what is usual from the first `count` values of a warm-up."""
    magnitudes = scratch(_SAMPLE).values
    for index in range(count):
        magnitudes[index] = abs(values[index])
    _start_scale(scales.size, magnitudes, count, 0.0)
    _set_rounding(scales, magnitude)
    scales.centre, scales.previous = median(values, count, False), values[count - 1]
    scales.jump = scales.last_step = 0.0
    for index in range(count):
        magnitudes[index] = abs(values[index] - scales.centre)
    _start_scale(scales.spread, magnitudes, count, scales.rounding)
    for index in range(count):
        magnitudes[index] = abs(values[index] - values[max(index - 1, 0)])
    _start_scale(scales.step, magnitudes, count, scales.rounding)


@kernel
def _absorb(scale: Record, total: float, count: int) -> None:
    if count:
        scale.count = min(scale.count + count, MEMORY)
        scale.usual += (total - count * scale.usual) / scale.count
        scale.first = scale.first or scale.usual


@kernel
def _clipped(scale: Record, magnitude: float) -> float:
    return min(magnitude, 8 * scale.usual) if scale.usual else magnitude


@kernel
def per(usual: float) -> float:
    """The factor that makes `usual` 1. With nothing usual yet, anything but zero becomes huge."""
    return 1 / max(usual, 1e-300)


@kernel
def _tempered(ratio: float) -> float:
    """A magnitude over the usual one, kept away from 0 and from outliers."""
    if ratio <= _CLIP:
        return ratio + 1
    return (_CLIP + 1) * math.sqrt(math.sqrt(min(ratio / _CLIP, 32.0)))


@kernel
def _log_mean(scale: Record, product: float) -> float:
    """The mean logarithm of a block, from the product of its magnitudes over the usual one."""
    growth = scale.usual / scale.first if scale.first else 1.0
    return quick_log(product * min(max(growth, 1e-70), 1e70) ** BLOCK) / BLOCK


@kernel
def quick_log(value: float) -> float:
    """The logarithm of a positive number within 0.00001, several times sooner than `math.log`."""
    bits = np.float64(value).view(np.int64)
    octaves = (bits - _ROOT_OF_HALF) >> 52
    rest = np.int64(bits - (octaves << 52)).view(np.float64)  # within half an octave of 1
    ratio = (rest - 1) / (rest + 1)
    square = ratio * ratio
    return octaves * math.log(2) + ratio * (2 + square * (2 / 3 + square * 0.4))


@kernel
def usual_spread(scales: Record) -> float:
    return max(scales.spread.usual, scales.rounding)


@kernel
def _set_rounding(scales: Record, magnitude: float) -> None:
    """Allow for numbers of this magnitude having been 32-bit, if that is a trifle of the size."""
    size = scales.size.usual
    scales.rounding = 1e-12 * size + min(5e-7 * magnitude, 0.01 * size)


@kernel
def score_block(scales: Record, seen: int, magnitude: float) -> None:
    """Set the scores of a full block, the last of `seen` values, and update what is usual."""
    _set_rounding(scales, magnitude)
    _score_size(scales)
    _score_steps(scales)
    _score_level(scales, seen)


@kernel
def _score_size(scales: Record) -> None:
    per_size, product, total, count = per(scales.size.usual), 1.0, 0.0, 0
    for index in range(BLOCK):
        size = abs(scales.values[index])
        product *= _tempered(size * per_size)
        total += _clipped(scales.size, size)
        count += size > 0
    scales.scores[SIZE] = _log_mean(scales.size, product)
    _absorb(scales.size, total, count)


@kernel
def _score_steps(scales: Record) -> None:
    per_step, product, total, count = per(scales.step.usual), 1.0, 0.0, 0
    jump, jumps = scales.jump, 0.0
    for index in range(BLOCK):
        value = scales.values[index]
        step, level = value - scales.previous, value - scales.centre
        length = abs(step) if abs(step) > scales.rounding else 0.0
        product *= _tempered(length * per_step)
        total += _clipped(scales.step, length)
        count += length > 0
        is_jump = length * per_step > _JUMP and length > 2 * scales.last_step
        if jump or is_jump:
            jump = 0.995 * jump + (step if is_jump else 0.0)
            jump = min(max(jump, min(level, 0.0)), max(level, 0.0))
            jumps += jump / (abs(jump) + 2.5 * usual_spread(scales) + 1e-300)
            jump *= abs(jump) > scales.rounding
        scales.previous, scales.last_step = value, length
    scales.scores[ROUGHNESS] = _log_mean(scales.step, product)
    scales.scores[JUMP], scales.jump = jumps / BLOCK, jump
    _absorb(scales.step, total, count)


@kernel
def _score_level(scales: Record, seen: int) -> None:
    spread, levels, pull, total, count = usual_spread(scales), 0.0, 0.0, 0.0, 0
    for index in range(BLOCK):
        level = scales.values[index] - scales.centre
        levels += level / (abs(level) + 1.4 * spread + 1e-300)
        pull += min(max(level, -4 * spread), 4 * spread)
        if abs(level) > scales.rounding:
            total += _clipped(scales.spread, abs(level))
            count += 1
    scales.scores[LEVEL] = levels / BLOCK
    scales.centre += pull / min(seen, MEMORY)
    _absorb(scales.spread, total, count)
