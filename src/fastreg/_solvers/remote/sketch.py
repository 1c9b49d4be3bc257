"""A small problem on drawn rows, with a linear term that stands for all the others.

The linear term is one more row, so far from the fit that its loss is linear. The level is an
ordinary column, so that this row can have any entry there. The ordinary solvers then apply.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._data import Design
from ..._data.storage.dense import DenseStorage
from ..._kernels import Array
from ..._problem.loss import HINGE
from ..._problem.problem import Point, Problem, Terms


def solve_sketch(
    problem: Problem,
    solver: Callable[[Problem, Array | None], Point],
    rows: Array,
    y: Array,
    weights: Array,
    start: Array | None = None,
    pull: Array | None = None,
    trust: float = 0.0,
) -> Point:
    """`problem` with its summed loss replaced by that of these rows, less `pull` @ theta.

    The linear term holds until it has gained what a residual of `trust` would cost in every row.
    """
    design, shape = problem.design, problem.shape
    order = design.p + design.fit_intercept
    if pull is not None and start is not None:
        far = pull / (design.mass * (shape.b if shape.family == HINGE else shape.cap))
        rows, y = np.vstack([rows, far]), np.append(y, far[:order] @ start[:order] + trust)
        weights = np.append(weights, design.mass)
    small = Design(DenseStorage(rows[:, :order]), y, weights, False)
    _ = small.gram
    sketch = problem.with_(small, _with_level(problem.terms, order))
    sketch.alpha = problem.alpha * design.mass / small.mass
    point = solver(sketch, None if start is None else np.append(start[:order], 0.0))
    return replace(point, theta=np.pad(point.theta[:order], (0, design.p + 1 - order)))


def _with_level(terms: Terms, order: int) -> Terms:
    extra = 0, order - len(terms.l1)
    free = Terms.ridge(np.pad(terms.l2, extra))
    padded = Terms(np.pad(terms.l1, extra), free.l2, free.lower, free.upper)
    if terms.matrix is not None and terms.center is not None:
        padded.matrix, padded.center = np.pad(terms.matrix, extra), np.pad(terms.center, extra)
    return padded
