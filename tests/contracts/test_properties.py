"""Any problem is solved, unless it is cut short with a warning; a certificate never overclaims.

For a long run: `pytest tests/contracts/test_properties.py --hypothesis-profile=long`.
"""

import warnings

import numpy as np
from cvxpy import SolverError
from hypothesis import assume, given
from hypothesis import strategies as st
from oracles import conic_optimum, objective
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg import losses
from fastreg.penalties import L1, L1L2, L2, Quadratic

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


@st.composite
def problems(draw):
    def one_of(choices):
        return draw(st.sampled_from(list(choices)))

    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = one_of([40, 1, 2, 7, 15, 120, 900]), one_of([5, 1, 2, 12, 30])
    # On this grid, units, offsets and float32 all keep the columns' dependence exact.
    X = np.round(64 * COLUMNS[one_of(COLUMNS)](rng.standard_normal((n, p)), rng)) / 64
    y = 1 + X @ (rng.integers(-2, 3, p) / 2) + NOISE[one_of(NOISE)](n, rng)
    if draw(st.booleans()):
        X = (X + rng.choice([0, 64], p)) * 2.0 ** rng.integers(-6, 7, p)
    weights, root = rng.choice([0, 1, 2.0], p), rng.integers(-2, 3, (max(p // 2, 1), p))
    penalty = one_of(
        [None, L1(), L2(), L1L2(), L1(weights), L2(weights), Quadratic(root.T @ root, weights)]
    )
    options = {
        "loss": one_of(LOSSES),
        "penalty": penalty,
        "alpha": penalty and 10.0 ** draw(st.integers(-4, 1)),
        "weights": one_of([None, rng.uniform(0.01, 3, n), np.append(1, rng.integers(0, 4, n - 1))]),
    }
    limits = {
        "fit_intercept": draw(st.booleans()),
        "bounds": one_of([None, (0, np.inf), (-0.5, 0.7), (0.25, np.inf)]),
    }
    return X, y, options, limits, one_of(HOLDERS), one_of([1000, 1000, 1, 2])


@given(problems())
def test_the_answer_is_right_or_there_is_a_warning(problem):
    X, y, options, limits, holder, max_iter = problem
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
