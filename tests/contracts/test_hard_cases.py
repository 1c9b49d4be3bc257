"""Kinds of input on which regression libraries have given wrong answers."""

import tracemalloc
import warnings

import numpy as np
import pytest
from catalogue import EVERY, UNPENALISED, fitted, over
from numpy.testing import assert_allclose
from oracles import (
    conic_optimum,
    lasso_violation,
    least_norm_fit,
    objective,
    quantile_optimum,
    regression,
)
from scipy import sparse

import fastreg as fr
from fastreg.losses import Bisquare, Huber, Quantile, StudentT
from fastreg.penalties import L1, L2

ROBUST = {
    name: model
    for name, model in EVERY.items()
    if name.startswith(("Huber", "LAD", "Student", "MM", "Epsilon"))
} | {
    "Bisquare": fr.Regressor(Bisquare(), scale="mad"),
    "StudentT-mad": fr.Regressor(StudentT(), scale="mad"),
}


@over(UNPENALISED)
def test_twin_columns_share_the_slope(model):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 3))
    y = X @ [1, 2, 3] + 0.1 * rng.standard_normal(1000)
    twins = fitted(model, np.column_stack([X, X[:, 2] + 2]), y)
    assert twins.certificate_.rank == 3
    assert_allclose(twins.coef_, fitted(model, X, y).coef_[[0, 1, 2, 2]] / [1, 1, 2, 2], atol=1e-7)


@over(UNPENALISED)
def test_a_full_set_of_dummies_gets_the_least_norm(model):
    X, y = regression(91, 2, df=3)
    X = np.column_stack([X, np.eye(3)[np.arange(91) % 3]])
    assert abs(fitted(model, X, y + X[:, 2]).coef_[2:].sum()) < 1e-10


@pytest.mark.parametrize("shape", [(2, 4), (1, 3), (1, 1), (2, 1), (10, 30)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@over(UNPENALISED)
def test_too_few_rows_give_the_least_norm_interpolant(model, fit_intercept, shape):
    X, y = regression(*shape)
    if not fit_intercept:
        X, y = X[: shape[1]], y[: shape[1]]
    model = fitted(type(model)(**model.get_params() | {"fit_intercept": fit_intercept}), X, y)
    coef, intercept = least_norm_fit(X, y, fit_intercept=fit_intercept)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], atol=1e-9)


@over(EVERY)
def test_a_constant_response_or_constant_columns_leave_an_intercept(model):
    X, y = regression()
    flat = fitted(model, X, np.full(60, 0.1))
    assert_allclose(flat.coef_, 0, atol=1e-12)
    assert_allclose(flat.intercept_, 0.1, atol=getattr(model, "epsilon", 0) * isinstance(
        model, fr.EpsilonInsensitiveRegressor) + 1e-12)  # fmt: skip
    assert not fitted(model, np.full((60, 2), 0.1), y).coef_.any()


@pytest.mark.parametrize("seed", range(5))
def test_rank_deficient_binary_quantile(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, (10, 11)).astype(float), rng.standard_normal(10)
    X[:, 4], X[7:] = 0, X[0]
    X[:, 4] = 0
    model = fr.QuantileRegressor(quantile=0.25, alpha=0).fit(X, y)
    found = objective(X, y, model.coef_, model.intercept_, Quantile(0.25))
    assert found == pytest.approx(quantile_optimum(X, y, 0.25), rel=1e-9)


@over(UNPENALISED | {name: ROBUST[name] for name in ("Bisquare", "StudentT-mad")})
def test_timestamps(model):
    t = 1.7e12 + np.round(np.linspace(0, 20_000, 24))
    assert fitted(model, t[:, None], 0.002 * (t - t[0]) + 5).coef_ == pytest.approx(
        0.002, rel=1e-11
    )


def test_float32_with_many_rows_keeps_a_small_column():
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((500_000, 2)) * [1, 0.01]).astype(np.float32)
    y = X @ [1, 100] + rng.standard_normal(500_000)
    model = fr.LinearRegression().fit(X, y)
    assert model.rank_ == 2
    assert_allclose(model.coef_, least_norm_fit(X.astype(float), y)[0], rtol=1e-11)


def test_columns_collinear_within_float32_rounding_have_the_lower_rank():
    X, y = regression(500, 3)
    X[:, 2] = X[:, 0] + X[:, 1]
    assert fr.LinearRegression().fit(X.astype(np.float32), y).rank_ == 2


def test_ridge_cv_under_huge_weights():
    (X, y), w = regression(100, 2), np.geomspace(2e5, 2e11, 100)
    assert_allclose(fr.RidgeCV([1e-3]).fit(X, y, w).coef_, least_norm_fit(X, y, w)[0], rtol=1e-10)


def test_tiny_ridge_alphas_without_noise():
    X, coef = regression(100, 50)[0], np.arange(50.0)
    assert_allclose(fr.RidgeCV([1e-15, 1e-14]).fit(X, X @ coef).coef_, coef, atol=1e-9)


def test_the_largest_alpha_of_a_weighted_grid():
    X = np.array([(3, 1), (2, 5), (5, 3), (1, 4)])
    model = fr.ElasticNetCV(cv=2).fit(X, X.sum(axis=1), [10, 1, 10, 1])
    assert model.alphas_[0] == pytest.approx(41 / 11)


@pytest.mark.parametrize("model", [fr.Lasso(0.01), fr.Ridge(), fr.RidgeCV(), fr.LassoCV()])
def test_a_sparse_column_of_ones_gets_zero_when_standardised(model):
    X, y = regression()
    X[:, 2] = 1
    assert model.set_params(standardize=True).fit(sparse.csc_array(X), y).coef_[2] == 0


def test_a_fold_with_a_constant_response_gets_an_intercept_alone():
    X, y = regression(100)[0], np.eye(100)[0]
    assert_allclose(fr.LassoCV(cv=10).fit(X, y).mse_path_[:, 0], 0.1)


@over(ROBUST)
def test_a_zero_scale_gives_the_limiting_fit(model):
    x = np.arange(1.0, 17)
    model = fitted(model, x[:, None], np.append(x[:-1], 1000))
    assert np.isfinite([*model.coef_, *model.weights_, getattr(model, "scale_", 0)]).all()
    assert model.outliers_[-1]
    if not getattr(model, "alpha", 0) and getattr(model, "scale", None) != 1:
        assert_allclose([*model.coef_, model.intercept_], [1, 0], atol=1e-9)


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize(
    "model",
    [
        fr.LADRegressor(),
        fr.HuberRegressor(),
        fr.HuberRegressor(scale="mad"),
        fr.Regressor(Huber(), L1(), 0.01),
        fr.MMRegressor(n_subsamples=30),
    ],
)
def test_the_size_of_a_gross_outlier_does_not_matter(model, n):
    X, y = regression(n)
    large, huge = (fitted(model, X, np.append(y[:-1], value)) for value in (1e4, 1e12))
    assert_allclose(huge.coef_, large.coef_, atol=1e-8)


def test_a_median_through_the_origin():
    model = fr.LADRegressor(fit_intercept=False).fit([(1, 0), (0, 1), (0, 2.1)], [0, 1, 2])
    assert_allclose(model.coef_, [0, 20 / 21], atol=1e-15)


@pytest.mark.parametrize("q", [0.001, 0.5, 0.999])
def test_heavy_ties_a_rare_dummy_and_extreme_quantiles(q):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 4, (200_000, 3)), np.arange(200_000) % 70_000 == 9])
    y = X @ [1, 2, 0, 9] + rng.poisson(3, 200_000)
    model = fr.QuantileRegressor(quantile=q, alpha=0).fit(X, y)
    distinct, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    best = quantile_optimum(distinct[:, :-1], distinct[:, -1], q, counts)
    assert objective(X, y, model.coef_, model.intercept_, Quantile(q)) == pytest.approx(best, 1e-9)


@pytest.mark.parametrize("shape", [(60, 5), (10, 30)], ids=str)
def test_a_lasso_without_a_penalty_is_least_squares(shape):
    X, y = regression(*shape)
    for model in (fr.Lasso(0.0), fr.Lasso(penalty_weights=np.zeros(shape[1]))):
        assert_allclose(model.fit(X, y).coef_, least_norm_fit(X, y)[0], atol=1e-10)


@pytest.mark.parametrize("duplicated", [False, True])
def test_noiseless_recovery_at_a_tiny_alpha(duplicated):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((256, 512))
    if duplicated:
        X[:, 256:] = X[:, :256]
    y = X[:, :25] @ rng.standard_normal(25)
    model = fr.Lasso(4e-5).fit(X, y)
    assert lasso_violation(X, y, model.coef_, model.intercept_, 4e-5) < 1e-8


def peak_bytes(model, X, y):
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [fr.LADRegressor(), fr.HuberRegressor(scale="mad")])
def test_a_robust_fit_of_millions_of_rows_holds_under_ten_vectors(model):
    X, y = regression(3_000_000, 3, df=2)
    assert peak_bytes(model, X, y) < 10 * y.nbytes


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_least_squares_does_not_copy_x(dtype, order):
    X, y = regression(100_000, 50)
    X = np.asarray(X, dtype, order)
    assert peak_bytes(fr.LinearRegression(), X, y) < X.nbytes / 10


def test_a_million_sparse_columns_are_solved_or_refused_with_the_size():
    rng = np.random.default_rng(0)
    X = sparse.random_array((50_000, 1_000_000), density=2e-6, format="csr", random_state=rng)
    y = rng.standard_normal(50_000)
    model = fr.Ridge().fit(X, y)
    assert np.abs((y - model.predict(X)) @ X - model.coef_).max() < 1e-8
    for model in (fr.LADRegressor(), fr.MinimaxRegressor(), fr.RidgeCV()):
        with pytest.raises(MemoryError, match=r"50,000 × 1,000,000.*GiB"):
            model.fit(X, y)


def test_mostly_zero_counts_get_a_useful_grid_with_a_mad_scale():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 8))
    y = np.maximum(2 * X[:, 0] + rng.normal(size=100) - 1, 0).round()
    for penalty in (L1(), L2()):
        path = fr.path(X, y, loss=Huber(), penalty=penalty, scale="mad", alphas=8)
        assert np.abs(path.coefs[0]).max() < 1e-9
        assert_allclose(path.coefs[-1], fr.solve(X, y, loss=Huber(), scale="mad").coef, atol=0.01)


def test_a_gross_outlier_does_not_move_a_robust_ridge_grid():
    X, y = regression()
    options = {"loss": Huber(), "penalty": L2(), "scale": "mad", "alphas": 3}
    large, huge = (fr.path(X, np.append(y[:-1], value), **options) for value in (1e3, 1e9))
    assert_allclose(huge.alphas, large.alphas, rtol=1e-6)


@pytest.mark.parametrize("fill", [1e5, 999_999_999, 1e15, 1e37])
def test_mm_survives_a_row_of_fill_values(fill):
    X, y = regression(200, 3)
    near, far = (fr.MMRegressor().fit(np.vstack([X[:-1], [[v] * 3]]), y) for v in (1e3, fill))
    assert_allclose([*far.coef_, far.scale_], [*near.coef_, near.scale_], atol=1e-6)
    assert far.outliers_[-1]


def test_mm_lets_the_good_rows_of_a_rare_category_outvote_the_bad():
    rng = np.random.default_rng(2)
    level = np.append(np.repeat(np.arange(1, 21), 5), np.zeros(4900, int))
    X, coef = np.column_stack([rng.normal(size=5000), np.eye(21)[level, 1:]]), np.arange(21.0)
    y = X @ coef + rng.normal(size=5000)
    y[:100:5] += 50
    assert_allclose(fr.MMRegressor().fit(X, y).coef_, coef, atol=2)


@pytest.mark.parametrize("unit", [1e-14, 1e-8, 1e9, 1e12, 1e16, 1e30])
def test_a_huber_threshold_far_from_the_residuals_gives_the_limiting_fit(unit):
    X, y = regression(200, 3, df=1)
    limit = fr.LADRegressor() if unit > 1 else fr.LinearRegression()
    assert_allclose(fr.solve(X, y * unit, loss=Huber()).coef / unit, limit.fit(X, y).coef_, 1e-6)


@over({name: ROBUST[name] for name in ("Huber-joint", "Huber-mad", "StudentT", "MM")})
def test_a_huge_slope_does_not_make_the_scale_zero(model):
    X, y = regression(200, 3)
    expected = fitted(model, X, y).scale_
    assert fitted(model, X, y + 1e11 * X[:, 0]).scale_ == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize("kind", ["log-normal", "forgetting"])
def test_a_median_under_wildly_uneven_weights(n, kind):
    X, y = regression(n, 10)
    w = np.exp(4 * np.random.default_rng(5).normal(size=n))
    w = w if kind == "log-normal" else 0.94 ** np.arange(n)
    model = fr.LADRegressor().fit(X, y, w)
    found = objective(X, y, model.coef_, model.intercept_, Quantile(0.5), weights=w)
    assert found == pytest.approx(quantile_optimum(X, y, 0.5, w / w.max() * 1e6), rel=1e-9)


def test_a_tube_that_holds_every_row_needs_no_slope():
    X, y = regression()
    model = fr.EpsilonInsensitiveRegressor(np.ptp(y) / 1.9, 0.01).fit(X, y)
    assert not model.coef_.any()
    assert model.certificate_.gap == 0
    assert np.abs(y - model.intercept_).max() <= model.epsilon


def test_student_t_says_when_there_are_too_few_rows_to_estimate_df():
    with pytest.warns(UserWarning, match="too few rows .* to estimate df"):
        assert fr.StudentTRegressor().fit(*regression(100, 40, df=2)).scale_ > 0


@pytest.mark.parametrize("q", [0.001, 0.5, 0.999])
def test_rare_dummies_whose_rows_are_all_far_from_the_start(q):
    X, y = regression(100_000, 6, df=2)
    first, second = [1, 50_000, 99_999], [5, 9, 11]
    X[:, :2] = 0
    X[first, 0] = X[second, 1] = 1
    y[first + second] = [1e2, 1e4, 1e3, -50, 70, 900]
    model = fr.QuantileRegressor(quantile=q, alpha=0).fit(X, y)
    residuals = y - model.predict(X)
    assert_allclose(
        [np.sort(residuals[rows])[int(3 * q)] for rows in (first, second)], 0, atol=1e-9
    )
    assert model.n_iter_ < 7


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_the_gap_holds_when_a_penalised_column_has_a_free_twin(seed, fit_intercept, order):
    X, y = regression(200, 3, seed)
    X = X[:, [0, 0, 1, 2]][:, order]
    penalty = L1(np.array([1.0, 0, 0, 1])[order])
    options = {"loss": Huber(1.0), "penalty": penalty, "alpha": 1.0, "fit_intercept": fit_intercept}
    best = conic_optimum(X, y, **options, bounds=(0.25, np.inf))
    for max_iter in (1, 2, 3, 1000):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if max_iter < 1000 else "error")
            fit = fr.solve(X, y, **options, bounds=(0.25, np.inf), max_iter=max_iter)
        assert 1 - best / fit.objective <= fit.certificate.gap + 1e-9


@pytest.mark.parametrize("seed", range(100, 125))
def test_the_gap_of_a_wide_fit_covers_the_way_back_to_the_columns(seed):
    rng = np.random.default_rng(seed)
    X = (np.eye(30)[rng.integers(0, 30, 5)] + rng.choice([0, 64], 30)) * 2.0 ** rng.integers(
        -6, 7, 30
    )
    X[0, 3] += 2048
    y, options = rng.normal(size=5) * 2, {"penalty": L2(), "alpha": 1e-4}
    loss = fr.losses.EpsilonInsensitive(0.5)
    fit = fr.solve(X, y, loss=loss, **options)
    centred = X - X[1]
    found = objective(centred, y, fit.coef, fit.intercept + X[1] @ fit.coef, loss, **options)
    best = conic_optimum(centred, y, loss, **options)
    assert found - best <= fit.certificate.gap * found + 2e-13


@pytest.mark.parametrize("seed", range(12))
def test_a_column_that_neither_the_rows_nor_the_penalty_can_see(seed):
    rng = np.random.default_rng(seed)
    root, y = rng.integers(-2, 3, (2, 5)) * [1, 1, 0, 1, 1], np.array([-0.1, 3.8])
    penalty = fr.penalties.Quadratic(root.T @ root, [0, 1, 0, 2, 2])
    X = np.tile([16, 128, 0, 128, 0.25], (2, 1))
    fit = fr.solve(X, y, penalty=penalty, alpha=1e-4)
    found = objective(X, y, fit.coef, fit.intercept, fr.losses.Squared(), penalty, 1e-4)
    assert found == pytest.approx(y.var() / 2, rel=1e-9)
    assert fit.coef[2] == 0
