"""The one table from loss, penalty and shape of X to a solver."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._factor.row_side import kernel_factor, wide_least_squares
from .._kernels import Array
from .._numerics.threads import in_order
from .._problem.loss import HINGE, SQUARED, Shape
from .._problem.problem import Fit, Problem, embed
from .hinge.solve import solve_hinges
from .lasso.few_columns import few_columns_fit
from .lasso.large_support import descent_budget
from .lasso.paths import gram_path, working_set_path
from .least_squares.factored import least_squares
from .least_squares.iterative import iterative_least_squares, quick_ridge
from .least_squares.ridge_path import is_decomposed, ridge_path
from .least_squares.small import small_least_squares
from .reduction import level_alone, solve_reduced
from .smooth.newton import is_huge
from .smooth.solve import solve_smooth
from .working_set import is_filling

# Up to this many columns the whole Gram matrix is cheaper than the passes of a working set: for
# one alpha, and for a path.
_GRAM_COLUMNS, _PATH_GRAM_COLUMNS = 600, 3000
# From this many columns on, a pass costs little beside that matrix.
_PROBED_COLUMNS = 350
# From this many alphas on, one decomposition is cheaper than a Cholesky factor for each.
_SPECTRAL_ALPHAS = 4
# Fits of fewer rows spend their time in Python, and threads would only queue for it.
_THREADED_ROWS = 10_000


def wants_gram(problem: Problem, count: int) -> bool:
    """Whether a squared-loss path of `count` alphas runs on the moments alone."""
    design, terms = problem.design, problem.terms
    if terms.matrix is not None or design.has_gram:
        return True
    if not terms.has_knots:
        return design.n > design.p + 1 and not is_huge(design)
    limit = _GRAM_COLUMNS if count == 1 and terms.has_l1 else _PATH_GRAM_COLUMNS
    return design.p <= max(min(design.n, limit), 200) and not descent_budget(problem, count)


def fit_path(problem: Problem, alphas: Array, start: Array | None = None) -> Iterator[Fit]:
    """A fit for each of the descending alphas."""
    part, kept = problem.without_fixed_zeros()
    if kept is not None:
        p = problem.design.p
        for fit in fit_path(part, alphas, None if start is None else start[np.append(kept, -1)]):
            correction = None if fit.correction is None else embed(fit.correction, kept, p)
            yield replace(fit, theta=embed(fit.theta, kept, p), correction=correction, columns=None)
        return
    if not (problem.terms.has_l1 or problem.terms.curved):
        alphas = np.zeros(len(alphas))
    penalised = np.count_nonzero(alphas)
    if penalised:
        yield from _route(problem, alphas[:penalised], start)
    if penalised < len(alphas):
        if problem.terms.has_l1 or problem.terms.curved:
            problem = problem.with_(problem.design, problem.terms.bounds_only())
        yield from _route(problem, alphas[penalised:], start)


def fit_one(problem: Problem, start: Array | None = None) -> Fit:
    terms = problem.terms
    plain = problem.shape == SQUARED and not (terms.has_knots or terms.curved)
    if plain and not problem.design.has_moments and (fit := small_least_squares(problem)):
        return fit
    return next(fit_path(problem, np.array([problem.alpha]), start))


def fit_quantiles(problem: Problem, shapes: list[Shape]) -> list[Fit]:
    """A fit for each quantile loss: the most central first, then outwards, each from the last."""
    order = sorted(range(len(shapes)), key=lambda k: shapes[k].b)
    middle = min(range(len(order)), key=lambda place: abs(shapes[order[place]].b - 0.5))
    fits: dict[int, Fit] = {}

    def chain(own: Problem, numbers: list[int], start: Array | None) -> None:
        for k in numbers:
            fits[k] = fit_one(own.at(own.alpha, shapes[k]), start)
            fits[k].residuals, start = None, fits[k].theta

    def side(numbers: list[int]) -> None:
        own = problem.with_(problem.design.fork(), problem.terms)
        chain(own, numbers, fits[order[middle]].theta)

    chain(problem, order[middle : middle + 1], None)
    sides = [order[:middle][::-1], order[middle + 1 :]]
    # A thread for each side also shares out the work between the passes.
    balanced = 2 * min(map(len, sides)) > max(map(len, sides))
    list((in_order if balanced and problem.design.n >= _THREADED_ROWS else map)(side, sides))
    return [fits[k] for k in range(len(shapes))]


def known_root(problem: Problem) -> Array | None:
    """After an unpenalised fit: a matrix of independent rows with the singular values of X."""
    design = problem.design
    root: Array | None = design.factorisations.get("root")
    if root is None and (space := design.factorisations.get(design.storage.epsilon)):
        root = space.full_factor()
    if root is not None:
        return root
    found = kernel_factor(problem) if "rows" in design.factorisations else None
    return found[0] if found else None


def _route(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fit]:
    design, terms = problem.design, problem.terms
    if problem.shape != SQUARED:
        if (fit := level_alone(problem)) is not None:
            return (fit for _ in alphas)
        solver = solve_hinges if problem.shape.family == HINGE else solve_smooth
        return _each(lambda one, start: solve_reduced(one, solver, start), problem, alphas, start)
    if terms.has_knots:
        if len(alphas) == 1 and (fit := few_columns_fit(problem, float(alphas[0]))):
            return iter([fit])
        whole = wants_gram(problem, len(alphas)) and not _stays_sparse(problem, alphas)
        return (gram_path if whole else working_set_path)(problem, alphas, start)
    if is_huge(design) and terms.matrix is None and not is_decomposed(design):
        return _each(iterative_least_squares, problem, alphas, start)
    if terms.curved and (len(alphas) >= _SPECTRAL_ALPHAS or is_decomposed(design)):
        return (
            fit
            if fit.certificate.converged or design.n <= design.p
            else least_squares(problem.at(a))
            for a, fit in zip(alphas.tolist(), ridge_path(problem, alphas), strict=True)
        )
    return _each(_direct, problem, alphas, start)


def _stays_sparse(problem: Problem, alphas: Array) -> bool:
    """Whether few columns are pressed at zero, where it is worth a pass to find out."""
    design, terms = problem.design, problem.terms
    probed = len(alphas) == 1 and terms.has_l1 and design.p >= _PROBED_COLUMNS
    if not probed or design.density < 1 or design.has_gram:
        return False
    return not is_filling(problem.at(float(alphas[0])), np.zeros(design.p), design.margins.cross)


def _direct(problem: Problem, start: Array | None) -> Fit:
    design, terms = problem.design, problem.terms
    if quick := quick_ridge(problem, start):
        return quick
    if design.n > design.p or terms.matrix is not None:
        return least_squares(problem)
    found = kernel_factor(problem)
    if found and (fit := wide_least_squares(problem, *found)).certificate.converged:
        return fit
    if terms.curved:
        return next(ridge_path(problem, np.array([problem.alpha])))
    if design.has_room(8 * design.n, design.p) or design.density > 1 / 4:
        return least_squares(problem)
    return iterative_least_squares(problem, start)


def _each(
    solver: Callable[[Problem, Array | None], Fit],
    problem: Problem,
    alphas: Array,
    start: Array | None,
) -> Iterator[Fit]:
    for alpha in alphas.tolist():
        fit = solver(problem.at(alpha), start)
        # A redescending loss could carry a poor local minimum down the path.
        start = fit.theta if problem.shape.convex else None
        yield fit
