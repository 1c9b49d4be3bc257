"""Certify many fits of Huber's or the expectile loss at once, from their residuals.

With every column penalised, only the intercept is projected off the duals, and the penalty's
figures for the whole batch take one compiled call. A fit that they do not certify is left to
`certify`, whose bounds are tighter and cost more.
"""

from dataclasses import dataclass

import numpy as np

from .._kernels import Array, Index
from .._problem.problem import Problem, embed
from .certificate import Certificates, Figures, judge_all
from .certify import certify, null_dual
from .first_order import FirstOrderState, Point
from .fits import Fits


@dataclass(slots=True)
class States:
    """The fields of `FirstOrderState`, and the residuals, with a row for each of several thetas."""

    losses: Array
    neg_gradients: Array
    mean_duals: Array
    dual_rms: Array
    residuals: Array

    @classmethod
    def of(cls, problem: Problem, residuals: Array) -> "States":
        """The states at these rows of residuals, from one pass over X."""
        design, loss, average = problem.design, problem.loss, problem.design.weights.average
        losses = average(loss.value(residuals.ravel()).reshape(residuals.shape))
        duals = loss.derivative(residuals.ravel()).reshape(residuals.shape)
        means, sizes = average(duals) * design.fit_intercept, np.sqrt(average(duals**2))
        duals -= means[:, None]  # which spares centring X
        return cls(losses, design.correlate(duals)[:, :-1], means, sizes, residuals)

    def select(self, rows: Index) -> "States":
        means = self.losses[rows], self.neg_gradients[rows], self.mean_duals[rows]
        return States(*means, self.dual_rms[rows], self.residuals[rows])

    def __getitem__(self, k: int) -> FirstOrderState:
        sizes = float(self.mean_duals[k]), float(self.dual_rms[k])
        return FirstOrderState(float(self.losses[k]), self.neg_gradients[k], *sizes)


def certify_batch(
    problem: Problem,
    method: str,
    alphas: Array,
    thetas: Array,
    states: States,
    n_iter: Index,
    columns: Index,
) -> Fits:
    """Certified fits for rows of thetas, each with its alpha and `n_iter`.

    The thetas are of some `columns` alone, and the other coefficients are zero.
    """
    design, loss, regularizer = problem.design, problem.loss, problem.regularizer
    losses, dual_rms, drift = states.losses, states.dual_rms, np.abs(states.mean_duals)
    full = embed(thetas, columns, design.p)
    worst, penalties, shrinks, gaps = regularizer.along_path(
        alphas, full, states.neg_gradients, drift, design.column_std
    )
    # Centred duals may pass their limit, and must shrink further. The penalty's gap is convex in
    # them, and at zero is no more than the penalty.
    further = drift / (drift + loss.dual_limit)
    gaps += further * penalties
    moves = zip(losses, dual_rms, shrinks * (1 - further), drift, drift, strict=True)
    gaps += [loss.fenchel_gap(*move) for move in moves]
    if len(regularizer.free_columns):
        gaps[:] = np.inf  # which leaves the bound that no objective is below zero
    violations = np.maximum(worst, drift)
    figures = Figures(losses + penalties, violations, gaps, dual_rms, 0.0, null_dual(design, loss))
    certificates = judge_all(figures, problem.tol, method, n_iter)
    for k in np.flatnonzero(~certificates.converged).tolist():
        point = Point(full[k], states[k], method, int(n_iter[k]), loss, float(alphas[k]))
        point.residuals = states.residuals[k]
        certificates.records[k] = Certificates.of([certify(problem, point).certificate]).records[0]
    return Fits(thetas, figures.objective, certificates, columns)
