"""`backtest` is a loop of fits to the past."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr

ESTIMATORS = [
    fr.LinearRegression(),
    fr.LinearRegression(fit_intercept=False, half_life=9),
    fr.LinearRegression(positive=True),
    fr.Ridge(4.0, half_life=20),
    fr.Ridge(4.0, standardize=True),
    fr.Lasso(0.1, half_life=20),
    fr.LassoCV(alphas=5, cv=3),
    fr.HuberRegressor(tol=1e-11),
    fr.LADRegressor(half_life=30),
    fr.QuantileRegressor(quantile=[0.23, 0.81], alpha=0.01),
    fr.Regressor(fr.losses.Huber(1.0), fr.penalties.L1(), 0.05, tol=1e-11),
    make_pipeline(StandardScaler(), fr.Lasso(0.1)),
    linear_model.Ridge(),
]


def series(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) * [1, 5, 0.2] + [0, 10, 0]
    return X, X @ [1, 0.2, -3] + rng.normal(size=n), rng.exponential(size=n) * (rng.random(n) > 0.1)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize(("window", "step", "gap"), [(None, 7, 0), (41, 11, 3)])
def test_it_is_a_loop_that_never_sees_the_future(estimator, window, step, gap):
    X, y, w = series()
    options = {"start": 33, "step": step, "window": window, "gap": gap, "sample_weight": w}
    found = fr.backtest(estimator, X, y, **options)
    assert found.origins.tolist() == list(range(33, 120, step))
    assert np.isnan(found.predictions[:33]).all()
    name = "lasso__sample_weight" if hasattr(estimator, "steps") else "sample_weight"
    for k, t in enumerate(found.origins):
        rows = slice(max(t - gap - (window or t), 0), t - gap)
        alone = clone(estimator).fit(X[rows], y[rows], **{name: w[rows]})
        assert_allclose(found.predictions[t : t + step], alone.predict(X[t : t + step]), atol=1e-8)
        final = alone[-1] if hasattr(alone, "steps") else alone
        assert_allclose(found.coefs[k], final.coef_, atol=1e-8)
        assert_allclose(found.intercepts[k], final.intercept_, atol=1e-8)

    t = found.origins[5]
    X[t + step :], y[t - gap :] = 50 * X[t + step :] + 3, -40 * y[t - gap :]
    changed = fr.backtest(estimator, X, y, **options)
    assert_array_equal(changed.predictions[: t + step], found.predictions[: t + step])
    ends = [own.predict_interval(0.8) for own in (changed, found)]
    assert_array_equal(ends[0][: t + step], ends[1][: t + step])
    assert np.isfinite(ends[0][t]).all()
    assert not np.allclose(ends[0][-1], ends[1][-1])


@pytest.mark.parametrize("wrap", [pd.DataFrame, sparse.csr_array, np.asfortranarray])
@pytest.mark.parametrize("estimator", [fr.Ridge(), fr.Lasso(0.1)])
def test_containers_and_several_targets(wrap, estimator):
    X, y, w = series()
    found = fr.backtest(estimator, wrap(X), np.column_stack([w, y]), start=100)
    alone = fr.backtest(estimator, X, y, start=100)
    found = pickle.loads(pickle.dumps(found))
    assert_allclose(found.coefs[:, 1], alone.coefs, atol=1e-9)
    assert_allclose(found.predict_interval(0.7)[:, 1], alone.predict_interval(0.7), atol=1e-8)


def test_intervals_follow_the_adaptive_rule():
    X, y, _ = series(400)
    found = fr.backtest(fr.LinearRegression(), X, y, start=20, step=6, gap=2)
    errors, widths, level, used = np.abs(y - found.predictions), np.full(400, np.nan), 0.9, 20
    for t in found.origins:
        for i in range(used, t - 2):
            level += 0 if np.isnan(widths[i]) else 0.005 * ((errors[i] > widths[i]) - 0.1)
        used = max(t - 2, 20)
        if len(past := np.sort(errors[20:used])) >= 9:
            widths[t : t + 6] = past[
                min(int(np.ceil(level * (len(past) + 1) - 1e-9)), len(past)) - 1
            ]
    assert_allclose(
        found.predict_interval(0.9), found.predictions[:, None] + np.c_[-widths, widths]
    )


def test_coverage_holds_while_the_noise_drifts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y = X[:, 0] + rng.normal(size=8000) * (2 + np.sin(np.arange(8000) / 700))
    low, high = fr.backtest(fr.Ridge(), X, y, start=100, step=24).predict_interval(0.9)[124:].T
    assert np.isfinite([low, high]).all()
    assert 0.88 < np.mean((low <= y[124:]) & (y[124:] <= high)) < 0.92


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 120}, "start is 120"),
        ({"start": 5, "gap": 5}, "above gap"),
        ({"start": 5, "step": 0}, "step"),
        ({"start": 5, "window": 0}, "window"),
        ({"start": 5, "sample_weight": np.arange(120) > 7}, "sample_weight is 0 .* row 5"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fr.backtest(fr.Ridge(), *series()[:2], **options)


@pytest.mark.parametrize("seed", range(12))
def test_quantile_fits_reach_the_objective_on_ties_dummies_and_wild_units(seed):
    rng, n, q, alpha = np.random.default_rng(seed), 1500, (0.5, 0.9, 0.03)[seed % 3], seed % 2 / 500
    late, trend = np.arange(n) > 900, np.arange(n) * 1e3 + 1e9
    X = np.column_stack([rng.poisson(2, n), rng.random(n) < 0.05, late, trend, rng.normal(size=n)])
    y = rng.poisson(3 + X[:, 0]) + 5.0 * late + (seed > 5) * rng.standard_t(2, n)
    model, window = fr.QuantileRegressor(quantile=q, alpha=alpha), (None, 500)[seed // 2 % 2]
    found = fr.backtest(model, X, y, start=600, step=37, window=window)
    assert found.certificate.converged
    for t, *ours in zip(found.origins, found.coefs, found.intercepts, strict=True):
        rows = slice(t - (window or t), t)
        model.fit(X[rows], y[rows])
        objectives = [
            np.mean((r := y[rows] - X[rows] @ b - c) * (q - (r < 0))) + alpha * np.abs(b).sum()
            for b, c in (ours, (model.coef_, model.intercept_))
        ]
        assert objectives[0] == pytest.approx(objectives[1], rel=1e-9)
