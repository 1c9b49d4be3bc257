"""The lasso where the support is too large for a Gram matrix.

Coordinate descent on the columns finds the signs; conjugate gradients then take a Newton step on
the support, cut back to those signs. The two alternate until descent has nothing left to move.
"""

from collections.abc import Iterator

import numpy as np

from .._kernels import Array
from .._kernels.descent import descend
from .._kernels.threads import check_cancelled
from .certificate import ROUNDING, dual_reference
from .iterative import conjugate_gradient
from .problem import Problem

_EPOCHS = 5
_NEWTON_STEPS = 200


def descent_path(problem: Problem, alphas: Array, start: Array) -> Iterator[tuple[Array, int]]:
    design, terms, moments = problem.design, problem.terms, problem.design.margins
    roots, variance = design.root_shares(), design.spread**2
    matrix = design.storage.by_column(roots)
    if isinstance(matrix, np.ndarray):
        arrays = matrix.ravel(order="F"), None, np.arange(design.p + 1) * design.n
    else:
        arrays = matrix.data, matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp)
    response = roots * design.centred_response()
    coef = terms.clip(start)

    def residual_of(coef: Array) -> Array:
        residual: Array = response - matrix @ coef + roots * (moments.mean @ coef)
        return residual

    def newton_step(alpha: float, residual: Array) -> None:
        support = np.flatnonzero((coef != 0) & (coef > terms.lower) & (coef < terms.upper))
        columns, mean, l2 = matrix[:, support], moments.mean[support], alpha * terms.l2[support]
        old = coef[support]

        def fitted(step: Array) -> Array:
            values: Array = columns @ step - roots * (mean @ step)
            return values

        def apply(step: Array) -> Array:
            check_cancelled()
            image: Array = fitted(step) @ columns + l2 * step
            return image

        pull = residual @ columns - l2 * old - alpha * terms.l1[support] * np.sign(old)
        diagonal = variance[support] + l2
        goal = 1e-3 * float(np.linalg.norm(pull / np.sqrt(diagonal)))
        step, _ = conjugate_gradient(apply, pull, diagonal, goal, _NEWTON_STEPS)
        for length in 0.5 ** np.arange(12):
            new = np.clip(old + length * step, terms.lower[support], terms.upper[support])
            new[(new * old < 0) & (terms.l1[support] > 0)] = 0
            change = new - old
            if (fitted(change) ** 2).sum() + l2 @ change**2 < 2 * pull @ change:
                coef[support] = new
                return

    for alpha in alphas.tolist():
        n_iter = 0
        while n_iter < problem.max_iter:
            check_cancelled()
            n_iter, residual = n_iter + 1, residual_of(coef)
            moved = descend(
                *arrays,
                moments.mean,
                variance,
                roots,
                alpha * terms.l1,
                alpha * terms.l2,
                terms.lower,
                terms.upper,
                coef,
                residual,
                _EPOCHS,
            )
            reference = dual_reference(design, problem.shape, float(np.linalg.norm(residual)))
            rounding = ROUNDING * float(np.linalg.norm(coef * design.spread))
            if moved <= max(1e-4 * problem.tol * reference, rounding):
                break
            newton_step(alpha, residual_of(coef))
        yield coef.copy(), n_iter
