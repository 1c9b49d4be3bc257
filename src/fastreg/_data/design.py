"""A regression problem's data, and every pass over it.

Solvers work in shifted coordinates: `theta` is the coefficients followed by the level, and a
residual is (y - y_shift) - [x - shift, 1] @ theta. Without an intercept the shifts and the level
are zero.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import scipy.linalg

from .._kernels import EPS, Array, Code, Index, passes
from .._numerics.threads import in_order
from . import magnitudes
from .measured import Measured
from .moments import Moments
from .storage.base import in_slices
from .storage.dense import DenseStorage

_Result = TypeVar("_Result")

_TILE = 1 << 17
# Rounding in a residual, as a share of its usual terms; and the rows that show what is usual.
_RESOLUTION, _USUAL_ROWS = 100 * EPS, 128
# From this many vectors on, a matrix product beats one dot product after another.
_MATRIX_BATCH = 6


@dataclass(slots=True)
class Sweep:
    """Weighted means over the rows, at one theta."""

    loss: float
    pull: Array
    """Minus the gradient of the loss in theta."""
    dual_size: float
    """The root mean square of the loss's derivative."""


class Design(Measured):
    """What solvers are given."""

    # Other designs on the same data

    def take(self, rows: Index, moments: Moments | None = None) -> "Design":
        weights = None if self.user_weights is None else self.user_weights.take(rows)
        storage, y = self.storage.take(rows), self.y.take(rows)
        return Design(storage, y, weights, self.fit_intercept, self.names, moments)

    def fork(self) -> Self:
        """For another thread: it knows what this one knows, and keeps what it learns to itself."""
        twin = copy.copy(self)
        twin.factorisations = dict(self.factorisations)
        return twin

    def with_moments(self, moments: Moments) -> "Design":
        """The same rows, their moments known from elsewhere. It takes over the storage."""
        return Design(
            self.storage, self.y, self.user_weights, self.fit_intercept, self.names, moments
        )

    def unweighted(self) -> "Design":
        """The same rows with equal weights. It takes over the storage."""
        return Design(self.storage, self.y, None, self.fit_intercept, self.names)

    def with_intercept(self) -> "Design":
        if self.fit_intercept:
            return self
        if "with intercept" not in self.factorisations:
            storage = self.storage.select(np.arange(self.p))
            centred = Design(storage, self.y, self.user_weights, True, self.names)
            self.factorisations["with intercept"] = centred
        design: Design = self.factorisations["with intercept"]
        return design

    def select(self, columns: Index) -> Self:
        """Some columns, with the same shifts, so that theta carries over."""
        moments = self.margins.select(columns)
        part = copy.copy(self)
        part.storage, part.p = self.storage.select(columns), len(columns)
        part.storage.set_shift(moments.shift)
        part.names = None if self.names is None else tuple(self.names[j] for j in columns)
        part._moments, part.factorisations = moments, {}
        for name in ("spread", "usual_spread", "reach"):
            part.__dict__.pop(name, None)
        return part

    def with_columns(self, columns: Array, offset: Array | float = 0.0) -> "Design":
        """Other columns for the same rows, to explain y - y_shift - offset."""
        y = (self.y - self.y_shift) - offset
        return Design(DenseStorage(columns), y, self.user_weights, self.fit_intercept)

    def with_response(self, number: int, y: Array, moments: Moments) -> Self:
        """For another of the targets, sharing all work on X."""
        sibling = copy.copy(self)
        sibling.y, sibling.y_shift, sibling._moments = y, moments.y_shift, moments
        sibling.__dict__.pop("_usual_response", None)
        return sibling

    def standard_deviations(self) -> Array:
        """About the mean, even without an intercept. A constant column gets its size, or 1."""
        spread = self.with_intercept().spread
        return np.where(spread > 0, spread, np.where(self.spread > 0, self.spread, 1.0))

    # Passes

    def hessian(self, curvature: Array) -> Array:
        """The weighted mean of curvature * [x - shift, 1] ⊗ [x - shift, 1]. Zeros cost little."""
        return self.hessian_and_pull(curvature, self.y)[0]

    def hessian_and_pull(self, curvature: Array, vector: Array) -> tuple[Array, Array]:
        """The same, and the weighted mean of curvature * vector * [x - shift, 1]."""
        weights = self.weighted(curvature).astype(np.float64, copy=False)
        sums = self._lower_gram(weights, vector, 0.0)
        passes.symmetrise(sums, 1 / self.total, -1)
        return sums[:-1, :-1], sums[-1, :-1]

    def hessian_product(self, curvature: Array | None) -> Callable[[Array], Array]:
        """What multiplies a theta by that Hessian, in one pass. A curvature of None is 1."""
        weights = self.weights if curvature is None else self.weighted(curvature)
        add = self.storage.add
        return lambda theta: add(passes.hessian_product, (weights, theta), 2, self.p) / self.total

    def factor(self) -> Array:
        """F with FᵀF the Gram matrix, without squaring: R of a QR, or the rows if they are few."""
        self.require_room(min(self.n, self.p), self.p)
        if self.n <= self.p:
            return self.centred_rows()
        cost = self.n * self.p**2 * 8 / (self.storage.entries + self.n)
        parts = self.storage.map(passes.triangle, (self.weights,), cost, self.p**3 // 4)
        triangle = next(parts)
        for part in parts:
            stacked = np.vstack([triangle, part])
            triangle = scipy.linalg.qr(stacked, mode="raw", check_finite=False)[1]
        return triangle[int(self.fit_intercept) :, 1:] / math.sqrt(self.total)

    def rows(self, rows: Index) -> Array:
        """[x - shift, 1], dense."""
        self.require_room(len(rows), self.p)
        return self.storage.rows.dense(np.ascontiguousarray(rows))

    def centred_rows(self) -> Array:
        """All rows, centred and scaled by the roots of their shares of the weight."""
        mean = self.margins.mean
        return (self.rows(np.arange(self.n))[:, :-1] - mean) * self.root_shares()[:, None]

    def tiles(self, function: Callable[[slice, Array], _Result]) -> Iterator[_Result]:
        """Apply a function to each tile of centred rows, and its place, on threads."""
        mean = np.ascontiguousarray(self.margins.mean)
        height = max(min(_TILE // (self.p + 1), 4096), 256)

        def run(start: int) -> _Result:
            stop = min(start + height, self.n)
            tile = np.empty((stop - start, self.p))
            self.storage.rows.write(np.arange(start, stop), tile, mean)
            return function(slice(start, stop), tile)

        return in_order(run, range(0, self.n, height))

    def scores(self, directions: Array) -> Array:
        """The centred X times a matrix."""
        self.require_room(self.n, directions.shape[1])
        out = np.empty((self.n, directions.shape[1]))
        list(self.tiles(lambda place, tile: np.matmul(tile, directions, out=out[place])))
        return out

    def multiply(self, thetas: Array, squared: bool = False) -> Array:
        """[x - shift, 1] @ theta, for one theta or a batch; on request with entries squared."""
        batch = np.ascontiguousarray(thetas).reshape(-1, self.p + 1)
        out = np.empty((len(batch), self.n))
        if len(batch) >= _MATRIX_BATCH and not squared and self.density > 1 / 8:
            height = min(max(_TILE // (self.p + 1), 64), 4096)

            def run(start: int) -> None:
                rows = np.arange(start, min(start + height, self.n))
                out[:, start : start + height] = batch @ self.rows(rows).T

            list(in_order(run, range(0, self.n, height)))
        else:
            list(self.storage.map(passes.multiply, (batch, squared, out), len(batch), 0))
        return out[0] if thetas.ndim == 1 else out

    def residuals(self, thetas: Array) -> Array:
        fitted = self.multiply(thetas)
        in_slices(
            self.n,
            lambda s: np.subtract(self.y[s] - self.y_shift, fitted[..., s], out=fitted[..., s]),
        )
        return fitted

    def correlate(self, vectors: Array) -> Array:
        """The weighted mean of vector * [x - shift, 1], for one vector or a batch."""
        batch = self.weighted(vectors).reshape(-1, self.n)
        out = np.empty((len(batch), self.p + 1))
        self.storage.correlate(batch, self.total, out[:, :-1])
        out[:, -1] = batch.sum(axis=1) / self.total
        return out[0] if vectors.ndim == 1 else out

    def sweep(
        self, code: Code, theta: Array, residuals: Array | None = None, with_reach: bool = False
    ) -> Sweep:
        """The loss and its gradient in one pass, which on request fills `residuals` and `reach`."""
        metric = lengths = None
        if with_reach and "reach" not in self.__dict__:
            metric, lengths = self.metric(), np.empty(self.n)
        arguments = self.y, self.y_shift, self.weights, theta, code, residuals, metric, lengths
        sums = self.storage.add(passes.sweep, arguments, 1, self.p) / self.total
        if lengths is not None:
            self.reach = lengths
        return Sweep(float(sums[-2]), sums[:-2], math.sqrt(sums[-1]))

    def exact_sweep(self, theta: Array) -> Sweep:
        """A sweep of the squared loss in double-double arithmetic."""
        cost = 4 * self.n * (self.p + 8) / (self.storage.entries + self.n)
        arguments = self.y, self.y_shift, self.weights, theta
        parts = list(self.storage.map(passes.exact_sweep, arguments, cost, self.p))
        if len(parts) == 1:
            sums = (parts[0][0] + parts[0][1]) / self.total
        else:
            sums = np.array([math.fsum(terms) for terms in np.vstack(parts).T]) / self.total
        return Sweep(float(sums[-1]) / 2, sums[:-1], math.sqrt(sums[-1]))

    @cached_property
    def reach(self) -> Array:
        """Each row's length in spreads, with the level: its leverage, were columns independent."""
        squares = self.multiply(self.metric(), squared=True)
        return np.sqrt(squares, out=squares)

    def metric(self) -> Array:
        """What turns the squares of [x - shift, 1] into squared spreads."""
        scale = np.divide(1, self.spread**2, out=np.zeros(self.p), where=self.spread > 0)
        return np.append(scale, 1.0)

    # Vectors over the rows, and coordinates

    def centred_response(self) -> Array:
        y_mean = self.margins.y_mean  # first, as the first pass may move the shift
        return (self.y - self.y_shift) - y_mean

    def root_shares(self) -> Array:
        return np.sqrt(self.weighted(np.ones(self.n)) / self.total)

    def centred(self, pull: Array) -> Array:
        """From the pull on theta, that on the coefficients when the level follows them."""
        return pull[..., :-1] - pull[..., -1:] * self.margins.mean

    def theta(self, coefs: Array, mean_fit: float | Array | None = None) -> Array:
        """Append the level at which the mean fitted value is `mean_fit`, by default that of y."""
        moments = self.margins
        thetas = np.empty((*coefs.shape[:-1], self.p + 1))
        thetas[..., :-1] = coefs
        thetas[..., -1] = (moments.y_mean if mean_fit is None else mean_fit) - coefs @ moments.mean
        return thetas

    def rebase(self, thetas: Array, source: "Design") -> Array:
        """Another design's thetas, in this one's coordinates."""
        _ = self.margins  # the first pass may move the shifts
        moved = thetas.copy()
        moved[..., -1] += thetas[..., :-1] @ (self.storage.shift - source.storage.shift)
        moved[..., -1] += source.y_shift - self.y_shift
        return moved

    def intercept(self, theta: Array, columns: Index | None = None) -> float:
        """`columns`, if given, hold all coefficients that are not zero."""
        if columns is None:
            return passes.intercept(self.storage.shift, self.y_shift, theta)
        theta = np.append(theta[columns], theta[-1])
        return passes.intercept(self.storage.shift[columns], self.y_shift, theta)

    def intercepts(self, thetas: Array, y_shifts: Array) -> Array:
        """Given a theta and a shift for each of the targets."""
        return passes.intercepts(self.storage.shift, y_shifts, thetas)

    def theta_from(self, coef: Array, intercept: float) -> Array:
        """The inverse of `intercept`."""
        _ = self.margins
        level = intercept - self.intercept(np.append(coef, 0.0)) if self.fit_intercept else 0.0
        return np.append(coef, level)

    @cached_property
    def usual_spread(self) -> Array:
        """The spread, but not swayed by a few rows."""
        count = min(max(_TILE // (self.p + 1), 8), _USUAL_ROWS)
        return magnitudes.usual_spread(
            self.rows(np.arange(0, self.n, -(-self.n // count)))[:, :-1], self.spread
        )

    @cached_property
    def _usual_response(self) -> float:
        """The spread of y, but not swayed by a few rows."""
        spread = np.sqrt([self.margins.y_variance])
        return float(
            magnitudes.usual_spread(
                self.y[:: -(-self.n // _USUAL_ROWS), None] - self.y_shift, spread
            )[0]
        )

    def resolution(self, theta: Array) -> float:
        """The size below which a usual row's residual is rounding, and so a scale is zero."""
        terms = float(np.abs(theta[:-1]) @ self.usual_spread + abs(theta[-1]))
        return _RESOLUTION * max(terms, self._usual_response)

    def size(self, theta: Array) -> float:
        """The magnitude of the terms of a fitted value, which sets its rounding."""
        return float(np.abs(theta[:-1]) @ self.spread + abs(theta[-1]))
