"""Between a solver's theta and the user's coefficients and intercept.

`theta` is the coefficients followed by the offset, and a residual is
(y - y_shift) - [x - shift, 1] @ theta. The shifts lie near the means, which keeps large offsets in
the data out of every sum.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._kernels import EPS, Array, Index, passes
from .._kernels.passes import reciprocal
from .moments import Moments
from .storage.base import Storage


@dataclass(frozen=True)
class Origin:
    """The user's means, which have been subtracted from the pseudo-rows that replace the data.

    Each of `x` and `y` is a pair of rows that add up to them, which doubles their digits.
    """

    x: Array
    y: Array
    drift: float
    """The rounding that merges have left in a column, as a share of its standard deviation."""

    def intercepts(self, coefs: Array, own: Array | float) -> Array:
        """The user's intercepts, given rows of coefficients and their `own` about the origin."""
        thetas = np.column_stack([coefs, own + self.y[1] - coefs @ self.x[1]])
        return passes.intercepts(self.x[0].copy(), np.full(len(coefs), self.y[0]), thetas)


class _Design(Protocol):
    storage: Storage
    y_shift: Any
    fit_intercept: bool
    origin: Origin | None

    @property
    def moments(self) -> Moments: ...
    @property
    def column_std(self) -> Array: ...


class Coordinates:
    """Converts a design's thetas. Shifts are read from its moments: a first pass may move them."""

    def __init__(self, design: _Design) -> None:
        self._design = design

    @property
    def centre(self) -> Array:
        """The columns' means; zeros without an intercept."""
        return self._design.moments.shift + self._design.moments.mean

    @property
    def users_centre(self) -> Array:
        """The `centre` of the user's X: that of pseudo-rows is measured from their origin."""
        origin = self._design.origin
        return self.centre if origin is None else origin.x[0] + (origin.x[1] + self.centre)

    def theta(self, coefs: Array, mean_fit: float | Array | None = None) -> Array:
        """Append the offset at which the mean fitted value is `mean_fit`, by default that of y."""
        moments = self._design.moments
        thetas = np.empty((*coefs.shape[:-1], coefs.shape[-1] + 1))
        thetas[..., :-1] = coefs
        thetas[..., -1] = (moments.y_mean if mean_fit is None else mean_fit) - coefs @ moments.mean
        return thetas

    def mean_fit(self, theta: Array) -> float:
        """The mean of [x - shift, 1] @ theta."""
        return float(theta[-1] + self._design.moments.mean @ theta[:-1])

    def centred(self, gradients: Array) -> Array:
        """The gradients in the coefficients at a fixed mean fit, from gradients in theta."""
        return gradients[..., :-1] - gradients[..., -1:] * self._design.moments.mean

    def intercepts(self, thetas: Array, columns: Index | None = None) -> Array:
        """The user's intercept for each row of thetas, which may be of some `columns` alone."""
        design, own = self._design, slice(None) if columns is None else columns
        y_shifts = np.full(len(thetas), design.y_shift)
        found = passes.intercepts(design.storage.shift[own], y_shifts, np.ascontiguousarray(thetas))
        if design.origin is None:
            return found
        origin = replace(design.origin, x=design.origin.x[:, own])
        return origin.intercepts(thetas[:, :-1], found)

    def intercept(self, theta: Array) -> float:
        design = self._design
        if design.origin is None:
            return passes.intercept(design.storage.shift, design.y_shift, theta)
        return float(self.intercepts(theta[None])[0])

    def theta_from(self, coef: Array, intercept: float) -> Array:
        """The theta that has the user's coefficients and intercept."""
        theta = self.theta(coef)
        theta[-1] = 0.0
        theta[-1] = (intercept - self.intercept(theta)) * self._design.fit_intercept
        return theta

    def rebase(self, thetas: Array, source: _Design, columns: Index | slice = slice(None)) -> Array:
        """Thetas of some `columns` of the `source` design, converted to this design's shifts."""
        ours, moved = self._design.moments, thetas.copy()
        moved[..., -1] += thetas[..., :-1] @ (ours.shift - source.storage.shift[columns])
        moved[..., -1] += source.y_shift - ours.y_shift
        return moved

    def metric(self) -> Array:
        """The factors that standardise the squares of [x - shift, 1]: 1 / variance, then 1."""
        return np.append(reciprocal(self._design.column_std**2), 1)

    def size(self, theta: Array) -> float:
        """The magnitude of the summands of a fitted value, which sets its rounding."""
        return float(np.abs(theta[:-1]) @ self._design.column_std + abs(theta[-1]))

    def rounding(self, epsilon: float = EPS) -> Array:
        """How much of each column's standard deviation may be the rounding of its entries.

        `epsilon` is the rounding unit of the columns that were float32.
        """
        design, variance = self._design, self._design.moments.variance
        single, origin = design.storage.single, design.origin
        unit = 2 * (epsilon if single is None else np.where(single, epsilon, EPS))
        noise: Array = unit * np.sqrt(variance + self.centre**2)
        if design.storage.source is not None:
            noise = np.maximum(noise, design.storage.source.noise)
        if origin is not None:
            users = unit * np.sqrt(variance + (origin.x[0] + self.centre) ** 2)
            noise = np.maximum(users, noise) + origin.drift * np.sqrt(variance)
        return noise
