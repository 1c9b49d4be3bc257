"""Certified fits, in a design's coordinates: what strategies return."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.design import Design
from .._kernels import Array, Index
from .._problem.problem import embed
from .certificate import Certificate, Certificates


@dataclass(slots=True)
class Fit:
    """A certified fit at one alpha."""

    theta: Array
    objective: float
    certificate: Certificate
    scale: float = 1.0
    residuals: Array | None = None
    """None unless the solver has computed them anyway."""
    correction: float = 0.0
    """What the rounding of theta takes from the intercept, where the solver knows."""
    root: Callable[[], Array] | None = None
    """Finds independent rows with the singular values of X, if the solver has factored it."""
    strategy: str = ""
    """The name of the strategy that found it."""
    effects: Array | None = None
    """The effects of absorbed factors; None stands for those of least squares."""

    def n_certified(self) -> int:
        return int(self.certificate.converged)

    def last_theta(self, p: int) -> Array:
        return self.theta

    def intercept(self, design: Design) -> float:
        return design.coordinates.intercept(self.theta) + self.correction


@dataclass(slots=True)
class Fits:
    """A fit in each row: for consecutive alphas, or for each of several targets at one alpha.

    The fields are those of `Fit`.
    """

    thetas: Array
    objectives: Array
    certificates: Certificates
    columns: Index | None = None
    """If given, the thetas are of these alone, and all other coefficients are zero."""
    scale: float = 1.0
    correction: float = 0.0
    root: Callable[[], Array] | None = None
    strategy: str = ""

    @classmethod
    def of(cls, fit: "Fit | Fits") -> "Fits":
        if isinstance(fit, Fits):
            return fit
        arrays = fit.theta[None], np.array([fit.objective]), Certificates.of([fit.certificate])
        return cls(*arrays, None, fit.scale, fit.correction, fit.root, fit.strategy)

    def __len__(self) -> int:
        return len(self.thetas)

    def head(self, count: int) -> Self:
        first = self.thetas[:count], self.objectives[:count], self.certificates[:count]
        return replace(self, thetas=first[0], objectives=first[1], certificates=first[2])

    def n_certified(self) -> int:
        """How many fits have converged, up to the first that has not."""
        return int(np.argmin(np.append(self.certificates.converged, False)))

    def full_thetas(self, p: int) -> Array:
        return self.thetas if self.columns is None else embed(self.thetas, self.columns, p)

    def last_theta(self, p: int) -> Array:
        return self.thetas[-1] if self.columns is None else embed(self.thetas[-1], self.columns, p)

    def intercepts(self, design: Design) -> Array:
        return design.coordinates.intercepts(self.thetas, self.columns) + self.correction

    def first(self, p: int) -> Fit:
        own = self.full_thetas(p)[0], float(self.objectives[0]), next(iter(self.certificates))
        return Fit(*own, self.scale, None, self.correction, self.root, self.strategy)
