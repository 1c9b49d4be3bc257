"""Sparse X whose Gram matrix would fit, but costs more than many passes over the entries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import lasso_violation, regression, weights_for
from scipy import sparse

import fastreg as fr
from fastreg._solvers.lasso import paths as lasso
from fastreg._solvers.smooth import newton


def counts(n, p, per_row, seed=0):
    """Word counts: a few common columns and many rare ones."""
    rng, odds = np.random.default_rng(seed), 1 / np.arange(50, p + 50)
    places = np.repeat(np.arange(n), per_row), rng.choice(p, n * per_row, p=odds / odds.sum())
    X = sparse.csr_array((np.ones(n * per_row), places), shape=(n, p))
    return X, 3 + X @ rng.standard_normal(p) + rng.standard_t(3, n)


@pytest.fixture
def calls(monkeypatch):
    """The results of the two iterative methods, to show that a test reaches them."""
    found = []

    def record(module, name):
        method = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a: found.append(method(*a)) or found[-1])

    record(lasso, "descent_path")
    record(newton, "newton_system")
    return found


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("shape", [(5000, 2000), (1500, 2500)])
def test_one_elastic_net_fit(calls, shape, l1_ratio):
    X, y = counts(*shape, 8)
    model = fr.ElasticNet(3e-4, l1_ratio=l1_ratio).fit(X, y)
    assert calls
    assert lasso_violation(X, y, model.coef_, model.intercept_, 3e-4, l1_ratio) < 1e-8


def test_an_elastic_net_path():
    (X, y), alphas = counts(4000, 2000, 8), np.geomspace(1e-2, 1e-4, 20)
    path = fr.path(X, y, penalty=fr.penalties.L1L2(0.5), alphas=alphas)
    assert {one.method for one in path.certificates} == {"coordinate descent"}
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        assert lasso_violation(X, y, coef, intercept, alpha, 0.5) < 1e-8


def test_weights_signs_and_an_offset_column(calls):
    (X, y), w = counts(4000, 2000, 8), weights_for(4000)
    X = sparse.hstack([X, 1e4 + y[:, None] % 1], format="csr")
    model = fr.ElasticNet(1e-4, positive=True).fit(X, y, w)
    pull = (w * (y - model.predict(X))) @ (X.toarray() - X.mean(axis=0)) / w.sum()
    excess = pull - 5e-5 * (1 + model.coef_)
    assert calls
    assert model.coef_.min() == 0
    assert excess.max() < 1e-11
    assert_allclose(excess[model.coef_ > 0], 0, atol=1e-11)


def test_descent_that_is_too_slow_gives_way_to_the_gram_matrix(calls):
    X, y = counts(3000, 1000, 4)
    twins = X.copy()
    twins.data *= 1 + 1e-3 * np.random.default_rng(1).standard_normal(X.nnz)
    X = sparse.hstack([X, twins], format="csr")
    model = fr.Lasso(1e-5).fit(X, y)
    assert not calls[-1][1]
    assert lasso_violation(X, y, model.coef_, model.intercept_, 1e-5) < 1e-8


@pytest.mark.parametrize("loss", [fr.losses.Huber(1.0), fr.losses.Expectile(0.8)])
@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_smooth_losses(calls, loss, alpha):
    (X, y), w = counts(6000, 1000, 6), weights_for(6000)
    model = fr.Regressor(loss, fr.penalties.L2(), alpha=alpha).fit(X, y, w)
    r = y - model.predict(X)
    slopes = r.clip(-1, 1) if loss == fr.losses.Huber(1.0) else np.where(r > 0, 1.6, 0.4) * r
    assert calls
    assert_allclose((w * slopes) @ X / w.sum(), alpha * model.coef_, atol=1e-10)
    assert abs(np.average(slopes, weights=w)) < 1e-10


@pytest.mark.parametrize("p", [12, 300])
def test_full_rows_among_sparse_ones_give_the_dense_fit(p):
    (X, y), w = regression(3000, p, df=3), weights_for(3000)
    X[:2000, 1:] *= np.random.default_rng(0).random((2000, p - 1)) < 0.05
    X[:, 0] += 1e6
    roots = np.sqrt(w)[:, None]
    rows, responses = (roots * (A - np.average(A, axis=0, weights=w)) for A in (X, y[:, None]))
    expected = np.linalg.lstsq(rows, responses)[0][:, 0]
    assert_allclose(fr.LinearRegression().fit(sparse.csr_array(X), y, w).coef_, expected, atol=1e-9)
    held, dense = (fr.HuberRegressor().fit(A, y, w) for A in (sparse.csr_array(X), X))
    assert_allclose(held.coef_, dense.coef_, atol=1e-8)
