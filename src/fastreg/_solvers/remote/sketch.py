"""A small problem on drawn rows, with a linear term that stands for all the others.

The linear term is one more row, so far from the fit that its loss is linear. The offset is an
ordinary column, so that this row can have any entry there. The ordinary solvers then apply.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._certify.first_order import Point
from ..._data.design import Design
from ..._data.storage.dense import DenseStorage
from ..._factor.quadratic_form import MatrixForm, QuadraticForm
from ..._kernels import Array
from ..._problem.loss import HingeLoss
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable


def solve_sketch(
    problem: Problem,
    solver: Callable[[Problem, Array | None], Point],
    rows: Array,
    y: Array,
    weights: Array,
    start: Array | None = None,
    neg_gradient: Array | None = None,
    trust: float = 0.0,
) -> Point:
    """The optimum of `problem` with the summed loss of these rows, less `neg_gradient` @ theta.

    The linear term holds until it has gained what a residual of `trust` would cost in every row.
    """
    design, loss = problem.design, problem.loss
    order = design.p + design.fit_intercept
    if neg_gradient is not None and start is not None:
        slope = loss.slope_right if isinstance(loss, HingeLoss) else loss.dual_limit
        far = neg_gradient / (design.weights.mass * slope)
        rows, y = np.vstack([rows, far]), np.append(y, far[:order] @ start[:order] + trust)
        weights = np.append(weights, design.weights.mass)
    small = Design(DenseStorage(rows[:, :order]), y, weights, False)
    small.measure(gram=True)
    sketch = problem.on(small, _with_offset(problem.separable, order))
    sketch.alpha = problem.alpha * design.weights.mass / small.weights.mass
    point = solver(sketch, None if start is None else np.append(start[:order], 0.0))
    return replace(point, theta=np.pad(point.theta[:order], (0, design.p + 1 - order)))


def _with_offset(regularizer: Separable, order: int) -> Separable:
    """The regularizer, with unpenalised columns added up to `order`."""
    extra, form = (0, order - len(regularizer.l1)), regularizer.quadratic
    padded = QuadraticForm(np.pad(form.diagonal, extra))
    if isinstance(form, MatrixForm):
        padded = MatrixForm(np.pad(form.matrix, extra), np.pad(form.center, extra))
    return Separable.of(np.pad(regularizer.l1, extra), padded)
