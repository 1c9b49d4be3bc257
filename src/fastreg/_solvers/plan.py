"""Which strategies a problem gets, in which order. docs/architecture.md has this as a table.

A plan depends on its arguments alone, never on what happens to have been computed.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._certify.fits import Fit
from .._data.design import Design
from .._factor.quadratic_form import QuadraticForm
from .._factor.spectrum import is_wide
from .._kernels import Array
from .._problem.loss import SQUARED, HingeLoss, QuadraticLoss
from .._problem.problem import Problem
from .._problem.regularizer import Separable
from .._problem.structured import Concave, Structured
from . import costs, reduction
from .constant import constant_fit
from .effects.fits import has_effects_solver, with_absorbed_factors
from .hinge.solve import hinge_path
from .lasso.descent import descent_abreast
from .lasso.few_columns import gram_rows_fit
from .lasso.many_targets import gram_fits_of_targets
from .lasso.paths import gram_path, working_set_path
from .least_squares.factored import least_squares, least_squares_of_targets
from .least_squares.iterative import brief_ridge, iterative_least_squares
from .least_squares.kernel import kernel_least_squares
from .least_squares.krylov import krylov_path
from .least_squares.ridge_path import ridge_path, ridge_path_by_svd
from .least_squares.small import small_least_squares
from .proximal import proximal_gradient
from .smooth.paths import interior_path, piecewise_path
from .structured.paths import structured_path
from .structured.short_steps import Run, from_the_top
from .structured.tangents import by_tangents


class Strategy(NamedTuple):
    name: str
    run: Run
    """Yields the fits for descending alphas, from any starting theta. It declines by ending early.

    With several targets, each row of the alphas has one for each, and gets one `Fits`.
    """
    tentative: bool = False
    """Whether a fit that is not certified counts as declined, if another strategy follows."""


class Plan(NamedTuple):
    strategies: tuple[Strategy, ...]
    needs_gram: bool = False
    """Whether the first pass over X should find the Gram matrix."""


def _each_alpha(solve: Callable[[Problem, Array | None], Fit | None]) -> Run:
    """A strategy's `run`, from a solver for one alpha that may decline with None."""

    def run(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fit]:
        for alpha in alphas.tolist():
            if (fit := solve(problem.at(alpha), start)) is None:
                return
            # A redescending loss could carry a poor local minimum down the path.
            start = fit.theta if problem.loss.is_convex else None
            yield fit

    return run


SMALL = Strategy("small", _each_alpha(small_least_squares), tentative=True)
FACTOR = Strategy("factor", _each_alpha(least_squares))
FACTOR_FOR_ALL = Strategy("factor for all targets", least_squares_of_targets)
KERNEL = Strategy("kernel", kernel_least_squares, tentative=True)
DECOMPOSITION = Strategy("decomposition", ridge_path, tentative=True)
SVD = Strategy("svd", ridge_path_by_svd, tentative=True)
KRYLOV = Strategy("krylov", krylov_path, tentative=True)
BRIEF_ITERATION = Strategy("brief iteration", _each_alpha(brief_ridge))
ITERATION = Strategy("iteration", _each_alpha(iterative_least_squares))

GRAM_ROWS = Strategy("gram rows", gram_rows_fit)
WORKING_SETS = Strategy("working sets", working_set_path)
DESCENT = Strategy("descent", descent_abreast, tentative=True)
GRAM = Strategy("gram", gram_path)
GRAM_FOR_ALL = Strategy("gram for all targets", gram_fits_of_targets)

CONSTANT = Strategy("constant", _each_alpha(constant_fit))
PIECEWISE = Strategy("piecewise", piecewise_path, tentative=True)
INTERIOR = Strategy("interior point", interior_path, tentative=True)
UNSATURATED = Strategy("unsaturated", _each_alpha(reduction.if_unsaturated))
ALL_COLUMNS = Strategy("all columns", _each_alpha(reduction.on_all_columns))
ACTIVE_COLUMNS = Strategy("active columns", _each_alpha(reduction.on_active_columns))
INDEPENDENT_COLUMNS = Strategy("independent columns", _each_alpha(reduction.on_independent_columns))
WELL_CONDITIONED = Strategy(
    "well conditioned", _each_alpha(reduction.if_well_conditioned), tentative=True
)
COMPONENTS = Strategy("components", _each_alpha(reduction.on_components))
SIMPLEX = Strategy("simplex", hinge_path)

EFFECTS = Strategy("effects", _each_alpha(with_absorbed_factors))
GROUPS = Strategy("groups", structured_path)
GROUPS_BY_STEPS = Strategy("groups by short steps", from_the_top(structured_path))
CONCAVE = Strategy("concave", from_the_top(structured_path))
TANGENTS = Strategy("tangents", from_the_top(by_tangents))
PROXIMAL = Strategy("proximal gradient", _each_alpha(proximal_gradient))


def plan(problem: Problem, n_alphas: int, n_targets: int = 1, decomposed: bool = False) -> Plan:
    """The strategies for `n_alphas` fits of the problem, whose alpha is not 0 if it has a penalty.

    `n_targets` will be fitted in turn on the same X. `decomposed` says that the caller decomposes X
    anyway. If y has several targets, the plan is of the strategies that fit them all at once.
    """
    regularizer = problem.regularizer
    if problem.design.absorbed is not None and problem.loss != SQUARED:
        return _with_effects(problem)
    if not isinstance(regularizer, Separable):
        return _other_penalty(problem, n_alphas)
    if isinstance(problem.loss, HingeLoss) and regularizer.is_nonsmooth:
        return Plan((CONSTANT, SIMPLEX))
    if problem.loss != SQUARED:
        return _other_loss(problem, n_alphas)
    if regularizer.is_nonsmooth:
        return _lasso(problem, n_alphas, n_targets)
    direct = _least_squares(problem.design, regularizer.quadratic, n_alphas, decomposed)
    if n_alphas >= costs.SPECTRAL_ALPHAS and regularizer.l2.all() and not decomposed:
        steps = costs.krylov_steps(problem.design, n_alphas)
        if steps and (costs.is_huge(problem.design) or steps >= costs.USUAL_STEPS * n_targets):
            return Plan((KRYLOV, *direct.strategies) if problem.design.y.ndim == 1 else ())
    return direct


def _other_penalty(problem: Problem, n_alphas: int) -> Plan:
    design, regularizer, loss = problem.design, problem.regularizer, problem.loss
    is_concave = isinstance(regularizer, Concave)
    if is_concave and isinstance(loss, HingeLoss) and not loss.has_threshold:
        return Plan((CONSTANT, TANGENTS))
    if not isinstance(loss, QuadraticLoss) or problem.rule is not None:
        losses = "Huber, expectile, absolute and quantile" if is_concave else "Huber and expectile"
        raise ValueError(
            f"this penalty goes only with the squared, {losses} losses, at a fixed scale: change "
            "the loss or the penalty, or give scale as a number"
        )
    if not isinstance(regularizer, Structured):
        return Plan((PROXIMAL,))
    needs_gram = loss == SQUARED and costs.suits_gram(design, n_alphas == 1 and not is_concave)
    last = CONCAVE if is_concave else GROUPS
    if not is_concave and loss == SQUARED and costs.groups_may_outgrow_rows(problem):
        last = GROUPS_BY_STEPS
    return Plan((last,) if loss == SQUARED else (CONSTANT, last), needs_gram)


def _least_squares(design: Design, form: QuadraticForm, n_alphas: int, decomposed: bool) -> Plan:
    tall = design.n > design.p or not form.is_diagonal
    huge = costs.is_huge(design) and form.is_diagonal and not decomposed
    needs_gram = not (huge or is_wide(design, form))
    spectral = not form.is_zero and (n_alphas >= costs.SPECTRAL_ALPHAS or decomposed)
    if design.y.ndim == 2:
        if huge or not form.is_diagonal:
            return Plan((), needs_gram)
        direct = () if spectral else (FACTOR_FOR_ALL if tall else KERNEL,)
        return Plan(direct if form.is_zero else (*direct, DECOMPOSITION), needs_gram)
    if huge:
        return Plan((ITERATION,))
    if spectral:
        return Plan((DECOMPOSITION, SVD, FACTOR) if tall else (DECOMPOSITION, SVD), needs_gram)
    if form.is_zero:
        if costs.is_small(design) and not design.gram_is_given:
            return Plan((SMALL, FACTOR))
        last = FACTOR if costs.affords_qr(design) else ITERATION
        return Plan((FACTOR,) if tall else (KERNEL, last), needs_gram)
    exact = (FACTOR,) if tall else (KERNEL, DECOMPOSITION, SVD)
    if form.is_diagonal and form.diagonal.all() and costs.ridge_steps(design):
        return Plan((BRIEF_ITERATION, *exact))
    return Plan(exact, needs_gram)


def _lasso(problem: Problem, n_alphas: int, n_targets: int) -> Plan:
    design, regularizer, n_fits = problem.design, problem.separable, n_alphas * n_targets
    prefers_gram = costs.lasso_prefers_gram(problem, n_fits)
    if design.y.ndim == 2:
        shared = prefers_gram or design.p <= min(costs.DIRECT_COLUMNS, n_fits * design.n // 16)
        shared &= n_targets >= costs.MANY_TARGETS and regularizer.quadratic.is_diagonal
        return Plan((GRAM_FOR_ALL,) if shared else (), prefers_gram or shared)
    chain: tuple[Strategy, ...] = (GRAM,) if prefers_gram else (WORKING_SETS, GRAM)
    one_lasso = n_fits == 1 and regularizer.has_l1 and regularizer.quadratic.is_diagonal
    if one_lasso and not design.gram_is_given:
        if design.p >= costs.PROBED_COLUMNS and design.storage.is_dense:
            chain = (WORKING_SETS, GRAM)
        if costs.suits_gram_rows(design):
            chain = (GRAM_ROWS, *chain)
    if design.p <= costs.DIRECT_COLUMNS and costs.suits_descent(problem, n_alphas):
        chain = (DESCENT, *chain)
    return Plan(chain, needs_gram=chain[0] is GRAM)


def _with_effects(problem: Problem) -> Plan:
    regularizer = problem.regularizer
    if not has_effects_solver(problem.loss):
        raise ValueError(
            "factors can be absorbed only with the squared, Huber, absolute and quantile losses: "
            "make them terms of the formula, as in y ~ x + C(g)"
        )
    if not isinstance(regularizer, Separable) or regularizer.is_bounded:
        raise ValueError(
            "with absorbed factors, this loss takes no bounds, and only L1 or ridge penalties: "
            "make the factors terms of the formula, as in y ~ x + C(g)"
        )
    return Plan((EFFECTS,), needs_gram=True)


def _other_loss(problem: Problem, n_alphas: int) -> Plan:
    design, regularizer = problem.design, problem.separable
    if regularizer.is_nonsmooth:
        few = design.p <= min(costs.FEW_COLUMNS, design.n) or not regularizer.quadratic.is_diagonal
        last = ALL_COLUMNS if few or costs.shares_hessian(problem, n_alphas) else ACTIVE_COLUMNS
        if costs.prefers_piecewise(problem, n_alphas):
            return Plan((CONSTANT, PIECEWISE, last))
        if last is ACTIVE_COLUMNS and costs.suits_interior(problem, design.p):
            return Plan((CONSTANT, UNSATURATED, INTERIOR, last))
        return Plan((CONSTANT, last), needs_gram=last is ALL_COLUMNS)
    if costs.is_huge(design):
        return Plan((CONSTANT, ALL_COLUMNS))
    tall = design.n > design.p
    if not regularizer.has_quadratic:
        return Plan((CONSTANT, INDEPENDENT_COLUMNS), tall)
    return Plan((CONSTANT, WELL_CONDITIONED, COMPONENTS) if tall else (CONSTANT, COMPONENTS), tall)
