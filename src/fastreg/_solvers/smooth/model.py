"""The quadratic model of a smooth objective, and its minimum under the L1 term and the bounds.

A model's matrix is in theta: a row and a column for each coefficient, then one for the offset.
"""

import numpy as np

from ..._data.cache import cached
from ..._data.design import Design
from ..._factor.quadratic_form import QuadraticForm
from ..._kernels import Array, passes
from ..._numerics import linalg
from ..._numerics.order_statistics import order_statistic
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from ..lasso.quadratic import QuadraticPath

# So many rows show which curvature most of them have.
_POLLED_ROWS = 32
# Up to this many rows are copied out, which spares the fixed cost of a pass.
_FEW_ROWS = 256
# The active-set method's limit on its iterations, which it never nears.
_MODEL_ITERATIONS = 1000
# Centring may take this share of a column's curvature too much, and leave the model indefinite.
_CENTRING_ROUNDING = 1e-14


class Hessian:
    """The Hessian of a loss that is quadratic in pieces, from the rows whose curvature has changed.

    It begins as the Gram matrix, at the curvature that most rows have.
    """

    def __init__(self, design: Design) -> None:
        self.design, mean = design, np.append(design.moments.mean, 1.0)
        self.gram = np.outer(mean, mean)
        """The mean products of [x - shift, 1]."""
        self.gram[:-1, :-1] += design.gram
        self._curvature: Array | None = None
        self._matrix = np.empty(0)

    def at(self, curvature: Array) -> Array:
        """The Hessian, valid until the next call. It keeps the rows' `curvature`."""
        old, self._curvature = self._curvature, curvature
        if old is None:
            usual = order_statistic(curvature[:: len(curvature) // _POLLED_ROWS + 1], 0.5)
            old, self._matrix = np.full(len(curvature), usual), usual * self.gram
        change = np.subtract(curvature, old, out=old)
        if (changed := np.count_nonzero(change != 0)) >= np.count_nonzero(curvature != 0):
            self._matrix = self.design.hessian(curvature)
        elif changed <= _FEW_ROWS:
            which, weights = np.flatnonzero(change), self.design.weights
            rows, shares = self.design.rows(which), weights.times(change)[which] / weights.total
            self._matrix += (rows.T * shares) @ rows
        else:
            self._matrix += self.design.hessian(change)
        return self._matrix

    def forget(self) -> None:
        """Drop the sum of the changes, and the rounding that it has gathered."""
        self._curvature = None

    def lifted(self, matrix: Array, share: float, lift: float) -> Array:
        """A new matrix: `share` times the given one, plus `lift` times the Gram matrix."""
        total = share * matrix
        passes.add_multiple(total, lift, self.gram)
        return total


@cached
def hessian_of(problem: Problem) -> Hessian:
    """The problem's `Hessian`, which all its scales and alphas share."""
    return Hessian(problem.design)


class Model:
    """A quadratic model of the loss, with the problem's penalty and bounds.

    Its minima for one gradient after another share a factorisation.
    """

    def __init__(self, problem: Problem, matrix: Array) -> None:
        """`matrix` is the model's Hessian of the loss."""
        design, regularizer = problem.design, problem.separable
        self.problem, self.total = problem, float(matrix[-1, -1])
        self.centre, hessian = np.zeros(design.p), matrix[:-1, :-1]
        if design.fit_intercept and self.total > 0:  # eliminating the offset centres the columns
            self.centre = matrix[-1, :-1] / self.total
            hessian = np.outer(matrix[-1, :-1], -self.centre)
            hessian += matrix[:-1, :-1]
            if regularizer.is_bounded:  # nothing else holds a step where rounding is all there is
                hessian.flat[:: design.p + 1] += _CENTRING_ROUNDING * matrix.diagonal()[:-1]
        if regularizer.has_quadratic:
            hessian = regularizer.quadratic.added_to(hessian, problem.alpha)
        self.hessian, self._solver = hessian, QuadraticPath(_MODEL_ITERATIONS)
        self._factor = None if regularizer.is_nonsmooth else linalg.lifted_cholesky(hessian)
        self.has_minimum = (regularizer.is_nonsmooth or self._factor is not None) and self.total > 0

    def is_convex(self) -> bool:
        """Whether the model is convex, which `minimum` needs. Rows' weights may be negative."""
        return self._factor is not None or linalg.lifted_cholesky(self.hessian) is not None

    def minimum(self, theta: Array, neg_gradient: Array) -> Array:
        """The minimiser, if at `theta` the loss and the quadratic penalty have `neg_gradient`."""
        problem, design, coef = self.problem, self.problem.design, theta[:-1]
        linear = neg_gradient[:-1] - self.centre * neg_gradient[-1]
        if not design.column_std.all():  # only the penalty moves a constant column
            of_penalty = problem.with_quadratic_gradient(np.zeros(design.p), coef)
            linear = np.where(design.column_std > 0, linear, of_penalty)
        target = theta.copy()
        if self._factor is not None:
            target[:-1] += linalg.cholesky_solve(self._factor, linear)
        else:
            linear += self.hessian @ coef
            rest = _kinks(problem), np.array([problem.alpha]), coef, np.arange(design.p)
            target[:-1] = self._solver.solve(self.hessian, linear, *rest)[0][0]
        if design.fit_intercept:
            target[-1] += neg_gradient[-1] / self.total - self.centre @ (target[:-1] - coef)
        return target


@cached
def _kinks(problem: Problem) -> Separable:
    """The L1 term and the bounds alone."""
    return problem.separable.with_quadratic(QuadraticForm(np.zeros(problem.design.p)))
