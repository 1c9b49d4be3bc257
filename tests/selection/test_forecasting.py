"""`half_life`, `QuantileRegressorCV`, and `Conformal` around fitted models and quantiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr


def fan(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.1, 2, size=(n, 4))
    return X, X[:, 1] - 2 * X[:, 2] + X[:, 0] * rng.normal(size=n)


@pytest.mark.parametrize(
    "estimator",
    [
        fr.HuberRegressor(),
        fr.LADRegressor(),
        fr.QuantileRegressor(quantile=[0.2, 0.7], alpha=0.01),
        fr.Regressor(fr.losses.Expectile(0.3)),
        fr.RidgeCV(),
        fr.RidgeCV(cv=3, scoring="neg_mean_absolute_error"),
        fr.LassoCV(alphas=8, cv=TimeSeriesSplit(3)),
        fr.ElasticNetCV(alphas=8),
        fr.MultiTaskLassoCV(alphas=8),
        fr.RegressorCV(fr.losses.Huber(1.0), alphas=5),
        fr.QuantileRegressorCV(alphas=5),
    ],
    ids=str,
)
def test_half_life_is_a_weight(estimator):
    (X, y), w = fan(150), np.random.default_rng(1).exponential(size=150)
    y = np.column_stack([y, -y + w]) if "Task" in str(estimator) else y
    faded = clone(estimator).set_params(half_life=40).fit(X, y, sample_weight=w)
    weighted = clone(estimator).fit(X, y, sample_weight=w * 2 ** (np.arange(-149, 1) / 40))
    for name in ("coef_", "intercept_", "cv_mean_", "alpha_"):
        assert_allclose(getattr(faded, name, 0), getattr(weighted, name, 0), 1e-7, 1e-9)


def test_half_life_is_refused_on_dask_where_it_would_be_ignored():
    import dask.array as da

    for estimator in (fr.LADRegressor(half_life=9), fr.LassoCV(half_life=9)):
        with pytest.raises(ValueError, match="no half_life on Dask"):
            estimator.fit(*map(da.from_array, fan(100)))


def test_each_quantile_chooses_its_alpha_as_a_loop_of_linear_programs_does():
    (X, y), alphas = fan(93), [0.2, 0.05, 0.01, 0.001]
    model = fr.QuantileRegressorCV(quantile=[0.85, 0.3], alphas=alphas, cv=3).fit(X, y)
    for k, q in enumerate([0.85, 0.3]):

        def peer(alpha, rows=slice(None), q=q):
            return linear_model.QuantileRegressor(quantile=q, alpha=alpha).fit(X[rows], y[rows])

        losses = [
            [mean_pinball_loss(y[b], peer(alpha, a).predict(X[b]), alpha=q) for alpha in alphas]
            for a, b in KFold(3).split(X)
        ]
        assert_allclose(model.cv_mean_[k], np.mean(losses, axis=0), 1e-7)
        assert model.alpha_[k] == alphas[np.mean(losses, axis=0).argmin()]
        assert_allclose(model.coef_[k], peer(model.alpha_[k]).coef_, atol=1e-7)
    assert (np.diff(model.predict(X)) <= 0).all()
    assert_allclose(model.summary(X, y).coef[:, 1:], model.coef_)
    alone = fr.QuantileRegressorCV(quantile=0.3, alphas=alphas, cv=3).fit(X, y)
    assert alone.alpha_ == model.alpha_[1]
    assert alone.cv_mean_.shape == alone.coef_.shape == (4,)


def test_prefit_is_split_conformal_and_leaves_the_estimator_alone():
    fitted, (X, y) = fr.Ridge().fit(*fan(50)), fan(99, 1)
    coef, model = fitted.coef_.copy(), fr.Conformal(fitted, cv="prefit").fit(X, y)
    width, predictions = np.sort(np.abs(y - fitted.predict(X)))[89], fitted.predict(X[:5])
    assert_allclose(fitted.coef_, coef, 0)
    fitted.fit(X, -y)
    assert_allclose(model.predict_interval(X[:5], 0.9), predictions[:, None] + [-width, width])
    with pytest.raises(NotFittedError, match="prefit"):
        fr.Conformal(fr.Ridge(), cv="prefit").fit(X, y)


@pytest.mark.parametrize("quantiles", [[0.3, 0.7], [0.99, 0.5, 0.01]])
def test_the_outermost_quantiles_are_widened_or_narrowed(quantiles):
    fitted, (X, y) = fr.QuantileRegressor(quantile=quantiles, alpha=0).fit(*fan(500)), fan(99, 1)
    low, high = np.sort(fitted.predict(X))[:, [0, -1]].T
    shift = np.sort(np.maximum(low - y, y - high))[89]
    assert (shift > 0) == (len(quantiles) == 2)
    found = fr.Conformal(fitted, cv="prefit").fit(X, y).predict_interval(X, 0.9)
    assert_allclose(found, np.sort(np.c_[low - shift, high + shift]))


def test_quantile_intervals_cover_quiet_and_noisy_rows_alike():
    pipeline = make_pipeline(StandardScaler(), fr.QuantileRegressor(quantile=[0.05, 0.95], alpha=0))
    model, (X, y) = fr.Conformal(pipeline).fit(*fan(2000)), fan(8000, 1)
    low, high = model.predict_interval(X, 0.9).T
    for rows in (X[:, 0] < 0.7, X[:, 0] > 1.4):
        assert 0.86 < ((low <= y) & (y <= high))[rows].mean() < 0.94
    assert 0 < model.score(X, y) < 1


def test_folds_far_longer_than_the_half_life_bring_a_warning(recwarn):
    X, y = fan(1000)
    fr.LassoCV(half_life=10, cv=TimeSeriesSplit(5, test_size=5)).fit(X, y)
    fr.LassoCV(half_life=10, cv=KFold(shuffle=True, random_state=0)).fit(X, y)
    assert not recwarn
    with pytest.warns(UserWarning, match="200 earlier.*test_size=5"):
        fr.LassoCV(half_life=10).fit(X, y)


def test_a_frozen_pipeline_of_quantiles_is_calibrated():
    from sklearn.frozen import FrozenEstimator

    pipeline = make_pipeline(StandardScaler(), fr.QuantileRegressor(quantile=[0.1, 0.9], alpha=0))
    pipeline.fit(*fan(200))
    models = (
        fr.Conformal(pipeline, "prefit"),
        clone(fr.Conformal(FrozenEstimator(pipeline), "prefit")),
    )
    assert_allclose(*(own.fit(*fan(99, 1)).predict_interval(fan(5)[0]) for own in models))
