"""A small sum of hinges plus a quadratic: what the simplex and interior-point methods solve."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._kernels import EPS, Array, Index

# Rounding in a residual, as a share of its summands, after a solve for a vertex.
KINK_ROUNDING = 256 * EPS
# Rounding in a gradient, as a share of its summands.
NOISE = 4 * EPS
# A nudge, as a share of the numbers from which residuals were found: well below their rounding.
NUDGE = 1e-3 * EPS


@dataclass
class HingeProgram:
    """Minimise xᵀMx/2 − linear·x + Σ max(low·r, high·r), where r = y − normal·x for each hinge.

    The columns should be of about one size, and x = 0 near the optimum.
    """

    rows: Array
    normals: Index
    """Each hinge's normal, as a row of `rows` with the identity stacked under it."""
    y: Array
    low: Array
    high: Array
    quadratic: Array | None
    linear: Array
    noise: Array
    """The rounding in each entry of the gradient."""
    nudge: float
    """About how far a hinge may be moved off its kink to break a tie."""
    tilt: Array
    """Of several optima, the one with the least tilt·x is wanted."""
    radius: float = math.inf
    """How far it is worth going for that; and how far a sample can be trusted."""
    is_sample: bool = False
    """Whether hinges were left out, so that the objective may fall without end."""

    @property
    def order(self) -> int:
        return len(self.linear)

    def multiply(self, x: Array) -> Array:
        """Each hinge's normal times x."""
        return np.concatenate([self.rows @ x, x])[self.normals]

    def by_normal(self, values: Array) -> tuple[Array, Array]:
        """The sums of the hinges' values for each of the `rows`, and for each unit normal."""
        sums = np.asarray(np.bincount(self.normals, values, len(self.rows) + self.order), float)
        return sums[: len(self.rows)], sums[len(self.rows) :]

    def neg_gradient(self, x: Array, duals: Array) -> Array:
        """Minus the objective's gradient at x, if the hinges have these slopes."""
        of_rows, of_units = self.by_normal(duals)
        total: Array = self.linear + of_rows @ self.rows + of_units
        return total if self.quadratic is None else total - self.quadratic @ x

    def moved(self, x: Array, residuals: Array) -> Self:
        """The same program about the point x, which has these residuals."""
        linear = self.linear if self.quadratic is None else self.linear - self.quadratic @ x
        return replace(self, y=residuals, linear=linear)
