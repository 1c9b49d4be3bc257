"""Every strategy, forced on the same small problems, finds the oracle's optimum."""

import numpy as np
import pytest
from oracles import conic_optimum, objective, regression, weights_for
from scipy import sparse

from fastreg._data.build import build_design, build_designs
from fastreg._problem.model import Model
from fastreg._solvers import plan as plans
from fastreg._solvers.driver import fit_one, fit_path, pose
from fastreg.losses import Absolute, Expectile, Huber, Quantile, Squared
from fastreg.penalties import L1, L1L2, L2

TALL, WIDE, SPARSE = (60, 6), (15, 30), (700, 650)
ROBUST = [Huber(0.7), Quantile(0.3)]
PIECEWISE = [Huber(0.7), Expectile(0.8)]
FORCED = [
    (plans.SMALL, [Squared()], [None], [TALL]),
    (plans.FACTOR, [Squared()], [None, L2()], [TALL, WIDE]),
    (plans.KERNEL, [Squared()], [None, L2()], [WIDE]),
    (plans.DECOMPOSITION, [Squared()], [L2()], [TALL, WIDE]),
    (plans.SVD, [Squared()], [L2()], [TALL, WIDE]),
    (plans.ITERATION, [Squared()], [None, L2()], [TALL, WIDE]),
    (plans.BRIEF_ITERATION, [Squared()], [L2()], [TALL, WIDE]),
    (plans.KRYLOV, [Squared()], [L2()], [SPARSE]),
    (plans.DESCENT, [Squared()], [L1(), L1L2()], [SPARSE]),
    (plans.GRAM, [Squared()], [L1(), L1L2()], [TALL, WIDE]),
    (plans.WORKING_SETS, [Squared()], [L1(), L1L2()], [(15, 400)]),
    (plans.GRAM_ROWS, [Squared()], [L1(), L1L2()], [(2000, 80)]),
    (plans.ALL_COLUMNS, ROBUST, [L1(), L1L2()], [TALL, WIDE]),
    (plans.ACTIVE_COLUMNS, ROBUST, [L1(), L1L2()], [TALL, WIDE]),
    (plans.SIMPLEX, [Quantile(0.3)], [L1(), L1L2()], [TALL, WIDE, (15, 400)]),
    (plans.UNSATURATED, PIECEWISE, [L1(), L1L2()], [TALL, WIDE]),
    (plans.PIECEWISE, PIECEWISE, [L1(), L1L2()], [TALL, WIDE]),
    (plans.INTERIOR, PIECEWISE, [L1(), L1L2()], [TALL, WIDE]),
    (plans.INDEPENDENT_COLUMNS, ROBUST, [None], [TALL, WIDE]),
    (plans.WELL_CONDITIONED, ROBUST, [L2()], [TALL]),
    (plans.COMPONENTS, ROBUST, [L2()], [TALL, WIDE]),
    (plans.PROXIMAL, [Squared(), Huber(0.7)], [L1(), L1L2(), L2()], [TALL, WIDE]),
]


def only(*strategies):
    return lambda problem, n_alphas: plans.Plan(strategies)


@pytest.mark.parametrize(
    ("strategy", "loss", "penalty", "shape"),
    [
        pytest.param(strategy, loss, penalty, shape, id=f"{strategy.name}-{loss}-{penalty}-{shape}")
        for strategy, losses, penalties, shapes in FORCED
        for loss in losses
        for penalty in penalties
        for shape in shapes
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_forced_strategy_finds_the_optimum(strategy, loss, penalty, shape, weighted):
    X, y = regression(*shape)
    weights, alpha = weights_for(len(y)) if weighted else None, 0.3 * (penalty is not None)
    if shape == SPARSE:
        X *= np.random.default_rng(0).random(shape) < 0.005
        alpha /= 30
    design = build_design(sparse.csr_array(X) if shape == SPARSE else X, y, weights, True)
    fit = fit_one(pose(Model(loss, penalty), design, alpha), planner=only(strategy))
    found = objective(X, y, fit.theta[:-1], fit.intercept(design), loss, penalty, alpha, weights)
    assert (fit.strategy, fit.certificate.converged) == (strategy.name, True)
    best = conic_optimum(X, y, loss, penalty, alpha, weights)
    assert found == pytest.approx(best, rel=1e-7, abs=1e-10)


def test_one_factor_fits_every_target():
    X, _ = regression(*TALL)
    Y = np.random.default_rng(0).standard_normal((len(X), 5))
    problem = pose(Model(Squared()), build_designs(X, Y, None, False).design)
    (fits,) = fit_path(problem, np.zeros((1, 5)), planner=only(plans.FACTOR_FOR_ALL))
    assert fits.thetas[:, :-1] == pytest.approx(np.linalg.lstsq(X, Y, rcond=None)[0].T)


def test_one_gram_matrix_fits_every_target():
    X, _ = regression(*TALL)
    Y = np.random.default_rng(0).standard_normal((len(X), 5))
    problem = pose(Model(Squared(), L1()), build_designs(X, Y, None, True).design)
    (fits,) = fit_path(problem, np.full((1, 5), 0.1), planner=only(plans.GRAM_FOR_ALL))
    assert fits.objectives == pytest.approx(
        [conic_optimum(X, y, Squared(), L1(), 0.1) for y in Y.T]
    )


def test_the_next_strategy_takes_what_one_declines():
    X, y = regression(*TALL)
    planner, model = only(plans.CONSTANT, plans.INDEPENDENT_COLUMNS), Model(Absolute())
    for target, name in ((0 * y + 3, "constant"), (y, "independent columns")):
        problem = pose(model, build_design(X, target, None, True))
        assert fit_one(problem, planner=planner).strategy == name


def test_every_strategy_is_forced_here():
    known = {value for value in vars(plans).values() if isinstance(value, plans.Strategy)}
    assert known == {row[0] for row in FORCED} | {
        plans.CONSTANT,
        plans.FACTOR_FOR_ALL,
        plans.GRAM_FOR_ALL,
        plans.EFFECTS,  # in tests/regress
        *(plans.GROUPS, plans.GROUPS_BY_STEPS, plans.CONCAVE, plans.TANGENTS),  # test_structured.py
    }


@pytest.mark.parametrize(
    ("loss", "penalty", "shape", "n_alphas", "names"),
    [
        (Squared(), None, (200, 10), 1, "small, factor"),
        (Squared(), None, (20, 100), 1, "kernel, factor"),
        (Squared(), L2(), (200, 10), 1, "factor"),
        (Squared(), L2(), (200, 10), 4, "decomposition, svd, factor"),
        (Squared(), L1(), (200, 10), 100, "gram"),
        (Squared(), L1(), (20, 300), 1, "working sets, gram"),
        (Squared(), L1(), (41_000, 150), 1, "gram rows, gram"),
        (Absolute(), L1(), (500, 101), 1, "constant, simplex"),
        (Huber(), L1(), (501, 101), 1, "constant, active columns"),
        (Huber(), L1(), (501, 101), 100, "constant, piecewise, active columns"),
        (Huber(), L1(), (501, 200), 1, "constant, unsaturated, interior point, active columns"),
        (Absolute(), L2(), (20, 100), 1, "constant, components"),
    ],
)
def test_the_plan_is_the_manuals_whatever_has_been_computed(loss, penalty, shape, n_alphas, names):
    design = build_design(*regression(*shape), None, True)
    problem = pose(Model(loss, penalty), design, 0.1)
    before = plans.plan(problem, n_alphas)
    design.measure(gram=True)
    assert plans.plan(problem, n_alphas) == before
    assert ", ".join(strategy.name for strategy in before.strategies) == names


def test_a_huge_sparse_x_is_never_factored():
    X = sparse.random_array((5000, 5000), density=1e-3, format="csr", rng=0)
    problem = pose(Model(Squared()), build_design(X, np.arange(5000.0), None, True))
    assert plans.plan(problem, 1).strategies == (plans.ITERATION,)
