"""Give a solver for a general loss a problem that it can take: few columns, well conditioned.

With an L1 term or bounds, that is a working set. Otherwise dependent columns are set aside, or, if
X is wide or ill conditioned, it is replaced by orthogonal scores.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._certify.certificate import with_rank
from .._certify.certify import carried_over, certify, first_order
from .._certify.first_order import Point
from .._certify.fits import Fit
from .._data.cache import cached
from .._data.products import centred_correlation, centred_product, with_columns
from .._factor.column_space import column_space, penalised_space
from .._factor.spectrum import RowSpectrum, Spectrum, spectrum
from .._kernels import Array
from .._problem.loss import HingeLoss, QuadraticLoss
from .._problem.problem import Problem, embed
from .._problem.regularizer import Separable, unpenalised
from .hinge.solve import solve_hinges
from .least_squares.iterative import shortest_theta
from .smooth.interior import is_saturating
from .smooth.newton import polished
from .smooth.solve import solve_smooth
from .working_set import on_working_set

Certified = Callable[[Problem, Array | None], Fit]

# Past this condition, a Hessian of the columns themselves is too inexact for Newton's method.
_CONDITION = 1e4


def solve_loss(problem: Problem, start: Array | None) -> Point:
    """An uncertified optimum, by the solver for the loss's family."""
    return (solve_hinges if isinstance(problem.loss, HingeLoss) else solve_smooth)(problem, start)


def _certified(problem: Problem, start: Array | None) -> Fit:
    return certify(problem, solve_loss(problem, start))


def _polished_if_need_be(problem: Problem, point: Point) -> Fit:
    fit = certify(problem, point)
    nearly = fit.certificate.optimality <= problem.tol and isinstance(point.loss, QuadraticLoss)
    if nearly and not fit.certificate.converged:
        again = certify(problem, polished(problem, point))
        return again if again.certificate.converged else fit
    return fit


def on_all_columns(problem: Problem, start: Array | None) -> Fit:
    """A fit on all of X: for few columns with L1 or bounds, or too many to be factored."""
    if problem.regularizer.is_nonsmooth:
        return _polished_if_need_be(problem, solve_loss(problem, start))
    fit = _certified(problem, start)
    if not problem.regularizer.has_penalty:
        fit.theta = shortest_theta(problem.design, fit.theta, problem.tol, 100 * problem.max_iter)
    return fit


def on_active_columns(problem: Problem, start: Array | None) -> Fit:
    """A fit by working sets, for many columns with an L1 term or bounds."""
    return _polished_if_need_be(problem, on_working_set(problem, solve_loss, start))


def if_unsaturated(problem: Problem, start: Array | None) -> Fit | None:
    """A fit by working sets; None if they show that an interior point would be quicker."""
    point = on_working_set(problem, solve_loss, start, partial(is_saturating, problem))
    optimality, floor = first_order(problem, point.theta, point.state)[0].optimality()
    return _polished_if_need_be(problem, point) if optimality <= max(problem.tol, floor) else None


def if_well_conditioned(problem: Problem, start: Array | None) -> Fit | None:
    """A fit with a quadratic penalty on X itself; None unless its Hessian can be factored."""
    space = penalised_space(problem.design, problem.regularizer.quadratic, problem.alpha)
    usable = space.rank == problem.design.p and space.condition < 100 * _CONDITION
    return _certified(problem, start) if usable else None


def on_independent_columns(
    problem: Problem, start: Array | None, solver: Certified = _certified
) -> Fit:
    """An unpenalised fit of least norm, by `solver` on independent, well-conditioned columns."""
    design = problem.design
    space = column_space(design)
    if space.rank == design.p and space.condition < _CONDITION:
        fit = solver(problem, start)
    else:
        part = design.select(space.independent)
        basis = None
        if space.condition >= _CONDITION:
            basis = space.whitener()
            part = with_columns(design, centred_product(design, basis))
        elif not space.rank:
            part = with_columns(design, np.zeros((design.n, 1)))
            basis = np.zeros((design.p, 1))
        fit = solver(problem.on(part, unpenalised(part.p)), None)
        if basis is None:
            basic = embed(fit.theta, space.independent, design.p)
            mean_fit = design.coordinates.mean_fit(basic)
            fit.theta = design.coordinates.theta(space.min_norm(basic[:-1]), mean_fit)
        else:
            mean_fit = part.coordinates.intercept(fit.theta)
            fit.theta = design.coordinates.theta(basis @ fit.theta[:-1], mean_fit)
    fit.certificate = with_rank(fit.certificate, space.rank, space.condition)
    return fit


@cached
def _components(problem: Problem) -> tuple[Spectrum, Problem, Array | float]:
    """The spectrum, the problem on its components, and the fitted values at their origin."""
    design = problem.design
    axes = spectrum(design, problem.regularizer.quadratic, 0.0)
    components, origin = axes.components()
    # A column of zeros keeps X from being empty.
    part = with_columns(design, np.column_stack([components, np.zeros(design.n)]), origin)
    return axes, problem.on(part, Separable.ridge(np.append(axes.penalty_eigenvalues, 1))), origin


def on_components(problem: Problem, start: Array | None) -> Fit:
    """A fit with a quadratic penalty, in coordinates that diagonalise it and the Gram matrix."""
    axes, diagonal, origin = _components(problem)
    design, part = problem.design, diagonal.design

    def coordinates(fitted: Array) -> Array:
        return centred_correlation(part, fitted) / np.append(axes.gram_eigenvalues, 1.0)

    if start is not None:
        fitted = design.multiply(start) - origin
        mean_fit = float(design.weights.average(fitted)) * design.fit_intercept
        start = part.coordinates.theta_from(coordinates(fitted), mean_fit)
    fit = _certified(problem.on(part, diagonal.regularizer), start)
    residuals = part.residuals(fit.theta)
    coef, mean_fit = axes.coefs(fit.theta[None, :-2])[0], part.coordinates.intercept(fit.theta)
    if isinstance(axes, RowSpectrum):  # whose way back to the columns loses digits
        lost = design.residuals(design.coordinates.theta(coef, mean_fit)) - residuals
        coef += axes.coefs(coordinates(lost)[None, :-1])[0]
    fit.theta = design.coordinates.theta(coef, mean_fit)
    fit.certificate = carried_over(problem, fit, part, residuals)
    return fit
