"""Hinge losses on many rows, of which each round keeps a sample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import conic_optimum, objective, quantile_optimum

import fastreg as fr
from fastreg._solvers.hinge import kept_rows
from fastreg.losses import EpsilonInsensitive, Quantile
from fastreg.penalties import L1, L2

N, P = 12_000, 8


def far_rows(rng):
    X = np.exp(2 * rng.standard_normal((N, P)))
    return X, X @ rng.standard_normal(P) + X[:, 0] * rng.standard_normal(N), None


def ratings_by_group(rng):
    odds = 1 / np.arange(1, 21) ** 2
    X = np.eye(20)[rng.choice(20, N, p=odds / odds.sum())][:, 1:]
    return X, np.round(X @ rng.standard_normal(19) + rng.standard_normal(N)), None


def heavy_rows(rng):
    X = rng.standard_normal((N, P))
    return X, X.sum(axis=1) + rng.standard_normal(N), np.exp(4 * rng.standard_normal(N))


kinds = pytest.mark.parametrize("kind", [far_rows, ratings_by_group, heavy_rows])


@pytest.fixture
def programs(monkeypatch):
    """Lists the number of rows of each program that is solved."""
    sizes, solve = [], kept_rows.solve_program

    def counted(program, on_kink):
        sizes.append(len(program.rows))
        return solve(program, on_kink)

    monkeypatch.setattr(kept_rows, "solve_program", counted)
    return sizes


@kinds
@pytest.mark.parametrize(("q", "alpha"), [(0.5, 0), (0.95, 0), (0.3, 1e-3)])
def test_sampling_leads_to_the_exact_quantile_fit_on_few_rows(programs, kind, q, alpha):
    X, y, w = kind(np.random.default_rng(0))
    model = fr.QuantileRegressor(quantile=q, alpha=alpha).fit(X, y, w)
    found = objective(X, y, model.coef_, model.intercept_, Quantile(q), L1(), alpha, w)
    assert_allclose(found, quantile_optimum(X, y, q, w, alpha=alpha), rtol=1e-8)
    assert max(programs) < N / 2


@kinds
def test_sampling_with_two_kinks_a_ridge_term_and_bounds(kind):
    (X, y, w), loss, bounds = kind(np.random.default_rng(1)), EpsilonInsensitive(0.5), (-0.5, 2)
    model = fr.Regressor(loss, L2(), alpha=1e-3, bounds=bounds).fit(X, y, w)
    found = objective(X, y, model.coef_, model.intercept_, loss, L2(), 1e-3, w)
    assert_allclose(found, conic_optimum(X, y, loss, L2(), 1e-3, w, bounds=bounds), rtol=1e-7)


def test_sampling_where_every_row_is_on_the_fit():
    X = np.random.default_rng(0).standard_normal((N, P))
    model = fr.QuantileRegressor(quantile=0.9, alpha=0).fit(X, 3 + X @ np.arange(P))
    assert_allclose(model.coef_, np.arange(P), atol=1e-12)
