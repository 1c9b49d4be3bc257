"""Group, multi-task and concave penalties, against a conic solver and their own conditions."""

import pickle
import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import (
    concave_slope,
    concave_value,
    conic_optimum,
    groups_of,
    loss_value,
    objective,
    quantile_optimum,
    regression,
    weights_for,
)
from scipy import sparse
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg._data.build import build_design
from fastreg._problem.model import Model
from fastreg._solvers import costs, driver, plan
from fastreg._solvers.structured import dual
from fastreg._solvers.structured.screening import GroupScreen
from fastreg.losses import (
    Absolute,
    EpsilonInsensitive,
    Expectile,
    Huber,
    Quantile,
    Squared,
    StudentT,
)
from fastreg.penalties import MCP, SCAD, GroupL1

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SMOOTH = [Squared(), Huber(0.7), Expectile(0.85)]


def grouped(n, p, seed=0):
    """Labels in no order, with twin columns and a constant one inside groups."""
    X, y = regression(n, p, seed, df=4)
    labels = np.random.default_rng(seed).integers(p // 3, size=p)
    X[:, 1], X[:, 5], labels[[1, 5]] = -2 * X[:, 0], 3.0, labels[[0, 2]]
    return X, y, labels


def orthonormal(coef, n=16):
    """Centred columns of unit variance, and a y whose least-squares coefficients are these."""
    basis = np.linalg.qr(np.column_stack([np.ones(n), regression(n, len(coef) + 1)[0]]))[0] * n**0.5
    return basis[:, 1:-1], 5 + basis[:, 1:-1] @ coef + basis[:, -1]


def smooth_duals(loss, r):
    if isinstance(loss, Expectile):
        return 2 * np.where(r > 0, loss.q, 1 - loss.q) * r
    return r.clip(-loss.delta, loss.delta) if isinstance(loss, Huber) else r


@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
@pytest.mark.parametrize("l1_ratio", [0, 0.4])
@pytest.mark.parametrize("shape", [(60, 12), (25, 240)], ids=str)
@pytest.mark.parametrize("options", ["plain", "weights", "sparse", "origin", "free", "standardize"])
def test_a_group_fit_has_the_conic_solvers_objective(loss, l1_ratio, shape, options):
    X, y, labels = grouped(*shape)
    w = weights_for(len(y)) if options in ("weights", "standardize") else None
    X = X * (np.abs(X) > 1.2) if options == "sparse" else X
    weights = np.arange(len(set(labels))) % 50 / 4 if options == "free" else None
    penalty, has_intercept, units = GroupL1(labels, weights, l1_ratio), options != "origin", 1.0
    if options == "standardize":
        units = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()).clip(1e-3)
    given = sparse.csr_array(X) if options == "sparse" else X
    rest = {
        "sample_weight": w,
        "fit_intercept": has_intercept,
        "standardize": options == "standardize",
    }
    fit = fr.solve(given, y, loss=loss, penalty=penalty, alpha=0.04, **rest)
    found = objective(X / units, y, fit.coef * units, fit.intercept, loss, penalty, 0.04, w)
    assert fit.objective == pytest.approx(found, rel=1e-11)
    assert found < conic_optimum(X / units, y, loss, penalty, 0.04, w, has_intercept) * (1 + 1e-8)
    assert fit.certificate.gap < 1e-9


@pytest.mark.parametrize("loss", SMOOTH[:2], ids=repr)
@pytest.mark.parametrize("form", ["gram", "columns", "sparse columns"])
def test_every_form_of_the_hessian_gives_a_path_that_meets_its_conditions(form, loss, monkeypatch):
    monkeypatch.setattr(costs, "groups_prefer_gram", lambda *_: form == "gram")
    X, y, labels = grouped(70, 450)
    X = X * (np.abs(X) > (3.5 if form == "sparse columns" else 0))
    penalty, given = GroupL1(labels), sparse.csc_array(X) if form == "sparse columns" else X
    top = fr.path(given, y, loss=loss, penalty=penalty, alphas=2)
    alphas = top.alphas[0] * np.append([1, 0.999], np.geomspace(0.9, 0.03, 20))
    path = fr.path(given, y, loss=loss, penalty=penalty, alphas=alphas)
    assert path.coefs[:2].any(axis=1).tolist() == [False, True]
    for alpha, coef, r in zip(alphas, path.coefs, y - path.predict(X).T, strict=True):
        pull = smooth_duals(loss, r) @ X / len(y) / alpha
        for own, weight in groups_of(penalty):
            if coef[own].any():
                assert_allclose(
                    pull[own], weight * coef[own] / np.linalg.norm(coef[own]), atol=1e-7
                )
            assert np.linalg.norm(pull[own]) < weight * (1 + 1e-7)
    with threadpool_limits(1):
        assert np.array_equal(
            fr.path(given, y, loss=loss, penalty=penalty, alphas=alphas).coefs, path.coefs
        )


@pytest.mark.parametrize(
    "penalty", [GroupL1([0, 1, 0, 2, 1], l1_ratio=0.3), MCP(9), SCAD(9)], ids=repr
)
def test_proximal_gradient_finds_the_same_fit(penalty):
    X, y = regression()
    problem = driver.pose(Model(Squared(), penalty, True), build_design(X, y, None, True), 0.3)
    forced = driver.fit_one(problem, planner=lambda *_: plan.Plan((plan.PROXIMAL,)))
    fit = fr.solve(X, y, penalty=penalty, alpha=0.3, standardize=True)
    assert_allclose(fit.coef, forced.theta[:-1], atol=1e-8)


def test_columns_of_wild_units_and_raw_powers_are_certified():
    x, noise = np.linspace(1, 30, 90), regression(90)[0]
    X = np.column_stack([x, x**2, x**3, x**4, noise * [1e-4, 1, 1e4, 1, 1]])
    y, penalty = np.sin(x / 5) + noise[:, 1], GroupL1([0, 0, 0, 0, 1, 1, 1, 2, 2])
    for alpha in (10.0, 1e-2, 1e-5):
        fit = fr.solve(X, y, penalty=penalty, alpha=alpha)
        assert fit.objective < conic_optimum(X, y, Squared(), penalty, alpha) * (1 + 1e-8)


@pytest.mark.parametrize("unit", [1e-40, 1e-10, 1e25])
def test_the_unit_of_x_changes_no_group_or_multi_task_fit(unit):
    X, y, labels = grouped(60, 12)
    for make, own in [
        (lambda alpha: fr.Regressor(penalty=GroupL1(labels, l1_ratio=0.3), alpha=alpha), y),
        (fr.MultiTaskLasso, np.column_stack([y, X[:, 3] - y])),
    ]:
        plain, scaled = make(0.1).fit(X, own), make(0.1 * unit).fit(X * unit, own)
        assert plain.coef_.any()
        assert_allclose(scaled.predict(X * unit), plain.predict(X), atol=1e-7)


def test_weights_go_by_the_sorted_labels_and_0_leaves_only_the_l1_part():
    X, y = orthonormal([3, 1, 4, 1])
    fit = fr.solve(X, y, penalty=GroupL1((3, 1, 3, 2), [0, 2, 1]), alpha=1)
    assert_allclose(fit.coef, [2.4, 1, 3.2, 0], atol=1e-12)
    mixed = fr.solve(X, y, penalty=GroupL1(list("cacb"), [0, 2, 1], 0.25), alpha=1)
    assert mixed.coef[1] == pytest.approx(0.75)


def test_groups_of_one_column_are_the_lasso():
    X, y = regression(40, 30)
    expected = linear_model.Lasso(0.1, tol=1e-13, max_iter=10**6).fit(X, y).coef_
    for penalty in (GroupL1(range(30)), GroupL1(np.arange(30) // 4, l1_ratio=1)):
        assert_allclose(fr.solve(X, y, penalty=penalty, alpha=0.1).coef, expected, atol=1e-8)


def test_regress_keeps_or_drops_whole_terms():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.choice(list("abcd"), 200), "a": rng.choice(list("xyz"), 200)})
    frame["x"], frame["unit"] = rng.normal(size=200), np.arange(200) % 7
    frame["y"] = 2 * (frame.z == "b") + frame.x + rng.normal(size=200) + frame.unit
    model = fr.Regressor(penalty=GroupL1("terms", [1, 4, 0]), alpha=0.1)
    fit = fr.regress("y ~ z + a + x | unit", frame, estimator=model)
    X = np.column_stack([pd.get_dummies(frame[["z", "a"]]), frame.x, pd.get_dummies(frame.unit)])
    penalty = GroupL1([0] * 4 + [1] * 3 + [2] * 8, [1, 4, 0])
    assert (fit.coef != 0).tolist() == [True] * 4 + [False] * 3 + [True]
    ours = (fit.residuals**2).mean() / 2 + 0.1 * np.linalg.norm(fit.coef[:4])
    assert ours == pytest.approx(
        conic_optimum(X * 1.0, frame.y.values, Squared(), penalty, 0.1), rel=1e-8
    )
    chosen = fr.regress(
        "y ~ z + a + x", frame, estimator=fr.RegressorCV(Huber(), GroupL1("terms"), alphas=9)
    )
    assert pickle.loads(pickle.dumps(chosen)).estimator.path_.groups == tuple("zzzzaaax")
    assert model.penalty.groups == "terms"


def test_concave_fits_on_orthonormal_columns_are_the_thresholding_rules():
    z = np.array([0.5, -1.5, 2.5, -3.5, 5])
    X, y = orthonormal(z)
    assert_allclose(
        fr.solve(X, y, penalty=MCP(3), alpha=1).coef, [0, -0.75, 2.25, -3.5, 5], atol=1e-12
    )
    expected = [0, -0.5, (2.7 * 2.5 - 3.7) / 1.7, -(2.7 * 3.5 - 3.7) / 1.7, 5]
    assert_allclose(fr.solve(X, y, penalty=SCAD(), alpha=1).coef, expected, atol=1e-12)


@pytest.mark.parametrize("penalty", [MCP(1.5), SCAD()], ids=repr)
@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
@pytest.mark.parametrize("case", ["tall", "wide", "narrow", "sparse", "columns"])
def test_a_concave_path_is_stationary(penalty, loss, case, monkeypatch):
    X, y, _ = grouped(*((80, 12) if case in ("tall", "narrow") else (40, 300)))
    X, w = (
        X / 5 if case == "narrow" else X * (np.abs(X) > 2 * (case == "sparse")),
        weights_for(len(y)),
    )
    if case == "columns":
        monkeypatch.setattr(costs, "groups_prefer_gram", lambda *_: False)
    given = sparse.csr_array(X) if case == "sparse" else X
    options = {"loss": loss, "penalty": penalty, "sample_weight": w}
    top = fr.path(given, y, alphas=1, **options).alphas[0]
    path = fr.path(given, y, alphas=top * np.geomspace(1, 0.05, 8), **options)
    assert path.coefs.any(axis=1).tolist() == [False] + [True] * 7
    for k, (alpha, r) in enumerate(zip(path.alphas, y - path.predict(X).T, strict=True)):
        coef, duals = path.coefs[k], w * smooth_duals(loss, r) / w.sum()
        pull, slopes = duals @ X, concave_slope(penalty, alpha, np.abs(coef))
        assert abs(duals.sum()) < 1e-9
        assert (
            np.where(coef, np.abs(pull - slopes * np.sign(coef)), np.abs(pull) - alpha).max() < 1e-8
        )
        value = (
            np.average(loss_value(loss, r), weights=w)
            + concave_value(penalty, alpha, abs(coef)).sum()
        )
        assert path.objectives[k] == pytest.approx(value, rel=1e-10)
        assert path.certificates[k].gap is None


def test_a_sketch_of_a_wide_x_changes_no_concave_fit(monkeypatch):
    X, y = regression(60, 4000)
    plain = fr.path(X, y, penalty=MCP(), standardize=True, max_nonzero=25)
    monkeypatch.setattr(costs, "_SKETCH_ENTRIES", 0)
    sketched = fr.path(X, y, penalty=MCP(), standardize=True, max_nonzero=25)
    assert_allclose(sketched.coefs[:20], plain.coefs[:20], atol=1e-8)
    assert all(own.converged for own in sketched.certificates)


@pytest.mark.parametrize("penalty", [MCP(), SCAD()], ids=repr)
@pytest.mark.parametrize("shape", [(80, 10), (40, 150)], ids=str)
def test_a_concave_quantile_fit_solves_its_tangents_linear_program(penalty, shape):
    X, y = regression(*shape, df=3)
    model = fr.Regressor(Quantile(0.3), penalty, 0.12).fit(X, y)
    slopes = concave_slope(penalty, 0.12, np.abs(model.coef_))
    ours = loss_value(Quantile(0.3), y - model.predict(X)).mean() + slopes @ np.abs(model.coef_)
    assert (slopes < 0.12).any()
    assert ours == pytest.approx(
        quantile_optimum(X / slopes.clip(1e-7), y, 0.3, alpha=1.0), rel=1e-5
    )
    assert np.isnan(model.summary(X, y).stderr).all()


def test_one_concave_fit_is_the_paths():
    X, y = regression(50, 120)
    path = fr.path(X, y, penalty=MCP(), standardize=True, max_nonzero=8)
    fit = fr.solve(X, y, penalty=MCP(), standardize=True, alpha=path.alphas[-1])
    assert_allclose(fit.coef, path.coefs[-1], atol=1e-8)


def tasks(n, p, count=5):
    X, _ = regression(n, p)
    rng = np.random.default_rng(1)
    return X, X[:, :3] @ rng.normal(size=(3, count)) + rng.normal(2, 1, (n, count))


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 1e-9, 0])
@pytest.mark.parametrize("case", ["tall", "wide", "sparse", "one", "wild"])
def test_a_multi_task_fit_has_the_conic_solvers_objective(l1_ratio, case):
    X, Y = tasks(*((20, 230) if case in ("wide", "sparse") else (50, 8)), 1 if case == "one" else 5)
    X = (
        X * (np.abs(X) > 2)
        if case == "sparse"
        else X * np.logspace(-3, 6, 8)
        if case == "wild"
        else X
    )
    w, W, b = (
        weights_for(len(Y)),
        cp.Variable((X.shape[1], Y.shape[1])),
        cp.Variable((1, Y.shape[1])),
    )
    units = X.std(axis=0).clip(1)[:, None]
    squares = cp.sum_squares(cp.multiply(np.sqrt(w / w.sum())[:, None], Y - X @ (W / units) - b))
    norms = l1_ratio * cp.sum(cp.norm(W / units, axis=1)) + (1 - l1_ratio) / 2 * cp.sum_squares(
        W / units
    )
    cost = squares / 2 + 0.2 * norms
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    given, best = sparse.csr_array(X) if case == "sparse" else X, cost.value
    model = fr.MultiTaskElasticNet(0.2, l1_ratio=l1_ratio).fit(given, Y, w)
    W.value, b.value = model.coef_.T * units, model.intercept_[None]
    assert cost.value < best * (1 + 1e-8)
    assert model.dual_gap_ < 1e-9 * best


@pytest.mark.parametrize("name", ["MultiTaskLassoCV", "MultiTaskElasticNetCV"])
@pytest.mark.parametrize("shape", [(60, 8), (30, 220)], ids=str)
@pytest.mark.current_peer
def test_multi_task_cross_validation_is_scikit_learns(name, shape):
    (X, Y), options = tasks(*shape), {"alphas": 6, "eps": 0.05, "cv": 3}
    options |= {"l1_ratio": [0.4, 0.9]} if "Net" in name else {}
    ours = getattr(fr, name)(**options).fit(X, Y)
    theirs = getattr(linear_model, name)(tol=1e-12, max_iter=10**5, **options).fit(X, Y)
    assert_allclose(ours.alphas_, theirs.alphas_, rtol=1e-9)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-3)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


def test_multi_task_streams_formulas_warm_starts_and_summaries_agree():
    X, Y = tasks(60, 6, 2)
    plain, stream = fr.MultiTaskLasso(0.3).fit(X, Y), fr.MultiTaskLasso(0.3)
    assert_allclose(
        stream.partial_fit(X[:20], Y[:20]).partial_fit(X[20:], Y[20:]).coef_, plain.coef_, atol=1e-8
    )
    warm = fr.MultiTaskLasso(3, warm_start=True).fit(X, Y).set_params(alpha=0.3).fit(X, Y)
    assert_allclose(warm.coef_, plain.coef_, atol=1e-8)
    frame = pd.DataFrame(np.hstack([X, Y]), columns=list("abcdefuv"))
    assert_allclose(
        fr.regress("u + v ~ .", frame, estimator=plain).coef[1:].T, plain.coef_, atol=1e-8
    )
    assert_allclose(plain.summary(X, Y).coef[:, 1:], plain.coef_)
    with pytest.raises(ValueError, match="not the data"):
        plain.summary(X, Y[::-1])
    assert_allclose(
        fr.MultiTaskLasso(0).fit(X, Y).coef_, linear_model.LinearRegression().fit(X, Y).coef_
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"penalty": GroupL1([0, 1])}, "2 labels, but X has 5 columns"),
        (lambda: {"penalty": GroupL1([0, 1, 1, 2, 2], [1, 1])}, "2 weights, but 3 groups"),
        (lambda: {"penalty": GroupL1([0, 1, 1, 2, 2], [1, -1, 1])}, "0 or more"),
        (lambda: {"penalty": GroupL1([0, 1, None, 2, 2])}, "missing label"),
        (lambda: {"penalty": GroupL1([0, 1, "a", 2, 2])}, "mixed types"),
        (lambda: {"penalty": GroupL1([[0, 1], [2, 3, 4]])}, "not lists of columns"),
        (lambda: {"penalty": GroupL1("terms")}, "for regress"),
        (lambda: {"penalty": MCP(1)}, "gamma"),
        (lambda: {"penalty": SCAD(2)}, "gamma"),
        (lambda: {"penalty": GroupL1(range(5)), "loss": Absolute()}, "Huber and expectile losses"),
        (lambda: {"penalty": MCP(), "loss": StudentT()}, "absolute and quantile losses"),
        (lambda: {"penalty": MCP(), "loss": EpsilonInsensitive()}, "absolute and quantile losses"),
        (lambda: {"penalty": MCP(), "bounds": (0, None)}, "bounds"),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        fr.solve(*regression(), alpha=0.1, **make())


def test_groups_of_weight_zero_alone_give_least_squares():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 12)), rng.normal(size=40)
    fit = fr.solve(X, y, penalty=GroupL1(np.arange(12) // 3, [0] * 4), alpha=1, fit_intercept=False)
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X, y)[0], atol=1e-10)


def test_groups_far_wider_than_the_rows_meet_their_conditions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 600)) + 0.05 * rng.normal(size=(20, 600))
    y, groups = rng.normal(size=20), np.arange(600) // 100
    fit = fr.solve(X, y, penalty=GroupL1(groups), alpha=1e-4, fit_intercept=False)
    gradients, coefs = (X.T @ (y - X @ fit.coef) / 20e-3).reshape(6, 100), fit.coef.reshape(6, 100)
    used = coefs.any(axis=1)
    directions = coefs[used] / np.linalg.norm(coefs[used], axis=1, keepdims=True)
    np.testing.assert_allclose(gradients[used], directions, atol=1e-6)
    assert (np.linalg.norm(gradients[~used], axis=1) <= 1).all()


@pytest.mark.parametrize("seed", [0, 3])
def test_a_free_group_among_correlated_columns_leaves_the_gap_tight(seed):
    rng = np.random.default_rng(seed)
    X = 0.15 * rng.normal(size=(100, 3000)) + rng.normal(size=(100, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=100)
    options = {"penalty": GroupL1(np.arange(3000) // 5, [0] + [1] * 599), "standardize": True}
    alpha = fr.path(X, y, alphas=1, **options).alphas[0] / 1e5
    assert fr.solve(X, y, alpha=alpha, **options).certificate.gap < 1e-9


def test_free_groups_that_outnumber_the_rows_do_not_drift_where_the_loss_is_flat():
    X = np.array([[24, 19, -18, -23, 50, -23, -26, -66, 42, -20, 8, -118]]) / 64
    penalty = GroupL1([4, 0, 5, 2, 2, 1, 3, 5, 3, 3, 4, 1], [1, 1, 0, 2, 0, 0])
    fit = fr.solve(X, [-219 / 64], penalty=penalty, alpha=1e-4, fit_intercept=False)
    assert X @ fit.coef == pytest.approx([-219 / 64], rel=1e-12)
    assert np.abs(fit.coef).max() < 100


def wide_groups(case):
    """Many more columns in use than rows, where steps on the rows' side take over from descent."""
    rng, (X, y, labels) = np.random.default_rng(0), grouped(50, 900)
    labels = rng.zipf(1.5, 900) % 70 if case == "ragged" else labels % 90
    if case == "correlated":
        X = X + 3 * rng.normal(size=(50, 90))[:, labels]
    if case == "copies":
        X, labels = np.hstack([X, X]), np.append(labels, labels + 90)
    if case == "units":
        X, y = X * 1e-20 * np.exp(rng.normal(size=900)), y * 1e30
    return X, y, labels, weights_for(50) if case == "weights" else np.ones(50)


def path_down_to(last, count, X, y, **options):
    top = fr.path(X, y, alphas=1, **options).alphas[0]
    return fr.path(X, y, alphas=top * np.geomspace(1, last, count), **options)


def assert_group_conditions(path, X, y, labels, w, l1_ratio=0):
    groups = list(groups_of(GroupL1(labels)))
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        gradient = X.T @ (w * (y - intercept - X @ coef)) / w.sum() / alpha
        for own, weight in groups:
            beyond = gradient[own] - gradient[own].clip(-l1_ratio, l1_ratio)
            scaled, norm = beyond / weight / (1 - l1_ratio), np.linalg.norm(coef[own])
            assert np.linalg.norm(scaled) < 1 + 1e-7
            assert norm == 0 or np.abs(scaled - coef[own] / norm).max() < 1e-7


@pytest.mark.parametrize("case", ["plain", "weights", "ragged", "correlated", "copies", "units"])
def test_steps_on_the_rows_side_meet_the_conditions(case, monkeypatch):
    X, y, labels, w = wide_groups(case)
    rounds, finished = dual.DualNewton._rounds, []

    def watched(*arguments):
        finished.append(rounds(*arguments))
        return finished[-1]

    monkeypatch.setattr(dual.DualNewton, "_rounds", watched)
    path = fr.path(X, y, penalty=GroupL1(labels), sample_weight=w, alphas=57)
    assert len(finished) >= 3
    assert_group_conditions(path, X, y, labels, w)


@pytest.mark.parametrize(
    ("l1_ratio", "count", "last"), [(0.5, 40, 1e-2), (0.9, 40, 1e-2), (0, 4, 1e-5)]
)
def test_sparse_groups_and_coarse_grids_stay_on_the_rows_side(l1_ratio, count, last, monkeypatch):
    (X, y, labels, w), minimise, found = wide_groups("weights"), dual.DualNewton.minimise, []

    def watched(*arguments):
        found.append(minimise(*arguments))
        return found[-1]

    monkeypatch.setattr(dual.DualNewton, "minimise", watched)
    path = path_down_to(
        last, count, X, y, penalty=GroupL1(labels, l1_ratio=l1_ratio), sample_weight=w
    )
    assert len(found) >= 3
    assert all(found)
    assert len(path.alphas) == count
    assert_group_conditions(path, X, y, labels, w, l1_ratio)


@pytest.mark.parametrize(("dtype", "l1_ratio"), [(float, 0), (float, 0.5), (np.int8, 0)])
def test_groups_that_a_sketch_screens_meet_the_conditions(dtype, l1_ratio, monkeypatch):
    rng, sketched, calls = np.random.default_rng(0), GroupScreen._sketched, []
    X, labels = rng.integers(-9, 9, (120, 9000)), rng.integers(1500, size=9000)
    X, w = (
        X.astype(dtype) if dtype is np.int8 else X * np.exp(rng.normal(size=9000)),
        weights_for(120),
    )
    y = X[:, :30] @ rng.normal(size=30) + rng.normal(size=120)
    monkeypatch.setattr(GroupScreen, "_sketched", lambda *own: calls.append(1) or sketched(*own))
    penalty = GroupL1(labels, l1_ratio=l1_ratio)
    path = path_down_to(0.05, 36, X, y, penalty=penalty, sample_weight=w)
    assert len(calls) >= 3
    some = replace(
        path, alphas=path.alphas[::5], coefs=path.coefs[::5], intercepts=path.intercepts[::5]
    )
    assert_group_conditions(some, X, y, labels, w, l1_ratio)


@pytest.mark.parametrize("loss", [Squared(), Huber(1.0)])
def test_large_offsets_leave_a_group_gap_tight_and_true(loss):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(7, 30)) + 4096 * (rng.random(30) < 0.5), rng.normal(size=7)
    options = {"loss": loss, "penalty": GroupL1(np.arange(30) // 5), "alpha": 1e-3}
    best = fr.solve(X, y, fit_intercept=False, **options)
    assert best.certificate.converged
    rough = fr.solve(X, y, fit_intercept=False, tol=1e-2, **options)
    assert rough.objective - best.objective <= (rough.certificate.gap + 1e-12) * rough.objective


def test_descent_takes_over_from_steps_that_fail(monkeypatch):
    X, y, labels, w = wide_groups("plain")
    monkeypatch.setattr(dual, "_MOST_ROUNDS", 1)
    assert_group_conditions(fr.path(X, y, penalty=GroupL1(labels), alphas=30), X, y, labels, w)


def test_steps_on_the_rows_side_give_the_same_bits_on_any_number_of_threads():
    X, y, labels, _ = wide_groups("correlated")
    with threadpool_limits(1):
        alone = fr.path(X, y, penalty=GroupL1(labels), alphas=30)
    assert np.array_equal(fr.path(X, y, penalty=GroupL1(labels), alphas=30).coefs, alone.coefs)


@pytest.mark.parametrize("seed", range(12))
def test_the_gap_of_a_fit_cut_short_holds_where_a_free_group_depends_on_others(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(2, 12)), rng.normal(size=2)
    penalty = GroupL1(np.arange(12) // 2, [1, 1, 2, 1, 1, 0])
    for max_iter, loss in [(1, Squared()), (1, Expectile(0.9)), (2, Expectile(0.9))]:
        options = {"loss": loss, "penalty": penalty, "alpha": 1e-3, "fit_intercept": False}
        with warnings.catch_warnings(action="ignore"):
            fit = fr.solve(X, y, max_iter=max_iter, **options)
        # The free group alone fits both rows, so the least objective is 0.
        unit = max(fit.objective, 1e-6 * loss_value(loss, y).mean())
        assert fit.objective <= fit.certificate.gap * unit * (1 + 1e-9) + 1e-25
