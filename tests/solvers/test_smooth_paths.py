"""Huber's and the expectile loss with an L1 term: active sets, the interior point, and batches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import conic_optimum, objective, regression, weights_for
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg._certify.batch import States, certify_batch
from fastreg._data.build import build_design
from fastreg._problem.model import Model
from fastreg._solvers.driver import fit_one, pose
from fastreg._solvers.smooth.interior import interior_start
from fastreg.losses import Expectile, Huber
from fastreg.penalties import L1, L1L2

LOSSES = [Huber(0.2), Expectile(0.95)]


def assert_path_is_optimal(X, y, loss, penalty, weights=None, **options):
    alphas = np.geomspace(2, 2e-3, 40)
    path = fr.path(
        X, y, loss=loss, penalty=penalty, alphas=alphas, sample_weight=weights, **options
    )
    X = X.toarray() if sparse.issparse(X) else X
    for k in (0, 13, 26, 39):
        found = objective(
            X, y, path.coefs[k], path.intercepts[k], loss, penalty, alphas[k], weights
        )
        best = conic_optimum(X, y, loss, penalty, alphas[k], weights, **options)
        assert found <= best * (1 + 1e-9)
        assert path.objectives[k] == pytest.approx(found, rel=1e-10)
    return path


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", [L1(), L1L2()], ids=repr)
@pytest.mark.parametrize("shape", [(30, 300), (200, 20)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_path_is_optimal_at_each_alpha(loss, penalty, shape, fit_intercept):
    X, y = regression(*shape, df=2)
    assert_path_is_optimal(X, y, loss, penalty, weights_for(len(y)), fit_intercept=fit_intercept)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.1, 0.4), (0.01, 1)], ids=str)
def test_a_path_keeps_within_bounds(loss, bounds):
    path = assert_path_is_optimal(*regression(40, 90, df=2), loss, L1(), bounds=bounds)
    assert bounds[0] <= path.coefs.min() <= path.coefs.max() <= bounds[1]


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_path_leaves_columns_of_weight_zero_unpenalised(loss):
    assert_path_is_optimal(*regression(40, 90, df=2), loss, L1(np.arange(90) % 30 / 10))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_path_takes_repeated_rows_and_columns_and_a_tied_response(loss, store):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((25, 120)) < 0.1)
    X[:, -20:], X[:, 50] = X[:, :20], 1
    y, rows = (X[:, :5].sum(axis=1) + rng.poisson(0.5, 25)), rng.integers(25, size=70)
    assert_path_is_optimal(store(X[rows]), y[rows], loss, L1(), rng.poisson(1, 70) * 1.0)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_path_on_many_rows_is_optimal(loss):
    assert_path_is_optimal(*regression(10_500, 4, df=2), loss, L1())


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("shape", [(40, 100), (100, 40)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("bounds", [None, (0, np.inf)], ids=str)
def test_the_interior_point_alone_comes_near_the_optimum(loss, shape, fit_intercept, bounds):
    (X, y), weights = regression(*shape, df=2), weights_for(shape[0])
    design = build_design(X, y, weights, fit_intercept)
    design.measure()
    problem = pose(Model(loss, L1(), bounds=bounds), design, 0.01)
    theta = interior_start(problem, np.zeros(design.p + 1))
    intercept = design.coordinates.intercept(theta)
    found = objective(X, y, theta[:-1], intercept, loss, L1(), 0.01, weights)
    best = conic_optimum(X, y, loss, L1(), 0.01, weights, fit_intercept, bounds)
    assert found == pytest.approx(best, rel=1e-6)
    assert np.count_nonzero(theta[:-1]) <= design.n


def test_a_support_that_outgrows_the_curved_rows_goes_to_the_interior_point():
    (X, y), loss, alpha = regression(510, 400, df=2), Huber(0.05), 2e-4
    design = build_design(X, y, None, True)
    with threadpool_limits(1):  # as the public functions have it
        fit = fit_one(pose(Model(loss, L1()), design, alpha))
    assert (fit.strategy, fit.certificate.converged) == ("interior point", True)

    coef = fit.theta[:-1]
    duals = (y - fit.intercept(design) - X @ coef).clip(-0.05, 0.05)
    scores = duals @ X / len(y) / alpha
    assert duals.mean() == pytest.approx(0, abs=1e-11)
    assert np.abs(scores).max() <= 1 + 1e-7
    assert_array_equal(scores[coef != 0].round(7), np.sign(coef[coef != 0]))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("penalty", [L1(), L1L2(), L1(np.arange(8.0))], ids=["l1", "l1l2", "free"])
@pytest.mark.parametrize("tol", [1e-9, 1.0])
def test_the_gaps_of_a_batch_are_bounds_even_off_the_optimum(loss, penalty, tol):
    (X, y), weights, alpha = regression(50, 8, df=2), weights_for(50), 0.05
    design = build_design(X, y, weights, True)
    problem = pose(Model(loss, penalty), design, alpha)
    errors = np.geomspace(1e-5, 1, 24)[:, None] * np.random.default_rng(0).standard_normal((24, 9))
    errors[::2, :-1] = 0  # the intercept alone is off
    thetas = fit_one(problem).theta + errors
    problem.tol = tol  # a loose one keeps the batch's own bounds
    states = States.of(problem, design.residuals(thetas))
    counts, columns = np.ones(24, dtype=np.intp), np.arange(8)
    fits = certify_batch(problem, "", np.full(24, alpha), thetas, states, counts, columns)
    best = conic_optimum(X, y, loss, penalty, alpha, weights)
    for found, certificate in zip(fits.objectives, fits.certificates, strict=True):
        assert 1 - best / found <= certificate.gap + 1e-13
