"""A concave penalty with a loss of straight pieces, down a grid of alphas."""

from collections.abc import Iterator

import numpy as np

from ..._certify.certify import certify
from ..._certify.fits import Fit
from ..._kernels import Array
from ..._problem.problem import Problem
from ..._problem.structured import Concave
from ..hinge.solve import solve_hinges


def by_tangents(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fit]:
    """Replace the penalty by its tangent, a weighted L1 penalty, and solve that exactly, until the
    fit stays (Zou and Li, 2008). It ends, as there are finitely many vertices, and each is lower
    than the last."""
    penalty, theta = problem.regularizer, np.zeros(problem.design.p + 1)
    assert isinstance(penalty, Concave)
    for alpha in alphas.tolist():
        for count in range(1, problem.max_iter + 1):
            tangent = problem.on(problem.design, penalty.tangent(alpha, theta[:-1])).at(alpha)
            point = solve_hinges(tangent, start)
            start = theta = point.theta
            point.n_iter, point.method = count, "simplex on tangents"
            if (fit := certify(problem, point)).certificate.converged:
                break
        yield fit
