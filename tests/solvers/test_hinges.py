"""L1, quantile, ε-insensitive and minimax fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    conic_optimum,
    minimax_optimum,
    objective,
    quantile_optimum,
    regression,
    weights_for,
)
from sklearn import linear_model, svm
from statsmodels import datasets

import fastreg as fr
from fastreg._solvers.hinge import vertex
from fastreg.losses import Quantile
from fastreg.penalties import L1

sizes = pytest.mark.parametrize("shape", [(7, 2), (200, 8), (12_000, 4)], ids=str)


@pytest.fixture
def walks(monkeypatch):
    """Lists each run of the simplex method."""
    made, make = [], vertex.Simplex
    monkeypatch.setattr(vertex, "Simplex", lambda *given: made.append(make(*given)) or made[-1])
    return made


def steps_of(walks):
    return sum(walk.steps for walk in walks)


def test_stackloss_and_engel_are_as_published():
    data = datasets.stackloss.load()
    model = fr.LADRegressor().fit(data.exog, data.endog)
    published = [-39.68985507, 0.83188406, 0.57391304, -0.06086957]
    assert_allclose([model.intercept_, *model.coef_], published, atol=5e-9)
    engel = datasets.engel.load().data
    model = fr.QuantileRegressor(alpha=0).fit(engel[["income"]], engel["foodexp"])
    assert_allclose([model.intercept_, *model.coef_], [81.4822474, 0.5601806], atol=5e-8)


@sizes
@pytest.mark.parametrize("q", [0.02, 0.5, 0.9])
@pytest.mark.parametrize(("alpha", "weighted", "fit_intercept"), [(0, 0, True), (0.01, 1, False)])
def test_quantile_objective_is_the_linear_programs(shape, q, alpha, weighted, fit_intercept):
    (X, y), w = regression(*shape, df=2), weights_for(shape[0]) if weighted else None
    model = fr.QuantileRegressor(quantile=q, alpha=alpha, fit_intercept=fit_intercept).fit(X, y, w)
    found = objective(X, y, model.coef_, model.intercept_, Quantile(q), L1(), alpha, w)
    assert found == pytest.approx(quantile_optimum(X, y, q, w, fit_intercept, alpha), rel=1e-9)


def test_the_penalty_is_on_scikit_learns_scale():
    (X, y), w = regression(), weights_for(60)
    ours, theirs = (
        library.QuantileRegressor(quantile=0.3, alpha=0.1).fit(X, y, w)
        for library in (fr, linear_model)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)


@sizes
def test_the_median_fit_is_a_vertex_whose_residual_signs_balance(shape):
    X, y = regression(*shape, df=2)
    r = y - fr.LADRegressor().fit(X, y).predict(X)
    on_fit, design = np.abs(r) < 1e-11, np.column_stack([X, np.ones(len(y))])
    assert on_fit.sum() == shape[1] + 1
    duals = np.linalg.solve(design[on_fit].T, -np.sign(r[~on_fit]) @ design[~on_fit])
    assert np.abs(duals).max() <= 1 + 1e-9


@sizes
def test_pushing_responses_further_from_the_median_fit_changes_nothing(shape):
    X, y = regression(*shape, df=2)
    model = fr.LADRegressor().fit(X, y)
    r = y - model.predict(X)
    pushed = y + np.where(np.abs(r) > 1e-9, 1e3 * r, 0)
    assert_allclose(fr.LADRegressor().fit(X, pushed).coef_, model.coef_, atol=1e-10)


@pytest.mark.parametrize("n", [40, 6000])
def test_many_quantiles_are_each_optimal_in_the_order_given(n):
    (X, y), quantiles = regression(n, 3, df=2), [0.9, 0.1, 0.5, 0.55, 0.3]
    model = fr.QuantileRegressor(quantile=quantiles, alpha=0).fit(X, y)
    assert (model.coef_.shape, model.intercept_.shape) == ((5, 3), (5,))
    for q, coef, intercept in zip(quantiles, model.coef_, model.intercept_, strict=True):
        found = objective(X, y, coef, intercept, Quantile(q))
        assert found == pytest.approx(quantile_optimum(X, y, q), rel=1e-9)

    far = 1000 * X
    planes = far @ model.coef_.T + model.intercept_
    assert (np.diff(planes[:, np.argsort(quantiles)]) < 0).any()
    assert_allclose(model.predict(far, sort=False), planes)
    assert_allclose(model.predict(far)[:, np.argsort(quantiles)], np.sort(planes))


def test_epsilon_insensitive_is_linear_svr_with_a_free_intercept():
    (X, y), w = regression(), weights_for(60)
    ours = fr.EpsilonInsensitiveRegressor(0.5, 1 / (2 * w.sum())).fit(X, y + 100, w)
    theirs = svm.SVR(kernel="linear", C=2, epsilon=0.5, tol=1e-9).fit(X, y + 100, w)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)  # libsvm's kernel is float32


@sizes
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_minimax_is_the_linear_programs_optimum(shape, fit_intercept):
    X, y = regression(*shape)
    model = fr.MinimaxRegressor(fit_intercept=fit_intercept).fit(X, y)
    size = np.abs(y - model.predict(X))
    assert model.half_width_ == pytest.approx(minimax_optimum(X, y, fit_intercept), rel=1e-9)
    assert size.max() == pytest.approx(model.half_width_, rel=1e-12)
    assert_array_equal(model.support_, np.flatnonzero(size > size.max() - 1e-9))
    assert len(model.support_) == shape[1] + fit_intercept + 1


def test_minimax_numbers_its_support_among_all_rows():
    X, y = np.arange(6.0)[:, None], [50, 0, 1, 2, 1, 0]
    model = fr.MinimaxRegressor().fit(X, y, sample_weight=[0, 1, 9, 1, 0.1, 1])
    assert (model.half_width_, model.support_.tolist()) == (pytest.approx(1), [1, 3, 5])


@pytest.mark.parametrize("n", [140, 160, 200])
def test_a_warm_start_that_fits_most_rows_is_no_hindrance(walks, n):
    (X, y), alphas = regression(n, 150), np.geomspace(0.1, 1e-4, 6)
    loss, penalty = fr.losses.Absolute(), fr.penalties.L2()
    path = fr.path(X, y, loss=loss, penalty=penalty, alphas=alphas)
    assert steps_of(walks) <= 150 * len(alphas)
    found = objective(X, y, path.coefs[-1], path.intercepts[-1], loss, penalty, 1e-4)
    assert found <= conic_optimum(X, y, loss, penalty, 1e-4) * (1 + 1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_first_alpha_of_an_extreme_quantile_path_on_a_square_x_keeps_no_column(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((50, 50))
    y = X[:, :4].sum(axis=1) + rng.standard_normal(50)
    path = fr.path(X, y, loss=Quantile(0.95), alphas=2)
    assert not path.coefs[0].any()
    assert_allclose(path.intercepts[0], np.sort(y)[47])
