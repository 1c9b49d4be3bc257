"""`rolling` against a separate fit to each window."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from flows import KINDS, hard_data, mixed_precision
from numpy.testing import assert_allclose, assert_array_equal
from oracles import least_norm_fit, regression
from scipy import sparse
from sklearn import linear_model
from statsmodels.regression.rolling import RollingOLS
from threadpoolctl import threadpool_limits

import fastreg as fr


def ending_at(end, window):
    return slice(end + 1 - window, end + 1)


def test_it_is_statsmodels_rolling_ols():
    X, y = regression(500)
    fit = fr.rolling(X, y, window=60)
    theirs = RollingOLS(y, np.c_[X, np.ones(500)], window=60).fit(params_only=True).params
    assert np.isnan(theirs[:59]).all()
    assert_allclose(np.c_[fit.coefs, fit.intercepts], theirs, atol=1e-10)
    assert (fit.certificate.rank, fit.certificate.converged) == (5, True)
    assert 0 < fit.certificate.optimality < 1e-12


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("window", [1, 2, 5, 6, 7, 31, 100])
def test_each_window_has_the_fit_of_least_norm(window, fit_intercept):
    X, y = regression(100)
    fit = fr.rolling(X, y, window=window, fit_intercept=fit_intercept)
    for end in range(window - 1, 100):
        rows = ending_at(end, window)
        coef, intercept = least_norm_fit(X[rows], y[rows], None, fit_intercept)
        assert_allclose([*fit.coefs[end], fit.intercepts[end]], [*coef, intercept], 1e-9, 1e-10)


@pytest.mark.parametrize("alpha", [0, 1e-12, 0.1])
@pytest.mark.parametrize("kind", KINDS)
def test_hard_columns_give_the_separate_fits(kind, alpha):
    X, y = hard_data(kind)
    fit = fr.rolling(X, y, window=50, alpha=alpha)
    for end in range(49, 600, 7):
        rows = ending_at(end, 50)
        # On dependent columns, so weak a ridge gives the fit of least norm.
        one = fr.Ridge(0 if kind == "dependent" and alpha < 1e-9 else 50 * alpha)
        one.fit(X[rows], y[rows])
        assert_allclose(fit.coefs[end] * X.std(axis=0), one.coef_ * X.std(axis=0), 0, 1e-9)
        fitted = X[rows] @ fit.coefs[end] + fit.intercepts[end]
        assert_allclose(fitted, one.predict(X[rows]), atol=1e-5 if kind == "timestamps" else 1e-9)


def test_alpha_is_that_of_solve():
    X, y = regression()
    theirs = linear_model.Ridge(20 * 0.3).fit(X[-20:], y[-20:])
    assert_allclose(fr.rolling(X, y, window=20, alpha=0.3).coefs[-1], theirs.coef_)


@pytest.mark.parametrize("row", [99, 100, 123])
@pytest.mark.parametrize("columns", [[0], [0, 1, 2, 3, 4], [5]], ids=str)
def test_an_outlier_that_has_left_leaves_nothing(row, columns):
    X, y = regression(400)
    table = np.c_[X, y]
    table[row, columns] = 1e15
    clean, spoiled = fr.rolling(X, y, window=50), fr.rolling(table[:, :5], table[:, 5], window=50)
    unseen = np.r_[:row, row + 50 : 400]
    assert_array_equal(spoiled.coefs[unseen], clean.coefs[unseen])
    assert np.abs(spoiled.coefs - clean.coefs)[row : row + 50].max(axis=1).min() > 0.1


def test_nearly_collinear_windows_keep_the_digits_of_qr():
    X, y = regression(300, 3)
    X[:, 2] = X[:, 1] + 1e-6 * X[:, 2]
    fit = fr.rolling(X, y, window=40)
    for end in range(39, 300, 9):
        rows = ending_at(end, 40)
        with mpmath.workdps(50):  # a float64 oracle would err as much as the fit may
            exact = mpmath.lu_solve(mpmath.matrix(np.c_[X[rows], np.ones(40)]), y[rows])
        assert_allclose(fit.coefs[end], [float(value) for value in exact[:3]], rtol=1e-7)
    assert fit.certificate.method == "qr"


def test_a_long_series_with_a_long_window_does_not_drift():
    X, y = regression(100_000, 10)
    X[:, 0] += np.arange(100_000)
    fit = fr.rolling(X, y, window=7001)
    for end in [7000, 7001, 9000, 14_000, 14_001, 50_505, 98_013, 99_999]:
        rows = ending_at(end, 7001)
        assert_allclose(fit.coefs[end], least_norm_fit(X[rows], y[rows])[0], atol=1e-11)
    with threadpool_limits(1):
        assert_array_equal(fr.rolling(X, y, window=7001).coefs, fit.coefs)


@pytest.mark.parametrize("wrap", [sparse.csr_array, pd.DataFrame, np.float32, np.asfortranarray])
def test_every_container_gives_the_same_fits(wrap):
    X, y = hard_data("dummy")
    X = X.astype(np.float32).astype(float)
    assert_array_equal(fr.rolling(wrap(X), y, window=30).coefs, fr.rolling(X, y, window=30).coefs)


def test_each_column_of_a_frame_has_its_own_precision():
    fit = fr.rolling(*mixed_precision(), window=500)
    assert (fit.certificate.rank, round(fit.coefs[-1, 0], 3)) == (4, 0.002)


def test_the_result_pickles_under_its_public_name():
    fit = fr.rolling(*regression(), window=20)
    assert b"_rolling" not in pickle.dumps(fit)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).coefs, fit.coefs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"window": 2.5}, "window must be an integer"),
        ({"window": 61}, "window is 61, but X has only 60 rows"),
        ({"window": 9, "alpha": -1}, "alpha must be in"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.rolling(*regression(), **options)


def test_nan_is_located():
    X, y = regression()
    X[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"X has NaN in column 2 \(row 17\)"):
        fr.rolling(X, y, window=9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("size", [1e20, 1e100])
def test_least_norm_holds_under_wild_units(size, rank, fit_intercept):
    rng, window = np.random.default_rng(0), rank + fit_intercept
    X, y = rng.normal(size=(8, 4)) * [1 / size, 1, size, 1e-5], rng.normal(size=8)
    fit = fr.rolling(X, y, window=window, fit_intercept=fit_intercept)
    for end in range(window - 1, 8):
        rows = ending_at(end, window)
        with mpmath.workdps(600):
            # Differences of rows remove the intercept.
            D = mpmath.matrix(np.diff(np.eye(window), axis=0) if fit_intercept else np.eye(window))
            A, b = D * mpmath.matrix(X[rows]), D * mpmath.matrix(y[rows])
            exact = np.array((A.T * mpmath.lu_solve(A * A.T, b)).tolist(), dtype=float).ravel()
        scales = np.abs(X).max(axis=0)
        assert_allclose(fit.coefs[end] * scales, exact * scales, atol=1e-9)
        assert_allclose(fit.coefs[end], exact, atol=1e-9 * np.abs(exact).max())


@pytest.mark.parametrize("window", [None, 17])
@pytest.mark.parametrize("half_life", [None, 6.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("noise", [1, 1e-5])
def test_weights_errors_and_targets_are_statsmodels(window, half_life, fit_intercept, noise):
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(70, 3)) + 2, rng.exponential(size=70) * (rng.random(70) > 0.15)
    Y = X @ rng.normal(size=(3, 2)) + noise * rng.normal(size=(70, 2))
    options = {"sample_weight": w, "half_life": half_life, "fit_intercept": fit_intercept}
    fit = fr.rolling(X, Y, window=window, min_rows=6, **options)
    assert fit.coefs.shape == (70, 2, 3)
    for end in range(70):
        rows = np.arange(max(end + 1 - (window or 70), 0), end + 1)
        if len(rows := rows[w[rows] > 0]) < 6:
            assert all(np.isnan(a[end]).all() for a in (fit.coefs, fit.stderr, fit.r2))
            continue
        weights = w[rows] * 2 ** ((rows - end) / (half_life or np.inf))
        for k in range(2):
            own = sm.add_constant(X[rows]) if fit_intercept else X[rows]
            peer = sm.WLS(Y[rows, k], own, weights).fit()
            found = np.append(fit.intercepts[end, k], fit.coefs[end, k])[1 - fit_intercept :]
            np.testing.assert_allclose(found, peer.params, 1e-8, 1e-10)
            np.testing.assert_allclose(fit.stderr[end, k], peer.bse, 1e-8)
            assert fit.r2[end, k] == pytest.approx(peer.rsquared, abs=1e-10)


def test_a_window_gives_no_error_for_what_it_does_not_determine():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 4)), rng.normal(size=40)
    X[20:, 1], X[30:, 3] = 2 * X[20:, 0], 7
    fit = fr.rolling(pd.DataFrame(X, columns=list("abcd")), y, window=10)
    assert fit.feature_names == tuple("abcd")
    assert np.isnan(fit.stderr[29]).tolist() == [False, True, True, False, False]
    assert np.isnan(fit.stderr[39]).tolist() == [True, True, True, False, True]
    without = fr.rolling(X[:, [0, 2]], y, window=10)
    assert fit.stderr[39, 3] == pytest.approx(without.stderr[39, 2], rel=1e-10)
    assert np.isnan(fr.rolling(X, y, window=10, alpha=1).stderr).all()


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_a_faded_outlier_leaves_nothing_in_a_long_expanding_fit(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 6)), rng.normal(size=9000)
    X[0], y[0], X[100:, 5] = 1e12, -1e12, 0
    fit = fr.rolling(X, y, window=None, half_life=5, alpha=alpha)
    assert np.isnan(fit.intercepts).sum() == 6
    weights = 2 ** (np.arange(-399, 1) / 5)
    for end in (5000, 5200, 9000):
        own = X[end - 400 : end, :5], y[end - 400 : end]
        alone = fr.solve(*own, sample_weight=weights, penalty=fr.penalties.L2(), alpha=alpha)
        np.testing.assert_allclose(fit.coefs[end - 1, :5], alone.coef, atol=1e-10)
