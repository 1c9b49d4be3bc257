"""Many targets in one batch get what each would get alone, by another library's fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import regression, weights_for
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, TimeSeriesSplit

import fastreg as fr
from fastreg._solvers import driver

ALPHAS = np.geomspace(1e5, 0.1, 20)


def targets(n, p, count, seed=0):
    """In units from 1e-6 to 1e6, with offsets, and noise from slight to overwhelming."""
    rng = np.random.default_rng(seed)
    X = regression(n, p, seed)[0]
    Y = X @ rng.standard_normal((p, count)) / p**0.5
    Y += np.geomspace(0.01, 10, count) * rng.standard_normal(Y.shape) + 5
    return X, Y * 10 ** rng.uniform(-6, 6, count)


def ridge(X, Y, alpha, w):
    """Intercepts and coefficients, from the normal equations."""
    mean, y_mean = w @ X / w.sum(), w @ Y / w.sum()
    weighted = (X - mean).T * w
    coefs = np.linalg.solve(
        weighted @ (X - mean) + alpha * np.eye(len(mean)), weighted @ (Y - y_mean)
    )
    return y_mean - mean @ coefs, coefs


@pytest.fixture
def no_single_fits(monkeypatch):
    run = driver._run

    def only_batches(strategies, problem, alphas, start):
        assert problem.design.y.ndim == 2, "a target was fitted alone"
        return run(strategies, problem, alphas, start)

    monkeypatch.setattr(driver, "_run", only_batches)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_nonnegative_mixtures(noise, no_single_fits):
    rng = np.random.default_rng(0)
    X = np.exp(-((np.linspace(0, 19, 100)[:, None] - np.arange(20)) ** 2) / 3)
    Y = X @ (rng.random((20, 2500)) - 0.6).clip(0) + noise * rng.standard_normal((100, 2500))
    model = fr.LinearRegression(positive=True, fit_intercept=False).fit(X, Y)
    assert model.certificate_.converged
    assert_allclose(model.coef_, [optimize.nnls(X, y)[0] for y in Y.T], atol=1e-9)


@pytest.mark.parametrize("shape", [(80, 12), (40, 60)])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"l1_ratio": 0.5, "positive": True}])
def test_elastic_nets(shape, options, no_single_fits):
    X, w = regression(*shape)[0], weights_for(shape[0])
    Y = X[:, :3] @ np.random.default_rng(1).standard_normal((3, 30)) + regression(len(X), 30, 2)[0]
    Y[:, 7] = 3.0
    ours = fr.ElasticNet(0.2, **options).fit(X, Y, w)
    theirs = linear_model.ElasticNet(0.2, tol=1e-13, max_iter=10**5, **options).fit(X, Y, w)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


def test_bounded_ridge_with_an_alpha_for_each_target(no_single_fits):
    X, Y = targets(50, 6, 9)
    Y, alphas = Y / Y.std(axis=0), np.geomspace(0.01, 100, 9)
    model = fr.Ridge(alphas, bounds=(-0.1, 0.3), fit_intercept=False).fit(X, Y)
    for coef, alpha, y in zip(model.coef_, alphas, Y.T, strict=True):
        stacked = np.vstack([X, alpha**0.5 * np.eye(6)]), np.append(y, np.zeros(6))
        assert_allclose(coef, optimize.lsq_linear(*stacked, (-0.1, 0.3), "bvls").x, atol=1e-10)


@pytest.mark.parametrize("shape", [(600, 410, 80), (90, 200, 600), (400, 300, 2), (50, 5, 10)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_leave_one_out(shape, store):
    X, Y = targets(*shape)
    X, w = X * (np.abs(X) > 2.5 * X.std(axis=0) - 1.5), weights_for(len(X))
    model = fr.RidgeCV(ALPHAS, alpha_per_target=True).fit(store(X), Y, w)
    Z, errors = np.column_stack([X, np.ones(len(X))]), []
    for alpha in ALPHAS:
        penalty = np.diag([alpha] * X.shape[1] + [0])
        hat = Z @ np.linalg.solve(Z.T * w @ Z + penalty, Z.T * w)
        errors.append(w @ ((Y - hat @ Y) / (1 - hat.diagonal())[:, None]) ** 2 / w.sum())
    assert_allclose(model.cv_mean_, np.transpose(errors), rtol=1e-8)
    assert_allclose(model.alpha_, ALPHAS[np.argmin(errors, axis=0)])
    for k in (0, len(Y.T) // 2, -1):
        intercept, coef = ridge(X, Y[:, k], model.alpha_[k], w)
        assert_allclose(model.coef_[k], coef, atol=1e-9 * np.abs(coef).max())
        assert model.intercept_[k] == pytest.approx(intercept, rel=1e-8)


@pytest.mark.parametrize("shape", [(700, 410, 80), (600, 10, 12), (90, 200, 40), (50, 5, 3)])
@pytest.mark.parametrize(
    "cv", [KFold(4), KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3)]
)
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_an_alpha_for_each_target_over_folds(shape, cv, scoring):
    (X, Y), w = targets(*shape), weights_for(shape[0])
    model = fr.RidgeCV(ALPHAS, cv=cv, scoring=scoring, alpha_per_target=True).fit(X, Y, w)
    curves = []
    for train, test in cv.split(X):
        fits = [ridge(X[train], Y[train], alpha, w[train]) for alpha in ALPHAS]
        errors = np.array([w[test] @ (Y[test] - b - X[test] @ c) ** 2 for b, c in fits])
        total = w[test] @ (Y[test] - np.average(Y[test], 0, w[test])) ** 2
        curves.append(errors / w[test].sum() if scoring else errors / total - 1)
    assert_allclose(
        model.cv_mean_, np.mean(curves, axis=0).T, rtol=1e-8, atol=1e-10 * (not scoring)
    )
    assert_allclose(model.alpha_, ALPHAS[np.mean(curves, axis=0).argmin(axis=0)])
    assert_allclose(model.best_score_, -model.cv_mean_.min(axis=1))
    assert_allclose(model.coef_[1], ridge(X, Y[:, 1], model.alpha_[1], w)[1], rtol=1e-7)


def test_any_scorer_and_the_one_standard_error_rule_apply_to_each_target():
    X, Y = targets(60, 5, 4)
    options = {"cv": 4, "scoring": get_scorer("neg_median_absolute_error"), "rule": "1se"}
    model = fr.RidgeCV(ALPHAS, alpha_per_target=True, **options).fit(X, Y)
    alone = [fr.RidgeCV(ALPHAS, **options).fit(X, y) for y in Y.T]
    assert model.alpha_.tolist() == [one.alpha_ for one in alone]
    assert_allclose(model.cv_stderr_, [one.cv_stderr_ for one in alone], rtol=1e-7)


@pytest.mark.parametrize("shape", [(400, 100, 700), (90, 200, 600)])
@pytest.mark.parametrize("standardize", [False, True])
def test_large_paths_are_made_on_demand(shape, standardize):
    (X, Y), w = targets(*shape), weights_for(shape[0])
    model = fr.RidgeCV(ALPHAS, cv=3, standardize=standardize).fit(X, Y, w)
    stored = pickle.dumps(model)
    assert len(stored) < 8 * shape[1] * shape[2] * len(ALPHAS) / 4
    path = pickle.loads(stored).path_[5]
    units = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) ** standardize
    for fit, alpha in zip(path, ALPHAS, strict=False):
        intercept, coef = ridge(X / units, Y[:, 5], alpha, w)
        assert_allclose(fit.coef * units, coef, atol=1e-8 * np.abs(coef).max())
        assert fit.intercept == pytest.approx(intercept, rel=1e-8)
        squares = w @ (Y[:, 5] - intercept - X / units @ coef) ** 2 + alpha * coef @ coef
        assert fit.objective == pytest.approx(squares / w.sum() / 2, rel=1e-8)
        assert fit.certificate.converged
    assert len(model.path_) == shape[2]
    assert len(model.fit(X, Y[:, :2]).path_) == 2


@pytest.mark.parametrize("p", [4, 250])
def test_a_column_that_is_left_out(p):
    X, Y = np.split(np.random.default_rng(0).normal(size=(300, p + 5)), [p], axis=1)
    model = fr.Lasso(0.01, penalty_weights=[np.inf] + [1] * (p - 1)).fit(X, Y)
    expected = [fr.Lasso(0.01).fit(X[:, 1:], y).coef_ for y in Y.T]
    assert model.coef_ == pytest.approx(np.pad(expected, ((0, 0), (1, 0))), abs=1e-9)
