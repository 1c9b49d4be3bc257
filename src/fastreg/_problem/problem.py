"""What a solver is asked, and what it answers."""

import copy
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from .._data import Design
from .._kernels import EPS, Array, Index, Mask
from .._kernels.optimality import Separable
from .._numerics import linalg
from .._results import Certificate
from .loss import Shape


@dataclass(eq=False)
class Terms:
    """Any penalty at alpha = 1: l1·|β| + l2·β²/2 + (β−c)ᵀM(β−c)/2, within bounds."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array
    matrix: Array | None = None
    center: Array | None = None
    has_l1: bool = field(init=False)
    has_l2: bool = field(init=False)
    bounded: bool = field(init=False)

    def __post_init__(self) -> None:
        self.has_l1, self.has_l2 = bool(np.count_nonzero(self.l1)), bool(np.count_nonzero(self.l2))
        self.bounded = bool(
            np.count_nonzero(np.isfinite(self.lower)) or np.count_nonzero(np.isfinite(self.upper))
        )

    @classmethod
    def ridge(cls, l2: Array) -> Self:
        infinite = np.full(len(l2), np.inf)
        return cls(np.zeros(len(l2)), l2, -infinite, infinite)

    @property
    def has_knots(self) -> bool:
        """Whether coefficients can stick: at zero, or at a bound."""
        return self.has_l1 or self.bounded

    @property
    def curved(self) -> bool:
        return self.has_l2 or self.matrix is not None

    @cached_property
    def free(self) -> Mask:
        """The coefficients that neither l1 nor l2 charges."""
        free: Mask = (self.l1 == 0) & (self.l2 == 0)
        return free

    @cached_property
    def free_columns(self) -> Index:
        return np.flatnonzero(self.free)

    def bounds_only(self) -> "Terms":
        zeros = np.zeros(len(self.l1))
        return Terms(zeros, zeros, self.lower, self.upper)

    def select(self, columns: Index) -> "Terms":
        part = Terms(self.l1[columns], self.l2[columns], self.lower[columns], self.upper[columns])
        if self.matrix is not None and self.center is not None:
            part.matrix, part.center = self.matrix[np.ix_(columns, columns)], self.center[columns]
        return part

    def clip(self, coef: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(coef, self.lower), self.upper)
        return clipped

    def quadratic_gradient(self, coef: Array) -> Array:
        if self.matrix is None or self.center is None:
            return self.l2 * coef
        return self.matrix @ (coef - self.center)

    def add_curvature(self, hessian: Array, alpha: float) -> Array:
        """A new matrix: the Hessian plus that of the quadratic terms."""
        if self.matrix is not None:
            return hessian + alpha * self.matrix
        return linalg.plus_diagonal(hessian, alpha * self.l2)

    def change(self, old: Array, new: Array) -> float:
        """The penalty at `new` less that at `old`, without their cancellation."""
        quadratic = (new - old) @ self.quadratic_gradient((new + old) / 2)
        return float(self.l1 @ (np.abs(new) - np.abs(old)) + quadratic)

    @cached_property
    def axes(self) -> tuple[Array, Array, Array]:
        """For the matrix M: a root L with LᵀL = M, T with LT = I, and a basis of the null space."""
        assert self.matrix is not None
        scale = np.sqrt(np.maximum(self.matrix.diagonal(), 0))
        uncharged = scale == 0
        scale[uncharged] = 1
        values, vectors = np.linalg.eigh(self.matrix / scale / scale[:, None])
        null = values <= 4 * EPS * math.sqrt(len(scale)) * values[-1]
        roots, kept = np.sqrt(values[~null]), vectors[:, ~null]
        kept[uncharged] = 0  # rounding there would pass for a penalty in tiny units
        scale = scale[:, None]
        return (kept * roots * scale).T, kept / roots / scale, vectors[:, null] / scale


class ScaleRule(Protocol):
    """Estimates the scale of residuals."""

    in_penalty: bool
    """Whether alpha is multiplied by the scale."""

    def __call__(self, residuals: Array, weights: Array | None, guess: float) -> float: ...


@dataclass(eq=False)
class Problem:
    """Minimise mean loss + alpha * terms. With a rule, thresholds count its scale."""

    design: Design
    shape: Shape
    terms: Terms
    alpha: float
    tol: float
    max_iter: int
    rule: ScaleRule | None = None
    memo: dict[Any, Any] = field(default_factory=dict)
    """What depends on the design and the terms alone; shared along a path."""

    @property
    def separable(self) -> Separable:
        if "separable" not in self.memo:
            terms = self.terms
            self.memo["separable"] = Separable(
                terms.l1, terms.l2, terms.lower, terms.upper, self.design.spread
            )
        separable: Separable = self.memo["separable"]
        return separable

    def at(self, alpha: float, shape: Shape | None = None) -> Self:
        """At another alpha, or with another loss whose scale is fixed."""
        other = copy.copy(self)
        other.alpha = alpha
        if shape is not None:
            other.shape, other.rule = shape, None
        return other

    def with_(self, design: Design, terms: Terms) -> Self:
        other = copy.copy(self)
        other.design, other.terms, other.memo = design, terms, {}
        return other

    def without_fixed_zeros(self) -> tuple[Self, Index | None]:
        """Less the columns that bounds hold at zero; and the others, unless that is all or none."""
        terms = self.terms
        if not terms.bounded or terms.matrix is not None:
            return self, None
        kept = np.flatnonzero((terms.lower != 0) | (terms.upper != 0))
        return (self.select(kept), kept) if 0 < len(kept) < self.design.p else (self, None)

    def select(self, columns: Index) -> Self:
        return self.with_(self.design.select(columns), self.terms.select(columns))


@dataclass(slots=True)
class Evidence:
    """What the rows say at one theta, given a dual value (the loss's derivative) for each."""

    loss: float
    pull: Array
    """The mean of dual times centred column."""
    level_pull: float
    dual_size: float
    slack: float = 0.0
    """The mean Fenchel-Young gap of the duals; zero where they are exact derivatives."""


@dataclass(slots=True)
class Point:
    """A candidate optimum, before it is certified."""

    theta: Array
    evidence: Evidence
    method: str
    n_iter: int
    shape: Shape
    """With `alpha`, the problem as it stood once the scale had settled."""
    alpha: float
    duals: Array | None = None
    scale: float = 1.0
    scale_error: float = 0.0
    residuals: Array | None = None


@dataclass(slots=True)
class Fit:
    """A certified fit, in the design's coordinates."""

    theta: Array
    objective: float
    certificate: Certificate
    scale: float = 1.0
    correction: Array | None = None
    """What rounding took from theta, where the solver knows; the intercept needs it."""
    residuals: Array | None = None
    """Where the solver has them anyway."""
    columns: Index | None = None
    """If given, all other coefficients are zero."""

    def intercept(self, design: Design) -> float:
        intercept = design.intercept(self.theta, self.columns)
        if self.correction is not None:
            intercept += self.correction[-1] - design.storage.shift @ self.correction[:-1]
        return float(intercept)


def embed(theta: Array, columns: Index, p: int) -> Array:
    """From the theta of some columns, that of all p."""
    full = np.zeros(p + 1)
    full[columns], full[-1] = theta[:-1], theta[-1]
    return full
