"""The Bayesian estimators, against scikit-learn, closed forms and brute-force integration."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import read_nist, regression, weights_for
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg.penalties import Quadratic

OWN_PRIORS = {"alpha_1": 2, "alpha_2": 1, "lambda_1": 3, "lambda_2": 0.5}


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, OWN_PRIORS | {"alpha_init": 9, "lambda_init": 0.1}]
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["tall", "square", "wide", "collinear"])
@pytest.mark.current_peer
def test_bayesian_ridge_is_scikit_learns(shape, weighted, options):
    X, y = regression(*{"wide": (10, 30), "square": (30, 30)}.get(shape, (60, 5)))
    if shape == "collinear":
        X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(60, 2.0)])
    w, new = weights_for(len(y)) if weighted else None, regression(5, X.shape[1], seed=1)[0]
    ours, theirs = (
        library.BayesianRidge(compute_score=True, **options).fit(X, y, w)
        for library in (fr, linear_model)
    )
    assert ours.n_iter_ == theirs.n_iter_
    for name in ("coef_", "intercept_", "alpha_", "lambda_", "sigma_", "X_offset_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9, err_msg=name)
    # scikit-learn's last score mixes in the coefficients of the step before; its first does not.
    start = {"alpha_init": theirs.alpha_, "lambda_init": theirs.lambda_}
    last = linear_model.BayesianRidge(compute_score=True, **options | start).fit(X, y, w).scores_[0]
    assert_allclose(ours.scores_, [*theirs.scores_[:-1], last], rtol=1e-6)
    for rows in (new, sparse.csr_array(new)):
        assert_allclose(ours.predict(rows, True), theirs.predict(new, True), rtol=1e-6)
    assert_allclose(ours.summary().cov[-X.shape[1] :, -X.shape[1] :], theirs.sigma_, 1e-6, 1e-9)


@pytest.mark.parametrize("tol", np.geomspace(1e-1, 1e-7, 13))
def test_bayesian_ridge_stops_where_scikit_learn_does(tol):
    X, y = regression(45, 40)
    ours, theirs = (lib.BayesianRidge(tol=tol).fit(X, y).n_iter_ for lib in (fr, linear_model))
    assert ours == theirs


def test_bayesian_ridge_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        fr.BayesianRidge(max_iter=2).fit(*regression(45, 40))


@pytest.mark.parametrize("p", [15, 20])
def test_a_wide_covariance_includes_the_null_space(p):
    X, y = regression(10, p)
    model = fr.BayesianRidge(fit_intercept=False).fit(*regression(10, p, seed=1))
    _ = model.sigma_
    model.fit(X, y)
    expected = np.linalg.inv(model.lambda_ * np.eye(p) + model.alpha_ * X.T @ X)
    assert_allclose(model.sigma_, expected, rtol=1e-6)


def test_bayesian_ridge_keeps_small_variances_under_wild_units():
    X, y = regression()
    units = np.array([2.0**30, 1, 1, 2.0**-30, 1])
    model = fr.BayesianRidge().fit(np.column_stack([X * units, np.ones(60)]), y)
    centred = X - X.mean(axis=0)
    precision = model.alpha_ * centred.T @ centred + np.diag(model.lambda_ / units**2)
    expected = np.linalg.inv(precision).diagonal() / units**2
    assert_allclose(model.sigma_.diagonal(), [*expected, 1 / model.lambda_], rtol=1e-8)


@pytest.mark.parametrize("model", [fr.BayesianRidge(), fr.BayesianLinearRegression()])
def test_the_spread_is_least_among_the_data(model):
    x = np.linspace(80, 100, 50)
    model.fit(x[:, None], 2 * x + np.random.default_rng(0).normal(size=50))
    far, near = model.predict([[0], [90]], return_std=True)[1]
    assert far > 2 * near


@pytest.mark.parametrize("known", [None, 0.7])
def test_the_posterior_and_the_evidence_are_those_of_integration(known):
    x, w = np.array([-1.0, 0, 0.5, 1, 2, 3]), np.array([1, 2, 0.5, 1, 3, 1.0])
    y = np.array([0.2, 1.4, 0.9, 2.5, 2.8, 4.9])
    model = fr.BayesianLinearRegression(0.5, 2.0, known, (6.0, 4.0)).fit(x[:, None], y, w)

    logs, a, b = np.linspace(-4, 4, 61), np.linspace(-5, 8, 261), np.linspace(-3, 5, 241)
    v, a, b = np.meshgrid([known] if known else np.exp(logs), a, b, indexing="ij", sparse=True)
    density = stats.norm.pdf(b, 0.5, np.sqrt(v / 2)) * 13 / 260 * 8 / 240
    if not known:
        density = density * stats.invgamma.pdf(v, 6, scale=4) * v * 8 / 60
    squares = sum(wi * (yi - a - b * xi) ** 2 for xi, yi, wi in zip(x, y, w, strict=True))
    density = density * np.exp(-squares / (2 * v)) * np.sqrt(w.prod() / (2 * np.pi * v) ** 6)

    def mean(values):
        return (density * values).sum() / density.sum()

    assert_allclose(model.log_evidence_, np.log(density.sum()), rtol=1e-7)
    found = [model.intercept_, model.coef_[0], model.noise_variance_]
    assert_allclose(found, [mean(a), mean(b), mean(v)], rtol=1e-6)
    moves, summary = [a - mean(a), b - mean(b)], model.summary()
    assert_allclose(summary.cov, [[mean(s * t) for s in moves] for t in moves], rtol=1e-5)
    deviation = np.sqrt(mean((moves[0] + 4 * moves[1]) ** 2 + v))
    assert_allclose(model.predict([[4.0]], return_std=True)[1], deviation, rtol=1e-5)
    ends = summary.predict_interval([[4.0]], 0.9)[0]
    below = [mean(stats.norm.cdf(end, a + 4 * b, np.sqrt(v))) for end in ends]
    assert_allclose(below, [0.05, 0.95], rtol=1e-5)


def priors(p):
    root = np.random.default_rng(1).normal(size=(p, p))
    singular = Quadratic.differences(p).matrix
    return {
        "number": 3.0,
        "vector": np.arange(1.0, p + 1),
        "matrix": root @ root.T,
        "singular": singular,
    }


def as_matrix(precision, p):
    return precision if np.ndim(precision) == 2 else precision * np.eye(p)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 5), (8, 20)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", priors(2))
def test_the_map_estimate_is_the_quadratic_fit(kind, shape, fit_intercept):
    (X, y), w, p = regression(*shape), weights_for(shape[0]), shape[1]
    mean, precision = np.linspace(-1, 1, p), priors(p)[kind]
    model = fr.BayesianLinearRegression(mean, precision, None, (2, 3), fit_intercept=fit_intercept)
    model.fit(X, y, w)
    penalty = Quadratic(as_matrix(precision, p), mean)
    A = np.column_stack([X, np.ones(len(y))])[:, : p + fit_intercept]
    prior = np.pad(penalty.matrix, (0, int(fit_intercept)))
    expected = np.linalg.solve(A.T * w @ A + prior, A.T * w @ y + prior[:, :p] @ mean)
    assert_allclose([*model.coef_, model.intercept_][: len(expected)], expected, rtol=1e-8)
    assert model.certificate_.converged
    assert_array_equal(model.summary(X, y, w).coef[-p:], model.coef_)
    assert np.isnan(model.log_evidence_) == (kind == "singular")
    if kind != "singular" and not fit_intercept:
        shape = 1.5 * (np.diag(1 / w) + X @ np.linalg.solve(penalty.matrix, X.T))
        assert_allclose(model.log_evidence_, stats.multivariate_t(X @ mean, shape, 4).logpdf(y))


def test_flat_priors_give_the_classical_intervals_in_any_units():
    (X, y), w = regression(), weights_for(60)
    theirs = sm.WLS(y, sm.add_constant(X), w).fit()
    units = np.array([2.0**40, 2.0**-40, 1, 1, 1])
    model = fr.BayesianLinearRegression(0, 0, noise_prior=(0, 0)).fit(X * units, y, w)
    summary = model.summary()
    assert_allclose(summary.conf_int() * np.append(1, units)[:, None], theirs.conf_int(), 1e-9)
    expected = theirs.get_prediction(sm.add_constant(X), weights=1).conf_int(obs=True)
    assert_allclose(summary.predict_interval(X * units), expected, rtol=1e-9)
    assert np.isnan(summary.pvalues).all()
    with pytest.raises(ValueError, match="no p-values"):
        summary.test("x0")


@pytest.mark.parametrize("model", [fr.BayesianRidge(), fr.BayesianLinearRegression()])
def test_a_column_that_the_prior_all_but_cancels_keeps_its_digits(model):
    X, y = regression()
    X = X * [2.0**40, 2.0**-40, 1, 1, 1]
    model.fit(X, y).summary(X, y)
    alpha = model.lambda_ / model.alpha_ if hasattr(model, "alpha_") else 1.0
    assert_allclose(alpha * model.coef_[1], X[:, 1] @ (y - model.predict(X)), rtol=1e-8)


def test_bayesian_ridge_is_certified_on_filips_powers(shared):
    assert fr.BayesianRidge().fit(*read_nist(shared, "Filip")[:2]).certificate_.converged


def test_a_summary_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="20,000 × 20,000"):
        fr.BayesianRidge().fit(*regression(4, 20_000)).summary()


def test_a_noise_prior_that_outweighs_the_data_is_pointed_out():
    X, y = regression()
    assert not fr.BayesianLinearRegression().fit(X, y).summary().notes
    assert "noise_prior" in fr.BayesianLinearRegression().fit(X, 1e-6 * y).summary().notes[0]


def test_draws_follow_the_posterior():
    X, y = regression(12, 2)
    model = fr.BayesianLinearRegression(0, 0, noise_prior=(0, 0)).fit(X, y)
    draws, theirs = model.sample_posterior(20_000, 0), sm.OLS(y, sm.add_constant(X)).fit()
    variances = stats.invgamma(4.5, scale=theirs.ssr / 2)
    assert stats.kstest(draws.noise_variances, variances.cdf).pvalue > 0.01
    moves = np.column_stack([draws.intercepts, draws.coefs]) - theirs.params
    distances = ((moves @ sm.add_constant(X).T) ** 2).sum(axis=1) / draws.noise_variances
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > 0.01
    assert_array_equal(model.sample_posterior(20_000, 0).coefs, draws.coefs)
    known = fr.BayesianLinearRegression(noise_variance=2.0, fit_intercept=False).fit(X, y)
    assert set(known.sample_posterior(5).noise_variances) == {2.0}
    assert not known.sample_posterior(5).intercepts.any()


def test_an_improper_posterior_is_refused():
    X, y = regression(p=2)
    twins = np.column_stack([X, 3 * X[:, 1] + 1])
    with pytest.raises(ValueError, match="improper: prior_precision is zero along 1"):
        fr.BayesianLinearRegression(0, [1, 0, 0]).fit(twins, y)
    assert_allclose(fr.BayesianLinearRegression(0, [1, 0, 1]).fit(twins, y).coef_[2], 0, atol=1e-12)
    for rows, response in ((X[:3], y[:3]), (X, X @ [1, 2] + 3)):
        with pytest.raises(ValueError, match="noise is improper"):
            fr.BayesianLinearRegression(0, 0, noise_prior=(0, 0)).fit(rows, response)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.BayesianLinearRegression([1, 2]), "prior_mean has shape"),
        (fr.BayesianLinearRegression(np.inf), "prior_mean has infinity"),
        (fr.BayesianLinearRegression(0, -1), "prior_precision must be"),
        (fr.BayesianLinearRegression(0, np.eye(3)), "prior_precision has shape"),
        (fr.BayesianLinearRegression(0, -np.eye(5)), "prior_precision.*semi-definite"),
        (fr.BayesianLinearRegression(noise_variance=0), "noise_variance must be"),
        (fr.BayesianLinearRegression(noise_prior=1), "noise_prior must be a pair"),
        (fr.BayesianRidge(lambda_2=-1), "lambda_2 must be"),
        (fr.BayesianRidge(tol=0), "tol must be"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression())


@pytest.mark.parametrize("uneven", [False, True])
def test_bayesian_ridge_intervals_cover_rows_of_any_precision(uneven):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(2000, 3)), rng.uniform(1, 30, 2000) if uneven else np.full(2000, 4.0)
    y = X @ [1, 2, 3] + rng.normal(size=2000) / np.sqrt(w)
    lower, upper = fr.BayesianRidge().fit(X, y, w).summary().predict_interval(X, sample_weight=w).T
    assert 0.935 < np.mean((lower < y) & (y < upper)) < 0.965


def test_a_labelled_prior_is_read_by_its_labels():
    (X, y), mean = regression(p=3), np.array([1.0, 20, 300])
    precision, names, other = np.diag([1.0, 10, 100]) + 0.5, list("abc"), list("cab")
    model = fr.BayesianLinearRegression(
        pd.Series(mean, names)[other],
        pd.DataFrame(precision, names, names).loc[other, names[::-1]],
        fit_intercept=False,
    ).fit(frame := pd.DataFrame(X, columns=names), y)
    expected = np.linalg.solve(X.T @ X + precision, X.T @ y + precision @ mean)
    assert_allclose(model.summary(frame, y).coef, expected)
    with pytest.raises(ValueError, match="prior_mean is labelled c, a, b"):
        model.fit(frame.rename(columns={"a": "z"}), y)


@pytest.mark.parametrize("shape", [(100, 3), (200, 50)], ids=str)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e5), (1, 1e40), (1e-6, 1), (1e-8, 1e-8)])
@pytest.mark.filterwarnings("error")
def test_a_poor_maximum_of_the_evidence_brings_advice_that_works(shape, x_unit, y_unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X @ np.resize([1, 2, 3], shape[1]) + rng.normal(size=shape[0])
    expected = linear_model.BayesianRidge().fit(X, y).coef_ * y_unit / x_unit
    X, y = X * x_unit, y * y_unit
    with pytest.warns(ConvergenceWarning, match="far short of the largest evidence") as caught:
        stuck = fr.BayesianRidge().fit(X, y)
    assert caught[0].filename == __file__
    assert_allclose(stuck.coef_, linear_model.BayesianRidge().fit(X, y).coef_, rtol=1e-6)
    assert "alpha_init=" in stuck.summary().notes[0]
    advice = {k: float(v) for k, v in re.findall(r"(\w+)=([^,]+)", str(caught[0].message))}
    for library in (fr, linear_model):
        assert_allclose(library.BayesianRidge(**advice).fit(X, y).coef_, expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(3, 1), (100, 3), (31, 30), (30, 30), (20, 100)], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("error", "ignore:The precisions have not settled")
def test_ordinary_data_bring_no_word_of_a_larger_evidence(shape, weighted):
    rng = np.random.default_rng(0)
    for signal, noise in [(0, 0), (0, 5), (0.1, 1), (1, 5), (1, 1), (1, 0.01), (5, 0)] * 3:
        X, w = rng.normal(size=shape), rng.uniform(0.5, 3, shape[0]) if weighted else None
        y = signal * X @ rng.normal(size=shape[1]) + noise * rng.normal(size=shape[0])
        assert "taken as known" in fr.BayesianRidge().fit(X, y, w).summary().notes[0]
