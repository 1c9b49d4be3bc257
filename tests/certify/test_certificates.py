"""A certificate passes the optimum, and nothing else; a warning says what applies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import conic_optimum, objective, quantile_optimum, regression, weights_for
from scipy import optimize
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg import losses
from fastreg._certify.certify import certify
from fastreg._certify.first_order import Point, state_of_sweep
from fastreg._data.build import build_design
from fastreg._problem.model import Model
from fastreg.penalties import L1, L2, Penalty, Quadratic

CONVEX = [losses.Squared(), losses.Huber(0.3), losses.Absolute()]


def partition_of_unity(kind, p, n=1000):
    rng = np.random.default_rng(p)
    x = rng.random(n)
    y = np.sin(6 * x) + 0.3 * rng.standard_normal(n)
    if kind == "indicators":
        return np.eye(p)[(x * p).astype(int)], y
    knots = np.linspace(-3 / (p - 3), 1 + 3 / (p - 3), p + 4)
    X = BSpline.design_matrix(x**2, knots, 3).toarray()
    return {"splines": (X, y), "float32": (np.float32(X), y), "wide": (X[:25], y[:25])}[kind]


@pytest.mark.parametrize("loss", CONVEX, ids=repr)
@pytest.mark.parametrize("p", [40, 100])
@pytest.mark.parametrize("kind", ["indicators", "splines", "float32", "wide"])
def test_a_constant_that_neither_x_nor_the_penalty_sees_gets_the_least_norm(kind, p, loss):
    (X, y), penalty = partition_of_unity(kind, p), Quadratic.differences(p, order=2)
    fit = fr.solve(X, y, loss=loss, penalty=penalty, alpha=1.0)
    best = conic_optimum(X.astype(float), y, loss, penalty, 1.0, fit_intercept=False)
    found = objective(X, y, fit.coef, fit.intercept, loss, penalty, 1.0)
    assert_allclose([found, fit.objective], best, rtol=1e-7 if kind == "float32" else 1e-9)
    assert abs(fit.coef.mean()) < 1e-8


def test_paths_folds_centres_and_bounds_meet_the_same_constant():
    X, y = partition_of_unity("indicators", 100)
    matrix, center = Quadratic.differences(100, order=2).matrix, np.sin(np.arange(100)) + 5
    penalty, loss = Quadratic(matrix, center), losses.Squared()
    path = fr.RegressorCV(loss, penalty, alphas=[30, 10, 1, 0.1, 0.01]).fit(X, y).path_
    for alpha, coef, fitted in zip(path.alphas, path.coefs, path.predict(X).T, strict=True):
        exact = np.linalg.solve(
            X.T @ X / 1000 + alpha * matrix, y @ X / 1000 + alpha * matrix @ center
        )
        assert_allclose(fitted, X @ exact, atol=1e-8)
        assert_allclose(coef, exact - exact.mean(), atol=1e-8)
    bounded = fr.solve(X, y, penalty=penalty, alpha=0.01, bounds=(0, None))
    assert_allclose(bounded.predict(X), X @ exact, atol=1e-8)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Huber(0.3), losses.StudentT()], ids=repr)
@pytest.mark.parametrize(("penalty", "size"), [(None, 1e15), ("smooth", 1e9), ("smooth", 1e24)])
def test_the_certifier_rejects_coefficients_whose_rounding_swamps_the_fit(loss, penalty, size):
    X, y = partition_of_unity("indicators", 40)
    penalty, alpha = (Quadratic.differences(40, order=2), 1.0) if penalty else (None, None)
    fit = fr.solve(X, y, loss=loss, penalty=penalty, alpha=alpha)
    design, model = build_design(X, y, None, True), Model(loss, penalty)
    problem = model.problem(design, alpha or 0.0)
    for shift in (0.0, size):  # the same fitted values, in exact arithmetic
        theta = design.coordinates.theta_from(fit.coef + shift, fit.intercept - shift)
        state = state_of_sweep(design, design.sweep(problem.loss, theta))
        point = Point(theta, state, "any", 1, problem.loss, problem.alpha)
        assert certify(problem, point).certificate.converged == (shift == 0)


def decays(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(-np.linspace(0.01, 3, 64)[:, None] / np.geomspace(0.01, 3, 60))
    return X, X @ (rng.random(60) * (rng.random(60) < 0.06)) + 1e-3 * rng.standard_normal(64)


def test_non_negative_fits_of_nearly_equal_decays_are_certified():
    for X, y in map(decays, range(200)):
        model = fr.LinearRegression(positive=True, fit_intercept=False).fit(X, y)
        assert model.certificate_.converged
        assert np.linalg.norm(y - model.predict(X)) <= optimize.nnls(X, y)[1] * (1 + 1e-9)


@pytest.mark.parametrize("seed", [7, 34, 84, 145, 147, 167])
@pytest.mark.parametrize(
    "loss", [losses.EpsilonInsensitive(1e-3), losses.Huber(1e-3), losses.Quantile(0.3)], ids=repr
)
def test_robust_fits_of_nearly_equal_decays_are_certified(loss, seed):
    (X, y), limits = decays(seed), {"bounds": (0, np.inf), "fit_intercept": False}
    fit = fr.solve(X, y, loss=loss, **limits)
    assert fit.certificate.converged
    assert fit.objective <= conic_optimum(X, y, loss, **limits) * (1 + 1e-9)


def test_a_warning_names_the_targets_and_the_limit_that_stopped_them():
    X, y = regression(100, 2000)
    Y = np.column_stack([0 * y, y, 0 * y, -y])
    with pytest.warns(ConvergenceWarning, match=r"2 of 4 fits \(targets 1, 3\).*raise max_iter"):
        fr.Lasso(0.01, max_iter=1).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match=r"1 of 2 fits \(alpha 0.01\)"):
        fr.path(X, y, alphas=[100, 0.01], max_iter=1)


def test_a_warning_does_not_blame_a_limit_that_was_not_reached():
    x = np.linspace(1, 30, 200)
    with pytest.warns(ConvergenceWarning, match="would not help") as caught:
        fr.Lasso(1e-14).fit(x[:, None] ** np.arange(1, 16), np.sin(x))
    assert "max_iter" not in str(caught[0].message)


@pytest.mark.parametrize("loss", [losses.Quantile(0.3), losses.Huber(1.0)], ids=repr)
def test_dual_gap_is_in_the_units_of_its_own_loss(loss):
    X, y = regression(200, 30)
    with pytest.warns(ConvergenceWarning) if loss == losses.Huber(1.0) else np.errstate():
        model = fr.RegressorCV(loss, alphas=[0.01], max_iter=1).fit(X, 1e8 * y)
    assert model.certificate_.gap > 0
    assert_allclose(model.dual_gap_, model.certificate_.gap * model.objective_)


def test_a_penalty_that_no_solver_knows_is_refused():
    class Unknown(Penalty):
        pass

    with pytest.raises(TypeError, match="penalty is a Unknown, which no solver knows"):
        fr.solve(*regression(), penalty=Unknown(), alpha=1.0)


LEAVING_OUT = [
    lambda weights: fr.Ridge(2.0, penalty_weights=weights),
    lambda weights: fr.Ridge(0.0, penalty_weights=weights, standardize=True),
    lambda weights: fr.Lasso(0.05, penalty_weights=weights, positive=True),
    lambda weights: fr.ElasticNetCV(l1_ratio=[0.1, 1], alphas=5, penalty_weights=weights),
    lambda weights: fr.RidgeCV([0.1, 3, 100], penalty_weights=weights),
    lambda weights: fr.RidgeCV([0.1, 3, 100], penalty_weights=weights, standardize=True),
    lambda weights: fr.RidgeCV([0.1, 3, 100], penalty_weights=weights, cv=3),
    lambda weights: fr.Regressor(losses.Huber(), L1(weights), 0.05),
    lambda weights: fr.RegressorCV(losses.Quantile(0.4), L2(weights), alphas=4),
]


@pytest.mark.parametrize("shape", [(60, 5), (30, 50), (20_000, 5)], ids=str)
@pytest.mark.parametrize("make", LEAVING_OUT)
def test_an_infinite_penalty_weight_leaves_the_column_out(make, shape):
    (X, y), w = regression(*shape), weights_for(shape[0])
    weights = np.append([np.inf, 0, np.inf], np.ones(shape[1] - 3))
    kept = weights < np.inf
    found, expected = make(weights).fit(X, y, w), make(weights[kept]).fit(X[:, kept], y, w)
    assert not found.coef_[~kept].any()
    assert_allclose(found.predict(X), expected.predict(X[:, kept]), atol=1e-8)
    assert_allclose(getattr(found, "cv_mean_", 0), getattr(expected, "cv_mean_", 0))


def test_an_infinite_penalty_weight_in_streams_values_and_bounds():
    (X, y), weights = regression(), np.array([np.inf, 1, 1, 1, 1])
    model = fr.Ridge(penalty_weights=weights)
    expected = fr.Ridge().fit(X[:, 1:], y).predict(X[:, 1:])
    assert_allclose(clone(model).partial_fit(X, y).predict(X), expected)
    assert_allclose(model.fit(X, np.column_stack([y] * 5)).predict(X)[:, 4], expected)
    assert [L1(weights).value(coef) for coef in np.eye(5)[:2]] == [np.inf, 1]
    assert fr.risk(X, y, np.ones(5), penalty=L1(weights), alpha=1).value == np.inf
    assert not fr.Lasso(penalty_weights=[np.inf] * 5).fit(X, y).coef_.any()
    with pytest.raises(ValueError, match="column 0 has an infinite penalty weight"):
        model.set_params(bounds=(1, 2)).fit(X, y)


@pytest.mark.parametrize("kind", ["indicators", "splines"])
@pytest.mark.parametrize("p", [40, 300])
def test_a_prior_that_leaves_the_same_constant_open_is_improper(kind, p):
    X, y = partition_of_unity(kind, p)
    model = fr.BayesianLinearRegression(prior_precision=Quadratic.differences(p, order=2).matrix)
    with pytest.raises(ValueError, match=r"improper: prior_precision is zero along 1 direction"):
        model.fit(X, y)
    exact = np.linalg.solve(X.T @ X + model.prior_precision, y @ X)
    assert_allclose(model.set_params(fit_intercept=False).fit(X, y).coef_, exact, atol=1e-7)


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize("bounds", [(None, 1e6), (-1e9, None), (-1e3, 1e12)])
def test_a_quantile_fit_does_not_drift_towards_a_far_bound(n, bounds):
    rng = np.random.default_rng(n)
    group = rng.integers(0, 4, n)
    X = np.column_stack([np.eye(4)[group], rng.standard_normal(n)])
    y = group + X[:, 4] + rng.standard_normal(n)
    fit = fr.solve(X, y, loss=fr.losses.Quantile(0.7), bounds=bounds)
    assert np.abs(fit.coef).max() < 100
    assert fit.objective == pytest.approx(quantile_optimum(X, y, 0.7), rel=1e-9)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model", [fr.Ridge(1e-6), fr.Lasso(1e-9)], ids=repr)
def test_free_float32_columns_in_two_units_share_their_effect(model, method):
    rng = np.random.default_rng(0)
    celsius, other, noise = rng.normal(15, 8, (3, 500))
    X = np.column_stack([celsius, 1.8 * celsius + 32, other])
    y = celsius + other + noise
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-10)[0]
    model = clone(model).set_params(penalty_weights=[0, 0, 1])
    assert getattr(model, method)(X.astype("f4"), y).coef_ == pytest.approx(shortest, rel=1e-5)


def test_risk_standardises_a_constant_column_as_a_fit_without_an_intercept_does():
    X = np.column_stack([np.random.default_rng(0).normal(size=50), np.full(50, 100.0)])
    y, coef = X[:, 0] + 5, np.array([1.0, 0.05])
    options = {"penalty": fr.penalties.L1(), "alpha": 0.1, "standardize": True}
    found = fr.risk(X, y, coef, fit_intercept=False, **options).value
    assert found == pytest.approx(0.1 * (X[:, 0].std() + 100 * 0.05))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_far_centre_of_the_penalty_does_not_shrink_the_gap_of_a_fit_cut_short():
    X, y = regression(300, 6)
    X[:, 0] += 1e5
    options = {"loss": losses.Expectile(0.9), "penalty": Quadratic(np.eye(6), np.ones(6))}
    best = fr.solve(X, y, alpha=1e-3, fit_intercept=False, **options).coef
    fit = fr.solve(X, y, alpha=1e-3, fit_intercept=False, max_iter=1, **options)
    found, least = (objective(X, y, own, 0, alpha=1e-3, **options) for own in (fit.coef, best))
    assert 1e-6 < 1 - least / found <= fit.certificate.gap


def test_an_objective_that_is_only_the_penaltys_rounding_is_converged():
    root = np.array([[2, 0, -2, 1, 1], [1, -2, -1, 2, 1]])
    penalty = fr.penalties.Quadratic(root.T @ root, [2, 1, 1, 1, 2])
    X, loss = [[0.125, -0.125, 0.640625, 0.109375, -0.53125]], fr.losses.EpsilonInsensitive(0.5)
    fit = fr.solve(X, [0.4609375], loss=loss, penalty=penalty, alpha=1, bounds=(0, None))
    assert fit.certificate.converged
    assert np.abs(root @ (fit.coef - penalty.center)).max() < 1e-12


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("seed", "unit", "bounds"), [(45, 1, (0, None)), (1, 1e-3, None)])
def test_a_penalty_that_cancels_neither_hides_a_gap_nor_excuses_one(seed, unit, bounds):
    """The minimum is 0: the penalty leaves two directions free, and there are two rows."""
    rng, root = np.random.default_rng(seed), np.diff(np.eye(5), 2, axis=0)
    X, y, center = unit * rng.normal(size=(2, 5)), rng.normal(size=2), 1e6 * rng.normal(size=5)
    penalty = fr.penalties.Quadratic(root.T @ root, center)
    fit = fr.solve(X, y, penalty=penalty, alpha=1e6, bounds=bounds)
    found = np.mean((y - fit.intercept - X @ fit.coef) ** 2) / 2
    found += 1e6 * np.sum((root @ (fit.coef - center)) ** 2) / 2
    assert fit.objective == pytest.approx(found, rel=1e-4, abs=1e-7)
    assert found < 1e-7 or not fit.certificate.converged
