"""Ridge fits at many alphas, or for many targets, from one decomposition of X."""

from collections.abc import Iterator

import numpy as np

from ..._certify.certificate import Figures, judge_all
from ..._certify.first_order import squared_states
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._data.products import centred_response
from ..._factor.spectrum import Decomposition, spectrum
from ..._factor.tridiagonal import RowTridiagonal, decomposition
from ..._kernels import Array
from ..._numerics.threads import in_order
from ..._problem.problem import Problem
from ..target_blocks import in_target_blocks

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
    if alphas.ndim == 1:
        projections, size = axes.projections(design), max(_BATCH_ENTRIES // design.p, 4)
        for first in range(0, len(alphas), size):
            yield _certified(problem, axes, projections, alphas[first : first + size])
        return
    shared = axes.projections(design) if len(alphas) > 1 else None

    def of_targets(own: Array) -> Fits:
        def block(part: Problem, span: slice) -> Fits:
            projections = axes.projections(part.design) if shared is None else shared[span]
            return _certified(part, axes, projections, own[span])

        return in_target_blocks(problem, block)

    threaded = alphas.shape[1] * design.p >= _THREADED_ENTRIES
    yield from (in_order if threaded else map)(of_targets, list(alphas))


def _certified(problem: Problem, axes: Decomposition, projections: Array, alphas: Array) -> Fits:
    design, coordinates = problem.design, axes.shrunk(projections, alphas)
    thetas = design.coordinates.theta(axes.coefs(coordinates))
    if isinstance(axes, RowTridiagonal):  # its own figures spare a pass over X
        responses, variance = np.atleast_2d(centred_response(design)), design.moments.y_variance
        squares, penalties, norms = axes.residual_figures(responses, alphas, coordinates)
        figures = Figures.of_squares(squares, penalties, norms, norms**2 / 2, variance)
        certificates = judge_all(figures, problem.tol, axes.method, 1)
        if certificates.converged.all():
            return Fits(thetas, figures.objective, certificates)
    return certify_squared(problem, axes.method, alphas, thetas, squared_states(design, thetas))
