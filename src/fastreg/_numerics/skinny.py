"""Products of a large matrix with a few vectors, on threads, in the matrix's own precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import Array, skinny
from .blocks import added, blocks
from .linalg import product
from .threads import in_order

# With more, BLAS repays its copy.
_MOST_VECTORS = 32


def _spans(rows: NDArray[Any], count: int, output: int) -> Sequence[tuple[int, int]]:
    return blocks(len(rows), rows.nbytes * (2 + count) / 64, output)


def products(vectors: NDArray[Any], rows: NDArray[Any]) -> Array:
    """vectors @ rows.T, for contiguous `rows`."""
    if len(vectors) > _MOST_VECTORS:
        return product(rows, vectors.T).T
    vectors, out = np.ascontiguousarray(vectors, rows.dtype), np.empty((len(vectors), len(rows)))
    list(in_order(lambda span: skinny.dots(rows, vectors, out, *span), _spans(rows, len(out), 0)))
    return out


def combinations(factors: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """factors @ rows, for contiguous `rows`."""
    if len(factors) > _MOST_VECTORS:
        return product(rows.T, factors.T).T
    factors, shape = np.ascontiguousarray(factors, rows.dtype), (len(factors), rows.shape[1])

    def part(span: tuple[int, int]) -> NDArray[Any]:
        skinny.axpys(rows, factors, out := np.zeros(shape, rows.dtype), *span)
        return out

    return added(in_order(part, _spans(rows, len(factors), shape[0] * shape[1] // 8)))
