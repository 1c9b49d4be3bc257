"""The first pass over X, which finds its moments with y and checks its entries."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._kernels import Array, Index, passes
from .._numerics.blocks import target_blocks
from .._numerics.threads import in_order
from . import magnitudes
from .memory import require_memory
from .moments import Moments
from .storage.base import Storage
from .weights import Weights

# A mean this many variances from the pilot shift would cost the moments three digits.
_FAR_SHIFT = 1e3
# From this many targets on, it is quicker to work across them than to transpose them.
_ACROSS = 16


@dataclass
class FirstPass:
    """Measures X with one target. It moves the shifts of both if they prove far from the means."""

    storage: Storage
    weights: Weights
    fit_intercept: bool
    y: Array
    y_shift: float
    rows_of_gram: Array = field(init=False)
    """After `with_gram_rows`, those rows about the shift."""

    def checked(self, measure: Callable[[], Moments], names: tuple[Any, ...] | None) -> Moments:
        """The moments from `measure`, one of the methods below, or a ValueError for bad data."""
        with np.errstate(over="ignore", invalid="ignore"):
            moments = measure()
            if self.fit_intercept and self._move_far_shifts(moments):
                moments = measure()
            magnitudes.check_columns(self.storage, names, moments.variance + moments.mean**2)
        magnitudes.check_response(self.y, self.y_shift, moments.y_variance)
        return moments

    def _move_far_shifts(self, moments: Moments) -> bool:
        """Returns whether any shift has moved, and all are finite."""
        far = moments.mean**2 > _FAR_SHIFT * moments.variance
        if not (far.any() or moments.y_mean * moments.y_mean > _FAR_SHIFT * moments.y_variance):
            return False
        self.storage.set_shift(moments.shift + far * moments.mean)
        self.y_shift += moments.y_mean
        return math.isfinite(self.y_shift + self.storage.shift.sum())

    def with_gram(self, sums: Array | None = None) -> Moments:
        p, total = self.storage.rows.p, self.weights.total
        require_memory(self.storage, p, p)
        if sums is None:
            sums = self.storage.lower_gram(self.weights.values, self.y, self.y_shift)
        mean, y_mean = np.zeros(p), 0.0
        if self.fit_intercept:
            mean, y_mean = sums[p, :p] / total, float(sums[p + 1, p]) / total
        passes.symmetrise(sums, 1 / total, p if self.fit_intercept else -1)
        variance, y_variance = np.maximum(sums.diagonal()[:p], 0), max(float(sums[-1, -1]), 0)
        origin = self.weights.mass, self.storage.shift, self.y_shift
        return Moments(*origin, mean, y_mean, variance, y_variance, sums[-1, :p], sums[:p, :p])

    def without_gram(self) -> Moments:
        sums = self.storage.column_sums(self.y, self.y_shift, self.weights.values)
        return self._from_column_sums(sums / self.weights.total)

    def with_gram_rows(self, columns: Index) -> Moments:
        """The moments of a dense X without the Gram matrix. It also sets `rows_of_gram`."""
        return self._from_column_sums(self.add_gram_rows(columns, self.y))

    def add_gram_rows(self, columns: Index, y: Array | None) -> Array:
        """Set `rows_of_gram`. Given y, return the means of each column, its square, and it by y."""
        arguments, count = (columns, y, self.y_shift, self.weights.values), len(columns)
        sums = self.storage.add(passes.gram_rows, arguments, count, count * self.storage.rows.p)
        self.rows_of_gram = sums[3:] / self.weights.total
        return sums[:3] / self.weights.total

    def _from_column_sums(self, sums: Array) -> Moments:
        shifted, mean = self.y - self.y_shift, sums[0] * self.fit_intercept
        y_mean = float(self.weights.average(shifted)) if self.fit_intercept else 0.0
        y_variance = float(self.weights.average((shifted - y_mean) ** 2))
        variance, cross = np.maximum(sums[1] - mean**2, 0), sums[2] - mean * y_mean
        origin = self.weights.mass, self.storage.shift, self.y_shift
        return Moments(*origin, mean, y_mean, variance, y_variance, cross)


def centred_targets(y: Array, y_shift: Array, y_mean: Array | None = None) -> Array:
    """y less its shift and its mean, transposed to a row for each target."""
    centred = np.subtract(y.T, y_shift[:, None], order="C" if len(y_shift) < _ACROSS else "K")
    if y_mean is not None:
        centred -= y_mean[:, None]
    return centred


def with_targets(
    moments: Moments, storage: Storage, weights: Weights, fit_intercept: bool, y: Array
) -> Moments:
    """The moments of the same X with each column of y, from one more pass."""
    shares, count = weights.root_shares() ** 2, y.shape[1]
    (shifts, means, variances), cross = np.empty((3, count)), np.empty((count, storage.rows.p))

    def measure(span: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            shifts[span] = magnitudes.pilot_response(y.T[span]) * fit_intercept
            centred = centred_targets(y[:, span], shifts[span])
            means[span] = centred @ shares * fit_intercept
            centred -= means[span, None]
            weighted = weights.times(centred)
            variances[span] = np.einsum("ki,ki->k", weighted, centred) / weights.total
        magnitudes.check_responses(y.T[span], shifts[span], variances[span])
        storage.correlate(weighted, weights.total, cross[span])
        cross[span] -= np.outer(centred @ shares, moments.mean)

    list(in_order(measure, target_blocks(count, len(y))))
    return replace(moments, y_shift=shifts, y_mean=means, y_variance=variances, cross=cross)
