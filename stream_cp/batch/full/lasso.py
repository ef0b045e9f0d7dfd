"""The lasso's and elastic net's residuals, followed exactly as the test row's label moves.

While the active features and their signs hold, the solution is linear in the labels. A segment
ends when a coefficient reaches zero or a feature's correlation reaches the penalty.

Lei (2017), "Fast exact conformalization of the lasso using piecewise linear homotopy".
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cp.batch.data import Bounds, Model
from stream_cp.batch.full.paths import Segment
from stream_cp.errors import ConfigError
from stream_cp.quantile import Floats

NOISE = 1e-10  # a relative rate below this is rounding, as for a copy of an active feature


class Knot(NamedTuple):
    """An exact solution, at distance `at` along a path."""

    at: float
    coefficients: Floats
    signs: Floats  # 0 for an inactive feature
    residuals: Floats


class LassoPaths:
    """A fit on the training rows, from which each test row's path starts."""

    def __init__(self, model: Model, X: Floats, y: Floats) -> None:
        if not (model.alpha > 0 and 0 < model.l1_ratio <= 1):
            raise ConfigError("a lasso needs alpha > 0 and 0 < l1_ratio <= 1: use Ridge otherwise")
        self._X, self._intercept = X, model.fit_intercept
        # scikit-learn's penalty is per row, and the fits that count have n + 1 rows.
        self._l1 = (len(y) + 1) * model.alpha * model.l1_ratio
        self._l2 = (len(y) + 1) * model.alpha * (1 - model.l1_ratio)
        self._level = y.mean() if self._intercept else 0.0
        # The first fit is a path too: from labels of zero, where the solution is zero, to y.
        zeros = np.zeros(X.shape[1])
        origin = Knot(0.0, zeros, zeros, np.zeros(len(y)))
        for _, _, knot in self._follow(self._centre(X), y - self._level, origin, 1.0):
            self._fit = knot

    def path(self, x: Floats) -> list[Segment]:
        # A row labelled with its own prediction leaves the solution as it is.
        offset = x - self._X.mean(axis=0) if self._intercept else x
        centre = float(self._level + offset @ self._fit.coefficients)
        start = self._fit._replace(at=0.0, residuals=np.append(self._fit.residuals, 0.0))
        design = self._centre(np.vstack([self._X, x]))
        push = self._centre(np.append(np.zeros(len(self._X)), 1.0))
        path = []
        for sign in (1, -1):
            for knot, rates, end in self._follow(design, sign * push, start, np.inf):
                at_zero, rates = knot.residuals - knot.at * rates, sign * rates
                span = sorted([sign * knot.at, sign * end.at])
                path.append(
                    Segment(centre, at_zero[:-1], rates[:-1], at_zero[-1], rates[-1], *span)
                )
        return path

    def _centre(self, values: Floats) -> Floats:
        return values - values.mean(axis=0) if self._intercept else values

    def _follow(
        self, design: Floats, push: Floats, knot: Knot, stop: float
    ) -> Iterator[tuple[Knot, Floats, Knot]]:
        """Each segment's start, rates of the residuals and end, as the labels move along `push`."""
        noise = NOISE * np.linalg.norm(design, axis=0) * np.linalg.norm(push)
        for _ in range(100 * sum(design.shape)):
            moves, rates = self._direction(design, push, knot.signs != 0)
            drifts = rates @ design
            drifts[np.abs(drifts) <= noise] = 0
            steps = self._steps_to_change(knot, moves, knot.residuals @ design, drifts)
            feature = steps.argmin()
            step = min(steps[feature], stop - knot.at)
            if step == np.inf:
                yield knot, rates, knot._replace(at=np.inf)
                return
            coefficients, signs = knot.coefficients + step * moves, knot.signs.copy()
            if step == steps[feature]:
                coefficients[feature] = 0
                signs[feature] = 0 if signs[feature] else np.sign(drifts[feature])
            end = Knot(knot.at + step, coefficients, signs, knot.residuals + step * rates)
            yield knot, rates, end
            if step < steps[feature]:
                return
            knot = end
        raise ValueError("the lasso's path cycles on these features: use DiscretizedConformal")

    def _direction(self, design: Floats, push: Floats, active: np.ndarray) -> Bounds:
        """How fast the coefficients and the residuals move."""
        columns, moves = design[:, active], np.zeros(len(active))
        gram = columns.T @ columns + self._l2 * np.eye(active.sum())
        moves[active] = np.linalg.solve(gram, push @ columns)
        rates = push - columns @ moves[active]
        rates[np.abs(rates) < NOISE * np.abs(push).max()] = 0
        return moves, rates

    def _steps_to_change(
        self, knot: Knot, moves: Floats, correlations: Floats, drifts: Floats
    ) -> Floats:
        """For each feature, how far it is until it leaves or joins the active set."""
        active = knot.signs != 0
        distance = np.where(active, -knot.coefficients, np.sign(drifts) * self._l1 - correlations)
        closing = np.where(active, knot.signs * moves < -NOISE * np.abs(moves).max(), drifts != 0)
        steps = np.full(len(active), np.inf)
        np.divide(distance, np.where(active, moves, drifts), out=steps, where=closing)
        return np.maximum(steps, 0)
