"""Redescending fits, Huber's fit to a tied response, and the kernels of the S-estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import loss_value, objective, quantile_optimum, regression, weights_for
from scipy import optimize, sparse

import fastreg as fr
from fastreg._kernels.elemental import Reweighter, elemental_fits, m_scale
from fastreg.losses import Bisquare, Huber, StudentT
from fastreg.penalties import L1, L1L2, L2


@pytest.mark.parametrize("loss", [StudentT(3), Bisquare(4.0)], ids=repr)
@pytest.mark.parametrize("penalty", [None, L2(), L1(), L1L2()], ids=repr)
@pytest.mark.parametrize("shape", [(80, 5), (2500, 30), (600, 120)], ids=str)
@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_scipy_cannot_descend_from_a_redescending_fit(loss, penalty, shape, lower):
    (X, y), w, p = regression(*shape, df=2), weights_for(shape[0]), shape[1]
    alpha, bounds = penalty and 0.02, (lower, np.inf)
    fit = fr.solve(X, y, loss=loss, penalty=penalty, alpha=alpha, sample_weight=w, bounds=bounds)
    assert fit.certificate.converged

    def cost(parts):  # of the coefficients' positive parts, their negative parts, and the intercept
        return objective(X, y, parts[:p] - parts[p:-1], parts[-1], loss, penalty, alpha, w)

    start = np.r_[fit.coef.clip(0), (-fit.coef).clip(0), fit.intercept]
    limits = [(0, None)] * p + [(0, -lower)] * p + [(None, None)]
    found = optimize.minimize(cost, start, method="L-BFGS-B", bounds=limits, tol=1e-14)
    assert fit.objective == pytest.approx(cost(start), rel=1e-12)
    assert found.fun >= fit.objective * (1 - 1e-11)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tied", [0.0, 45.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_huber_on_a_mostly_tied_response_is_the_l1_fit(store, tied, weighted):
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((800, 12)), weights_for(800) if weighted else None
    y = tied + (X[:, 0] + 3 * rng.standard_normal(800) > 3) * rng.exponential(size=800)
    fit = fr.solve(store(X), y, loss=Huber(), scale="mad", sample_weight=w)
    assert (fit.scale, fit.certificate.converged) == (0, True)
    found = np.average(np.abs(y - fit.intercept - X @ fit.coef), weights=w)
    assert found == pytest.approx(2 * quantile_optimum(X, y, 0.5, w), rel=1e-9)


def cutoff_by_bisection(residuals, weights, target):
    def excess(cutoff):
        return (
            np.average(6 * loss_value(Bisquare(1.0), residuals / cutoff), weights=weights) - target
        )

    return optimize.brentq(excess, 1e-6, 1e6, xtol=1e-15)


@pytest.mark.parametrize("n", [7, 256, 1000])
@pytest.mark.parametrize("guess", [0, 1e-5, 1e5])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_m_scale_is_the_root_of_its_equation(n, guess, weighted):
    residuals, w = np.random.default_rng(0).standard_cauchy(n), weights_for(n) if weighted else None
    expected = cutoff_by_bisection(residuals, w, 0.45)
    assert m_scale(residuals, w, 0.45, guess, 1e-12) == pytest.approx(expected, rel=1e-12)


def test_the_m_scale_of_mostly_zero_residuals_is_zero():
    assert m_scale(np.r_[np.zeros(6), 1.0, -2, 3, 4], None, 0.5, 0, 1e-12) == 0


def test_an_elemental_fit_skips_the_rows_that_depend_on_earlier_ones():
    rows, y = regression(8, 3)
    rows[1] = 2 * rows[0]
    orders = np.array([[0, 1, 2, 3, 4], [7, 6, 5, 4, 3], [0, 1, 0, 1, 2]], dtype=np.intp)
    thetas, ranks = elemental_fits(rows, y, orders)
    assert ranks.tolist() == [3, 3, 2]
    assert_allclose(thetas[0], np.linalg.solve(rows[[0, 2, 3]], y[[0, 2, 3]]))
    assert_allclose(thetas[1], np.linalg.solve(rows[5:], y[5:]))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_reweighted_step_is_least_squares_with_the_bisquares_weights(weighted):
    (rows, y), w = regression(300, 9, df=2), weights_for(300) if weighted else None
    thetas = np.ones((1, 9))
    residuals = y - rows @ thetas[0]
    roots = (1 - (residuals / cutoff_by_bisection(residuals, w, 0.5)) ** 2).clip(0)
    roots *= np.sqrt(w) if weighted else 1
    expected = np.linalg.lstsq(rows * roots[:, None], y * roots, rcond=None)[0]
    (cutoff,) = Reweighter(rows, y, w, 0.5, 1e-12).improve(thetas)
    assert_allclose(thetas[0], expected, atol=1e-9)
    assert cutoff == pytest.approx(cutoff_by_bisection(y - rows @ expected, w, 0.5))
