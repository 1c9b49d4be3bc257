"""Ridge fits at many alphas, or for many targets, from one decomposition of X."""

from collections.abc import Iterator

import numpy as np

from ..._certify.certificate import Figures, judge_all
from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._data.products import centred_response
from ..._factor.row_tridiagonal import RowTridiagonal, decomposition
from ..._factor.spectrum import Decomposition, spectrum
from ..._kernels import Array
from ..._numerics.threads import in_order
from ..._problem.problem import Problem

# A batch of a path has about this many coefficients.
_BATCH_ENTRIES = 1 << 20
# Batches of fewer coefficients spend their time in Python, and threads would only queue for it.
_THREADED_ENTRIES = 20_000


def ridge_path(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits at each alpha, from the cheapest decomposition that the condition allows."""
    axes = decomposition(problem.design, problem.regularizer.quadratic, float(alphas.min()))
    return ridge_fits(problem, alphas, axes)


def ridge_path_by_svd(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    axes = spectrum(problem.design, problem.regularizer.quadratic, float(alphas.min()), True)
    return ridge_fits(problem, alphas, axes)


def ridge_fits(problem: Problem, alphas: Array, axes: Decomposition) -> Iterator[Fits]:
    """The fits from a decomposition `axes`. With several targets, alphas has a column for each."""
    design = problem.design
    projections = axes.projections(design)
    is_dual = isinstance(axes, RowTridiagonal)
    responses = np.atleast_2d(centred_response(design)) if is_dual else None

    def certified(alphas: Array) -> Fits:
        coordinates = axes.shrunk(projections, alphas)
        thetas = design.coordinates.theta(axes.coefs(coordinates))
        if responses is not None and isinstance(axes, RowTridiagonal):  # it spares a pass over X
            squares, penalties, norms = axes.residual_figures(responses, alphas, coordinates)
            variance = design.moments.y_variance
            figures = Figures.of_squares(squares, penalties, norms, norms**2 / 2, variance)
            certificates = judge_all(figures, problem.tol, axes.method, 1)
            if certificates.converged.all():
                return Fits(thetas, figures.objective, certificates)
        return certify_squared(problem, axes.method, alphas, thetas, squared_states(design, thetas))

    if alphas.ndim == 2:
        threaded = alphas.shape[1] * design.p >= _THREADED_ENTRIES
        yield from (in_order if threaded else map)(certified, list(alphas))
    else:
        size = max(_BATCH_ENTRIES // design.p, 4)
        yield from (certified(alphas[at : at + size]) for at in range(0, len(alphas), size))
