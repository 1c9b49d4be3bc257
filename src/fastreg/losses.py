"""Losses: what a residual r = y − prediction costs.

Each is immutable and compares by value. Thresholds are in y's units, unless the fit is given a
`scale`. Subclassing is not public API.
"""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from scipy.special import betaln

from ._data.validation import as_floats, check_number
from ._problem.loss import (
    ABSOLUTE,
    SQUARED,
    BisquareLoss,
    HingeLoss,
    LossKernel,
    QuadraticLoss,
    StudentLoss,
)
from ._problem.values import Loss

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

    def _kernel(self) -> LossKernel:
        return SQUARED

    def _normaliser(self) -> float:
        return _ROOT_2PI


@dataclass(frozen=True, eq=False, repr=False)
class Absolute(_NoiseModel):
    """|r|. It estimates the median; its noise is Laplace."""

    def _kernel(self) -> LossKernel:
        return ABSOLUTE

    def _normaliser(self) -> float:
        return 2.0


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(_NoiseModel):
    """max(q·r, (q−1)·r). It estimates the quantile q; its noise is asymmetric Laplace."""

    q: float = 0.5

    def __post_init__(self) -> None:
        self._set("q", check_number(self.q, "q", 0, 1, "()"))

    def _kernel(self) -> LossKernel:
        return HingeLoss.of_quantile(self.q)

    def _normaliser(self) -> float:
        return 1 / (self.q * (1 - self.q))


@dataclass(frozen=True, eq=False, repr=False)
class Huber(_NoiseModel):
    """r²/2 up to |r| = δ, then δ(|r| − δ/2): a Gaussian centre with Laplace tails."""

    delta: float = 1.345

    def __post_init__(self) -> None:
        self._set("delta", check_number(self.delta, "delta", ends="()"))

    def _kernel(self) -> LossKernel:
        return QuadraticLoss(delta=self.delta)

    def _normaliser(self) -> float:
        tails = 2 * math.exp(-self.delta * self.delta / 2) / self.delta
        return _ROOT_2PI * math.erf(self.delta / math.sqrt(2)) + tails


@dataclass(frozen=True, eq=False, repr=False)
class EpsilonInsensitive(_NoiseModel):
    """max(0, |r| − ε): errors within the tolerance are free."""

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        self._set("epsilon", check_number(self.epsilon, "epsilon"))

    def _kernel(self) -> LossKernel:
        return HingeLoss(-1.0, 1.0, self.epsilon)

    def _normaliser(self) -> float:
        return 2 * (1 + self.epsilon)


@dataclass(frozen=True, eq=False, repr=False)
class Expectile(_NoiseModel):
    """q·r² above zero and (1−q)·r² below: a two-piece Gaussian."""

    q: float = 0.5

    def __post_init__(self) -> None:
        self._set("q", check_number(self.q, "q", 0, 1, "()"))

    def _kernel(self) -> LossKernel:
        return QuadraticLoss(2 * (1 - self.q), 2 * self.q, math.inf)

    def _normaliser(self) -> float:
        return (math.sqrt(math.pi / self.q) + math.sqrt(math.pi / (1 - self.q))) / 2


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(_NoiseModel):
    """(df+1)/2 · log(1 + r²/df): Student's t noise. Not convex."""

    df: float = 4.0

    def __post_init__(self) -> None:
        self._set("df", check_number(self.df, "df", ends="()"))

    def _kernel(self) -> LossKernel:
        return StudentLoss(self.df, 1.0)

    def _normaliser(self) -> float:
        return math.sqrt(self.df) * math.exp(betaln(self.df / 2, 0.5))


@dataclass(frozen=True, eq=False, repr=False)
class Bisquare(Loss):
    """Tukey's: r²/2 near zero, and c²/6 past c, where rows stop counting. Not convex."""

    c: float = 4.685

    def __post_init__(self) -> None:
        self._set("c", check_number(self.c, "c", ends="()"))

    def _kernel(self) -> LossKernel:
        return BisquareLoss(self.c)
