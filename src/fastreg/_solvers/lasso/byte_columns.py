"""A working set of an X of bytes, which as floats could take more memory than all of X."""

from typing import Any, Self

import numpy as np

from ..._data.storage.dense import DenseStorage
from ..._kernels import Array, Index
from ..._numerics.blocks import added
from ..._numerics.linalg import bands
from ..._numerics.threads import in_order
from ..._problem.problem import Problem
from .columns import Columns

# float32 adds whole numbers exactly up to this, and at twice the speed of float64.
_EXACT_SUM = 2**24


class ByteColumns(Columns):
    """It holds 16-bit integers, and converts a band of columns at a time. It has no `matrix`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, True)
        self._rows = np.empty((0, problem.design.n), np.int16)

    def choose(self, chosen: Index) -> Self:
        self._exchange(chosen)
        self.regularizer = self.problem.separable.select(self.index)
        return self

    def _write(self, columns: Index, out: Array) -> None:
        """Write the columns to `out` as rows, less their shifts rounded to whole numbers."""
        storage = self.problem.design.storage
        assert isinstance(storage, DenseStorage)
        origins = np.rint(storage.shift[columns]).astype(np.int16)
        np.subtract(storage.entries_of(columns).T, origins[:, None], out=out)

    def _means(self) -> Array:
        """The means of the columns as they are held."""
        moments = self.problem.design.moments
        shift = moments.shift[self.index]
        return (shift - np.rint(shift)) + moments.mean[self.index]

    def _extend_gram(self, known: int, gram: Array) -> None:
        design, rows, means = self.problem.design, self._rows[: len(gram)], self._means()
        largest = max(-int(rows.min()), int(rows.max()))
        exact = design.weights.values is None and design.n * largest**2 <= _EXACT_SUM
        dtype: Any = np.float32 if exact else np.float64
        varies = design.column_std[self.index] > 0

        def fill(band: slice) -> None:
            band = slice(known + band.start, known + band.stop)
            left = design.weights.times(rows[band].astype(dtype))
            for other in bands(band.stop):
                block = (left @ rows[other].T.astype(dtype)) / np.float64(design.weights.total)
                block -= np.outer(means[band], means[other])
                block *= np.outer(varies[band], varies[other])
                gram[band, other], gram[other, band] = block, block.T

        list(in_order(fill, bands(len(gram) - known)[::-1]))

    def cross(self) -> Array:
        design = self.problem.design
        return (design.moments.cross * (design.column_std > 0))[self.index]

    def correlate(self, vectors: Array) -> Array:
        weighted, means = vectors * self.roots, self._means()
        parts = in_order(
            lambda part: weighted @ self._rows[part].T.astype(float), bands(len(means))
        )
        products = np.hstack(list(parts)) - np.outer(weighted.sum(axis=1), means)
        return products * (self.problem.design.column_std[self.index] > 0)

    def residuals(self, coefs: Array) -> Array:
        parts = bands(len(self.index))
        fitted = added(
            in_order(lambda part: coefs[:, part] @ self._rows[part].astype(float), parts)
        )
        return self.response / self.roots - fitted + (coefs @ self._means())[:, None]
