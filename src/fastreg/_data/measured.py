"""Rows of data and their moments, which the first pass over X finds and checks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import EPS, Array, Index, Mask, passes
from . import magnitudes
from .moments import Moments
from .storage.base import Storage

# A mean this many variances from the pilot shift would cost the moments three digits.
_FAR_SHIFT = 1e3
# A work array may always have this many entries (2 GiB), or else a few times those of X.
_ROOM = 1 << 28


class Measured:
    """X, one response, and positive weights."""

    def __init__(
        self,
        storage: Storage,
        y: Array,
        weights: Array | None,
        fit_intercept: bool,
        names: tuple[Any, ...] | None = None,
        moments: Moments | None = None,
    ) -> None:
        self.storage, self.fit_intercept, self.names = storage, fit_intercept, names
        self.n, self.p = storage.rows.n, storage.rows.p
        self.user_weights = weights
        self.weights: Array | None = None
        """The user's times a power of two, or None if they are all equal."""
        self.mass = self.total = float(self.n)
        """The sums of the user's weights and of ours."""
        if weights is not None:
            self.mass, largest = float(weights.sum()), float(weights.max())
            if weights.min() < largest:
                self.weights = np.ldexp(weights, -math.frexp(largest)[1])
                self.total = float(self.weights.sum())
        self.factorisations: dict[Any, Any] = {}
        """What solvers keep that does not depend on y; shared between targets."""
        self.y, self.y_shift = y, float(magnitudes.pilot_response(y)) if fit_intercept else 0.0
        self._moments = moments
        if moments is not None:
            storage.set_shift(moments.shift)
            self.y_shift = moments.y_shift
            mean = (moments.shift - storage.shift) + moments.mean
            self._moments = replace(moments, shift=storage.shift, mean=mean)
        else:
            storage.set_shift(storage.rows.pilot()[:-1] if fit_intercept else np.zeros(self.p))

    def weighted(self, vectors: Array) -> Array:
        return vectors if self.weights is None else vectors * self.weights

    def average(self, vectors: Array | Mask) -> Any:
        return (
            vectors.sum(axis=-1) if self.weights is None else vectors @ self.weights
        ) / self.total

    # Moments

    @property
    def has_moments(self) -> bool:
        return self._moments is not None

    @property
    def has_gram(self) -> bool:
        return self._moments is not None and self._moments.gram is not None

    @property
    def margins(self) -> Moments:
        """The moments, with or without the Gram matrix."""
        if self._moments is None:
            self._moments = self._first_pass(self._column_moments)
        return self._moments

    @property
    def gram(self) -> Array:
        if self._moments is None:
            self._moments = self._first_pass(self._all_moments)
        if self._moments.gram is None:
            self._moments.gram = self._all_moments().gram
        assert self._moments.gram is not None
        return self._moments.gram

    @property
    def moments(self) -> Moments:
        """The moments with the Gram matrix."""
        _ = self.gram
        return self.margins

    def rounding(self, epsilon: float = EPS) -> Array:
        """How much of each column's spread may be the rounding of its entries."""
        moments = self.margins
        noise: Array = np.sqrt(moments.variance + (moments.shift + moments.mean) ** 2)
        single = self.storage.single
        return 2 * noise * (epsilon if single is None else np.where(single, epsilon, EPS))

    @cached_property
    def spread(self) -> Array:
        """Each column's standard deviation; zero if it is constant but for rounding."""
        spread = np.sqrt(self.margins.variance)
        spread[spread <= self.rounding()] = 0
        return spread

    def gram_rows(self, columns: Index) -> Array:
        """Some rows of the Gram matrix of a dense X. The margins come from the same pass."""
        sums = np.empty(0)

        def measure(y: Array | None) -> Array:
            nonlocal sums
            arguments, count = (columns, y, self.y_shift, self.weights), len(columns)
            sums = self.storage.add(passes.gram_rows, arguments, count, count * self.p) / self.total
            return sums[:3]

        if self._moments is None:
            self._moments = self._first_pass(lambda: self._margins_from(measure(self.y)))
        else:
            measure(None)
        return sums[3:] - np.outer(self._moments.mean[columns], self._moments.mean)

    def _lower_gram(self, weights: Array | None, y: Array, y_shift: float) -> Array:
        self.require_room(self.p, self.p)
        return self.storage.lower_gram(weights, y, y_shift)

    def _all_moments(self) -> Moments:
        p = self.p
        sums = self._lower_gram(self.weights, self.y, self.y_shift)
        mean, y_mean = np.zeros(p), 0.0
        if self.fit_intercept:
            mean, y_mean = sums[p, :p] / self.total, float(sums[p + 1, p]) / self.total
        passes.symmetrise(sums, 1 / self.total, p if self.fit_intercept else -1)
        gram = sums[:p, :p]
        return Moments(
            self.mass,
            self.storage.shift,
            self.y_shift,
            mean,
            y_mean,
            np.maximum(gram.diagonal(), 0),
            max(float(sums[-1, -1]), 0),
            sums[-1, :p],
            gram,
        )

    def _column_moments(self) -> Moments:
        sums = self.storage.column_sums(self.y, self.y_shift, self.weights)
        return self._margins_from(sums / self.total)

    def _margins_from(self, sums: Array) -> Moments:
        mean = sums[0] if self.fit_intercept else np.zeros(self.p)
        y_mean, y_variance = self._response_moments()
        return Moments(
            self.mass,
            self.storage.shift,
            self.y_shift,
            mean,
            y_mean,
            np.maximum(sums[1] - mean**2, 0),
            y_variance,
            sums[2] - mean * y_mean,
        )

    def _response_moments(self) -> tuple[float, float]:
        with np.errstate(over="ignore"):
            shifted = self.y - self.y_shift
            mean = float(self.average(shifted)) if self.fit_intercept else 0.0
            return mean, float(self.average((shifted - mean) ** 2))

    def _first_pass(self, compute: Callable[[], Moments]) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = compute()
            far = moments.mean**2 > _FAR_SHIFT * moments.variance
            if far.any() or moments.y_mean * moments.y_mean > _FAR_SHIFT * moments.y_variance:
                self.storage.set_shift(moments.shift + far * moments.mean)
                self.y_shift += moments.y_mean
                if math.isfinite(self.y_shift + self.storage.shift.sum()):
                    moments = compute()
            magnitudes.check_columns(self.storage, self.names, moments.variance + moments.mean**2)
        magnitudes.check_response(self.y, self.y_shift, moments.y_variance)
        return moments

    def check_finite(self) -> None:
        magnitudes.check_finite(self.storage, self.names)

    # Sizes

    @property
    def density(self) -> float:
        """The share of the entries that are stored."""
        return self.storage.entries / max(self.n * self.p, 1)

    def has_room(self, rows: int, columns: int) -> bool:
        return rows * columns <= max(_ROOM, 4 * self.storage.entries)

    def require_room(self, rows: int, columns: int, advice: str = "") -> None:
        if not self.has_room(rows, columns):
            raise MemoryError(
                f"X ({self.n:,} × {self.p:,}) is too large for this method, which needs a "
                f"{rows:,} × {columns:,} array ({rows * columns / 2**27:,.1f} GiB)"
                + (advice and f": {advice}")
            )
