"""Solve a semi-definite system from products with its matrix."""

from collections.abc import Callable

import numpy as np

from .._kernels import EPS, Array
from .._kernels.passes import reciprocal

# A squared residual this many times the least so far is no longer the method's usual swing.
_REBOUND = 1e6


def conjugate_gradient(
    apply: Callable[[Array], Array], right: Array, diagonal: Array, goal: float, most: int
) -> tuple[Array, int]:
    """The x for which apply(x) = right, and the steps taken, at most `most`. It stops when the
    residual, divided by the root of the preconditioner `diagonal`, has norm `goal`."""
    inverse = reciprocal(diagonal)
    solution, residual = np.zeros(len(right)), right.copy()
    direction = residual * inverse
    size = float(residual @ direction)
    goal, first = max(goal, EPS * size**0.5), size
    best, least = solution.copy(), size
    for step in range(most):
        if size <= goal * goal:
            return solution, step
        if size < least / 4:
            best, least = solution.copy(), size
        image = apply(direction)
        curvature = direction @ image
        # On a singular system, what rounding leaves outside the range makes the steps blow up.
        if not curvature > 0 or (size > _REBOUND * least and least < first / _REBOUND**2):
            return best, step
        solution += (size / curvature) * direction
        residual -= (size / curvature) * image
        scaled = residual * inverse
        size, previous = float(residual @ scaled), size
        direction = scaled + (size / previous) * direction
    return solution if size < _REBOUND * least else best, most
