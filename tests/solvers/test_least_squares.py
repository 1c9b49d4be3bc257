import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import correct_digits, least_norm_fit, objective, read_nist, regression, weights_for
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder

import fastreg as fr
from fastreg.losses import Squared
from fastreg.penalties import L2, Quadratic

# What exact arithmetic on the float64 input reaches.
NIST_LIMITS = {
    "Norris": 14.1, "Pontius": 13.5, "NoInt1": 14.7, "NoInt2": 15, "Filip": 7.6, "Longley": 14.6,
    "Wampler1": 15, "Wampler2": 13.2, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15,
}  # fmt: skip
shapes = pytest.mark.parametrize("shape", [(80, 6), (12, 40), (9, 8), (8, 8), (3000, 30)], ids=str)
intercepts = pytest.mark.parametrize("fit_intercept", [True, False])


@pytest.mark.parametrize(("name", "limit"), NIST_LIMITS.items())
def test_nist_is_within_a_digit_of_the_limit(shared, name, limit):
    X, y, certified, _ = read_nist(shared, name)
    model = fr.LinearRegression(fit_intercept=len(certified) > X.shape[1]).fit(X, y)
    found = np.append(model.intercept_, model.coef_)[-len(certified) :]
    assert correct_digits(found, certified) >= limit - 1


def test_prostate_is_as_published(shared):
    frame = pd.read_csv(shared / "prostate.csv")
    train, y = frame.pop("train").isin([True, "T", "TRUE"]), frame.pop("lpsa")
    X = (frame - frame.mean()) / frame.std()
    model = fr.LinearRegression().fit(X[train], y[train])
    published = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    assert_allclose([model.intercept_, *model.coef_], published, atol=5e-4)
    assert np.mean((y[~train] - model.predict(X[~train])) ** 2) == pytest.approx(0.521, abs=5e-4)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e9, 1e11])
def test_every_rung_of_the_ladder_matches_exact_arithmetic(condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((n, 5)))[0] for n in (40, 5))
    X = left * np.geomspace(1, 1 / condition, 5) @ right
    y = X @ np.arange(1, 6) + 1e-3 * rng.standard_normal(40)
    with mpmath.workdps(60):
        exact = np.array(mpmath.qr_solve(mpmath.matrix(X), mpmath.matrix(y))[0], float)[:, 0]
    model = fr.LinearRegression(fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, exact, rtol=1e-13 * max(1, condition / 1e7))
    assert model.rank_ == 5


@shapes
@intercepts
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.current_peer
def test_least_squares_is_the_pseudo_inverse(shape, fit_intercept, weighted, dependent):
    X, y = regression(*shape)
    if dependent:
        X[:, -1], X[:, -2], X[-1] = X[:, 0] - 2 * X[:, 1], 0, X[0]
        X[-1] = X[0]
    w = weights_for(len(y)) if weighted else None
    model = fr.LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    reference = linear_model.LinearRegression(fit_intercept=fit_intercept, tol=1e-12).fit(X, y, w)
    coef, intercept = least_norm_fit(X, y, w, fit_intercept)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], atol=1e-9)
    assert model.rank_ == reference.rank_
    assert_allclose(model.singular_, reference.singular_, rtol=1e-9, atol=1e-10)


@shapes
@pytest.mark.parametrize("rank", [None, 3, 0])
def test_pinv_is_numpys(shape, rank):
    X = regression(*shape)[0]
    if rank is not None:
        X = X[:, :rank] @ np.random.default_rng(0).standard_normal((rank, shape[1]))
    assert_allclose(fr.pinv(X), np.linalg.pinv(X, rcond=1e-12), atol=1e-10)


def test_pinv_keeps_a_column_in_tiny_units():
    X, units = regression()[0], np.array([1e-20, 1, 1e20, 1, 1])
    assert_allclose(fr.pinv(X * units) * units[:, None], np.linalg.pinv(X), atol=1e-13)


def tikhonov(X, y, w, matrix, center, fit_intercept):
    """Least squares on the rows with the penalty's root stacked under them."""
    values, vectors = np.linalg.eigh(matrix)
    root, scale = (vectors * np.sqrt(values.clip(0))).T, np.sqrt(w / w.sum())
    mean, y_mean = (fit_intercept * np.average(a, axis=0, weights=w) for a in (X, y))
    rows = np.vstack([(X - mean) * scale[:, None], root])
    coef = np.linalg.lstsq(rows, np.append((y - y_mean) * scale, root @ center))[0]
    return np.append(coef, y_mean - mean @ coef)


@shapes
@intercepts
@pytest.mark.parametrize("kind", ["ridge", "some free", "differences"])
def test_quadratic_fits_and_paths_solve_the_stacked_problem(shape, fit_intercept, kind):
    (X, y), w, p = regression(*shape), weights_for(shape[0]), shape[1]
    diagonal, center = np.ones(p), np.zeros(p)
    if kind == "some free":
        diagonal = np.append([0, 0], np.arange(1, p - 1))
    penalty, matrix = L2(diagonal), np.diag(diagonal)
    if kind == "differences":
        matrix, center = Quadratic.differences(p, 2).matrix, np.sin(np.arange(p))
        penalty = Quadratic(matrix, center)
    options = {"penalty": penalty, "sample_weight": w, "fit_intercept": fit_intercept}
    path = fr.path(X, y, alphas=[1e-6, 10, 1e-3, 1e3, 0.1], **options)
    assert path.alphas.tolist() == [1e3, 10, 0.1, 1e-3, 1e-6]
    for alpha, on_path in zip(path.alphas, path, strict=True):
        expected = tikhonov(X, y, w, alpha * matrix, center, fit_intercept)
        for fit in (on_path, fr.solve(X, y, alpha=alpha, **options)):
            assert_allclose([*fit.coef, fit.intercept], expected, atol=1e-7)
            found = objective(X, y, fit.coef, fit.intercept, Squared(), penalty, alpha, w)
            assert fit.objective == pytest.approx(found, rel=1e-8)


@shapes
def test_ridge_is_scikit_learns_with_an_alpha_for_each_target(shape):
    (X, y), w = regression(*shape), weights_for(shape[0])
    Y, alphas = np.column_stack([y, y**2, np.ones(len(y))]), np.array([0.5, 20, 1])
    model = fr.Ridge(alphas).fit(X, Y, w)
    reference = linear_model.Ridge(alphas, solver="svd").fit(X, Y, w)
    assert_allclose(model.coef_, reference.coef_, atol=1e-9)
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-9)


@shapes
@intercepts
@pytest.mark.parametrize("columns", ["plain", "dependent", "nearly dependent", "wild"])
@pytest.mark.parametrize(
    "model",
    [
        fr.LinearRegression(),
        fr.Ridge(0.0),
        fr.Ridge(0.01),
        fr.Ridge(np.geomspace(1e-3, 10, 9), standardize=True),
        fr.RidgeCV(alpha_per_target=True),
    ],
)
def test_many_targets_equal_separate_fits(shape, fit_intercept, columns, model):
    (X, y), w = regression(*shape), weights_for(shape[0])
    if "dependent" in columns:
        X[:, 0] = X[:, 1] + (columns != "dependent") * 1e-3 * X[:, 0]
    X *= np.geomspace(1, 1e5 if columns == "wild" else 1, shape[1])
    Y = np.column_stack([*(np.sin(k * y) + y for k in range(6)), X[:, 1], 0 * y + 3, y + 1e6])
    model = clone(model).set_params(fit_intercept=fit_intercept)
    together = clone(model).fit(X, Y, w)
    for k, target in enumerate(Y.T):
        if np.ndim(getattr(together, "alpha", 0)):
            model.set_params(alpha=together.alpha[k])
        model.fit(X, target, w)
        size = np.abs(model.coef_) @ np.abs(X).max(axis=0) + 1e-6
        assert_allclose(X * together.coef_[k], X * model.coef_, rtol=0, atol=1e-8 * size)
        assert_allclose(together.predict(X)[:, k], model.predict(X), rtol=1e-13, atol=1e-9 * size)


def test_positive_least_squares_is_nnls():
    X, y = regression(50, 12)
    model = fr.LinearRegression(positive=True, fit_intercept=False).fit(X, y - 10)
    assert_allclose(model.coef_, optimize.nnls(X, y - 10)[0], atol=1e-10)


@pytest.mark.parametrize("alpha", [0.0, 0.5])
def test_a_sparse_problem_too_large_for_a_square_matrix_is_solved_iteratively(alpha):
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 6_000), density=1e-3, format="csr", random_state=rng)
    y = X @ rng.standard_normal(6_000) + rng.standard_normal(30_000)
    model = fr.Ridge(alpha).fit(X, y)
    residuals = y - model.predict(X)
    assert model.certificate_.method == "conjugate gradient"
    assert np.abs(residuals @ X - alpha * model.coef_).max() < 1e-8
    assert abs(residuals.mean()) < 1e-12


@pytest.mark.parametrize(("alpha", "method"), [(1, "conjugate gradient"), (1e-4, "cholesky")])
def test_sparse_ridge_iterates_only_where_that_reaches_rounding_quickly(alpha, method):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2_600, 2_500), density=2e-3, format="csr", random_state=rng)
    y = rng.standard_normal(2_600)
    model = fr.Ridge(alpha).fit(X, y)
    assert model.solver_.startswith(method)
    assert np.abs((y - model.predict(X)) @ X - alpha * model.coef_).max() < 1e-11


@pytest.mark.parametrize("units", [[1], [1e7], [1e-6], [1, 12], [1, 1000]], ids=str)
@pytest.mark.current_peer
def test_many_dummies_beside_a_column_in_any_units_get_the_least_norm(units):
    rng = np.random.default_rng(0)
    dummies = OneHotEncoder().fit_transform(rng.integers(0, 3000, (15_000, 2)))
    z = rng.normal(size=15_000)
    y = dummies @ rng.normal(size=dummies.shape[1]) + z + rng.normal(size=15_000)
    model = fr.LinearRegression().fit(sparse.hstack([dummies, np.outer(z, units)]), y)
    reference = linear_model.LinearRegression(tol=1e-14).fit(
        sparse.hstack([dummies, z[:, None]]), y
    )
    shared_slope = reference.coef_[-1] * np.array(units) / np.sum(np.square(units))
    assert model.certificate_.method == "conjugate gradient"
    assert_allclose(model.coef_[: -len(units)], reference.coef_[:-1], atol=1e-7)
    assert_allclose(model.coef_[-len(units) :], shared_slope, rtol=1e-6)


def test_a_singular_penalty_on_dependent_columns_in_raw_units_has_a_sound_path():
    X, y = regression(300, 3)
    X = np.column_stack([X * [1, 1e2, 1e4], np.eye(3)[np.arange(300) % 3]])
    penalty = Quadratic.differences(6)
    path = fr.path(X, y, penalty=penalty, alphas=5)
    for alpha, fit in zip(path.alphas[1:], list(path)[1:], strict=True):
        expected = tikhonov(X, y, np.ones(300), alpha * penalty.matrix, np.zeros(6), True)
        assert_allclose(fit.predict(X), X @ expected[:-1] + expected[-1], atol=1e-5)


@pytest.mark.parametrize("p", [300, 333])
@pytest.mark.parametrize("condition", [1e2, 5e4, 1e7])
def test_a_nearly_square_fit_loses_no_more_digits_than_its_condition(p, condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 300)))[0] for size in (300, p))
    values, y = np.geomspace(1, 1 / condition, 300), rng.standard_normal(300)
    model = fr.LinearRegression(fit_intercept=False).fit((left * values) @ right.T, y)
    expected = right @ (y @ left / values)
    assert np.linalg.norm(model.coef_ - expected) < 1e-15 * condition * np.linalg.norm(expected)
    assert model.rank_ == 300


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("p", [*range(1, 26), 47, 254, 255, 262, 263, 287])
def test_every_width_of_row_gives_the_weighted_fit(order, p):
    X, y = regression(2 * p + 301, p)
    w = np.random.default_rng(p).uniform(0.5, 2, len(y))
    rows = np.column_stack([X, np.ones(len(y))]) * np.sqrt(w)[:, None]
    expected = np.linalg.lstsq(rows, y * np.sqrt(w))[0]
    model = fr.LinearRegression().fit(np.asarray(X, order=order), y, sample_weight=w)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-10)


@pytest.mark.parametrize("shape", [(30, 100), (120, 130)], ids=str)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_wide_float32_with_a_repeated_row_is_fitted_exactly(shape, offset):
    rng = np.random.default_rng(0)
    X, y = np.float32(rng.standard_normal(shape) + offset), rng.standard_normal(shape[0])
    X[-1], y[-1] = X[0], y[0]
    differences = X[1:-1].astype(float) - X[0]
    expected = np.linalg.lstsq(differences, y[1:-1] - y[0])[0]
    assert_allclose(fr.LinearRegression().fit(X, y).coef_, expected, atol=1e-10)


@pytest.mark.parametrize(("n", "repeats"), [(110, 1), (130, 14)])
def test_float32_rows_that_nearly_repeat_are_fitted_to_their_rounding(n, repeats):
    rng = np.random.default_rng(0)
    X, y = np.float32(rng.standard_normal((n, 120)) + 1e4), rng.standard_normal(n)
    towards = X[:repeats] + np.float32(rng.integers(-1, 2, (repeats, 120)))
    X[-repeats:], y[-repeats:] = np.nextafter(X[:repeats], towards), y[:repeats]
    model = fr.LinearRegression().fit(X, y)
    rounding = np.spacing(np.float32(1e4)) * np.linalg.norm(model.coef_)
    assert_allclose(model.predict(X), y, atol=3 * rounding)
