"""The one driver: it poses a problem, asks for its plan, and runs the strategies in turn."""

import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._certify.fits import Fit, Fits
from .._data.design import Design
from .._data.products import standardizing_units
from .._factor.flat_directions import with_least_norm
from .._kernels import Array
from .._numerics.threads import in_order
from .._problem.loss import HingeLoss
from .._problem.model import Model
from .._problem.problem import Problem
from .columns_in_use import columns_in_use
from .plan import Plan, Strategy, plan

Planner = Callable[[Problem, int], Plan]


def measure_for(problem: Problem, n_alphas: int) -> None:
    """Make the first pass over X now, for all that the plan will need of it."""
    problem.design.measure(gram=plan(problem, n_alphas).needs_gram)


def standardized(model: Model, design: Design, alpha: float = 0.0, n_alphas: int = 1) -> Problem:
    """The model's problem, its penalty standardised if it asks, for `n_alphas` fits to come."""
    problem = model.problem(design, alpha)
    if model.standardize and model.penalty is not None:
        measure_for(problem, n_alphas)
        problem.regularizer = problem.regularizer.standardized(standardizing_units(design))
    return problem


def pose(model: Model, design: Design, alpha: float = 0.0, n_alphas: int = 1) -> Problem:
    """The standardised problem for solvers, with one optimum where X and the penalty leave many."""
    problem = standardized(model, design, alpha, n_alphas)
    regularizer = problem.regularizer
    if not (regularizer.quadratic.is_diagonal or regularizer.is_bounded):
        form = with_least_norm(design, regularizer.quadratic)
        problem.regularizer = problem.separable.with_quadratic(form)
    return problem


def fit_path(
    problem: Problem, alphas: Array, start: Array | None = None, planner: Planner = plan
) -> Iterator[Fits]:
    """The fits for descending alphas, a batch at a time. `start` is a theta near the first."""
    penalised = 0
    if problem.regularizer.has_penalty:
        penalised = int(np.count_nonzero(alphas if alphas.ndim == 1 else alphas[:, 0]))
    if penalised:
        yield from map(Fits.of, _fits(problem, alphas[:penalised], start, planner))
    if penalised < len(alphas):
        zeros = np.zeros(alphas[penalised:].shape)
        yield from map(Fits.of, _fits(_without_penalty(problem), zeros, start, planner))


def fit_one(problem: Problem, start: Array | None = None, planner: Planner = plan) -> Fit:
    """The fit at the problem's own alpha."""
    if not (problem.alpha and problem.regularizer.has_penalty):
        problem = _without_penalty(problem)
    (fit,) = _fits(problem, np.array([problem.alpha]), start, planner)
    return fit if isinstance(fit, Fit) else fit.first(problem.design.p)


def _without_penalty(problem: Problem) -> Problem:
    if problem.regularizer.has_penalty:
        problem = problem.on(problem.design, problem.regularizer.without_penalty())
    return problem.at(0.0) if problem.alpha else problem


def _fits(
    problem: Problem, alphas: Array, start: Array | None, planner: Planner
) -> Iterator[Fit | Fits]:
    planned = planner(problem, len(alphas))
    if planned.needs_gram:
        problem.design.measure(gram=True)
    if (used := columns_in_use(problem)) is None:
        return _run(planned.strategies, problem, alphas, start)
    part, start = used.part_of(problem), None if start is None else used.restricted(start)
    strategies = planner(part, len(alphas)).strategies
    return (used.extended(fit, problem.design) for fit in _run(strategies, part, alphas, start))


def _run(
    strategies: tuple[Strategy, ...], problem: Problem, alphas: Array, start: Array | None
) -> Iterator[Fit | Fits]:
    """Each strategy takes the alphas that those before it have declined."""
    done, many_targets = 0, alphas.ndim == 2
    for strategy in strategies:
        must_certify = strategy.tentative and strategy is not strategies[-1] and not many_targets
        for fit in strategy.run(problem, alphas[done:], start):
            fit.strategy = strategy.name
            count = 1 if isinstance(fit, Fit) or many_targets else len(fit)
            if must_certify and (certified := fit.n_certified()) < count:
                if certified:
                    done += certified
                    yield Fits.of(fit).head(certified)
                break
            done += count
            yield fit
            if done < len(alphas) and not many_targets and problem.loss.is_convex:
                start = fit.last_theta(problem.design.p)
        if done == len(alphas):
            return


# Fits of fewer rows spend their time in Python, and threads would only queue for it.
_THREADED_ROWS = 10_000


def fit_quantiles(problem: Problem, losses: Sequence[HingeLoss]) -> list[Fit]:
    """A fit for each quantile loss: the most central first, then outwards, each from the last."""
    order = sorted(range(len(losses)), key=lambda k: losses[k].quantile)
    middle = min(range(len(order)), key=lambda place: abs(losses[order[place]].quantile - 0.5))
    fits: dict[int, Fit] = {}

    def chain(posed: Problem, numbers: list[int], start: Array | None) -> None:
        for k in numbers:
            fits[k] = fit_one(posed.at(posed.alpha, losses[k]), start)
            fits[k].residuals, start = None, fits[k].theta

    def side(numbers: list[int]) -> None:
        design = copy.copy(problem.design)
        design.cache = dict(design.cache)  # each thread keeps what it learns to itself
        chain(problem.on(design), numbers, fits[order[middle]].theta)

    chain(problem, order[middle : middle + 1], None)
    sides = [order[:middle][::-1], order[middle + 1 :]]
    # A thread for each side also shares out the work between the passes.
    balanced = 2 * min(map(len, sides)) > max(map(len, sides))
    list((in_order if balanced and problem.design.n >= _THREADED_ROWS else map)(side, sides))
    return [fits[k] for k in range(len(losses))]
