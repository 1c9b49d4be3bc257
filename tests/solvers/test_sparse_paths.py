"""Paths on counts like those of text, against the optimality conditions and dense fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import weights_for
from scipy import sparse
from sklearn import linear_model

import fastreg as fr
from fastreg.penalties import L1, L1L2, L2


def counts(n=1500, p=1200, seed=0):
    """Zipf's law, with a repeated column, an empty one, and a full one with a large offset."""
    rng = np.random.default_rng(seed)
    odds = 1 / (np.arange(p) + 10)
    words = rng.choice(p, 6 * n, p=odds / odds.sum())
    X = sparse.coo_array((np.ones(6 * n), (np.arange(6 * n) // 6, words)), (n, p)).toarray()
    X[:, -1], X[:, -2], X[:, -3] = X[:, 3], 0, 2000 + 0.3 * rng.standard_normal(n)
    return X, X[:, :200] @ rng.standard_normal(200) + rng.standard_normal(n)


@pytest.mark.parametrize("shape", [(1500, 1200), (1200, 5000)])
@pytest.mark.parametrize(
    ("l1_ratio", "options"),
    [(1, {}), (0.5, {"bounds": (-0.2, 1)}), (1, {"fit_intercept": False, "standardize": True})],
)
def test_a_lasso_path_meets_its_optimality_conditions(shape, l1_ratio, options):
    (X, y), w = counts(*shape), weights_for(shape[0])
    X[:, -3] -= 2000 * ("fit_intercept" in options)
    alphas, penalty = np.geomspace(0.05, 2e-3, 21), L1L2(l1_ratio)
    path = fr.path(
        sparse.csr_array(X), y, penalty=penalty, alphas=alphas, sample_weight=w, **options
    )
    units = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w)) ** ("standardize" in options)
    lower, upper = options.get("bounds", (-np.inf, np.inf))
    assert shape[1] > 4000 or path.certificates[0].method == "coordinate descent"
    for fit, alpha in zip(path, alphas, strict=False):
        b, residuals = fit.coef, y - fit.predict(X)
        score = (w * residuals) @ (X - X.mean(axis=0) * ("fit_intercept" not in options)) / w.sum()
        score, limit = score - alpha * (1 - l1_ratio) * b, alpha * l1_ratio * units
        low = np.where(b <= lower, -np.inf, np.where(b > 0, limit, -limit))
        high = np.where(b >= upper, np.inf, np.where(b < 0, -limit, limit))
        assert_allclose(score, score.clip(low, high), atol=1e-9)
        assert fit.certificate.converged


def test_folds_are_scored_to_far_within_a_thousandth():
    X, y = counts()
    X[:, :-3] *= np.random.default_rng(0).uniform(0.9, 1.1, (1500, 1197))  # ties leave many optima
    alphas = np.geomspace(0.05, 5e-4, 24)
    model = fr.LassoCV(alphas=alphas, cv=3).fit(sparse.csr_array(X), y)
    exact = linear_model.LassoCV(alphas=alphas, cv=3, tol=1e-10, max_iter=10**5)
    exact.fit(sparse.csc_matrix(X - 2000 * (np.arange(1200) == 1197)), y)
    assert_allclose(model.mse_path_, exact.mse_path_, rtol=2e-5)
    assert model.alpha_ == exact.alpha_
    assert max(one.gap for one in model.path_.certificates) <= 1e-9


@pytest.mark.parametrize("shape", [(1500, 1200), (1000, 3000)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("short_pass", [0, np.inf])
def test_a_ridge_path_from_one_krylov_space_is_the_direct_one(
    shape, fit_intercept, short_pass, monkeypatch
):
    monkeypatch.setattr("fastreg._solvers.least_squares.krylov._SHORT_PASS", short_pass)
    (X, y), w = counts(*shape), weights_for(shape[0])
    X[:, -3] -= 2000 * (not fit_intercept)
    alphas, factors = np.array([10, 1, 1, 0.03, 1e-3, 1e-4]), weights_for(shape[1], 1)
    options = {"alphas": alphas, "sample_weight": w, "fit_intercept": fit_intercept}
    path = fr.path(sparse.csr_array(X), y, penalty=L2(factors), **options)
    assert {one.method for one in path.certificates} == {"conjugate gradient"}
    Z = X - fit_intercept * np.average(X, 0, w)
    kernel = (Z / factors) @ Z.T
    for coef, alpha in zip(path.coefs, alphas, strict=True):
        centred = y - fit_intercept * np.average(y, 0, w)
        direct = np.linalg.solve(kernel + np.diag(alpha * w.sum() / w), centred) @ Z / factors
        assert_allclose(coef, direct, atol=1e-9 * np.abs(direct).max())


def test_columns_in_wild_units_fall_back_on_a_decomposition():
    X, y = counts(1200, 900)
    X *= np.geomspace(1, 1e4, 900)
    path = fr.path(sparse.csr_array(X), y, penalty=L2(), alphas=[1e7, 1, 0.1, 0.01])
    assert path.certificates[-1].method != "conjugate gradient"
    assert_allclose(
        path.predict(X)[:, -1], linear_model.Ridge(12, solver="svd").fit(X, y).predict(X), atol=1e-7
    )


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", [fr.losses.Squared(), fr.losses.Huber()])
@pytest.mark.parametrize("most", [0, 1, 7, 40, 10**6])
def test_max_nonzero_ends_the_same_path_early(store, loss, most):
    X, y = counts(100, 300)
    whole = fr.path(store(X), y, loss=loss, alphas=40)
    length = np.argmax(np.append(np.count_nonzero(whole.coefs, axis=1) > most, True))
    short = fr.path(store(X), y, loss=loss, alphas=40, max_nonzero=most)
    assert len(short) == len(short.certificates) == len(short.scales) == length
    for name in ("alphas", "coefs", "intercepts", "objectives"):
        assert np.array_equal(getattr(short, name), getattr(whole, name)[:length])


def test_max_nonzero_that_no_fit_meets_is_refused():
    X, y = counts(100, 300)
    with pytest.raises(ValueError, match=r"max_nonzero is 2, but the first fit.*already has \d+"):
        fr.path(X, y, penalty=L1(), alphas=[0.01, 0.001], max_nonzero=2)
    for bad in (-1, 2.5, "3"):
        with pytest.raises((TypeError, ValueError), match="max_nonzero"):
            fr.path(X, y, max_nonzero=bad)


@pytest.mark.parametrize("seed", range(10))
def test_a_path_begins_with_only_its_free_columns(seed):
    X, y = np.split(np.random.default_rng(seed).normal(size=(50, 21)), [20], axis=1)
    path = fr.path(X, y[:, 0], penalty=fr.penalties.L1([0, 0] + [1] * 18), max_nonzero=2)
    assert np.flatnonzero(path.coefs[0]).tolist() == [0, 1]
