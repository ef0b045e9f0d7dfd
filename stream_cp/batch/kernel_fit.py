"""Kernel ridge regression that grows by rows, and the explicit form of its prediction machine.

With M = (K + alpha I)^-1, the residuals are alpha M y and the hat matrix is I - alpha M. Take a
test row with kernel vector k, v = M k, and variance s^2 = K(x, x) + alpha - k'v. By the block
inverse, its studentised residual ties with that of training row i at the label

    k'M y + s^2 (M y)_i / (sqrt(s^2 M_ii + v_i^2) + v_i).

M is kept as R'R, where R is the inverse of the Cholesky factor. That is far more accurate than M
itself, and new training rows only append rows to R. R is triangular, so it is cut into panels
of rows that stop at the diagonal: half the memory, and each is used twice while in the cache.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cp.batch.data import Bounds
from stream_cp.quantile import Floats

PANEL_ROWS = 128
NOT_DEFINITE = "the kernel matrix is not positive definite: check the kernel, or raise alpha"


@dataclass(frozen=True)
class KernelFit:
    """Never changed in place, so a failed update loses nothing."""

    kernel: Callable[[Floats, Floats], Floats]
    alpha: float
    X: Floats
    panels: tuple[Floats, ...]
    dual: Floats  # M y
    diagonal: Floats  # of M

    @classmethod
    def empty(cls, kernel: Callable[[Floats, Floats], Floats], alpha: float, width: int) -> Self:
        return cls(kernel, alpha, np.empty((0, width)), (), np.empty(0), np.empty(0))

    def extended(self, X: Floats, y: Floats) -> Self:
        fit = self
        for start in range(0, len(y), PANEL_ROWS):
            fit = fit._with_panel(X[start : start + PANEL_ROWS], y[start : start + PANEL_ROWS])
        return fit

    def points(self, X: Floats) -> Iterator[Floats]:
        for start in range(0, len(X), PANEL_ROWS):
            block = X[start : start + PANEL_ROWS]
            similarity = self.kernel(block, self.X)
            whitened, v = self._solve(similarity)
            variances = self.kernel(block, block).diagonal() - np.square(whitened).sum(axis=1)
            variances += self.alpha
            if not (variances > 0).all():
                raise ValueError(NOT_DEFINITE)
            for centre, variance, row in zip(similarity @ self.dual, variances, v, strict=True):
                divisor = np.sqrt(variance * self.diagonal + row**2) + row
                yield centre + variance * self.dual / divisor

    def _solve(self, similarity: Floats) -> Bounds:
        """R k and M k, for each row k."""
        whitened, solved = np.empty(similarity.shape), np.zeros(similarity.shape)
        for panel in self.panels:
            height, stop = panel.shape
            whitened[:, stop - height : stop] = part = similarity[:, :stop] @ panel.T
            solved[:, :stop] += part @ panel
        return whitened, solved

    def _with_panel(self, X: Floats, y: Floats) -> Self:
        similarity, identity = self.kernel(X, self.X), np.eye(len(y))
        whitened, solved = self._solve(similarity)
        covariance = self.kernel(X, X) + self.alpha * identity - whitened @ whitened.T
        try:
            corner = np.linalg.inv(np.linalg.cholesky(covariance))
        except np.linalg.LinAlgError:
            raise ValueError(NOT_DEFINITE) from None
        panel, zeros = np.hstack([-corner @ solved, corner]), np.zeros(len(y))
        return replace(
            self,
            X=np.vstack([self.X, X]),
            panels=_append(self.panels, panel),
            dual=np.append(self.dual, zeros) + corner @ (y - similarity @ self.dual) @ panel,
            diagonal=np.append(self.diagonal, zeros) + np.square(panel).sum(axis=0),
        )


def _append(panels: tuple[Floats, ...], new: Floats) -> tuple[Floats, ...]:
    """Rows that come one at a time fill up the last panel, so that the panels stay few."""
    if not panels or len(panels[-1]) + len(new) > PANEL_ROWS:
        return (*panels, new)
    height, width = panels[-1].shape
    merged = np.zeros((height + len(new), new.shape[1]))
    merged[:height, :width], merged[height:] = panels[-1], new
    return (*panels[:-1], merged)
