"""Absorbed factors give the fit that explicit indicators give."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import conic_optimum, loss_value, quantile_optimum
from panels import explicit, indicators, panel, without_singletons
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

import fastreg as fr

FRAME = panel()
FACTORS = [["worker"], ["worker", "firm"], ["year", "firm", "worker"]]
pytestmark = pytest.mark.filterwarnings("ignore:With only")


def formula(factors, terms="x + z"):
    return f"y ~ {terms} | {' + '.join(factors)}"


def weights_of(frame, name):
    return np.ones(len(frame)) if name is None else frame[name].to_numpy()


def reference(factors, weights, **options):
    frame = without_singletons(FRAME, factors)
    X = explicit(frame, ["x", "z"], factors)
    return sm.WLS(frame["y"].to_numpy(), X, weights_of(frame, weights)).fit(**options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_least_squares_is_that_of_explicit_indicators(factors, weights, cov):
    fit = fr.regress(formula(factors), FRAME, weights=weights, cov=cov)
    expected = reference(factors, weights, cov_type=cov.replace("classical", "nonrobust"))
    assert fit.n_rows == expected.nobs < len(FRAME)
    assert fit.summary.df == expected.df_resid
    assert_allclose(fit.coef, expected.params[:2], rtol=1e-10)
    assert_allclose(fit.stderr, expected.bse[:2], rtol=1e-9)
    assert_allclose(fit.summary.f_statistic, expected.f_test("x1, x2").fvalue, rtol=1e-8)
    assert_allclose(fit.summary.r2, expected.rsquared)
    assert_allclose(fit.summary.adjusted_r2, expected.rsquared_adj)
    assert_allclose(fit.summary.aic, expected.aic)
    assert fit.certificate.converged


@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
def test_effects_rebuild_the_fit_and_each_later_factor_has_a_zero_at_its_first_row(factors):
    fit = fr.regress(formula(factors), FRAME, weights="w")
    expected = sm.WLS(FRAME["y"], explicit(FRAME, ["x", "z"], factors), FRAME["w"]).fit()
    rebuilt = FRAME[["x", "z"]] @ fit.coef + sum(FRAME[k].map(fit.effects[k]) for k in factors)
    for fitted in (rebuilt, fit.fitted, fit.predict(FRAME), FRAME["y"] - fit.residuals):
        assert_allclose(fitted, expected.fittedvalues, atol=1e-10)
    assert all(fit.effects[name][FRAME[name][0]] == 0 for name in factors[1:])
    assert all(fit.effects[name].index.is_monotonic_increasing for name in factors)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
def test_intervals_and_influence_count_the_effects(factors, weights):
    fit = fr.regress(formula(factors), FRAME, weights=weights, influence=True)
    X, w = explicit(FRAME, ["x", "z"], factors), weights_of(FRAME, weights)
    new = X + np.eye(X.shape[1])[0]
    expected = sm.WLS(FRAME["y"].to_numpy(), X, w).fit().get_prediction(new, weights=w)
    moved = FRAME.assign(x=FRAME["x"] + 1)
    assert_allclose(fit.predict_interval(moved, kind="mean"), expected.conf_int(), atol=1e-9)
    assert_allclose(
        fit.predict_interval(moved, weights=weights), expected.conf_int(True), atol=1e-9
    )

    kept = reference(factors, weights).model
    influence = sm.OLS(kept.wendog, kept.wexog).fit().get_influence()
    rows = without_singletons(FRAME, factors).index
    assert_allclose(fit.summary.leverage[rows], influence.hat_matrix_diag)
    assert_allclose(fit.summary.cooks_distance[rows], influence.cooks_distance[0])


def test_a_gross_outlier_is_studentised_by_the_fit_without_it():
    frame = FRAME.assign(y=FRAME["y"] + 1e5 * (FRAME.index == 0))
    fit = fr.regress("y ~ x | firm + year", frame, influence=True)
    X = np.column_stack([frame.index == 0, explicit(frame, ["x"], ["firm", "year"])])
    assert_allclose(
        fit.summary.studentized_residuals[0], sm.OLS(frame["y"], X).fit().tvalues.iloc[0]
    )


def graph(kind, n=12_000, workers=3000, firms=1700):
    rng = np.random.default_rng(1)
    worker = np.arange(n) % workers
    firm = {
        "random": rng.integers(firms, size=n),
        "ring": (worker * firms // workers + rng.integers(3, size=n)) % firms,
        "islands": worker * firms // workers // 5 * 5 + rng.integers(5, size=n),
    }[kind]
    x = rng.normal(size=n) + firm / firms
    y = x + np.sin(firm) + np.cos(worker) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "worker": worker, "firm": firm, "w": rng.uniform(1, 9, n)})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["random", "ring", "islands"])
@pytest.mark.slow
def test_large_factors_are_eliminated_exactly_however_they_are_joined(kind, weights):
    frame = graph(kind)
    n, w = len(frame), weights_of(frame, weights)
    blocks = [sparse.csr_array((np.ones(n), (range(n), frame[k]))) for k in ("worker", "firm")]
    X = sparse.hstack([frame[["x"]].to_numpy(), *blocks]).tocsr()
    gram = X.T @ sparse.diags_array(w) @ X
    factor = splu(sparse.csc_array(gram + 1e-8 * sparse.eye_array(X.shape[1])))
    theta = np.zeros(X.shape[1])
    for _ in range(5):  # refinement removes the ridge
        theta += factor.solve(X.T @ (w * (frame["y"] - X @ theta)))
    fit = fr.regress("y ~ x | worker + firm", frame, weights=weights)
    assert fit.certificate.converged
    assert_allclose(fit.coef["x"], theta[0], rtol=1e-9)
    assert_allclose(fit.predict(frame), X @ theta, atol=1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_long_panel_whose_rows_do_not_merge_has_no_effect_left_in_its_residuals(weights):
    rng, n = np.random.default_rng(0), 45_000
    levels = {
        "worker": np.arange(n) // 5,
        "firm": rng.integers(1600, size=n),
        "year": np.arange(n) % 7,
    }
    frame = pd.DataFrame(levels | {name: rng.uniform(1, 9, n) for name in "xyw"}).sample(
        frac=1, random_state=0
    )
    fit = fr.regress("y ~ x | worker + firm + year", frame, weights=weights)
    scores = frame.assign(score=weights_of(frame, weights) * (frame["y"] - fit.predict(frame)))
    assert abs(scores["score"] @ frame["x"]) < 1e-6
    for name in levels:
        assert scores.groupby(name)["score"].mean().abs().max() < 1e-9


def pinball(residuals, q, w):
    return np.average(np.maximum(q * residuals, (q - 1) * residuals), weights=w)


@pytest.mark.parametrize("alpha", [0, 0.02, 5])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
def test_quantile_fits_reach_the_objective_of_highs(factors, weights, alpha):
    quantiles, w = [0.1, 0.5, 0.75], weights_of(FRAME, weights)
    estimator = fr.QuantileRegressor(quantile=quantiles, alpha=alpha)
    fit = fr.regress(formula(factors), FRAME, estimator=estimator, weights=weights)
    X, n = explicit(FRAME, ["x", "z"], factors), len(FRAME)
    penalty = alpha * (np.arange(X.shape[1]) < 2)
    for q, fitted in zip(quantiles, fit.predict(FRAME).T, strict=True):
        costs = np.concatenate([penalty, penalty, q * w / w.sum(), (1 - q) * w / w.sum()])
        rows = np.hstack([X, -X, np.eye(n), -np.eye(n)])
        best = optimize.linprog(costs, A_eq=sparse.csr_array(rows), b_eq=FRAME["y"]).fun
        found = pinball(FRAME["y"] - fitted, q, w) + alpha * fit.coef[q].abs().sum()
        assert found == pytest.approx(best, rel=1e-9)
    assert fit.certificate.converged
    assert alpha < 5 or not fit.coef.to_numpy().any()


def tied_panel(seed, n, counts):
    """Levels of very unequal sizes, and a response of few values, most of them 0."""
    rng = np.random.default_rng(seed)
    factors = {f"f{k}": (count * rng.random(n) ** 2).astype(int) for k, count in enumerate(counts)}
    y = rng.poisson([0.05, 0.12, 1.0][seed % 3], n)
    return pd.DataFrame({"y": y, "x": rng.normal(size=n), "z": rng.normal(size=n), **factors})


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("n", "counts"),
    [
        (300, [5]),
        (120, [2, 24, 24]),
        (400, [80, 80]),
        pytest.param(2500, [500, 500, 500], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_degenerate_quantile_fit_reaches_the_objective_of_highs(seed, n, counts):
    frame, q = tied_panel(seed, n, counts), [0.5, 0.1][seed % 2]
    factors, estimator = list(frame)[3:], fr.QuantileRegressor(quantile=q, alpha=0)
    fit = fr.regress(formula(factors), frame, estimator=estimator, cov="none")
    best = quantile_optimum(explicit(frame, ["x", "z"], factors), frame["y"].to_numpy(), q)
    assert pinball(frame["y"] - fit.predict(frame), q, None) == pytest.approx(best, rel=1e-9)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_hubers_scale_collapses_on_a_response_that_is_mostly_zero(seed):
    fit = fr.regress("y ~ x | f0", tied_panel(seed, 120, [3]), estimator=fr.HuberRegressor())
    assert fit.estimator.scale_ == 0
    assert np.abs(fit.fitted).max() < 1e-9


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", [fr.losses.Absolute(), fr.losses.Huber(1.0)], ids=repr)
def test_a_column_that_the_factors_make_up_is_left_at_zero_by_an_l1_penalty(loss):
    frame = FRAME.assign(made_up=np.sin(FRAME["worker"].factorize()[0]) + 0.1 * FRAME["year"] ** 2)
    estimator = fr.Regressor(loss, fr.penalties.L1(), alpha=0.01)
    fit, without = (
        fr.regress(formula(["worker", "year"], terms), frame, estimator=estimator)
        for terms in ("x + made_up", "x")
    )
    assert fit.coef["made_up"] == 0
    assert fit.coef["x"] == pytest.approx(without.coef["x"], rel=1e-6)


@pytest.mark.parametrize("scale", [1.0, "joint", "mad"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
def test_huber_fits_are_those_of_explicit_indicators(factors, weights, scale):
    estimator, w = fr.HuberRegressor(alpha=0, scale=scale), weights_of(FRAME, weights)
    fit = fr.regress(formula(factors), FRAME, estimator=estimator, weights=weights, cov="none")
    X = explicit(FRAME, ["x", "z"], factors)
    expected = estimator.set_params(fit_intercept=False).fit(X, FRAME["y"], w)
    assert fit.certificate.converged
    assert_allclose(fit.coef, expected.coef_[:2], rtol=1e-7)
    if scale != "mad":  # whose scale depends on effects that the optimum leaves open
        assert fit.estimator.scale_ == pytest.approx(expected.scale_, rel=1e-7)
    psi = np.clip((FRAME["y"] - fit.predict(FRAME)) / fit.estimator.scale_, -1.35, 1.35)
    assert np.abs(X.T @ (w * psi)).max() < 1e-7


@pytest.mark.parametrize("cov", ["H1", "sandwich"])
def test_huber_errors_are_those_of_explicit_indicators(cov):
    factors, estimator = ["firm", "year"], fr.HuberRegressor(alpha=0)
    fit = fr.regress(formula(factors), FRAME, estimator=estimator, cov=cov)
    X = explicit(FRAME, ["x", "z"], factors)
    expected = estimator.set_params(fit_intercept=False).fit(X, FRAME["y"])
    assert_allclose(fit.stderr, expected.summary(X, FRAME["y"], cov=cov).stderr[:2], rtol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_elastic_nets_leave_the_effects_unpenalised(l1_ratio, standardize):
    factors, alpha, w = ["worker", "firm"], 0.03, FRAME["w"].to_numpy()
    estimator = fr.ElasticNet(alpha, l1_ratio=l1_ratio, standardize=standardize)
    fit = fr.regress(formula(factors, "x + z + kind"), FRAME, estimator=estimator, weights="w")
    X = np.hstack([FRAME[["x", "z"]], indicators(FRAME, ["kind"])])
    units = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) if standardize else np.ones(5)
    D = explicit(FRAME, [], factors)

    def objective(residuals, coef):
        sized = cp.multiply(units, coef)
        penalty = l1_ratio * cp.norm1(sized) + (1 - l1_ratio) / 2 * cp.sum_squares(sized)
        return w @ cp.square(residuals) / (2 * w.sum()) + alpha * penalty

    coef, effects = cp.Variable(5), cp.Variable(D.shape[1])
    problem = cp.Problem(
        cp.Minimize(objective(FRAME["y"].to_numpy() - X @ coef - D @ effects, coef))
    )
    best = problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    found = objective(FRAME["y"].to_numpy() - fit.predict(FRAME), fit.coef.to_numpy()).value
    assert found == pytest.approx(best, rel=1e-9)
    assert fit.certificate.converged


def test_ridge_on_several_responses_is_the_closed_form():
    fit = fr.regress("y + z ~ x + w | worker + firm", FRAME, estimator=fr.Ridge(40.0))
    X = explicit(FRAME, ["x", "w"], ["worker", "firm"])
    hessian = X.T @ X + np.diag(40.0 * (np.arange(X.shape[1]) < 2))
    expected = np.linalg.solve(hessian, X.T @ FRAME[["y", "z"]].to_numpy())
    assert list(fit.coef.columns) == ["y", "z"]
    assert_allclose(fit.coef, expected[:2])
    assert_allclose(fit.predict(FRAME), X @ expected, atol=1e-9)
    assert_allclose(fit.fitted, X @ expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_hubers_fit_settles_where_only_outliers_join_two_levels(seed):
    rng = np.random.default_rng(seed)
    worker, x = rng.integers(300, size=600), rng.normal(size=600)
    firm = np.r_[1000 + np.arange(30), worker[30:] % 50]
    frame = pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": x + rng.standard_t(3, 600)})
    fit = fr.regress("y ~ x | worker + firm", frame, estimator=fr.HuberRegressor(alpha=0))
    assert fit.certificate.converged
    assert fit.certificate.n_iter < 50
    assert "count in the estimated scale" in " ".join(fit.summary.notes)
    psi = np.clip(fit.residuals / fit.scale, -1.35, 1.35)
    assert np.abs(psi @ explicit(frame, ["x"], ["worker", "firm"])).max() < 1e-6


@pytest.mark.parametrize("sentinel", [1e8, 1e10])
def test_the_size_of_gross_outliers_changes_no_huber_fit(sentinel):
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(1500), 15)
    x, is_gross = rng.normal(size=1500), rng.random(1500) < 0.02
    y, huber = x + np.sin(unit) + rng.standard_t(3, 1500), fr.Regressor(fr.losses.Huber(1))
    frame = pd.DataFrame({"unit": unit, "year": year, "x": x, "y": np.where(is_gross, sentinel, y)})
    fit = fr.regress("y ~ x | unit + year", frame, estimator=huber)
    expected = huber.fit(explicit(frame, ["x"], ["unit", "year"]), np.where(is_gross, 100, y))
    assert fit.coef["x"] == pytest.approx(expected.coef_[0], abs=1e-6)
    assert fit.certificate.n_iter < 40


def test_a_response_that_the_effects_make_up_is_said_to_lie_on_the_fit():
    frame = panel()
    frame["y"] = np.sin(frame["worker"].factorize()[0]) + frame["firm"].factorize()[0]
    notes = fr.regress("y ~ x | worker + firm", frame).summary.notes
    assert "Every row lies on the fit" in " ".join(notes)


def test_a_cluster_bootstrap_refits_the_effects():
    options = {"cluster": "worker", "cov": "bootstrap", "n_resamples": 40}
    fit = fr.regress("y ~ x + z | firm", FRAME, **options)
    assert_allclose(fit.stderr, fr.regress("y ~ x + z + firm", FRAME, **options).stderr[["x", "z"]])


def test_the_certificate_rejects_effects_that_are_not_the_optimum(monkeypatch):
    from fastreg._data.absorbed.elimination import Elimination

    exact = Elimination.solve

    def inexact(self, table, count, *arguments, **options):
        exact(self, table, count, *arguments, **options)
        table[0, count - 1] += 1e-4

    monkeypatch.setattr(Elimination, "solve", inexact)
    with pytest.warns(match="not converged"):
        assert not fr.regress("y ~ x | worker + firm", FRAME).certificate.converged


@pytest.mark.parametrize(
    "estimator",
    [
        fr.MMRegressor(),
        fr.StudentTRegressor(),
        fr.MinimaxRegressor(),
        fr.BayesianRidge(),
        fr.EpsilonInsensitiveRegressor(),
        fr.RegressorCV(fr.losses.Huber()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_that_cannot_absorb_says_so(estimator):
    with pytest.raises(ValueError, match=r"y ~ x \+ C\(g\)"):
        fr.regress("y ~ x | firm", FRAME, estimator=estimator)


def test_a_quantile_fit_passes_a_row_that_nearly_lies_on_it():
    rng = np.random.default_rng(1154)
    X = np.round(64 * rng.standard_normal((40, 2))) / 64
    y = 1 + X @ (rng.integers(-2, 3, 2) / 2) + rng.standard_cauchy(40)
    level, loss = (8 * rng.random(40) ** 2).astype(int), fr.losses.Quantile(0.1)
    frame = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "level": level})
    fit = fr.regress("y ~ a + b | level", frame, estimator=fr.Regressor(loss), cov="none")
    best = conic_optimum(np.hstack([X, np.eye(8)[level]]), y, loss, fit_intercept=False)
    assert fit.certificate.converged
    assert loss_value(loss, fit.residuals).mean() <= best * (1 + 1e-9)
