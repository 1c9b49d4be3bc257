"""The Hessian of a loss on a working set of centred columns: as a matrix, or as those columns."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from ..._data.cache import unlocked_property
from ..._kernels import Array, Index, Singles
from ..._kernels.aligned import abreast_empty, abreast_zeros
from ..._kernels.images import GramImages, Images, SingleImages, SparseImages, round_columns
from ..._numerics import linalg, skinny
from ..._numerics.blocks import blocks
from ..._numerics.threads import in_order
from ..._problem.structured import Structured


class Hessian(ABC):
    penalty: Structured
    deviations: Array
    """The roots of the diagonal."""
    epoch_flops: float
    """The time of an epoch of descent for one task, in flops of a dense matrix product."""
    entry_flops: float = 0.0
    """The time of finding one entry, in the same flops."""
    is_rounded = False
    """Whether its images are in single precision."""
    root: Array | None = None
    """Its columns as rows, if they are at hand."""

    @abstractmethod
    def times(self, rows: Array) -> Array: ...

    @abstractmethod
    def submatrix(self, columns: Index) -> Array: ...

    @abstractmethod
    def images(self, lanes: int, unit: float) -> Images:
        """What keeps its products with `lanes` changes, whose fitted values are about `unit`."""

    @unlocked_property
    def blocks(self) -> Array:
        return self.images(1, 1.0).blocks(self.penalty.compiled)


class GramHessian(Hessian):
    def __init__(self, gram: Array, penalty: Structured) -> None:
        self.gram, self.penalty, self.deviations = gram, penalty, np.sqrt(gram.diagonal().clip(0))
        self.epoch_flops = 4 * gram.size

    def times(self, rows: Array) -> Array:
        return rows @ self.gram

    def submatrix(self, columns: Index) -> Array:
        return self.gram[np.ix_(columns, columns)]

    def images(self, lanes: int, unit: float) -> Images:
        return GramImages(self.gram, self.penalty.members, lanes)


def singles(rows: int, length: int) -> Singles:
    """Zeros whose rows start on cache lines, for a length that is a multiple of 16."""
    return abreast_zeros(rows, length // 2).view(np.float32)


class RoundedColumns:
    """Columns over their lengths, in single precision. A row that has the same column as before is
    not written again."""

    def __init__(self, n: int) -> None:
        # Rows that are an odd number of cache lines apart use all the cache's sets.
        self._width, self._keys = 8 * (-(-n // 16) | 1), np.empty(0, np.intp)
        self._rows, self._lengths = singles(0, 2 * self._width), np.empty(0)

    def of(self, columns: Array, order: Index, keys: Index) -> tuple[Singles, Array]:
        """The rows of `columns` in this order, and their lengths. Each has one of the `keys`."""
        if (m := len(order)) > len(self._rows):
            self._rows = abreast_empty(2 * m, self._width).view(np.float32)
            self._lengths, self._keys = np.empty(2 * m), np.full(2 * m, -1)
        stale = np.flatnonzero(self._keys[:m] != keys[order])
        fill = partial(round_columns, columns, order, self._rows, self._lengths)
        spans = blocks(len(stale), 2 * len(stale) * columns.shape[1])
        list(in_order(lambda span: fill(stale[slice(*span)]), spans))
        self._keys[:m] = keys[order]
        return self._rows[:m], self._lengths[:m]


class DenseHessian(Hessian):
    is_rounded = True
    root: Array

    def __init__(
        self, columns: Array, penalty: Structured, rounded: RoundedColumns, keys: Index
    ) -> None:
        """The Hessian is columns @ columns.T. It is valid until `rounded` is used again."""
        self.root, self.penalty, (m, n) = columns, penalty, columns.shape
        self.singles, self._lengths = rounded.of(columns, penalty.members, keys)
        self.deviations = np.empty(m)
        self.deviations[penalty.members] = self._lengths
        self.epoch_flops, self.entry_flops = 4 * columns.size, n

    def times(self, rows: Array) -> Array:
        return skinny.products(skinny.combinations(rows, self.root), self.root)

    def submatrix(self, columns: Index) -> Array:
        linalg.extend_gram(self.root[columns], 0, out := np.empty((len(columns),) * 2))
        return out

    def images(self, lanes: int, unit: float) -> Images:
        own = singles(lanes, self.singles.shape[1]), unit, self.penalty.compiled.widest
        return SingleImages(self.singles, self._lengths, self.penalty.members, *own)


class SparseHessian(Hessian):
    def __init__(self, matrix: Any, mean: Array, penalty: Structured) -> None:
        """The Hessian is matrix.T @ matrix less the outer product of `mean`, for a CSC matrix."""
        self.matrix, self.mean, self.penalty = matrix, mean, penalty
        self._arrays = matrix.data, matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp)
        self.deviations = np.sqrt((matrix.power(2).sum(axis=0) - mean**2).clip(0))
        self.epoch_flops = 100 * matrix.nnz + 50 * matrix.shape[0]
        self.entry_flops = 200 * matrix.nnz**2 / matrix.shape[0] / len(mean) ** 2

    def times(self, rows: Array) -> Array:
        return (self.matrix.T @ (self.matrix @ rows.T)).T - np.outer(rows @ self.mean, self.mean)

    def submatrix(self, columns: Index) -> Array:
        part, mean = self.matrix[:, columns], self.mean[columns]
        return (part.T @ part).toarray() - np.outer(mean, mean)

    def images(self, lanes: int, unit: float) -> Images:
        own = *self._arrays, self.mean, self.matrix.shape[0], self.penalty.members, lanes
        return SparseImages(*own)
