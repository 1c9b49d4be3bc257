"""Refuse to summarise a fit with data that it was not fitted to.

A model keeps no copy of its data, so the test is whether its coefficients are the optimum for what
was passed. The order of the rows is free, and other data with the same optimum passes too.
"""

import numpy as np

from .._certify.certify import dual_reference, first_order
from .._certify.first_order import squared_evidence, sweep_evidence
from .._kernels import TINY, pointwise
from .._problem.loss import HINGE
from .._solvers.driver import fit_one
from .report import Subject

# A fit this near the optimum is a thousandth of a standard error from it on a million rows.
_NEAR = 1e-6
# The certificate was computed by another route, and may be of other coordinates.
_MARGIN = 30


def require_same_data(subject: Subject) -> None:
    if subject.family == "minimax":
        widest = float(np.abs(subject.residuals).max())
        same = abs(widest - subject.scale) <= _NEAR * widest + subject.rounding
    elif subject.scale == 0:  # the limiting fit, which passes through many rows
        on_fit = np.abs(subject.residuals) <= 100 * subject.rounding
        same = bool(on_fit.any())
    elif subject.problem.shape.family == HINGE:
        same = _refit_gains_nothing(subject)
    else:
        same = _is_stationary(subject)
    if not same:
        raise ValueError(
            "X, y and sample_weight are not the data that this model was fitted to, or its "
            "parameters have changed since: its coefficients are not the optimum for them. Pass "
            "what fit was given; for new rows use predict_interval or score"
        )


def _is_stationary(subject: Subject) -> bool:
    problem, design = subject.problem, subject.design
    theta = design.theta_from(subject.coef, subject.intercept)
    if subject.family == "squared" and design.has_gram:
        (evidence,) = squared_evidence(design, theta[None])
    else:
        evidence = sweep_evidence(design, design.sweep(problem.shape, theta))
    optimality, floor, *_ = first_order(problem, theta, evidence)
    rounding = subject.rounding / dual_reference(design, problem.shape, evidence.dual_size)
    return optimality <= _NEAR + rounding + _MARGIN * max(subject.certificate.optimality, floor)


def _refit_gains_nothing(subject: Subject) -> bool:
    """At a kink the gradient says too little, so solve again from here."""
    problem, design, certificate = subject.problem, subject.design, subject.certificate
    best = fit_one(problem, subject.theta).theta
    # Row by row, so that one huge residual does not drown the rest.
    ours, theirs = subject.residuals, design.residuals(best)
    losses = pointwise.evaluate(problem.shape, ours, 0)
    gain = design.average(losses - pointwise.evaluate(problem.shape, theirs, 0))
    gain -= problem.alpha * problem.terms.change(subject.coef, best[:-1])
    mean = float(design.average(losses))
    owned = _MARGIN * (certificate.gap or (0 if certificate.converged else 1)) * mean
    usual = float(np.median(np.abs(ours)))
    return bool(gain <= 1e-9 * usual + 1e-15 * mean + owned + subject.rounding + TINY)
