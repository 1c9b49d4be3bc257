"""A dense X rounded to 16 bits, whose products with vectors come with a sure bound on their error.

Columns and vectors are scaled to the length L and rounded to integers. Each then moves by at most
√n/2, so by Cauchy-Schwarz a product is off by at most L√n + n/4, and it cannot overflow 32 bits.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..._data.design import Design
from ..._kernels import Array, wide_passes
from ..._kernels.aligned import on_cache_lines
from ..._kernels.rows import DenseRows
from ..._numerics.blocks import blocks
from ..._numerics.threads import in_order

_LENGTH = 32_000.0


def _padded(values: Array, multiple: int) -> Array:
    return np.append(values, np.zeros(-len(values) % multiple))


class Sketch:
    """The centred columns in 16 bits, with the rows scaled by √(share of weight)."""

    def __init__(self, design: Design, limits: Array) -> None:
        """Products will be compared with multiples of `limits`, one for each column."""
        rows, width = design.storage.rows, wide_passes.BLOCK
        assert isinstance(rows, DenseRows)
        self.n, self.p = design.n, design.p
        self.units = _padded(design.column_std / _LENGTH, width)
        self.limits = _padded(limits, width)
        # The last hundredth covers the rounding of all that is done in floating point.
        self.margin = 1.01 * (_LENGTH * math.sqrt(self.n) + self.n / 4)
        scale = np.divide(1, self.units, out=np.zeros(len(self.units)), where=self.units > 0)
        mean, roots = _padded(design.moments.mean, width), _padded(design.weights.root_shares(), 2)
        lines = on_cache_lines(1, len(scale) * len(roots) // 4)[0].view(np.int32)
        self.words = lines.reshape(-1, len(roots) // 2, width)
        fill = partial(wide_passes.quantise, rows, mean, scale, roots, self.words)
        list(in_order(lambda span: fill(*span), blocks(len(self.words), self.n * self.p)))

    def products(self, vectors: Array, multiples: Array) -> tuple[Array, Array]:
        """Each row's products with the columns, overstated in size, and how many in each column
        may be on either side of the row's multiple of its limit. No row may be all zeros."""
        return self._inflated(vectors, multiples, self.margin)[:2]

    def estimates(self, vectors: Array) -> tuple[Array, Array]:
        """Each row's products with the columns, and a bound on its errors in their deviations."""
        out, _, units = self._inflated(vectors, np.zeros(len(vectors)), 0.0)
        return out, units * (self.margin / _LENGTH)

    def _inflated(
        self, vectors: Array, multiples: Array, margin: float
    ) -> tuple[Array, Array, Array]:
        peaks = np.abs(vectors).max(axis=1, keepdims=True)
        units = peaks * np.linalg.norm(vectors / peaks, axis=1, keepdims=True) / _LENGTH
        words = _in_pairs(np.rint(vectors / units))
        out, unclear = np.empty((len(vectors), len(self.units))), np.zeros(len(self.units))
        fill = partial(
            wide_passes.inflated_products, self.words, words, margin, units[:, 0], self.units,
            multiples, self.limits, out, unclear,
        )  # fmt: skip
        work = self.words.size * (1 + len(vectors) / 4) / 4
        list(in_order(lambda span: fill(*span), blocks(len(self.words), work)))
        return out[:, : self.p], unclear[: self.p], units[:, 0]


class ByteSketch:
    """An X of bytes is its own sketch: only the vectors are rounded to 16 bits.

    Each entry of a vector then moves by at most a half, and its product with a centred column by at
    most half of √n times the column's length.
    """

    def __init__(self, design: Design, limits: Array) -> None:
        self.design, self.limits, self.roots = design, limits, design.weights.root_shares()
        self.margin = 0.505 * math.sqrt(design.n) / self.roots.min()

    def products(self, vectors: Array, multiples: Array) -> tuple[Array, Array]:
        """As `Sketch.products`."""
        out, errors = self.estimates(vectors)
        sizes, margins = np.abs(out), np.outer(errors, self.design.column_std)
        limits = np.outer(multiples, self.limits)
        unclear = (sizes + margins > limits) & (sizes - margins <= limits)
        return np.copysign(sizes + margins, out, out=out), unclear.sum(axis=0)

    def estimates(self, vectors: Array) -> tuple[Array, Array]:
        """As `Sketch.estimates`."""
        design, rows, vectors = self.design, self.design.storage.rows, vectors * self.roots
        assert isinstance(rows, DenseRows)
        units = np.abs(vectors).max(axis=1, keepdims=True) / _LENGTH
        rounded, out = np.rint(vectors / units), np.empty((len(vectors), design.p))
        fill = partial(wide_passes.byte_products, rows, _in_pairs(rounded), out)
        work = design.storage.entries * (1 + len(vectors) / 4) / 4
        list(in_order(lambda span: fill(*span), blocks(design.p, work)))
        out -= np.outer(rounded.sum(axis=1), design.coordinates.centre)
        out *= units * (design.column_std > 0)
        return out, units[:, 0] * self.margin


def _in_pairs(vectors: Array) -> NDArray[np.int32]:
    """Whole numbers of 16 bits, as a word for each pair of rows of X and each vector."""
    halves = np.zeros((len(vectors), vectors.shape[1] + vectors.shape[1] % 2), dtype=np.int32)
    halves[:, : vectors.shape[1]] = vectors
    return np.ascontiguousarray((halves[:, ::2] & 0xFFFF | halves[:, 1::2] << 16).T)
