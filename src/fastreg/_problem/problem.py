"""What a solver is asked."""

from dataclasses import dataclass, field

import numpy as np

from .._data.cache import Cache
from .._data.design import Design
from .._kernels import Array, Index
from .loss import HingeLoss, LossKernel
from .regularizer import Regularizer, Separable
from .scale import ScaleRule


@dataclass(eq=False, slots=True)
class Problem:
    """Minimise the mean loss plus the regularizer at alpha."""

    design: Design
    loss: LossKernel
    regularizer: Regularizer
    alpha: float
    tol: float
    max_iter: int
    rule: ScaleRule | None = None
    """If given, the loss's thresholds are in units of the scale that it finds with the fit."""
    cache: Cache = field(default_factory=dict)
    """What depends on the design and the regularizer alone; shared along a path."""

    @property
    def separable(self) -> Separable:
        """The regularizer, for a strategy that the plan gives only separable ones."""
        assert isinstance(self.regularizer, Separable)
        return self.regularizer

    @property
    def hinge(self) -> HingeLoss:
        """The loss, for a strategy that the plan gives only hinges."""
        assert isinstance(self.loss, HingeLoss)
        return self.loss

    def at(self, alpha: float, loss: LossKernel | None = None) -> "Problem":
        """This problem at another alpha, and with `loss` (at a fixed scale) if that is given."""
        rest = self.tol, self.max_iter, None if loss else self.rule, self.cache
        return Problem(self.design, loss or self.loss, self.regularizer, alpha, *rest)

    def on(self, design: Design, regularizer: Regularizer | None = None) -> "Problem":
        """This problem on another design, and with `regularizer` if that is given."""
        rest = self.alpha, self.tol, self.max_iter, self.rule
        return Problem(design, self.loss, regularizer or self.regularizer, *rest)

    def kkt_excesses(self, neg_gradient: Array) -> Array:
        """By how many standard deviations each gradient exceeds what holds a zero coefficient."""
        return self.separable.compiled.excesses(self.alpha, neg_gradient, self.design.column_std)

    def with_quadratic_gradient(self, neg_gradient: Array, coef: Array) -> Array:
        """The loss's negative gradient at `coef`, plus that of the penalty's quadratic part."""
        return neg_gradient - self.alpha * self.regularizer.quadratic.gradient(coef)

    def select(self, columns: Index) -> "Problem":
        return self.on(self.design.select(columns), self.separable.select(columns))


def embed(thetas: Array, columns: Index, p: int) -> Array:
    """Thetas for all p columns, from one or a batch for `columns`: the others are zero."""
    full = np.zeros((*thetas.shape[:-1], p + 1))
    full[..., columns], full[..., -1] = thetas[..., :-1], thetas[..., -1]
    return full
