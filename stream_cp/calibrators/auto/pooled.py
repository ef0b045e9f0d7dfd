"""Blending a key's own forecast with its pool's, which arrives as `event.prior`."""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record
from stream_cp.native.simd import WIDTH, load, store
from stream_cp.parts import KNOTS, CalibratorCall


@kernel
def _median(outline: Record) -> float:
    middle = (outline.knots[KNOTS // 2 - 1] + outline.knots[KNOTS // 2]) / 2
    return outline.centre + outline.scale * middle


@kernel
def threshold(c: CalibratorCall, own: float, half_width: float) -> tuple[float, float]:
    """A tail's threshold and its distance from the middle, given the key's own."""
    prior, tail = c.event.prior, c.tail
    if tail.level == 0:
        prior.own[int(tail.side > 0)] = own
    pooled = prior.thresholds[tail.index]
    if pooled == np.inf:
        return own, half_width
    reach = abs(pooled - tail.side * _median(prior.outline))
    if not own < np.inf:
        return pooled, reach
    return own + prior.weight * (pooled - own), half_width + prior.weight * (reach - half_width)


@kernel
def _weight(c: CalibratorCall) -> float:
    """The pool's share. It is all while the key has too few labels for an interval of its own."""
    return c.event.prior.weight if c.track.plain < np.inf else 1.0


@kernel
def middle(c: CalibratorCall, own: float) -> float:
    pooled = c.event.prior.outline
    return own + _weight(c) * (_median(pooled) - own) if pooled.scale else own


@kernel
def blend_outline(c: CalibratorCall, outline: Record) -> None:
    """The same blend at every level."""
    pooled, weight = c.event.prior.outline, _weight(c)
    outline.centre += weight * (pooled.centre - outline.centre)
    outline.scale = (1 - weight) * outline.scale + weight * pooled.scale
    share = weight * pooled.scale / outline.scale
    for start in range(0, KNOTS, WIDTH):
        knots = load(outline.knots, start) * (1 - share) + load(pooled.knots, start) * share
        store(outline.knots, start, knots)
