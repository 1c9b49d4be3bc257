"""Methods that only shapes beyond the other tests' sizes reach."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from oracles import lasso_violation, regression, weights_for
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg._factor.resolvent import thin_factors
from fastreg._numerics.symmetric import Tridiagonal, eigh

pytestmark = pytest.mark.slow


def ridge_by_svd(X, Y, w, alphas):
    """Coefficients (alphas, p, targets) and leave-one-out residuals (n, targets, alphas)."""
    roots = np.sqrt(w)[:, None]
    rows, responses = (roots * (A - np.average(A, axis=0, weights=w)) for A in (X, Y))
    left, values, right = np.linalg.svd(rows, full_matrices=False)
    coefs, residuals = [], []
    for alpha in alphas:
        coefs.append(right.T @ ((values / (values**2 + alpha))[:, None] * (left.T @ responses)))
        room = 1 - w / w.sum() - left**2 @ (values**2 / (values**2 + alpha))
        residuals.append((responses - rows @ coefs[-1]) / roots / room[:, None])
    return np.array(coefs), np.stack(residuals, axis=-1)


@pytest.mark.parametrize("shape", [(4003, 90), (1500, 301), (299, 1500), (290, 291), (41, 6001)])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("holder", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_leave_one_out_over_many_alphas(shape, targets, holder):
    (X, y), w, alphas = regression(*shape), weights_for(shape[0]), np.geomspace(1e6, 10, 120)
    Y = y[:, None] + X[:, :targets] ** 2
    model = fr.RidgeCV(alphas, store_cv_results=True).fit(holder(X), Y, w)
    coefs, residuals = ridge_by_svd(X, Y, w, alphas)
    paths = model.path_ if targets > 1 else [model.path_]
    assert_allclose(np.stack([path.coefs for path in paths], axis=-1), coefs, atol=1e-11)
    assert_allclose(np.sqrt(model.cv_results_ / w[:, None, None]), np.abs(residuals), atol=1e-9)


@pytest.mark.parametrize("shape", [(300, 7), (1300, 1001), (27, 1003), (2, 5)], ids=str)
@pytest.mark.parametrize("targets", [5, 21])
def test_each_of_many_targets_has_its_own_path(shape, targets):
    X, w, alphas = regression(*shape)[0], weights_for(shape[0]), np.geomspace(1e4, 1, 5)
    Y = np.random.default_rng(0).standard_normal((len(X), targets)) + 100 * np.arange(targets)
    Y[:, 2] = 7
    model = fr.RidgeCV(alphas, alpha_per_target=True).fit(X, Y, w)
    coefs, residuals = ridge_by_svd(X, Y, w, alphas)
    assert_allclose(model.cv_mean_, np.average(residuals**2, axis=0, weights=w), 1e-8, 1e-18)
    for path, y, expected in zip(model.path_, Y.T, coefs.transpose(2, 0, 1), strict=True):
        assert_allclose(path.coefs, expected, atol=1e-10)
        errors = y[:, None] - path.predict(X)
        assert_allclose(w @ errors / w.sum(), 0, atol=1e-10)
        objectives = (w @ errors**2 + alphas * (expected**2).sum(axis=1)) / (2 * w.sum())
        assert_allclose(path.objectives, objectives, 1e-8, 1e-18)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("order", [1, 2, 25, 300])
def test_the_tridiagonal_form_inverts_as_numpy_does(unit, order):
    root = np.random.default_rng(0).standard_normal((order, order + 3))
    matrix, alphas, right = root @ root.T, np.array([5, 5, 0.1]), root[:, :3].T
    form = Tridiagonal(matrix * unit)
    inverses = np.linalg.inv(matrix + alphas[:, None, None] * np.eye(order))
    assert_allclose(np.divide(form.extremes, unit), np.linalg.eigvalsh(matrix)[[0, -1]], 1e-9)
    solutions = form.solve(alphas * unit, right @ form.basis()) @ form.basis().T
    assert_allclose(solutions * unit, np.einsum("kij,kj->ki", inverses, right), atol=1e-11)
    diagonals = form.inverse_forms(alphas * unit, form.basis())
    assert_allclose(diagonals * unit, np.einsum("kii->ik", inverses), 1e-10)


@pytest.mark.parametrize("spread", [0, 1e-15, 1])
def test_extreme_eigenvalues_in_tight_clusters(spread):
    rng = np.random.default_rng(0)
    for order in rng.integers(1, 40, 300):
        values = 1 + spread * rng.integers(-1, 3, order)
        vectors = np.linalg.qr(rng.standard_normal((order, order)))[0]
        extremes = Tridiagonal(vectors * values @ vectors.T).extremes
        assert_allclose(extremes, [values.min(), values.max()], atol=2e-14, rtol=0)


def test_leave_one_out_with_repeated_rows_and_a_faint_penalty():
    X, y = regression(45, 900)
    X[30:] = X[:15]
    model = fr.RidgeCV([1e-4, 1.0], store_cv_results=True).fit(X, y)
    for row in range(45):
        others, responses = np.delete(X, row, axis=0), np.delete(y, row)
        # Rows that repeat are one row with their weight and their mean response.
        unique, owner, counts = np.unique(others, axis=0, return_inverse=True, return_counts=True)
        means = np.bincount(owner, responses) / counts
        coefs = ridge_by_svd(unique, means[:, None], counts, [1e-4, 1.0])[0][..., 0]
        residuals = y[row] - responses.mean() - coefs @ (X[row] - others.mean(axis=0))
        assert_allclose(np.sqrt(model.cv_results_[row]), np.abs(residuals), atol=1e-10)


@pytest.mark.parametrize("apart", [0, 1e-9, 1e-7])
@pytest.mark.parametrize("alpha", [0.1, 1e-3])
def test_a_wide_path_keeps_its_digits_when_rows_nearly_repeat(apart, alpha):
    X, y = np.random.default_rng(0).standard_normal((2, 20, 100))
    X[1], y = X[0] + apart * X[1], y[:, :1]
    expected = ridge_by_svd(X, y, np.ones(20), [10, alpha])[0][..., 0]
    assert_allclose(fr.RidgeCV([10, alpha]).fit(X, y).path_.coefs, expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize("seed", range(30))
def test_thin_factors_hold_every_entry(seed):
    rng = np.random.default_rng(seed)
    strength = 10 ** (rng.uniform(0, seed / 20, 300) + rng.uniform(-40, 40))
    alphas = strength[0] * np.geomspace(10 ** rng.uniform(0, 8), 10 ** rng.uniform(-8, 0), 200)
    stiffness = np.where(np.arange(300) < seed % 3, 0.0, 1.0)
    factors = thin_factors(strength, stiffness, alphas, 10**6)
    table = 1 / (strength[:, None] + stiffness[:, None] * alphas)
    assert_allclose(factors[0] @ factors[1], table, rtol=1e-14)


@pytest.mark.parametrize("decades", [6, 12])
def test_thin_factors_are_declined_where_the_strengths_are_far_apart(decades):
    strength = np.geomspace(1, 10.0**decades, 300)
    assert thin_factors(strength, np.ones(300), strength[::-1][:200], 10**6) is None


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("rank", [0, 100, 300])
def test_the_eigendecomposition_agrees_with_scipys(unit, rank):
    root = np.random.default_rng(0).standard_normal((300, rank))
    matrix = root @ root.T
    values, vectors = eigh(matrix * unit)
    assert_allclose(values / unit, scipy.linalg.eigvalsh(matrix), atol=1e-11)
    assert_allclose(vectors * (values / unit) @ vectors.T, matrix, atol=1e-11)
    assert_allclose(vectors.T @ vectors, np.eye(300), atol=1e-13)


@pytest.fixture(scope="module")
def very_tall():
    return regression(41_000, 150)


@pytest.mark.parametrize("holder", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("l1_ratio", [1, 0.7])
@pytest.mark.parametrize("hidden", [0, 25, 70])
def test_a_sparse_fit_on_a_very_tall_x(very_tall, holder, l1_ratio, hidden):
    """Some columns matter only in rows that an evenly spaced sample passes over."""
    X, y = very_tall[0].copy(), very_tall[1]
    X[::34, 50 : 50 + hidden] = 0
    X[:, 20], X[:, 21] = 5, X[:, 0]
    y = y + X[:, 50 : 50 + hidden].sum(axis=1)
    model = fr.ElasticNet(0.1, l1_ratio=l1_ratio).fit(X := holder(X), y)
    assert np.count_nonzero(model.coef_) >= 8 + hidden
    assert lasso_violation(X.astype(float), y, model.coef_, model.intercept_, 0.1, l1_ratio) < 1e-10


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_whole_weights_repeat_the_rows_of_a_very_tall_x(very_tall, fit_intercept):
    (X, y), counts = very_tall, 1 + (np.arange(41_000) % 7 == 0)
    model = fr.Lasso(0.2, fit_intercept=fit_intercept)
    weighted = model.fit(X, y, counts).coef_
    rows = np.repeat(np.arange(len(y)), counts)
    assert_allclose(
        weighted,
        fr.path(X[rows], y[rows], alphas=[1, 0.2], fit_intercept=fit_intercept).coefs[1],
        atol=1e-11,
    )


@pytest.mark.parametrize("row", [34, 35])
def test_a_nan_in_a_very_tall_x_is_named_by_its_own_row(very_tall, row):
    X = very_tall[0].copy()
    X[row, 140] = np.nan
    with pytest.raises(ValueError, match=rf"NaN in column 140 \(row {row}\)"):
        fr.Lasso(0.2).fit(X, very_tall[1])


@pytest.mark.parametrize("n", [40_000, 40_001, 450_000])
def test_the_mad_scale_of_many_rows(n):
    X, y = regression(n, 2, df=2)
    model = fr.HuberRegressor(scale="mad").fit(X, y)
    sizes = np.abs(y - model.predict(X))
    assert_allclose(model.scale_, np.median(sizes) / 0.6744897501960817, rtol=1e-9)
    assert_allclose(model.weights_, np.minimum(1, model.epsilon * model.scale_ / sizes), rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (fr.RidgeCV(np.geomspace(1, 1e4, 100)), (300, 3000)),
        (fr.RidgeCV(np.geomspace(1, 1e4, 100)), (5000, 280)),
        (fr.Lasso(0.01), (300, 3000)),
        (fr.ElasticNet(0.1, l1_ratio=0.05), (100, 3000)),
        (fr.LassoCV(alphas=20), (3000, 110)),
    ],
)
def test_threads_change_no_digit(model, shape):
    (X, y), fits = regression(*shape), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(model.fit(X, y).coef_)
    assert_array_equal(*fits)
