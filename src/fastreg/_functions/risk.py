"""The objective at given coefficients, with its derivatives."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._data.build import build_design
from .._data.design import Design
from .._data.magnitudes import check_finite
from .._data.validation import as_floats, check_number
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.model import Model, check_alpha
from .._problem.regularizer import Separable
from .._problem.scale import MedianScale
from .._problem.values import Loss, Penalty
from .._solvers.driver import standardized
from ..losses import Squared

_SQUARED = Squared()


class Risk:
    """What `risk` returns. It refers to X, which `hessian` reads again.

    Attributes
    ----------
    value : float
        The weighted mean loss, plus alpha times the penalty.
    gradient : ndarray of shape (p,)
        In the coefficients. An L1 term contributes nothing at a coefficient of zero.
    intercept_gradient : float
    """

    __module__ = "fastreg"

    def __init__(
        self, design: Design, coef: Array, intercept: float, model: Model, alpha: float
    ) -> None:
        self._design, self._alpha = design, alpha
        if coef.shape != (design.p,):
            raise ValueError(f"coef has shape {coef.shape}, but X has {design.p} columns")
        with own_threads(design.n * design.p):
            theta = np.append(coef, intercept - design.coordinates.intercept(np.append(coef, 0.0)))
            self._loss, self._residuals = model.loss_kernel, np.empty(design.n)
            if model.rule is not None:
                scale = MedianScale()(design.residuals(theta), design.weights.values, 0.0)
                self._loss = model.loss_kernel.scaled(max(scale, 1e-150))
            sweep = design.sweep(self._loss, theta, self._residuals)
            if not math.isfinite(sweep.loss + sweep.neg_gradient.sum()):
                check_finite(design.storage, design.names)
            shift = design.storage.shift
            self._regularizer = regularizer = standardized(model, design).regularizer
        if not isinstance(regularizer, Separable):
            raise ValueError(f"risk has no gradient for penalty={model.penalty!r:.80}")
        penalty = regularizer.subgradient(coef)
        self.value = sweep.loss + regularizer.value(alpha, coef)
        if (regularizer.clip(coef) != coef).any():  # a column of infinite penalty weight is in use
            self.value = math.inf
        neg_gradient = sweep.neg_gradient[:-1] + shift * sweep.neg_gradient[-1]
        self.gradient: Array = alpha * penalty - neg_gradient
        self.intercept_gradient = -float(sweep.neg_gradient[-1])

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("a Risk refers to its data and cannot be pickled: store its numbers")

    def __repr__(self) -> str:
        return f"Risk(value={self.value:.6g}, stderr={self.stderr:.3g})"

    @cached_property
    def stderr(self) -> float:
        """The standard error of the mean loss, for independent rows that the fit has not seen."""
        n, weights = self._design.n, self._design.weights
        if n < 2:
            return math.nan
        losses = self._loss.value(self._residuals)
        deviations = weights.times(losses - weights.average(losses)) / weights.total
        return math.sqrt(deviations @ deviations * n / (n - 1))

    def hessian(self) -> Array:
        """The second derivatives in the coefficients, of shape (p, p)."""
        design = self._design
        with own_threads(design.n * design.p):
            full = design.hessian(self._loss.curvature(self._residuals))
        shift = design.storage.shift
        mixed = np.outer(shift, full[-1, :-1] + shift * full[-1, -1] / 2)
        return self._regularizer.quadratic.added_to(full[:-1, :-1] + (mixed + mixed.T), self._alpha)


def risk(
    X: Any,
    y: Any,
    coef: Any,
    intercept: float = 0.0,
    *,
    loss: Loss = _SQUARED,
    penalty: Penalty | None = None,
    alpha: float | None = None,
    sample_weight: Any = None,
    standardize: bool = False,
    scale: float | str | None = None,
    fit_intercept: bool = True,
) -> Risk:
    """The empirical risk of given coefficients, and its gradient, in one pass.

    With a penalty it is the regularised risk that `solve` minimises, and the parameters are the
    same. On held-out rows, `value` and `stderr` estimate the expected risk. `fit_intercept`
    only says how `standardize` treats a constant column.

    Examples
    --------
    >>> import fastreg as fr
    >>> result = fr.risk([[1.0], [2.0]], [1.0, 4.0], [1.0], 0.0)
    >>> result.value, result.gradient
    (1.0, array([-2.]))
    """
    model = Model(loss, penalty, standardize, None, scale)
    coef = as_floats(coef, "coef")
    if not np.isfinite(coef).all():
        raise ValueError("coef has NaN or infinity")
    intercept = check_number(intercept, "intercept", -math.inf, ends="()")
    design = build_design(X, y, sample_weight, fit_intercept)
    return Risk(design, coef, intercept, model, check_alpha(penalty, alpha))
