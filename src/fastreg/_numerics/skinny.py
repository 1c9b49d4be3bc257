"""Products of a large matrix, whose rows are contiguous, with a few vectors, on threads."""

from collections.abc import Sequence

import numpy as np

from .._kernels import Array, skinny
from .blocks import added, blocks
from .linalg import product
from .threads import in_order

# With more, BLAS repays its copy of the matrix.
_MOST_VECTORS = 32


def _spans(rows: Array, count: int, output: int) -> Sequence[tuple[int, int]]:
    return blocks(len(rows), rows.size * (2 + count) / 8, output)


def products(vectors: Array, rows: Array) -> Array:
    """vectors @ rows.T"""
    if not (len(rows) and 0 < len(vectors) <= _MOST_VECTORS):
        return product(rows, vectors.T).T
    vectors, out = np.ascontiguousarray(vectors), np.empty((len(vectors), len(rows)))
    list(in_order(lambda span: skinny.dots(rows, vectors, out, *span), _spans(rows, len(out), 0)))
    return out


def combinations(factors: Array, rows: Array) -> Array:
    """factors @ rows"""
    if not (len(rows) and 0 < len(factors) <= _MOST_VECTORS):
        return product(rows.T, factors.T).T
    factors, shape = np.ascontiguousarray(factors), (len(factors), rows.shape[1])

    def part(span: tuple[int, int]) -> Array:
        skinny.axpys(rows, factors, out := np.zeros(shape), *span)
        return out

    return added(in_order(part, _spans(rows, len(factors), shape[0] * shape[1] // 8)))
