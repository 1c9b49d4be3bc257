"""A regression problem's data, and the passes over it that every solver uses.

Solvers work in shifted coordinates: `theta` is the coefficients followed by the offset, and a
residual is (y - y_shift) - [x - shift, 1] @ theta. Without an intercept the shifts and the offset
are zero. A batch of thetas has one in each row.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from .._kernels import Array, Coded, Index, passes
from .._numerics.blocks import in_slices, taken
from .._numerics.threads import in_order
from . import magnitudes
from .absorbed.absorbed import Absorbed
from .cache import Cache, unlocked_property
from .coordinates import Coordinates, Origin
from .first_pass import FirstPass, with_targets
from .memory import require_memory
from .moments import Moments
from .storage.base import Storage
from .weights import Weights

_Result = TypeVar("_Result")

# The entries of a tile of rows, which stays in cache.
TILE = 1 << 17


@dataclass(slots=True)
class Sweep:
    """Weighted means over the rows, at one theta."""

    loss: float
    neg_gradient: Array
    """Minus the gradient of the loss in theta."""
    dual_rms: float
    """The root mean square of the loss's derivative."""


class Design:
    """X, the weights, and y: a vector, or a column for each of several targets."""

    absorbed: Absorbed | None = None
    """The factors that have been projected out of X and y."""

    def __init__(
        self,
        storage: Storage,
        y: Array,
        weights: Array | None,
        fit_intercept: bool,
        names: tuple[Any, ...] | None = None,
        moments: Moments | None = None,
        origin: Origin | None = None,
    ) -> None:
        """The design sets the storage's shift. `moments`, if known, spare the first pass."""
        self.storage, self.y, self.fit_intercept = storage, y, fit_intercept
        self.n, self.p, self.names, self.origin = storage.rows.n, storage.rows.p, names, origin
        self.weights = Weights(self.n, weights)
        self.cache: Cache = {}
        self.gram_is_given = moments is not None and moments.gram is not None
        self._moments = moments
        if moments is not None:
            storage.set_shift(moments.shift)
            mean = (moments.shift - storage.shift) + moments.mean
            self._moments = replace(moments, shift=storage.shift, mean=mean)
            self.y_shift = moments.y_shift
        elif fit_intercept and origin is None:
            storage.set_shift(storage.rows.pilot()[:-1])
            self.y_shift = magnitudes.pilot_response(y if y.ndim == 1 else y[:, 0])
        else:  # rows about an origin are centred already, and a shift would swamp the small ones
            storage.set_shift(np.zeros(self.p))
            self.y_shift = 0.0

    # Statistics

    def measure(self, gram: bool = False, sums: Array | None = None) -> None:
        """Find the moments, and on request the Gram matrix, unless they are known. Without an
        intercept, the lower triangle of the weighted `sums` of products of [X y] spares a pass."""
        if self._moments is None:
            first = self._first_pass()
            measure = partial(first.with_gram, sums) if gram else first.without_gram
            self._adopt(first.checked(measure, self.names))
        elif gram and not self.has_gram:
            self._moments.gram = self._first_pass().with_gram().gram

    def gram_rows(self, columns: Index) -> Array:
        """The rows of the Gram matrix for some columns of a dense X, from one pass."""
        first = self._first_pass()
        if self._moments is None:
            self._adopt(first.checked(partial(first.with_gram_rows, columns), self.names))
        else:
            first.add_gram_rows(columns, None)
        return first.rows_of_gram - np.outer(self.moments.mean[columns], self.moments.mean)

    def _first_pass(self) -> FirstPass:
        y = self.y if self.y.ndim == 1 else np.ascontiguousarray(self.y[:, 0])
        shift = float(np.ravel(self.y_shift)[0])
        return FirstPass(self.storage, self.weights, self.fit_intercept, y, shift)

    def _adopt(self, moments: Moments) -> None:
        if self.y.ndim == 2:
            moments = with_targets(moments, self.storage, self.weights, self.fit_intercept, self.y)
        self._moments, self.y_shift = moments, moments.y_shift

    @property
    def moments(self) -> Moments:
        if self._moments is None:
            self.measure()
        assert self._moments is not None
        return self._moments

    @property
    def has_gram(self) -> bool:
        return self._moments is not None and self._moments.gram is not None

    @property
    def gram(self) -> Array:
        """The mean products of the centred columns."""
        self.measure(gram=True)
        assert self.moments.gram is not None
        return self.moments.gram

    @unlocked_property
    def column_std(self) -> Array:
        """Each column's standard deviation; zero if it is constant but for rounding."""
        deviations = np.sqrt(self.moments.variance)
        deviations[deviations <= self.coordinates.rounding()] = 0
        return deviations

    @property
    def has_offset(self) -> bool:
        """Whether a fit has an intercept, or effects in its place."""
        return self.fit_intercept or self.absorbed is not None

    @property
    def offsets(self) -> int:
        """How many parameters a fit has besides its coefficients: the intercept, or the effects."""
        return int(self.fit_intercept) if self.absorbed is None else self.absorbed.parameters

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self)

    # Other designs on the same data

    def take(self, rows: Index, moments: Moments | None = None) -> "Design":
        """The design of some rows, whose `moments` may be known. They stay projected as they are,
        and nothing more is absorbed."""
        given = None if self.weights.given is None else self.weights.given.take(rows)
        storage, y = self.storage.take(rows), taken(self.y, rows)
        return Design(storage, y, given, self.fit_intercept, self.names, moments, self.origin)

    def select(self, columns: Index) -> Self:
        """The design of some columns, with the same shifts, so that theta carries over."""
        moments = self.moments.select(columns)
        part = copy.copy(self)
        part.storage, part.p = self.storage.select(columns), len(columns)
        part.storage.set_shift(moments.shift)
        part.names = None if self.names is None else tuple(self.names[j] for j in columns)
        part.origin = self.origin and replace(self.origin, x=self.origin.x[:, columns])
        part.absorbed = self.absorbed and self.absorbed.select(columns)
        part._moments, part.cache = moments, {}
        vars(part).pop("column_std", None)
        return part

    def target(self, which: int | slice | Index) -> Self:
        """The design for one or some of several targets, sharing all work on X."""
        if self.y.ndim == 1:
            return self
        moments = self.moments.target(which)
        sibling = copy.copy(self)
        sibling.y, sibling._moments, sibling.y_shift = self.y[:, which], moments, moments.y_shift
        if sibling.y.ndim == 1:
            sibling.y = np.ascontiguousarray(sibling.y)
        sibling.origin = self.origin and replace(self.origin, y=self.origin.y[:, which])
        sibling.absorbed = self.absorbed and self.absorbed.target(which)
        return sibling

    def with_targets(self, y: Array) -> Self:
        """The design for another y of shape (n, k), sharing all work on X."""
        moments = self.moments
        sibling = copy.copy(self)
        sibling.absorbed = self.absorbed and self.absorbed.with_targets(y, self.weights)
        sibling.y = y if sibling.absorbed is None else sibling.absorbed.projected_y()
        sibling.origin = self.origin and replace(self.origin, y=np.zeros((2, y.shape[1])))
        sibling._adopt(moments)
        return sibling

    # Passes

    def multiply(self, thetas: Array, squared: bool = False) -> Array:
        """[x - shift, 1] @ theta, for one theta or a batch; on request with entries squared."""
        return self._products(thetas, squared, None)

    def residuals(self, thetas: Array, effects: Array | None = None) -> Array:
        """The residuals at one theta or a batch. With several targets, row k is for target k.

        Absorbed factors have these `effects`, by default those of least squares.
        """
        y = self.y
        if effects is not None and self.absorbed is not None:
            y = self.absorbed.projected_y(effects)
        return self._products(thetas, False, y)

    def _products(self, thetas: Array, squared: bool, y: Array | None) -> Array:
        """As `multiply`; or given y, its residuals."""
        batch = np.ascontiguousarray(thetas).reshape(-1, self.p + 1)
        out, storage = np.empty((len(batch), self.n)), self.storage

        def subtract(s: slice) -> None:
            if y is not None:
                shifted = y[s] - self.y_shift if np.any(self.y_shift) else y[s]
                np.subtract(shifted.T, out[:, s], out=out[:, s])

        if len(batch) >= storage.matrix_batch and not squared:
            times = storage.multiplier(batch[:, :-1])

            def run(span: tuple[int, int]) -> None:
                np.add(times(*span), batch[:, -1:], out=out[:, slice(*span)])
                subtract(slice(*span))

            list(in_order(run, storage.tile_spans(len(batch))))
        elif y is None or y.ndim == 1:
            shift = 0.0 if y is None else self.y_shift
            list(storage.map(passes.multiply, (batch, squared, y, shift, out), len(batch), 0))
        else:
            list(storage.map(passes.multiply, (batch, squared, None, 0.0, out), len(batch), 0))
            in_slices(self.n, subtract)
        return out[0] if thetas.ndim == 1 else out

    def correlate(self, vectors: Array) -> Array:
        """The weighted mean of vector * [x - shift, 1], for one vector or a batch."""
        batch = self.weights.times(vectors).reshape(-1, self.n)
        out = np.empty((len(batch), self.p + 1))
        self.storage.correlate(batch, self.weights.total, out[:, :-1])
        out[:, -1] = batch.sum(axis=1) / self.weights.total
        return out[0] if vectors.ndim == 1 else out

    def sweep(
        self,
        loss: Coded,
        theta: Array,
        residuals: Array | None = None,
        norms: Array | None = None,
        metric: Array | None = None,
    ) -> Sweep:
        """The loss and its gradient in one pass, which fills any `residuals` and rows' `norms` that
        it is given. The norms' `metric` is a diagonal, or a matrix that maps [x - shift, 1]."""
        arguments = self.y, self.y_shift, self.weights.values, theta, loss, residuals, metric, norms
        sums = self.storage.add(passes.sweep, arguments, 1, self.p) / self.weights.total
        return Sweep(float(sums[-2]), sums[:-2], math.sqrt(sums[-1]))

    def hessian(self, curvature: Array, border: Array | None = None) -> Array:
        """The weighted mean of curvature * z ⊗ z, where z is [x - shift, 1], followed by a `border`
        vector if one is given. Zeros in the curvature cost little."""
        require_memory(self.storage, self.p, self.p)
        weights = self.weights.times(curvature).astype(np.float64, copy=False)
        sums = self.storage.lower_gram(weights, weights if border is None else border, 0.0)
        passes.symmetrise(sums, 1 / self.weights.total, -1)
        return sums[:-1, :-1] if border is None else sums

    def rows(self, rows: Index) -> Array:
        """[x - shift, 1] for some rows, dense."""
        require_memory(self.storage, len(rows), self.p)
        return self.storage.rows.dense(np.ascontiguousarray(rows))

    def tiles(self, function: Callable[[slice, Array], _Result]) -> Iterator[_Result]:
        """Map a function, on threads, over each tile's slice of the rows and its centred rows."""
        mean = np.ascontiguousarray(self.moments.mean)
        height = max(min(TILE // (self.p + 1), 4096), 256)

        def run(start: int) -> _Result:
            stop = min(start + height, self.n)
            tile = np.empty((stop - start, self.p))
            self.storage.rows.write(np.arange(start, stop), tile, mean)
            return function(slice(start, stop), tile)

        return in_order(run, range(0, self.n, height))
