"""The rows' weights."""

import math
from typing import Any

import numpy as np

from .._kernels import Array, Index, Mask

_LARGEST_EXPONENT = 1023


class Weights:
    """Positive weights of n rows. Vectors over the rows lie along an array's last axis."""

    def __init__(self, n: int, given: Array | None) -> None:
        self.n, self.given = n, given
        self.values: Array | None = None
        """The given weights times a power of two, or None if they are all equal."""
        self.mass = self.total = float(n)
        """The sums of the given weights and of `values`."""
        if given is not None:
            self.mass, largest = float(given.sum()), float(given.max())
            if given.min() < largest:
                self.values = given * 2.0 ** min(-math.frexp(largest)[1], _LARGEST_EXPONENT)
                self.total = float(self.values.sum())

    def times(self, vectors: Array) -> Array:
        return vectors if self.values is None else vectors * self.values

    def average(self, vectors: Array | Mask) -> Any:
        return (vectors.sum(axis=-1) if self.values is None else vectors @ self.values) / self.total

    def root_shares(self) -> Array:
        """The square root of each row's share of the weight."""
        return np.sqrt(self.times(np.ones(self.n)) / self.total)

    def mass_of(self, rows: Index) -> float:
        return float(len(rows) if self.given is None else self.given[rows].sum())

    def of(self, rows: Index | Mask | slice) -> Array | None:
        """The `values` of some rows."""
        return None if self.values is None else self.values[rows]
