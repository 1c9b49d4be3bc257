"""Every convex loss with every penalty, against a conic solver."""

import numpy as np
import pytest
from oracles import conic_optimum, objective, regression, weights_for
from scipy import sparse

import fastreg as fr
from fastreg import losses
from fastreg.penalties import L1, L1L2, L2, Quadratic

CONVEX = [
    losses.Squared(),
    losses.Absolute(),
    losses.Quantile(0.2),
    losses.Huber(0.5),
    losses.EpsilonInsensitive(0.4),
    losses.Expectile(0.9),
]
PENALTIES = {
    "none": lambda p: None,
    "L1": lambda p: L1(),
    "L2": lambda p: L2(),
    "L1L2": lambda p: L1L2(0.6),
    "L1 weighted": lambda p: L1(np.append([0, 0], np.linspace(0.5, 2, p - 2))),
    "L2 weighted": lambda p: L2(np.append([0, 0], np.linspace(0.5, 2, p - 2))),
    "Quadratic": lambda p: Quadratic(Quadratic.differences(p).matrix, np.cos(np.arange(p))),
}
convex = pytest.mark.parametrize("loss", CONVEX, ids=repr)
shapes = pytest.mark.parametrize("shape", [(70, 6), (15, 30)], ids=["tall", "wide"])


def assert_optimal(fit, X, y, best, *problem):
    found = objective(X, y, fit.coef, fit.intercept, *problem)
    assert fit.certificate.converged
    assert fit.objective == pytest.approx(found, rel=1e-9, abs=1e-11)
    assert found == pytest.approx(best, rel=1e-7, abs=1e-10)
    assert found <= best * (1 + 1e-9) + 1e-11


@convex
@shapes
@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "weighted, bounded, no intercept"])
def test_objective_is_the_conic_optimum(loss, shape, name, plain):
    X, y = regression(*shape, df=3)
    X *= np.random.default_rng(0).random(shape) < 0.7
    penalty = PENALTIES[name](shape[1])
    alpha, w = penalty and 0.05, None if plain else weights_for(len(y))
    options = {"fit_intercept": plain, "bounds": None if plain else (0, 1.2)}
    best = conic_optimum(X, y, loss, penalty, alpha, w, **options)
    for storage in (np.asarray, sparse.csr_array):
        fit = fr.solve(
            storage(X), y, loss=loss, penalty=penalty, alpha=alpha, sample_weight=w, **options
        )
        assert_optimal(fit, X, y, best, loss, penalty, alpha, w)


@convex
@pytest.mark.parametrize("shape", [(1500, 4), (25, 150)], ids=["tall", "wide"])
@pytest.mark.parametrize("name", ["L1 weighted", "L2", "L1L2"])
def test_paths_are_optimal_throughout(loss, shape, name):
    X, y = regression(*shape, df=3)
    penalty = PENALTIES[name](shape[1])
    path = fr.path(X, y, loss=loss, penalty=penalty, alphas=9)
    if name != "L2":
        assert not path.coefs[0, 2:].any()
    for k in (1, 6):
        best = conic_optimum(X, y, loss, penalty, path.alphas[k])
        assert_optimal(path[k], X, y, best, loss, penalty, path.alphas[k])


@shapes
def test_a_mad_scale_is_a_fixed_point(shape):
    X, y = regression(*shape, df=2)
    fit = fr.solve(X, y, loss=losses.Huber(), scale="mad", penalty=L1(), alpha=1.0)
    assert fit.scale == pytest.approx(np.median(np.abs(y - fit.predict(X))) / 0.6744897501960817)
    loss = losses.Huber(1.345 * fit.scale)
    assert_optimal(fit, X, y, conic_optimum(X, y, loss, L1(), 1.0), loss, L1(), 1.0)


@pytest.mark.parametrize("loss", [losses.StudentT(3), losses.Bisquare(4)], ids=repr)
@pytest.mark.parametrize("penalty", [None, L1(), L2()], ids=repr)
def test_a_redescending_fit_is_a_local_minimum_without_a_gap(loss, penalty):
    (X, y), alpha = regression(df=2), penalty and 0.05
    fit = fr.solve(X, y, loss=loss, penalty=penalty, alpha=alpha)
    least = objective(X, y, fit.coef, fit.intercept, loss, penalty, alpha)
    for step in 1e-5 * np.vstack([np.eye(6), -np.eye(6)]):
        assert (
            objective(X, y, fit.coef + step[1:], fit.intercept + step[0], loss, penalty, alpha)
            > least
        )
    assert fit.certificate.gap is None


def test_an_unsupported_combination_is_refused_by_name():
    with pytest.raises(ValueError, match="scale='mad' is not supported with EpsilonInsensitive"):
        fr.solve(*regression(), loss=losses.EpsilonInsensitive(1), scale="mad")
