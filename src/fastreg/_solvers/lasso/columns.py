"""A working set of columns, laid out for solvers that take one column at a time.

One set follows another and has most of its columns, so a dense set changes in place: it keeps
those, with their part of the Gram matrix, and reads from X only the new ones.
"""

from typing import Any, Self

import numpy as np

from ..._data.products import centred_response
from ..._kernels import Array, Index
from ..._kernels.aligned import on_cache_lines
from ..._kernels.descent import descend
from ..._numerics import linalg, skinny
from ..._problem.problem import Problem
from ..costs import SHORT_ROWS, with_spare


def _moved(matrix: Array, larger: Array) -> Array:
    larger[: len(matrix), : matrix.shape[1]] = matrix
    return larger


class Columns:
    """A working set of columns, with rows scaled by √(share of weight). A dense set is centred."""

    matrix: Any
    index: Index
    """The chosen columns, in the order in which they are held."""
    kept: int
    """So many of the first ones of a dense set were in the set before it."""
    _stored: tuple[Array, Index | None, Index]
    """The matrix as `descend` takes it."""

    def __init__(self, problem: Problem, dense: bool) -> None:
        self.problem, self.dense, design = problem, dense, problem.design
        self.roots, self.index = design.weights.root_shares(), np.empty(0, dtype=np.intp)
        self.response = self.roots * centred_response(design)
        self._rows, self._gram, self._known = np.empty((0, design.n)), np.empty((0, 0)), 0

    def choose(self, chosen: Index) -> Self:
        design = self.problem.design
        if self.dense:
            self._exchange(chosen)
            self.matrix, self.mean = self._rows[: len(chosen)].T, np.zeros(len(chosen))
        else:
            self.matrix = design.storage.by_column(self.roots, chosen)
            self.index, self.mean = chosen, design.moments.mean[chosen]
        if isinstance(self.matrix, np.ndarray):
            self._stored = self.matrix.ravel(order="F"), None, np.arange(len(chosen) + 1) * design.n
        else:
            indices, starts = self.matrix.indices, self.matrix.indptr
            self._stored = self.matrix.data, indices.astype(np.intp), starts.astype(np.intp)
        self.regularizer: Any = self.problem.regularizer.select(self.index)
        self.variance = design.column_std[self.index] ** 2
        return self

    def _exchange(self, chosen: Index) -> None:
        """The last columns fill the places of those that leave, and the new ones follow them."""
        design, size = self.problem.design, len(chosen)
        wanted = np.zeros(design.p, dtype=bool)
        wanted[chosen] = True
        stays, wanted[self.index] = wanted[self.index], False
        kept, entering = int(np.count_nonzero(stays)), np.flatnonzero(wanted)
        holes, movers = np.flatnonzero(~stays[:kept]), kept + np.flatnonzero(stays[kept:])
        self._rows[holes], self.index[holes] = self._rows[movers], self.index[movers]
        self._known = kept if self._known == len(stays) else 0
        if self._known:
            self._gram[holes, : len(stays)] = self._gram[movers, : len(stays)]
            self._gram[:kept, holes] = self._gram[:kept, movers]
        self.index, self.kept = np.append(self.index[:kept], entering), kept
        if size > len(self._rows):
            # Pages that are never written cost nothing, and each move is of all the rows.
            capacity = max(self._capacity(size), min(4 * size, design.p))
            larger = np.empty((capacity, design.n), self._rows.dtype)
            self._rows = _moved(self._rows[:kept], larger)
        if len(entering):
            self._write(entering, self._rows[kept:size])

    def _write(self, columns: Index, out: Array) -> None:
        design = self.problem.design
        design.storage.write_columns(self.roots, columns, design.moments.mean[columns], out)
        out[design.column_std[columns] == 0] = 0

    def _capacity(self, size: int) -> int:
        """Fresh memory costs more than the work on it, so take at once what a lasso may need."""
        design = self.problem.design
        return max(min(max(with_spare(size), 2 * min(design.n, SHORT_ROWS // 2)), design.p), size)

    def gram(self) -> Array:
        """The Gram matrix of a dense set, valid until the set changes."""
        size, known = len(self.index), self._known
        if size > len(self._gram):
            capacity = self._capacity(size)
            self._gram = _moved(self._gram[:known, :known], on_cache_lines(capacity, capacity))
        gram = self._gram[:size, :size]
        self._extend_gram(known, gram)
        self._known = size
        return gram

    def _extend_gram(self, known: int, gram: Array) -> None:
        linalg.extend_gram(self._rows[: len(gram)], known, gram)

    def cross(self) -> Array:
        """The mean products of a dense set with y."""
        return self.response @ self.matrix

    def correlate(self, vectors: Array) -> Array:
        """The products of a dense set with rows of vectors, which are scaled like its own rows."""
        return skinny.products(vectors, self.matrix.T)

    def residual(self, coef: Array) -> Array:
        return self.response - self.matrix @ coef + self.roots * (self.mean @ coef)

    def residuals(self, coefs: Array) -> Array:
        """The unscaled residuals of a dense set, for rows of coefficients."""
        return (self.response - coefs @ self.matrix.T) / self.roots

    def descend(self, alpha: float, coef: Array, epochs: int) -> tuple[float, Array]:
        """Run coordinate descent on `coef` in place. Return the largest change in the last epoch,
        in standard deviations, and the residual."""
        own, residual = self.regularizer, self.residual(coef)
        penalty = alpha * own.l1, alpha * own.l2, own.lower, own.upper
        moments = self.mean, self.variance, self.roots
        return descend(*self._stored, *moments, *penalty, coef, residual, epochs), residual
