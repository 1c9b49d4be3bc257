"""Any problem is solved, unless it is cut short with a warning; a certificate never overclaims.

For a long run: `pytest tests/contracts/test_properties.py --hypothesis-profile=long`.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from cvxpy import SolverError
from hypothesis import assume, given
from hypothesis import strategies as st
from oracles import (
    concave_slope,
    conic_optimum,
    least_norm_fit,
    loss_value,
    objective,
    penalty_value,
)
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg import losses
from fastreg.penalties import L1, L1L2, L2, MCP, SCAD, GroupL1, Quadratic

COLUMNS = {
    "plain": lambda X, rng: X,
    "correlated": lambda X, rng: X / 20 + rng.standard_normal((len(X), 1)),
    "tied": lambda X, rng: X.round(),
    "binary": lambda X, rng: (X > 0.8) * 1.0,
    "repeated": lambda X, rng: X[:, rng.integers(0, X.shape[1], X.shape[1])],
    "dummies": lambda X, rng: np.eye(X.shape[1])[rng.integers(0, X.shape[1], len(X))],
}
NOISE = {
    "none": lambda n, rng: np.zeros(n),
    "normal": lambda n, rng: rng.standard_normal(n),
    "Cauchy": lambda n, rng: rng.standard_cauchy(n),
    "tied": lambda n, rng: rng.integers(-1, 2, n),
    "rare": lambda n, rng: 50.0 * (rng.random(n) < 0.1),
}
HOLDERS = [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_matrix]
LOSSES = [
    losses.Squared(),
    losses.Absolute(),
    losses.Quantile(0.1),
    losses.Huber(1.0),
    losses.Huber(0.01),
    losses.EpsilonInsensitive(0.5),
    losses.Expectile(0.9),
]
SMOOTH = [losses.Squared(), losses.Huber(1.0), losses.Expectile(0.9)]


def choosing(draw):
    return lambda choices: draw(st.sampled_from(list(choices)))


def arrays(draw, rows=(40, 1, 2, 7, 15, 120, 900), columns=(5, 1, 2, 12, 30)):
    """X, y, and a generator for anything else."""
    one_of, rng = choosing(draw), np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = one_of(rows), one_of(columns)
    # On this grid, units, offsets and float32 all keep the columns' dependence exact.
    X = np.round(64 * COLUMNS[one_of(COLUMNS)](rng.standard_normal((n, p)), rng)) / 64
    y = 1 + X @ (rng.integers(-2, 3, p) / 2) + NOISE[one_of(NOISE)](n, rng)
    if draw(st.booleans()):
        X = (X + rng.choice([0, 64], p)) * 2.0 ** rng.integers(-6, 7, p)
    return X, y, rng


@st.composite
def problems(draw, grouped=False):
    one_of, (X, y, rng) = choosing(draw), arrays(draw)
    n, p = X.shape
    weights, root = rng.choice([0, 1, 2.0], p), rng.integers(-2, 3, (max(p // 2, 1), p))
    penalties = [None, L1(), L2(), L1L2(), L1(weights), L2(weights)]
    penalties.append(Quadratic(root.T @ root, weights))
    if grouped:
        labels = np.unique(rng.integers(0, p // 2 + 1, p), return_inverse=True)[1]
        some_free = weights[: labels.max() + 1]
        penalties = [GroupL1(labels), GroupL1(labels, some_free), GroupL1(labels, None, 0.5)]
    penalty = one_of(penalties)
    options = {
        "loss": one_of(SMOOTH if grouped else LOSSES),
        "penalty": penalty,
        "alpha": penalty and 10.0 ** draw(st.integers(-4, 1)),
        "weights": one_of([None, rng.uniform(0.01, 3, n), np.append(1, rng.integers(0, 4, n - 1))]),
    }
    limits = {
        "fit_intercept": draw(st.booleans()),
        "bounds": None if grouped else one_of([None, (0, np.inf), (-0.5, 0.7), (0.25, np.inf)]),
    }
    return X, y, options, limits, one_of(HOLDERS), one_of([1000, 1000, 1, 2])


@given(problems())
def test_the_answer_is_right_or_there_is_a_warning(problem):
    check_against_the_conic_solver(*problem)


@pytest.mark.slow
@given(problems(grouped=True))
def test_so_it_is_with_groups(problem):
    check_against_the_conic_solver(*problem)


def check_against_the_conic_solver(X, y, options, limits, holder, max_iter):
    arguments = {("sample_weight" if k == "weights" else k): v for k, v in options.items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        fit = fr.solve(holder(X), y, max_iter=max_iter, **arguments, **limits)
    assert bool(caught) != fit.certificate.converged
    assert fit.certificate.converged or max_iter < 1000

    try:
        best = conic_optimum(X, y, **options, **limits)
    except (SolverError, AttributeError):  # it gave up, or found no solution
        assume(False)
    found = objective(X, y, fit.coef, fit.intercept, **options)
    # What evaluating the objective in float64 may itself be off by.
    terms = np.abs(y).max() + (np.abs(X) @ np.abs(fit.coef)).max()
    rounding = 1e-13 * terms * (1 + terms * 1e-3 + np.sqrt(abs(found)))
    if isinstance(options["penalty"], Quadratic):
        size = np.abs(fit.coef) + 2
        rounding += 1e-15 * options["alpha"] * size @ np.abs(options["penalty"].matrix) @ size
    null = objective(X, y, 0 * fit.coef, 0, options["loss"], weights=options["weights"])
    unit = max(found, 1e-6 * null)
    assert abs(fit.objective - found) <= 1e-9 * unit + rounding
    assert found - max(best, 0) <= (fit.certificate.gap + 1e-10) * unit + rounding
    if fit.certificate.converged:
        assert found - max(best, 0) <= 1e-9 * unit + rounding


@pytest.mark.slow
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@given(st.data())
def test_a_concave_fit_is_stationary(data):
    one_of, (X, y, _) = choosing(data.draw), arrays(data.draw)
    penalty, alpha = one_of([MCP(), MCP(1.5), SCAD()]), 10.0 ** one_of(range(-3, 1))
    fit = fr.solve(one_of(HOLDERS)(X), y, penalty=penalty, alpha=alpha, standardize=True)
    varies, residuals = X.std(axis=0) > 0, y - fit.intercept - X @ fit.coef
    scaled = (X - X.mean(axis=0))[:, varies] / X.std(axis=0)[varies]
    score, coef = residuals @ scaled / len(y), (fit.coef * X.std(axis=0))[varies]
    slopes = concave_slope(penalty, alpha, np.abs(coef))
    excess = np.where(coef != 0, np.abs(score - slopes * np.sign(coef)), np.abs(score) - alpha)
    assert excess.max(initial=0) <= 1e-8 * (y.std() + 1)


def as_frame(X, y, **others):
    """The frame, and the sum of X's terms."""
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    return pd.DataFrame({"y": y, **columns, **others}), " + ".join(columns)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@given(st.data())
def test_absorbed_factors_reach_the_objective_of_their_dummies(data):
    one_of, (X, y, rng) = choosing(data.draw), arrays(data.draw, (40, 15, 120, 400), (2, 1, 5))
    n, p = X.shape
    counts = [one_of([2, 5, n // 5]) for _ in range(one_of([1, 2, 3]))]
    factors = {f"f{k}": (count * rng.random(n) ** 2).astype(int) for k, count in enumerate(counts)}
    weights = one_of([np.ones(n), rng.uniform(0.01, 3, n)])
    frame, terms = as_frame(X, y, w=weights, **factors)
    loss = one_of([losses.Squared(), losses.Huber(1.0), losses.Quantile(0.1), losses.Absolute()])
    alpha = one_of([0, 1e-3, 0.1])
    estimator = fr.Regressor(loss=loss, penalty=L1(), alpha=alpha)
    formula = f"y ~ {terms} | {' + '.join(factors)}"
    fit = fr.regress(formula, frame, estimator=estimator, weights="w", cov="none")

    dummies = np.hstack([np.eye(own.max() + 1)[own] for own in factors.values()])
    penalty = L1(np.append(np.ones(p), np.zeros(dummies.shape[1])))
    try:
        best = conic_optimum(np.hstack([X, dummies]), y, loss, penalty, alpha, weights, False)
    except (SolverError, AttributeError):
        assume(False)
    found = np.average(loss_value(loss, y - fit.predict(frame)), weights=weights)
    found += alpha * penalty_value(L1(), np.nan_to_num(fit.coef.to_numpy()))
    assert found <= best + 1e-9 * best + 1e-11 * np.abs(y).max()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.data())
def test_fits_by_group_are_those_of_each_group(data):
    one_of, (X, y, rng) = choosing(data.draw), arrays(data.draw, (120, 40, 900), (2, 1, 5))
    groups = rng.permutation(len(y)) % one_of([3, 1, 5])
    weights = one_of([np.ones(len(y)), rng.uniform(0.01, 3, len(y))])
    frame, terms = as_frame(X, y, g=groups, w=weights)
    predictions = fr.regress(f"y ~ {terms}", frame, by="g", weights="w").predict(frame)
    for own in (groups == g for g in set(groups)):
        coef, intercept = least_norm_fit(X[own] - X[own][0], y[own], weights[own])
        expected = intercept + (X[own] - X[own][0]) @ coef
        assert np.abs(predictions[own] - expected).max() <= 1e-7 * (1 + np.abs(y).max())
