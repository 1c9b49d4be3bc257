"""Give a solver for a general loss a problem that it can take: few columns, well conditioned.

With an L1 term or bounds, that is a working set. Otherwise dependent columns are set aside, or, if
X is wide or ill conditioned, it is replaced by orthogonal scores.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._certify.certify import ROUNDING, SWAMPED, certify, gap_unit, rounding_share
from .._factor.column_space import column_space
from .._factor.spectrum import RowSpectrum, spectrum
from .._kernels import TINY, Array, pointwise
from .._problem.loss import HINGE, QUADRATIC, SQUARED
from .._problem.problem import Evidence, Fit, Point, Problem, Terms, embed
from .._results import Certificate
from .least_squares.iterative import shortest_theta
from .smooth.newton import is_huge, polished
from .working_set import on_working_set

Solver = Callable[[Problem, Array | None], Point]
Certified = Callable[[Problem, Array | None], Fit]

# Past this condition, a Hessian of the columns themselves is too inexact for Newton's method.
_CONDITION = 1e4
# With no more columns than this, a working set saves nothing.
_FEW_COLUMNS = 100


def level_alone(problem: Problem) -> Fit | None:
    """The fit of a y that is constant, or within the tolerance of a constant, unless the penalty or
    the bounds draw coefficients from zero. The solvers measure against a loss, and here is none."""
    design, terms, zeros = problem.design, problem.terms, np.zeros(problem.design.p)
    tolerance = problem.shape.c if problem.shape.family == HINGE else 0.0
    if np.ptp(design.y[:: design.n // 64 + 1]) > 2 * tolerance or terms.clip(zeros).any():
        return None
    _ = design.margins  # the first pass may move the shifts
    y = design.y - design.y_shift
    theta = np.append(zeros, (y.min() + y.max()) / 2 * design.fit_intercept)
    if np.abs(y - theta[-1]).max() > tolerance or terms.quadratic_gradient(zeros).any():
        return None
    point = Point(theta, Evidence(0.0, zeros, 0.0, 0.0), "constant", 1, SQUARED, problem.alpha)
    point.scale, point.residuals = float(problem.rule is None), y - theta[-1]
    return certify(problem, point)


def solve_reduced(problem: Problem, solver: Solver, start: Array | None) -> Fit:
    design, terms = problem.design, problem.terms

    def certified(problem: Problem, start: Array | None) -> Fit:
        return certify(problem, solver(problem, start))

    if terms.has_knots:
        whole = design.p <= min(_FEW_COLUMNS, design.n) or terms.matrix is not None
        point = solver(problem, start) if whole else on_working_set(problem, solver, start)
        fit = certify(problem, point)
        nearly = fit.certificate.optimality <= problem.tol and point.shape.family == QUADRATIC
        if nearly and not fit.certificate.converged:
            again = certify(problem, polished(problem, point))
            return again if again.certificate.converged else fit
        return fit
    if is_huge(design):
        fit = certified(problem, start)
        if not terms.curved:
            fit.theta = shortest_theta(design, fit.theta, problem.tol, 100 * problem.max_iter)
        return fit
    if not terms.curved:
        return on_independent_columns(problem, certified, start)
    if design.n > design.p:
        space = column_space(design, terms, problem.alpha)
        if space.rank == design.p and space.condition < 100 * _CONDITION:
            fit = certified(problem, start)
            if fit.certificate.converged or fit.certificate.n_iter >= problem.max_iter:
                return fit
    return _on_spectrum(problem, certified, start)


def on_independent_columns(problem: Problem, solver: Certified, start: Array | None) -> Fit:
    """For an unpenalised problem: the coefficients of least norm that give the fitted values."""
    design = problem.design
    space = column_space(design)
    if space.rank == design.p and space.condition < _CONDITION:
        fit = solver(problem, start)
    else:
        part = design.select(space.independent)
        basis = None
        if space.condition >= _CONDITION:
            basis = space.whitener()
            part = design.with_columns(design.scores(basis))
        elif not space.rank:
            part = design.with_columns(np.zeros((design.n, 1)))
            basis = np.zeros((design.p, 1))
        fit = solver(problem.with_(part, Terms.ridge(np.zeros(part.p))), None)
        if basis is None:
            basic = embed(fit.theta, space.independent, design.p)
            mean_fit = basic[-1] + design.margins.mean @ basic[:-1]
            fit.theta = design.theta(space.shortest(basic[:-1]), mean_fit)
        else:
            fit.theta = design.theta(basis @ fit.theta[:-1], part.intercept(fit.theta))
    fit.certificate = replace(fit.certificate, rank=space.rank, condition=space.condition)
    return fit


def _on_spectrum(problem: Problem, solver: Certified, start: Array | None) -> Fit:
    design, terms = problem.design, problem.terms
    if "scores" not in problem.memo:
        axes = spectrum(design, terms, 0.0)
        scores, origin = axes.scores()
        stiffness = np.append(axes.stiffness, 1.0)  # a column of zeros keeps X from being empty
        part = design.with_columns(np.column_stack([scores, np.zeros(design.n)]), origin)
        problem.memo["scores"] = axes, part, Terms.ridge(stiffness), origin
    axes, part, diagonal, origin = problem.memo["scores"]

    def coordinates(fitted: Array) -> Array:
        found: Array = part.centred(part.correlate(fitted)) / np.append(axes.strength, 1.0)
        return found

    if start is not None:
        fitted = design.multiply(start) - origin
        mean_fit = float(design.average(fitted)) * design.fit_intercept
        start = part.theta_from(coordinates(fitted), mean_fit)
    fit = solver(problem.with_(part, diagonal), start)
    residuals = part.residuals(fit.theta)
    coef, mean_fit = axes.coefs(fit.theta[None, :-2])[0], part.intercept(fit.theta)
    if isinstance(axes, RowSpectrum):  # whose way back to the columns loses digits
        lost = design.residuals(design.theta(coef, mean_fit)) - residuals
        coef += axes.coefs(coordinates(lost)[None, :-1])[0]
    fit.theta = design.theta(coef, mean_fit)
    fit.certificate = _carried_over(problem, fit, residuals)
    return fit


def _carried_over(problem: Problem, fit: Fit, residuals: Array) -> Certificate:
    """A certificate of the scores holds for X only as far as the scores' `residuals` do."""
    design, certificate = problem.design, fit.certificate
    actual, size = design.residuals(fit.theta), design.size(fit.theta)
    drift = np.maximum(np.abs(actual - residuals) - ROUNDING * (np.abs(residuals) + size), 0)
    error = float(design.average(drift) / max(size, TINY))
    if (swamping := rounding_share(problem, fit.theta, fit.objective, size)) > SWAMPED:
        error = max(error, swamping)
    if error > problem.tol:
        optimality = max(certificate.optimality, error)
        certificate = replace(certificate, optimality=optimality, converged=False)
    if certificate.gap is None or not (error and fit.scale):
        return certificate
    shape = problem.shape if problem.rule is None else problem.shape.scaled(fit.scale)
    rise = float(design.average(drift * np.abs(pointwise.evaluate(shape, actual, 1))))
    extra = rise / gap_unit(design, problem.shape, fit.objective)
    converged = certificate.converged and extra <= problem.tol
    return replace(certificate, gap=certificate.gap + extra, converged=converged)
