"""Huber, Student's t and MM fits."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import conic_optimum, loss_value, quantile_optimum, regression, weights_for
from scipy import optimize, stats
from sklearn import linear_model

import fastreg as fr
from fastreg._numerics.order_statistics import median_abs
from fastreg._problem.scale import JointScale
from fastreg.losses import Absolute, EpsilonInsensitive, Huber, Quantile
from fastreg.penalties import L1, L2


def joint_objective(model, X, y, w):
    sigma, z = model.scale_, (y - model.predict(X)) / model.scale_
    losses = sigma + 2 * sigma * loss_value(Huber(model.epsilon), z)
    return w @ losses + model.alpha * model.coef_ @ model.coef_


@pytest.mark.parametrize("n", [80, 30_000])
@pytest.mark.parametrize(("epsilon", "alpha", "fit_intercept"), [(1.35, 1e-4, True), (2, 9, False)])
def test_joint_huber_reaches_scikit_learns_optimum(n, epsilon, alpha, fit_intercept):
    (X, y), w = regression(n, df=2), weights_for(n)
    options = {"epsilon": epsilon, "alpha": alpha, "fit_intercept": fit_intercept}
    ours = fr.HuberRegressor(**options).fit(X, y, w)
    theirs = linear_model.HuberRegressor(tol=1e-12, max_iter=10_000, **options).fit(X, y, w)
    found, expected = (joint_objective(model, X, y, w) for model in (ours, theirs))
    assert found <= expected * (1 + 1e-14)
    assert found == pytest.approx(expected, rel=1e-9)

    z = (y - ours.predict(X)) / ours.scale_
    clipped = z.clip(-epsilon, epsilon)
    assert np.abs(w * clipped @ X - alpha * ours.coef_).max() < 1e-9 * n
    assert np.average(clipped**2, weights=w) == pytest.approx(1, abs=1e-9)
    assert_array_equal(ours.outliers_, np.abs(z) > epsilon)
    assert_allclose(ours.weights_, clipped / z)


@pytest.mark.parametrize("epsilon", [0.3, 1.345, 4])
@pytest.mark.parametrize("noise", ["skewed", "tied", "leveraged"])
def test_mad_huber_on_many_rows_is_a_fixed_point(epsilon, noise):
    rng = np.random.default_rng(0)
    X, w = regression(40_000)[0], rng.integers(1, 4, 40_000)
    errors = rng.exponential(size=40_000) ** 2
    if noise == "tied":
        X, errors = X.round(), errors.round()
    if noise == "leveraged":
        X[:, 0] = rng.standard_cauchy(40_000)
    y = X.sum(axis=1) + errors
    model = fr.HuberRegressor(epsilon=epsilon, scale="mad", alpha=0).fit(X, y, w)
    r = y - model.predict(X)
    assert model.scale_ == pytest.approx(np.median(np.abs(r).repeat(w)) / 0.6744897501960817)
    if model.scale_:
        pull = w * r.clip(-epsilon * model.scale_, epsilon * model.scale_)
        assert np.abs(pull @ X / (np.abs(pull) @ np.abs(X))).max() < 1e-9
    else:  # the limit is the L1 fit
        rows, place = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)
        least = 2 * quantile_optimum(rows[:, :-1], rows[:, -1], 0.5, np.bincount(place, w))
        assert np.average(np.abs(r), weights=w) == pytest.approx(least, rel=1e-9)


def test_a_fixed_scale_reproduces_the_joint_fit():
    X, y = regression(df=2)
    joint = fr.HuberRegressor(alpha=5).fit(X, y)
    assert_allclose(fr.HuberRegressor(alpha=5, scale=joint.scale_).fit(X, y).coef_, joint.coef_)


def test_stackloss_is_as_published():
    data = sm.datasets.stackloss.load()
    model = fr.HuberRegressor(epsilon=1.345, scale="mad", alpha=0).fit(data.exog, data.endog)
    published = [-41.0265, 0.8294, 0.9261, -0.1278]
    assert_allclose([model.intercept_, *model.coef_], published, atol=5e-5)


@pytest.mark.parametrize("n", [51, 30_000])
def test_mad_huber_is_statsmodels_rlm(n):
    X, y = regression(n, df=2)
    ours = fr.HuberRegressor(epsilon=1.345, scale="mad", alpha=0).fit(X, y)
    theirs = sm.RLM(y, sm.add_constant(X)).fit(conv="coefs", tol=1e-13, maxiter=500)
    assert_allclose([ours.intercept_, *ours.coef_], theirs.params, atol=1e-9)
    assert ours.scale_ == pytest.approx(theirs.scale, rel=1e-8)
    assert_allclose(ours.weights_, theirs.weights, atol=1e-7)


@pytest.mark.parametrize("df", [None, 5.0])
def test_student_t_maximises_scipys_likelihood(df):
    (X, y), w = regression(300, 2, df=3), weights_for(300)

    def cost(b):
        return -w @ stats.t.logpdf(y - b[2] - X @ b[:2], df or np.exp(b[4]), 0, np.exp(b[3]))

    best = optimize.minimize(cost, [1, 0, 2, 0, 1], jac="3-point", tol=1e-9)
    model = fr.StudentTRegressor(df).fit(X, y, w)
    found = np.array([*model.coef_, model.intercept_, np.log(model.scale_), np.log(model.df_)])
    assert_allclose(found, [*best.x[:4], np.log(df) if df else best.x[4]], atol=1e-6)
    assert cost(found) <= best.fun * (1 + 1e-13)


def test_student_t_on_light_tails_is_least_squares():
    X, y = regression(200, 2)
    y = X[:, 0] + np.random.default_rng(0).uniform(-1, 1, 200)
    model = fr.StudentTRegressor().fit(X, y)
    assert model.df_ == 1e6
    assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-5)


# From lmrob in robustbase 0.95, with 5000 subsamples (the default 500 often miss hbk's best) and
# tolerances of 1e-12: the intercept, the coefficients and the scale.
LMROB = {
    "hbk": (
        "Y",
        [-0.18961613614, 0.0852735663, 0.04101314874, -0.05371340059, 0.78917320387],
        range(10),
    ),
    "starsCYG": ("log.light", [-4.969387732, 2.253161292, 0.4714579032], [10, 19, 29, 33]),
    "phones": ("calls", [-52.42350133, 1.100957095, 2.128943927], range(14, 21)),
}


@pytest.mark.parametrize("name", LMROB)
def test_mm_agrees_with_lmrob_and_finds_the_known_outliers(shared, name):
    response, expected, outliers = LMROB[name]
    X = pd.read_csv(shared / f"{name}.csv")
    y = X.pop(response)
    model = fr.MMRegressor().fit(X, y)
    assert_allclose([model.intercept_, *model.coef_, model.scale_], expected, rtol=1e-6)
    assert np.flatnonzero(model.outliers_).tolist() == list(outliers)
    assert_array_equal(model.weights_ == 0, model.outliers_)


@pytest.mark.parametrize("n", [200, 20_000])
def test_only_mm_survives_outliers_in_x(n):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 3))
    y = X.sum(axis=1) + 0.1 * rng.standard_normal(n)
    X[: n * 3 // 10, 0] += 30
    assert_allclose(fr.MMRegressor().fit(X, y).coef_, 1, atol=0.03)
    for model in (fr.HuberRegressor(), fr.LADRegressor()):
        assert model.fit(X, y).coef_[0] < 0.2


@pytest.mark.parametrize(("n", "levels"), [(900, 200), (8_000, 40)])
def test_mm_takes_many_rare_and_collinear_dummies(n, levels):
    rng = np.random.default_rng(0)
    level = np.append(np.arange(levels), rng.integers(levels // 4, levels, n - levels))
    X = np.column_stack([rng.standard_normal(n), np.eye(levels)[level]])
    y = 2 * X[:, 0] + rng.standard_normal(levels)[level] + 0.1 * rng.standard_normal(n)
    bad = np.arange(n) >= 0.95 * n
    y[bad] += 50
    outvoted = (np.bincount(level, bad) < np.bincount(level) / 3)[level]
    model = fr.MMRegressor(n_subsamples=25).fit(X, y)
    assert model.coef_[0] == pytest.approx(2, abs=0.02)
    assert model.outliers_[bad & outvoted].all()
    assert model.certificate_.rank == levels


@pytest.mark.parametrize(
    "model",
    [
        fr.HuberRegressor(),
        fr.StudentTRegressor(),
        fr.MMRegressor(n_subsamples=30),
        fr.LADRegressor(),
        fr.EpsilonInsensitiveRegressor(),
        fr.Regressor(Huber(), scale="mad"),
        fr.RegressorCV(Huber(), alphas=4),
    ],
)
def test_robust_fits_weigh_and_flag_every_row_even_one_of_weight_zero(model):
    X, y = regression()
    y[[3, 7]] += 100
    model.fit(X, y, sample_weight=np.arange(60) != 7)
    assert model.outliers_.shape == model.weights_.shape == (60,)
    assert model.outliers_[[3, 7]].all()
    assert model.outliers_.mean() < 0.5
    assert model.weights_[[3, 7]].max() < 0.03 < 0.5 < np.median(model.weights_)


@pytest.mark.parametrize("scale", ["joint", "mad"])
def test_a_scale_that_collapses_on_few_rows_ends_at_the_l1_fit(scale):
    collapsed = 0
    for seed in range(60):
        X, y = regression(10, 6, seed)
        model = fr.HuberRegressor(scale=scale, alpha=0).fit(X, y)
        if model.scale_ < 1e-6:
            collapsed += 1
            assert model.scale_ == 0
            error = np.abs(y - model.predict(X)).mean()
            assert error == pytest.approx(2 * quantile_optimum(X, y, 0.5), rel=1e-9)
    assert collapsed > 5


@pytest.mark.parametrize("n", [40_960, 40_961])
@pytest.mark.parametrize("kind", ["plain", "tied", "periodic"])
def test_the_mad_of_many_rows_is_exact_even_if_a_sample_misleads(n, kind):
    X, y = regression(n, 2, df=3)
    if kind == "tied":
        X, y = (X > 0) * 1.0, y.round()
    if kind == "periodic":
        y[::10] += 100
    fit = fr.solve(X, y, loss=fr.losses.Absolute(), scale="mad")
    mad = np.median(np.abs(y - X @ fit.coef - fit.intercept))
    assert fit.scale == pytest.approx(mad / 0.6744897501960817, rel=1e-12)


@pytest.mark.parametrize("n", [32_769, 250_030])
@pytest.mark.parametrize("weights", ["none", "integers", "one heavy row"])
@pytest.mark.parametrize("values", ["spread", "tied", "periodic"])
def test_the_median_size_of_many_rows(n, weights, values):
    rng = np.random.default_rng(0)
    r = rng.standard_t(2, n)
    if values == "tied":
        r = r.round()
    elif values == "periodic":  # which misleads an evenly spaced sample
        r[:: n // 4096] *= 100
    w = rng.integers(1, 4, n) if weights == "integers" else np.ones(n, dtype=int)
    w[1] += n // 3 * (weights == "one heavy row")
    found = median_abs(r, None if weights == "none" else w.astype(float))
    assert found == np.median(np.abs(r).repeat(w))


@pytest.mark.parametrize("seed", range(12))
def test_huber_is_certified_on_heavy_tailed_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((20_000, 5))
    y = X @ [1, 2, -3, 1, 2] + rng.standard_normal(20_000)
    y[::10] += 30 * rng.standard_normal(2000)
    assert fr.HuberRegressor().fit(X, y).certificate_.gap <= 1e-9


@pytest.mark.parametrize("penalty", [None, L2(), L1()], ids=repr)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.filterwarnings("ignore:.*not converged")
def test_the_gap_of_an_unfinished_huber_fit_is_a_bound(penalty, fit_intercept):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, w = rng.standard_t(2, (300, 4)) + 1, rng.uniform(0.1, 3, 300)
        y = X @ [1, 0, -2, 0.1] + rng.standard_cauchy(300)
        fits = [
            fr.solve(
                X, y, loss=fr.losses.Huber(1.0), penalty=penalty, alpha=penalty and 0.1,
                sample_weight=w, fit_intercept=fit_intercept, max_iter=most,
            )
            for most in (1, 2, 3, 1000)
        ]  # fmt: skip
        least = conic_optimum(X, y, Huber(1.0), penalty, 0.1, w, fit_intercept)
        for fit in fits:
            assert 1 - least / fit.objective <= fit.certificate.gap + 1e-14


@pytest.mark.parametrize("n", [30, 44, 50, 60, 70, 80])
@pytest.mark.parametrize("alpha", [1e-4, 5.0])
def test_the_joint_scale_of_a_nearly_square_x_is_zero_only_where_that_is_best(n, alpha):
    (X, y), w = regression(n, 40, df=3), weights_for(n)
    model = fr.HuberRegressor(alpha=alpha).fit(X, y, w)
    # Each residual is a part that is charged by its square, and one that is charged by its size.
    coef, level, scale, inner = cp.Variable(40), cp.Variable(), cp.Variable(), cp.Variable(n)
    cost = w.sum() * scale + cp.quad_over_lin(cp.multiply(np.sqrt(w), inner), scale)
    cost += 2.7 * w @ cp.abs(y - X @ coef - level - inner) + alpha * cp.sum_squares(coef)
    least = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    sizes = np.abs(y - model.predict(X))
    clipped = np.minimum(sizes, 1.35 * model.scale_)
    found = w @ (model.scale_ + clipped**2 / (model.scale_ or 1) + 2.7 * (sizes - clipped))
    assert found + alpha * model.coef_ @ model.coef_ <= least * (1 + 1e-6) + 1e-7
    assert_allclose(model.scale_, scale.value, atol=1e-3)


def test_the_joint_scale_at_an_epsilon_of_one_is_at_most_the_least_residual():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        residuals, w = rng.standard_normal(20), np.exp(2 * rng.standard_normal(20))
        assert JointScale(1.0)(residuals, w, 0.0) <= np.abs(residuals).min() * (1 + 1e-6)


def wide_with_an_outlier():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    return X, X[:, :3] @ [3, 2, 1] + rng.normal(size=60) + 40 * (np.arange(60) == 7)


@pytest.mark.parametrize(
    ("model", "kink"),
    [
        (fr.Regressor(Absolute(), L1(), 0.1), 0),
        (fr.Regressor(Absolute(), L2(), 0.5), 0),
        (fr.Regressor(Quantile(0.6), L1(), 0.05), 0),
        (fr.Regressor(EpsilonInsensitive(0.01), L1(), 0.1), 0.01),
        (fr.EpsilonInsensitiveRegressor(0.01, alpha=0.5), 0.01),
        (fr.RegressorCV(Absolute(), alphas=[0.11, 0.1]), 0),
    ],
    ids=str,
)
@pytest.mark.parametrize("offset", [0, 1e8])
def test_residuals_that_the_fit_forces_to_a_kink_are_left_out_of_the_scale(model, kink, offset):
    X, y = wide_with_an_outlier()
    sizes = np.abs(y + offset - model.fit(X, y + offset).predict(X))
    free = np.abs(sizes - kink) > 1e-6
    assert 5 < free.sum() < 30
    scale = np.median(sizes[free]) / stats.norm.ppf(0.75)
    assert_allclose(model.weights_, scale / np.maximum(sizes, scale), rtol=1e-5)
    assert_array_equal(model.outliers_, sizes > 3 * scale)
    assert model.outliers_[7]


def test_a_collapsed_huber_scale_flags_what_the_l1_fit_does():
    X, y = regression(30, 20)
    y[7] += 100
    model = fr.HuberRegressor(alpha=0).fit(X, y)
    sizes = np.abs(y - model.predict(X))
    assert model.scale_ == 0
    assert_array_equal(model.outliers_, sizes > 3 * np.median(np.sort(sizes)[21:]) / 0.6745)


@pytest.mark.parametrize(
    ("x", "wrong"),
    [
        (np.arange(1, 17), [15]),
        (np.arange(5), [1, 3]),
        (np.arange(8) % 2, [5]),
        (np.arange(4), [1]),
    ],
)
def test_every_row_off_an_exact_fit_is_an_outlier(x, wrong):
    y = 0.1 + 0.3 * x
    y[wrong] += [1e-3, -900][: len(wrong)]
    assert fr.LADRegressor().fit(x[:, None], y).outliers_.nonzero()[0].tolist() == wrong


def test_whole_weights_and_repeated_rows_leave_out_the_same_residuals():
    (X, y), w = wide_with_an_outlier(), 1 + np.arange(60) % 3
    weighted = fr.Regressor(Absolute(), L1(), 0.1).fit(X, y, w)
    repeated = fr.Regressor(Absolute(), L1(), 0.1).fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(repeated.weights_, weighted.weights_.repeat(w), rtol=1e-6)


def test_a_bounded_huber_fit_on_a_wide_x_stays_where_the_loss_is_flat():
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X = (rng.normal(size=(5, 30)) + 8 * (rng.random(30) < 0.4)) * 2.0 ** rng.integers(-6, 9, 30)
        y = 30 * rng.normal(size=5)
        fit = fr.solve(X, y, loss=Huber(0.01), bounds=(0.25, np.inf))
        assert fit.certificate.converged
        assert_allclose(X @ fit.coef + fit.intercept, y, atol=1e-4)  # 30 columns span every y
