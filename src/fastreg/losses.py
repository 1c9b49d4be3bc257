"""Losses: what a residual r = y − prediction costs.

Each is immutable and compares by value. Thresholds are in y's units, unless the fit is given a
`scale`. Subclassing is not public API.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from ._data.validation import as_floats, check_number
from ._kernels import Array, pointwise
from ._problem import loss as shapes
from ._problem.loss import Shape
from ._problem.values import Value

__all__ = [
    "Absolute",
    "Bisquare",
    "EpsilonInsensitive",
    "Expectile",
    "Huber",
    "Loss",
    "Quantile",
    "Squared",
    "StudentT",
]

_ROOT_2PI = math.sqrt(2 * math.pi)


def _elementwise(kernel: Callable[[Array], Array], r: ArrayLike) -> Any:
    residual = as_floats(r, "r")
    result = kernel(residual.ravel()).reshape(residual.shape)
    result[np.isnan(residual)] = np.nan
    return result[()]


class Loss(Value):
    """What every loss has."""

    def _shape(self) -> Shape:
        raise NotImplementedError

    def value(self, r: ArrayLike) -> Any:
        """The loss of each residual."""
        return _elementwise(lambda flat: pointwise.evaluate(self._shape(), flat, 0), r)

    def derivative(self, r: ArrayLike) -> Any:
        """The derivative at each residual; at a kink, the mean of the two slopes."""
        return _elementwise(lambda flat: pointwise.evaluate(self._shape(), flat, 1), r)

    def weight(self, r: ArrayLike) -> Any:
        """The derivative over r, which reweighted least squares uses; at zero, its limit."""
        return _elementwise(lambda flat: pointwise.irls_weight(self._shape(), flat), r)


class _NoiseModel(Loss):
    def _normaliser(self) -> float:
        """Z, the integral of exp(−loss)."""
        raise NotImplementedError

    def logpdf(self, r: ArrayLike, scale: float = 1.0) -> Any:
        """The log density of the matching noise model: −loss(r / scale) − log(scale · Z)."""
        scale = check_number(scale, "scale", ends="()")
        return -self.value(as_floats(r, "r") / scale) - math.log(scale * self._normaliser())


@dataclass(frozen=True, eq=False, repr=False)
class Squared(_NoiseModel):
    """r²/2. It estimates the mean; its noise is Gaussian."""

    def _shape(self) -> Shape:
        return shapes.SQUARED

    def _normaliser(self) -> float:
        return _ROOT_2PI


@dataclass(frozen=True, eq=False, repr=False)
class Absolute(_NoiseModel):
    """|r|. It estimates the median; its noise is Laplace."""

    def _shape(self) -> Shape:
        return shapes.ABSOLUTE

    def _normaliser(self) -> float:
        return 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(_NoiseModel):
    """max(q·r, (q−1)·r). It estimates the quantile q; its noise is asymmetric Laplace."""

    q: float = 0.5

    def __post_init__(self) -> None:
        self._set("q", check_number(self.q, "q", 0, 1, "()"))

    def _shape(self) -> Shape:
        return Shape(shapes.HINGE, self.q - 1, self.q)

    def _normaliser(self) -> float:
        return 1 / (self.q * (1 - self.q))


@dataclass(frozen=True, eq=False, repr=False)
class Huber(_NoiseModel):
    """r²/2 up to |r| = δ, then δ(|r| − δ/2): a Gaussian centre with Laplace tails."""

    delta: float = 1.345

    def __post_init__(self) -> None:
        self._set("delta", check_number(self.delta, "delta", ends="()"))

    def _shape(self) -> Shape:
        return Shape(shapes.QUADRATIC, 1.0, 1.0, self.delta)

    def _normaliser(self) -> float:
        tails = 2 * math.exp(-self.delta * self.delta / 2) / self.delta
        return _ROOT_2PI * math.erf(self.delta / math.sqrt(2)) + tails


@dataclass(frozen=True, eq=False, repr=False)
class EpsilonInsensitive(_NoiseModel):
    """max(0, |r| − ε): errors within the tolerance are free."""

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        self._set("epsilon", check_number(self.epsilon, "epsilon"))

    def _shape(self) -> Shape:
        return Shape(shapes.HINGE, -1.0, 1.0, self.epsilon)

    def _normaliser(self) -> float:
        return 2 * (1 + self.epsilon)


@dataclass(frozen=True, eq=False, repr=False)
class Expectile(_NoiseModel):
    """q·r² above zero and (1−q)·r² below: a two-piece Gaussian."""

    q: float = 0.5

    def __post_init__(self) -> None:
        self._set("q", check_number(self.q, "q", 0, 1, "()"))

    def _shape(self) -> Shape:
        return Shape(shapes.QUADRATIC, 2 * (1 - self.q), 2 * self.q, math.inf)

    def _normaliser(self) -> float:
        return (math.sqrt(math.pi / self.q) + math.sqrt(math.pi / (1 - self.q))) / 2


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(_NoiseModel):
    """(df+1)/2 · log(1 + r²/df): Student's t noise. Not convex."""

    df: float = 4.0

    def __post_init__(self) -> None:
        self._set("df", check_number(self.df, "df", ends="()"))

    def _shape(self) -> Shape:
        return Shape(shapes.STUDENT, self.df, 1.0)

    def _normaliser(self) -> float:
        return math.sqrt(self.df) * math.exp(betaln(self.df / 2, 0.5))


@dataclass(frozen=True, eq=False, repr=False)
class Bisquare(Loss):
    """Tukey's: r²/2 near zero, and c²/6 past c, where rows stop counting. Not convex."""

    c: float = 4.685

    def __post_init__(self) -> None:
        self._set("c", check_number(self.c, "c", ends="()"))

    def _shape(self) -> Shape:
        return Shape(shapes.BISQUARE, self.c)
