"""Losses as solvers see them: four families, whose scalar formulas are in _kernels/simd/losses.h.

Thresholds here are in y's units. A *dual* is the loss's derivative at a row's residual.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from .._kernels import TINY, Array, Code, pointwise


class LossKernel(ABC):
    """A loss of the residual, with its parameters."""

    is_convex: ClassVar[bool] = True

    @property
    @abstractmethod
    def code(self) -> Code:
        """The family's number in losses.h, and its four parameters there."""

    @property
    @abstractmethod
    def threshold(self) -> float:
        """The size of residual at which the formula changes; 0 or infinity if it never does."""

    @property
    @abstractmethod
    def dual_limit(self) -> float:
        """The lesser of the derivative's two limits in size; about its peak if it redescends."""

    @abstractmethod
    def scaled(self, scale: float) -> Self:
        """This loss with its thresholds multiplied by `scale`."""

    @property
    def has_threshold(self) -> bool:
        """Whether `scaled` changes the loss."""
        return not self.is_convex or 0 < self.threshold < math.inf

    def value(self, residuals: Array) -> Array:
        return pointwise.evaluate(self, residuals, 0)

    def derivative(self, residuals: Array, out: Array | None = None) -> Array:
        return pointwise.evaluate(self, residuals, 1, out)

    def curvature(self, residuals: Array, out: Array | None = None) -> Array:
        return pointwise.evaluate(self, residuals, 2, out)

    def irls_weight(self, residuals: Array) -> Array:
        """The derivative divided by the residual; at zero, its limit."""
        return pointwise.irls_weight(self, residuals)

    def fenchel_gap(
        self, loss: float, dual_rms: float, shrink: float, moved_rms: float, moved_most: float
    ) -> float:
        """A bound on the mean Fenchel-Young gap of a convex loss, at perturbed duals.

        The exact duals have mean loss `loss` and root mean square `dual_rms`. They are moved, by
        `moved_rms` in root mean square and `moved_most` at most, then multiplied by `shrink`.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class QuadraticLoss(LossKernel):
    """A parabola on either side of zero, and straight past `delta`: squared, Huber, expectile."""

    curvature_left: float = 1.0
    curvature_right: float = 1.0
    delta: float = math.inf

    @property
    def code(self) -> Code:
        return 0, self.curvature_left, self.curvature_right, self.delta, 0.0

    @property
    def threshold(self) -> float:
        return self.delta

    @property
    def dual_limit(self) -> float:
        return min(self.curvature_left, self.curvature_right) * self.delta

    def scaled(self, scale: float) -> Self:
        return replace(self, delta=self.delta * scale) if self.delta < math.inf else self

    def fenchel_gap(
        self, loss: float, dual_rms: float, shrink: float, moved_rms: float, moved_most: float
    ) -> float:
        if self.delta == math.inf:
            change = (1 - shrink) * dual_rms + shrink * moved_rms
            return change * change / (2 * min(self.curvature_left, self.curvature_right))
        # The gap is convex in the dual, and the new one is a mixture of the old one and of
        # -move * shrink / (1 - shrink), which lies within the limits.
        inner = min(self.delta, math.sqrt(2 * loss))
        lost = max(1 - shrink, moved_most / (moved_most + self.dual_limit), TINY)
        linear = (1 - shrink + 2 * moved_most / self.delta) * loss + moved_rms * inner
        return linear + moved_rms * moved_rms / (2 * lost)


@dataclass(frozen=True)
class HingeLoss(LossKernel):
    """Straight pieces, flat within ± `epsilon`: absolute, quantile and ε-insensitive."""

    slope_left: float = -1.0
    slope_right: float = 1.0
    epsilon: float = 0.0
    smoothing: float = 0.0
    """The kinks are rounded over ± this."""

    @classmethod
    def of_quantile(cls, quantile: float) -> Self:
        return cls(quantile - 1, quantile)

    @property
    def code(self) -> Code:
        return 1, self.slope_left, self.slope_right, self.epsilon, self.smoothing

    @property
    def threshold(self) -> float:
        return self.epsilon

    @property
    def dual_limit(self) -> float:
        return min(-self.slope_left, self.slope_right)

    @property
    def dual_range(self) -> float:
        return self.slope_right - self.slope_left

    @property
    def quantile(self) -> float:
        """The quantile that the loss estimates."""
        return self.slope_right / self.dual_range

    def scaled(self, scale: float) -> Self:
        return replace(self, epsilon=self.epsilon * scale)

    def smoothed(self, width: float) -> Self:
        return replace(self, smoothing=width)

    def fenchel_gap(
        self, loss: float, dual_rms: float, shrink: float, moved_rms: float, moved_most: float
    ) -> float:
        return (1 - shrink + moved_most / self.dual_limit) * loss + 2 * moved_rms * self.epsilon


@dataclass(frozen=True)
class StudentLoss(LossKernel):
    """Minus the log density of Student's t, times the square of its scale."""

    is_convex: ClassVar[bool] = False
    df: float
    scale: float = 1.0

    @property
    def code(self) -> Code:
        return 2, self.df, self.scale, 0.0, 0.0

    @property
    def threshold(self) -> float:
        return 0.0

    @property
    def dual_limit(self) -> float:
        return self.scale * math.sqrt(self.df)

    def scaled(self, scale: float) -> Self:
        return replace(self, scale=self.scale * scale)


@dataclass(frozen=True)
class BisquareLoss(LossKernel):
    """Tukey's bisquare loss, which is constant past `cutoff`."""

    is_convex: ClassVar[bool] = False
    cutoff: float

    @property
    def code(self) -> Code:
        return 3, self.cutoff, 0.0, 0.0, 0.0

    @property
    def threshold(self) -> float:
        return self.cutoff

    @property
    def dual_limit(self) -> float:
        return self.cutoff / 4

    def scaled(self, scale: float) -> Self:
        return replace(self, cutoff=self.cutoff * scale)


SQUARED, ABSOLUTE = QuadraticLoss(), HingeLoss()
# Huber's threshold for 95% efficiency under Gaussian noise, in the noise's deviations.
HUBER = QuadraticLoss(delta=1.345)
