"""Laws that every estimator obeys."""

import numpy as np
import pytest
from catalogue import CROSS_VALIDATED, EVERY, PLAIN, UNPENALISED, fitted, over, parameters
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg.losses import Huber, Quantile
from fastreg.penalties import L1, L2

seeds = pytest.mark.parametrize("seed", range(3))


def assert_same_fit(first, second, atol=1e-7):
    assert_allclose(parameters(first), parameters(second), rtol=0, atol=atol)
    for name in ("scale_", "alpha_", "half_width_", "cv_alphas_"):
        if hasattr(first, name):
            assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-6)


@seeds
@over(PLAIN)
def test_integer_weights_equal_repeated_rows(model, seed):
    X, y = regression(seed=seed, df=3)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    repeated = fitted(model, X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(fitted(model, X, y, sample_weight=counts), repeated)


@over(CROSS_VALIDATED, without=["RidgeCV-loo"])
def test_integer_weights_equal_repeated_rows_under_matching_splits(model):
    X, y = regression()
    counts, fold = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 3

    def with_folds(fold):
        splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
        return clone(model).set_params(cv=splits)

    weighted = with_folds(fold).fit(X, y, sample_weight=counts)
    repeated = with_folds(fold.repeat(counts)).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(weighted, repeated)
    assert_allclose(weighted.cv_mean_, repeated.cv_mean_, rtol=1e-9)


@over(PLAIN | {"RidgeCV-loo": fr.RidgeCV()})
def test_zero_weight_equals_dropping_the_row(model):
    X, y = regression(df=3)
    kept = np.arange(len(y)) % 4 > 0
    X[~kept], y[~kept] = 1e9, -1e12
    assert_same_fit(fitted(model, X, y, sample_weight=kept), fitted(model, X[kept], y[kept]))


@pytest.mark.parametrize("shape", [(60, 5), (20, 45)], ids=["tall", "wide"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@over(EVERY)
def test_sparse_equals_dense(model, fit_intercept, shape):
    X, y = regression(*shape, df=3)
    X[:, 1:] *= np.random.default_rng(0).random(X[:, 1:].shape) < 0.5
    model = clone(model).set_params(fit_intercept=fit_intercept)
    dense = fitted(model, X, y)
    for storage in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
        other = fitted(model, storage(X), y)
        assert_allclose(other.predict(storage(X)), dense.predict(X), rtol=0, atol=1e-6)


@over(EVERY)
def test_layout_and_precision_do_not_matter(model):
    X, y = regression(df=3)
    X = X.astype(np.float32)
    expected = fitted(model, X.astype(np.float64), y)
    for same in (X, np.asfortranarray(X), np.asfortranarray(X, dtype=np.float64)):
        assert_same_fit(fitted(model, same, y), expected, atol=1e-10)


@seeds
@over(UNPENALISED)
def test_units_and_offsets_of_columns_do_not_change_fitted_values(model, seed):
    X, y = regression(seed=seed, df=3)
    X = np.round(X * 1024) / 1024  # so that the shift below is exact
    wild = X * [2.0**40, 2.0**-40, 1, 1, 1] + [0, 0, 2.0**30, 0, 0]
    expected = fitted(model, X, y).predict(X)
    # The intercept cancels 2**30 times a slope, which leaves it about 1e-6 of rounding.
    assert_allclose(fitted(model, wild, y).predict(wild), expected, rtol=0, atol=2e-6)


@over(EVERY)
def test_shifting_y_moves_only_the_intercept(model):
    X, y = regression(df=3)
    y = np.round(y * 2**20) / 2**20
    plain, shifted = fitted(model, X, y), fitted(model, X, y + 2**25)
    assert_allclose(shifted.coef_, plain.coef_, rtol=0, atol=1e-9)
    assert_allclose(shifted.intercept_ - 2**25, plain.intercept_, rtol=0, atol=1e-7)


@seeds
@over(PLAIN | {"RidgeCV-loo": fr.RidgeCV()})
def test_permuting_rows_changes_nothing(model, seed):
    X, y = regression(seed=seed, df=3)
    order = np.random.default_rng(seed).permutation(len(y))
    assert_same_fit(fitted(model, X[order], y[order]), fitted(model, X, y))


@pytest.mark.parametrize(
    ("searched", "plain"),
    [
        (fr.RidgeCV([2.0]), fr.Ridge(2.0)),
        (fr.RidgeCV([2.0], cv=4), fr.Ridge(2.0)),
        (fr.LassoCV(alphas=[0.1]), fr.Lasso(0.1)),
        (fr.ElasticNetCV(alphas=[0.1], l1_ratio=0.3), fr.ElasticNet(0.1, l1_ratio=0.3)),
        (fr.RegressorCV(Quantile(0.3), L2(), alphas=[0.1]), fr.Regressor(Quantile(0.3), L2(), 0.1)),
    ],
)
def test_cross_validation_over_one_alpha_equals_the_plain_fit(searched, plain):
    X, y = regression()
    assert_allclose(parameters(fitted(searched, X, y)), parameters(fitted(plain, X, y)), atol=1e-10)


@pytest.mark.parametrize("shape", [(60, 5), (30, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "model",
    [
        fr.Lasso(0.1),
        fr.ElasticNet(0.1, positive=True),
        fr.HuberRegressor(alpha=30.0),
        fr.Regressor(Huber(), L1(), 0.1),
        fr.Regressor(Quantile(0.3), L1(), 0.05),
    ],
)
def test_warm_start_equals_cold(model, shape):
    X, y = regression(*shape)
    warm = clone(model).set_params(warm_start=True).fit(*regression(*shape, seed=1))
    assert_same_fit(warm.fit(X, y), fitted(model, X, y))


@over(EVERY)
def test_inputs_are_unchanged_and_a_refit_gives_the_same_bits(model):
    X, y = regression(df=3)
    weights = np.arange(len(y)) % 3 * 1.0
    copies = X.copy(), y.copy(), weights.copy()
    first, second = (fitted(model, X, y, sample_weight=weights) for _ in range(2))
    assert_array_equal(parameters(first), parameters(second))
    for array, copy in zip((X, y, weights), copies, strict=True):
        assert_array_equal(array, copy)


@over(EVERY, without=["StudentT-4", "Huber-fixed", "Epsilon-0"])
def test_the_number_of_threads_changes_no_bit(model):
    X, y = regression(40_000, 24, df=3)
    with threadpool_limits(1):
        serial = fitted(model, X, y)
    with threadpool_limits(2):
        threaded = fitted(model, X, y)
    assert_array_equal(parameters(threaded), parameters(serial))
