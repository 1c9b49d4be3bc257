"""A penalty that is added as docs/architecture.md says works throughout."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from oracles import regression
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg._problem.regularizer import Regularizer


class Pairs(Regularizer):
    def value(self, alpha, coef):
        return alpha * np.linalg.norm(coef.reshape(-1, 2), axis=1).sum()

    def prox(self, alpha, coef, step):
        lengths = np.repeat(np.linalg.norm(coef.reshape(-1, 2), axis=1), 2)
        return coef * (1 - alpha * step / np.maximum(lengths, alpha * step))

    def dual_norm(self, neg_gradient):
        return np.linalg.norm(neg_gradient.reshape(-1, 2), axis=1).max()


@dataclass(frozen=True, eq=False, repr=False)
class PairLengths(fr.penalties.Penalty):
    is_convex: bool = True

    def _regularizer(self, p):
        pairs = Pairs(p)
        pairs.is_convex = self.is_convex
        return pairs


@pytest.mark.parametrize("alpha", [1e-4, 0.1])
@pytest.mark.parametrize("outlier", [10, 1e11])
def test_a_huber_fit_is_the_conic_solvers(alpha, outlier):
    X, y = regression(p=6)
    y[0] = 1e3  # past the threshold, its size makes no difference
    coef, intercept = cp.Variable(6), cp.Variable()
    lengths = sum(cp.norm(coef[j : j + 2]) for j in (0, 2, 4))
    cost = cp.mean(cp.huber(y - X @ coef - intercept, 1)) / 2 + alpha * lengths
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    y[0] += outlier
    model = fr.Regressor(fr.losses.Huber(1), PairLengths(), alpha=alpha).fit(X, y)
    assert model.coef_ == pytest.approx(coef.value, abs=1e-4)
    assert "No standard errors" in str(model.summary(X, y))


def test_without_a_gap_a_wrong_fit_on_wild_units_is_not_certified():
    X, y = regression(p=6)
    model = fr.Regressor(penalty=PairLengths(False), alpha=0.1, warm_start=True, max_iter=2)
    model.set_params(max_iter=100).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=2).fit(X * [1, 1, 1e9, 1, 1, 1], -y)


def test_a_warm_start_keeps_nothing_on_columns_that_are_now_constant():
    X, y = regression(p=6)
    model = fr.Regressor(penalty=PairLengths(False), alpha=0.05, warm_start=True).fit(X, y)
    assert not model.fit(X * [0, 0, 1, 1, 1, 1], y).coef_[:2].any()


def test_a_path_starts_from_nothing():
    assert not fr.path(*regression(p=6), penalty=PairLengths(), alphas=3).coefs[0].any()
