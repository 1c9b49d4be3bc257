"""int8, uint8 and boolean X are read where they lie; a few rows are predicted without a design."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import EVERY, fitted
from numpy.testing import assert_allclose
from oracles import regression, weights_for
from scipy import sparse

import fastreg as fr
from fastreg._solvers import costs

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X[::-1], 2, 0), 3, 1)[::-2, ::3],
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "sparse": sparse.csr_array,
}


def bytes_of(dtype, n, p):
    rng = np.random.default_rng(n)
    X = rng.integers(0, 256, (n, p), np.uint8)
    X = X > 100 if dtype is bool else X.view(dtype)
    return X, X[:, :3] @ [1.0, -2.0, 3.0] / X[:, 0].std() + rng.standard_normal(n)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(50, 3), (300, 37), (41, 700)])
def test_bytes_give_the_fit_of_their_values(dtype, layout, shape):
    X, y = bytes_of(dtype, *shape)
    held, floats = LAYOUTS[layout](X), X.astype(float)
    for model in (fr.Ridge(30.0), fr.Lasso(0.1 * floats.std())):
        expected = model.fit(floats, y).predict(floats)
        assert_allclose(model.fit(held, y).predict(held), expected, atol=1e-9)
        assert_allclose(floats @ model.coef_ + model.intercept_, expected, atol=1e-9)


@pytest.mark.parametrize("model", EVERY.values(), ids=EVERY)
def test_every_estimator_takes_bytes(model):
    X, y = bytes_of(np.uint8, 80, 4)
    expected = fitted(model, X.astype(float), y).predict(X.astype(float))
    assert_allclose(fitted(model, X, y).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(200_000, 50), (1000, 40_000)])
def test_bytes_are_not_copied_to_floats(shape):
    X, y = bytes_of(np.int8, *shape)
    tracemalloc.start()
    fr.Lasso(30.0).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.int64])
def test_one_row_is_predicted_as_it_is_among_many(targets, dtype):
    X = (10 * regression(3000, 11)[0]).astype(dtype)
    model = fr.LinearRegression().fit(X, np.random.default_rng(0).standard_normal((3000, *targets)))
    assert np.array_equal(model.predict(X[7:8]), model.predict(X)[7:8])
    assert_allclose(model.predict(X[7:8]), X[7:8] @ model.coef_.T + model.intercept_)


def test_one_row_is_checked_as_many_are():
    X, y = regression()
    model = fr.Lasso(1e9).fit(X, y)
    with pytest.raises(ValueError, match="infinity in column 2"):
        model.predict(np.array([[0, 1, np.inf, 3, 4]]))
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(X[:1, :4])
    with pytest.warns(UserWarning, match="feature names"):
        model.fit(pd.DataFrame(X, columns=list("abcde")), y).predict(X[:1])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
@pytest.mark.parametrize(("order", "weighted"), [("C", False), ("F", True)])
def test_a_path_checked_in_integers_meets_its_optimality_conditions(
    dtype, order, weighted, monkeypatch
):
    monkeypatch.setattr(costs, "_MOST_COPIED", 50_000)
    X, y = bytes_of(dtype, 301, 4003)
    X[:, 5], w = X[0, 5], weights_for(301) if weighted else None
    alphas = np.geomspace(1, 0.02, 20) * X[:, 0].std()
    path = fr.path(np.asarray(X, order=order), y, alphas=alphas, sample_weight=w)
    assert np.count_nonzero(path.coefs[-1]) > 200
    scores = np.average(X[:, :, None] * (y[:, None] - path.predict(X))[:, None], 0, w).T
    assert np.abs(scores / alphas[:, None]).max() < 1 + 1e-9
    used = path.coefs != 0
    assert_allclose((scores / alphas[:, None])[used], np.sign(path.coefs[used]), rtol=1e-9)


def test_true_is_one_whatever_its_byte():
    mask = np.random.default_rng(0).random((2000, 70)) < 0.5
    X, coef = (255 * mask).astype(np.uint8).view(bool), np.arange(70.0)
    model = fr.LinearRegression().fit(X, mask @ coef)
    assert model.coef_ == pytest.approx(coef, abs=1e-9)
    assert model.predict(X) == pytest.approx(mask @ coef)
