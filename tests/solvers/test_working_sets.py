"""Wide fits, whose working sets are forecast and whose certificates skip most columns."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import conic_optimum, regression, weights_for
from scipy import sparse

import fastreg as fr
from fastreg._data.build import build_design
from fastreg._solvers.lasso.sketch import Sketch
from fastreg.penalties import L1, L1L2

HOLDERS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "sparse": sparse.csr_array,
}


def wide(n=70, p=4203):
    X, y = regression(n, p)
    X = np.float32(X * (np.random.default_rng(1).random(X.shape) < 0.5)).astype(float)
    X[:, 11], X[:, 12], X[:, -1] = 0, 3, X[:, 0]
    return X, y


def violation(X, y, w, coef, intercept, l1, l2, lower=-np.inf):
    """How far one step of proximal gradient descent would move the fit."""
    shares = w * (y - X @ coef - intercept) / w.sum()
    target = coef + shares @ X - l2 * coef
    moved = np.maximum(target - np.clip(target, -l1, l1), lower)
    return max(np.abs(moved - coef).max(), abs(shares.sum()))


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("l1_ratio", "lower"), [(1, -np.inf), (0.5, -np.inf), (1, 0)])
@pytest.mark.parametrize("count", [3, 43])
def test_a_path_is_optimal_in_every_column(holder, l1_ratio, lower, count):
    (X, y), w = wide(), weights_for(70)
    alphas = np.geomspace(2, 0.01, count)
    path = fr.path(
        HOLDERS[holder](X), y, penalty=L1L2(l1_ratio), alphas=alphas, sample_weight=w,
        bounds=(lower, None),
    )  # fmt: skip
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
        assert violation(X, y, w, coef, intercept, *penalty, lower) < 1e-10


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_cold_start_with_a_large_support(holder):
    X, y = wide(200)
    fit = fr.solve(HOLDERS[holder](X), y, penalty=L1(), alpha=0.003)
    assert np.count_nonzero(fit.coef) > 150
    assert violation(X, y, np.ones(200), fit.coef, fit.intercept, 0.003, 0) < 1e-10


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("l1_ratio", "lower"), [(0.02, -np.inf), (0.02, -1e-3), (0, 0)])
@pytest.mark.parametrize("alphas", [[0.5], [30, 1e-2], np.geomspace(50, 0.1, 30)], ids=len)
def test_an_elastic_net_with_more_coefficients_than_rows(holder, l1_ratio, lower, alphas):
    (X, y), w = wide(p=1500), weights_for(70)
    path = fr.path(
        HOLDERS[holder](X), y, penalty=L1L2(l1_ratio), alphas=alphas, sample_weight=w,
        bounds=(lower, None),
    )  # fmt: skip
    assert np.count_nonzero(path.coefs[-1]) > 200
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
        assert violation(X, y, w, coef, intercept, *penalty, lower) < 1e-10


@pytest.mark.parametrize("free", [[3], [0, 5, 11, 12, -1]], ids=["one", "twins and constants"])
@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_a_crowded_elastic_net_with_unpenalised_columns(free, lower):
    (X, y), w, charged = wide(p=900), weights_for(70), np.ones(900)
    charged[free] = 0
    fit = fr.solve(
        X, y, penalty=L1L2(0.01, charged), alpha=0.5, sample_weight=w, bounds=(lower, None)
    )
    assert np.count_nonzero(fit.coef) > 200
    penalty = 0.005 * charged, 0.495 * charged
    assert violation(X, y, w, fit.coef, fit.intercept, *penalty, lower) < 1e-10


def test_a_faint_ridge_within_bounds_that_do_not_bind():
    X, y = regression(5, 5000)
    model = fr.ElasticNet(1e-5, l1_ratio=0, bounds=(-1, 1)).fit(X, y)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred @ centred.T + 5e-5 * np.eye(5), y - y.mean()) @ centred
    assert_allclose(model.coef_, expected, atol=1e-12)
    assert model.n_iter_ < 30


def test_a_very_sparse_path_is_an_ordinary_array():
    X, y = regression(30, 20_000)
    path = fr.path(X, y, alphas=np.geomspace(3, 1, 30))
    assert 0 < np.count_nonzero(path.coefs) < 1000
    assert violation(X, y, np.ones(30), path.coefs[-1], path.intercepts[-1], 1, 0) < 1e-10
    restored = pickle.loads(pickle.dumps(path))
    path.coefs[:] *= 2
    assert_allclose(path.coefs, 2 * restored.coefs, rtol=0)


def test_repeated_alphas_and_bounds_that_exclude_zero():
    (X, y), lower = wide(), np.where(np.arange(4203) % 1000 == 5, 0.25, -np.inf)
    alphas = np.repeat([0.3, 0.05], 20)
    path = fr.path(X, y, penalty=L1(), alphas=alphas, bounds=(lower, None))
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        assert violation(X, y, np.ones(70), coef, intercept, alpha, 0, lower) < 1e-10


@pytest.mark.parametrize("max_iter", [1, 2])
def test_a_fit_cut_short_says_so_and_bounds_its_own_error(max_iter):
    X, y = wide(200)
    best = conic_optimum(X, y, fr.losses.Squared(), L1(), 0.003)
    with pytest.warns(UserWarning, match="not converged"):
        rough = fr.solve(X, y, penalty=L1(), alpha=0.003, max_iter=max_iter)
    residuals = y - X @ rough.coef - rough.intercept
    assert_allclose(rough.objective, np.mean(residuals**2) / 2 + 0.003 * np.abs(rough.coef).sum())
    assert 0 < 1 - best / rough.objective <= rough.certificate.gap


@pytest.mark.parametrize("holder", ["C", "Fortran", "every other column", "reversed rows"])
@pytest.mark.parametrize(("l1_ratio", "lower"), [(1, -np.inf), (0.5, -np.inf), (1, 0)])
@pytest.mark.parametrize("twins", [1, 300])
def test_a_sketched_path_tells_apart_columns_that_round_alike(holder, l1_ratio, lower, twins):
    (X, y), w = wide(131), weights_for(131)
    jitter = np.random.default_rng(2).standard_normal((131, twins))
    X[:, 100 : 100 + twins] = np.float32(X[:, [2]] * (1 + 1e-5 * jitter))
    alphas = np.geomspace(2, 0.01, 40)
    path = fr.path(
        HOLDERS[holder](X), y, penalty=L1L2(l1_ratio), alphas=alphas, sample_weight=w,
        bounds=(lower, None),
    )  # fmt: skip
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
        assert violation(X, y, w, coef, intercept, *penalty, lower) < 1e-10


@pytest.mark.parametrize("n", [2, 37, 4096])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 11, 16])
def test_a_sketch_overstates_each_product_and_by_little(n, order, count):
    rng = np.random.default_rng(n)
    X = rng.standard_t(1, (n, 77)) * 10.0 ** rng.uniform(-8, 8, 77)
    w = 10.0 ** rng.uniform(-3, 3, n)
    shares = w / w.sum()
    columns = (X - shares @ X) * np.sqrt(shares)[:, None]
    vectors = rng.standard_normal((count, n))
    vectors[0] = -1e90 * columns[:, 0]  # the largest sum that the integers must hold
    exact, lengths = vectors @ columns, np.linalg.norm(vectors, axis=1)
    limits = np.abs(exact[0]) * np.where(np.arange(77) % 2, 1, 1e9) / lengths[0]

    design = build_design(np.asarray(X, order=order), np.arange(n), w, True)
    found, unclear = Sketch(design, limits).products(vectors, lengths)
    allowed = 7e-5 * np.sqrt(n) * np.outer(lengths, np.linalg.norm(columns, axis=0))
    assert (np.abs(found) >= np.abs(exact)).all()
    assert (np.abs(found - exact) <= allowed).all()
    assert unclear[1::2].all()
    assert not unclear[::2].any()


@pytest.mark.parametrize("lower", [-np.inf, 0])
def test_a_path_on_which_dozens_enter_at_each_step(lower):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 801))
    y, alphas = X @ rng.standard_normal(801), np.geomspace(3, 0.01, 40)
    path = fr.path(X, y, alphas=alphas, bounds=(lower, None))
    assert np.count_nonzero(path.coefs[-1]) > 400
    for alpha, coef, intercept in zip(alphas, path.coefs, path.intercepts, strict=True):
        assert violation(X, y, np.ones(900), coef, intercept, alpha, 0, lower) < 1e-10


@pytest.mark.parametrize("holder", ["C", "Fortran", "float32"])
@pytest.mark.parametrize("shape", [(1500, 400), (9000, 700), (3100, 3200)], ids=str)
@pytest.mark.parametrize("used", [0.01, 0.25, 0.8])
def test_one_fit_on_hundreds_of_dense_columns_whatever_share_is_in_use(holder, shape, used):
    rng = np.random.default_rng(0)
    X, count = np.float32(rng.standard_normal(shape)).astype(float), int(used * min(*shape, 2400))
    y = X[:, :count].sum(axis=1) + rng.standard_normal(len(X))
    model = fr.Lasso(0.3).fit(HOLDERS[holder](X), y)
    assert np.count_nonzero(model.coef_[:count]) > count / 2
    assert violation(X, y, np.ones(len(y)), model.coef_, model.intercept_, 0.3, 0) < 1e-10
