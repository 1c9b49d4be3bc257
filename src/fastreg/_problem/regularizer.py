"""Penalties and bounds as solvers see them.

`neg_gradient` is always minus the gradient of the mean loss in the coefficients, and `column_std`
each column's standard deviation, which is the unit of that gradient.
"""

import copy
from abc import ABC, abstractmethod
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from .._data.cache import unlocked_property
from .._factor.quadratic_form import MatrixForm, QuadraticForm
from .._kernels import ROUNDING, Array, Index, Mask
from .._kernels.optimality import Coordinatewise

_CACHED_COLUMNS = 64


class Violations(NamedTuple):
    """How far some coefficients are from the optimality conditions."""

    each: Array
    """The negative gradient less the nearest subgradient of the penalty."""
    worst: float
    """The largest entry of `each` in size, in its column's standard deviations."""
    penalty: float
    """Alpha times the penalty."""
    fit_size: float
    """Σ |coefficient| · standard deviation, which sets the rounding of a fitted value."""
    penalty_size: float = 0.0
    """The size of the summands that cancel in the penalty's gradient, in the unit of `worst`."""


class Regularizer(ABC):
    """A penalty on p coefficients.

    A subclass gives `value`, `prox` and `dual_norm`, which take the coefficients times `units`.
    For a norm that ignores the coefficients' signs, the rest follows from those.
    """

    is_convex = True
    is_nonsmooth = True
    """Whether coefficients can stick: at zero, or at a bound."""
    is_bounded = False
    tasks = 1
    """How many targets it joins into one problem."""

    def __init__(self, p: int) -> None:
        self.units = np.ones(p)
        self.quadratic = QuadraticForm(np.zeros(p))
        """The quadratic part of the penalty, which a factorisation can include."""

    @abstractmethod
    def value(self, alpha: float, coef: Array) -> float:
        """Alpha times the penalty."""

    @abstractmethod
    def prox(self, alpha: float, coef: Array, step: float) -> Array:
        """The minimiser of ‖β − coef‖² / (2·step) + value(alpha, β)."""

    @abstractmethod
    def dual_norm(self, neg_gradient: Array) -> float:
        """The least alpha at which this gradient leaves every penalised coefficient at zero."""

    @property
    def free_columns(self) -> Index:
        """The columns that are not penalised."""
        return np.empty(0, dtype=np.intp)

    @property
    def has_penalty(self) -> bool:
        return True

    def without_penalty(self) -> "Separable":
        """The regularizer at an alpha of 0: its bounds alone."""
        return unpenalised(len(self.units))

    def standardized(self, column_std: Array) -> Self:
        """The penalty on the coefficients of columns that are scaled to unit variance."""
        scaled = copy.copy(self)
        scaled.units = column_std
        return scaled

    def select(self, columns: Index) -> Self:
        """The penalty on some columns, for a strategy with working sets."""
        raise NotImplementedError

    def along_path(
        self, alphas: Array, thetas: Array, neg_gradients: Array, errors: Array, column_std: Array
    ) -> Array:
        """For a strategy that certifies in batches, four rows with an entry for each alpha: the
        worst of `violations` and its penalty, and the two figures of `dual_gap`. Each gradient may
        be off by its error, in standard deviations."""
        raise NotImplementedError

    def clip(self, coef: Array) -> Array:
        """The nearest coefficients within the bounds."""
        return coef

    def penalty_of(self, alpha: float, coef: Array) -> float:
        """Alpha times the penalty, for coefficients in the user's units."""
        return self.value(alpha, coef * self.units)

    def change(self, old: Array, new: Array) -> float:
        """The penalty at `new` less that at `old`."""
        return self.penalty_of(1.0, new) - self.penalty_of(1.0, old)

    def largest_alpha(self, neg_gradient: Array) -> float:
        """The `dual_norm` of a negative gradient that is in the user's units."""
        return self.dual_norm(neg_gradient / self.units)

    def violations(
        self, alpha: float, coef: Array, neg_gradient: Array, column_std: Array
    ) -> Violations:
        """The KKT violations, as the move of a proximal gradient step per unit of step size.

        A step that suits one column would be lost in the rounding of a far narrower one, so each
        is measured at a step near its own. A constant column counts as the narrowest.
        """
        scaled, spans = coef * self.units, column_std / self.units
        spans = np.where(spans > 0, spans, spans[spans > 0].min(initial=1.0))
        steps, each = 100.0 ** -np.ceil(np.log10(spans)), np.empty(len(coef))
        for step in np.unique(steps).tolist():
            moved = self.prox(alpha, scaled + step * neg_gradient / self.units, step)
            np.copyto(each, (moved - scaled) / step * self.units, where=steps == step)
        worst = float(np.max(np.abs(each) / (spans * self.units)))
        return Violations(each, worst, self.value(alpha, scaled), float(abs(coef) @ column_std))

    def dual_gap(
        self, alpha: float, coef: Array, neg_gradient: Array, margins: Array, most: float
    ) -> tuple[float, float]:
        """The largest factor up to `most` that makes the gradient dual feasible, and the penalty's
        Fenchel-Young gap there. Each entry of the gradient may be off by its margin."""
        largest = self.largest_alpha(np.abs(neg_gradient) + margins)
        shrink = min(most, alpha / largest) if largest else most
        inner_product = coef @ neg_gradient - np.abs(coef) @ margins
        return shrink, self.penalty_of(alpha, coef) - shrink * float(inner_product)


class Separable(Regularizer):
    """l1·|β| plus a quadratic form, within bounds: the kind that the exact kernels accept."""

    def __init__(self, l1: Array, quadratic: QuadraticForm, lower: Array, upper: Array) -> None:
        self.units = np.ones(len(l1))
        self.l1, self.quadratic, self.lower, self.upper = l1, quadratic, lower, upper
        self.l2 = quadratic.diagonal if quadratic.is_diagonal else np.zeros(len(l1))
        """The weights of β²/2. A full matrix is not among them."""
        self.has_l1, self.has_quadratic = bool(np.count_nonzero(l1)), not quadratic.is_zero
        self.has_l2 = self.has_quadratic and quadratic.is_diagonal
        n_bounds = np.count_nonzero(np.isfinite(lower)) or np.count_nonzero(np.isfinite(upper))
        self.is_bounded = bool(n_bounds)
        self.is_nonsmooth = self.has_l1 or self.is_bounded

    @classmethod
    def of(cls, l1: Array, quadratic: QuadraticForm) -> Self:
        """The regularizer with these L1 weights and this quadratic form, and no bounds."""
        infinite = np.full(len(l1), np.inf)
        return cls(l1, quadratic, -infinite, infinite)

    @classmethod
    def ridge(cls, l2: Array) -> Self:
        return cls.of(np.zeros(len(l2)), QuadraticForm(l2))

    @unlocked_property
    def compiled(self) -> Coordinatewise:
        """The L1 weights, L2 weights and bounds for the kernels. A full matrix is left out."""
        return Coordinatewise(self.l1, self.l2, self.lower, self.upper)

    @unlocked_property
    def free(self) -> Mask:
        """Which coefficients have neither an L1 nor an L2 weight."""
        return (self.l1 == 0) & (self.l2 == 0)

    @unlocked_property
    def free_columns(self) -> Index:
        return np.flatnonzero(self.free)

    @property
    def has_penalty(self) -> bool:
        return self.has_l1 or self.has_quadratic

    def with_quadratic(self, quadratic: QuadraticForm) -> Self:
        return type(self)(self.l1, quadratic, self.lower, self.upper)

    def within(self, lower: Array, upper: Array) -> Self:
        """This regularizer, with its bounds narrowed to those given."""
        ends = np.maximum(self.lower, lower), np.minimum(self.upper, upper)
        return type(self)(self.l1, self.quadratic, *ends)

    def without_penalty(self) -> "Separable":
        zeros = np.zeros(len(self.l1))
        return Separable(zeros, QuadraticForm(zeros), self.lower, self.upper)

    def standardized(self, column_std: Array) -> Self:
        quadratic = self.quadratic.scaled(column_std)
        return type(self)(self.l1 * column_std, quadratic, self.lower, self.upper)

    def select(self, columns: Index) -> Self:
        quadratic = self.quadratic.select(columns)
        return type(self)(self.l1[columns], quadratic, self.lower[columns], self.upper[columns])

    def clip(self, coef: Array) -> Array:
        return np.minimum(np.maximum(coef, self.lower), self.upper)

    def change(self, old: Array, new: Array) -> float:
        """The penalty at `new` less that at `old`, without their cancellation."""
        quadratic = (new - old) @ self.quadratic.gradient((new + old) / 2)
        return float(self.l1 @ (np.abs(new) - np.abs(old)) + quadratic)

    def along_path(
        self, alphas: Array, thetas: Array, neg_gradients: Array, errors: Array, column_std: Array
    ) -> Array:
        return self.compiled.along_path(alphas, thetas, neg_gradients, errors, column_std)

    def subgradient(self, coef: Array) -> Array:
        """The subgradient at alpha = 1 that takes 0 for the L1 term of a zero coefficient."""
        return self.l1 * np.sign(coef) + self.quadratic.gradient(coef)

    def value(self, alpha: float, coef: Array) -> float:
        return alpha * self.change(self.quadratic.center, coef)

    def prox(self, alpha: float, coef: Array, step: float) -> Array:
        """Soft-threshold, shrink and clip `coef`. A full matrix is left out."""
        threshold = alpha * step * self.l1
        return self.clip((coef - coef.clip(-threshold, threshold)) / (1 + alpha * step * self.l2))

    def dual_norm(self, neg_gradient: Array) -> float:
        up, down = neg_gradient * (self.upper > 0), -neg_gradient * (self.lower < 0)
        penalised = self.l1 > 0
        return float((np.maximum(up, down)[penalised] / self.l1[penalised]).max(initial=0))

    def violations(
        self, alpha: float, coef: Array, neg_gradient: Array, column_std: Array
    ) -> Violations:
        form = self.quadratic
        if not isinstance(form, MatrixForm):
            return Violations(*self.compiled.violations(alpha, coef, neg_gradient, column_std))
        gradient = alpha * form.gradient(coef)
        net = neg_gradient - gradient
        each, worst, penalty, size = self.compiled.violations(alpha, coef, net, column_std)
        penalty += alpha * form.value(coef)
        cancelling = alpha * (form.magnitudes @ (np.abs(coef) + np.abs(form.center)))
        # A constant column has no deviation to measure in, but the penalty can still move it.
        constant = (column_std == 0) & (alpha * form.diagonal > 0)
        excess = np.abs(each[constant]) - ROUNDING * cancelling[constant]
        excess /= np.sqrt(alpha * form.diagonal[constant])
        worst = max(worst, float(excess.max(initial=0)))
        penalty_size = (cancelling / np.where(column_std > 0, column_std, np.inf)).max()
        return Violations(each, worst, penalty, size, penalty_size)

    def dual_gap(
        self, alpha: float, coef: Array, neg_gradient: Array, margins: Array, most: float
    ) -> tuple[float, float]:
        return self.compiled.dual_gap(alpha, coef, neg_gradient, margins, most)


def unpenalised(p: int) -> Separable:
    """No penalty and no bounds. Small ones are cached: making one is a tenth of a small fit."""
    return _cached_unpenalised(p) if p <= _CACHED_COLUMNS else Separable.ridge(np.zeros(p))


@cache
def _cached_unpenalised(p: int) -> Separable:
    return Separable.ridge(np.zeros(p))
