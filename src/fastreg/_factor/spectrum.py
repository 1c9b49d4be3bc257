"""Coordinates in which both the Gram matrix and a quadratic penalty are diagonal.

In them a ridge fit is projection / (strength + alpha * stiffness), for every alpha at once.
Stiffness is 1, or 0 along what the penalty leaves free. An eigendecomposition finds them where the
smallest alpha allows, and otherwise an SVD, which does not square the condition.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from .._certify.first_order import sweep_evidence
from .._data import Design
from .._kernels import EPS, Array
from .._numerics import linalg
from .._numerics.symmetric import eigh
from .._problem.problem import Terms
from .column_space import column_noise, column_space, reveal
from .row_side import KERNEL_CONDITION, row_side

# An eigendecomposition of this condition is good to about 1e-11.
_EIGEN_CONDITION = 1e5


class Decomposition(ABC):
    """What turns a response into projections, and those into a ridge fit at any alpha."""

    method: str

    @abstractmethod
    def shrunk(self, projections: Array, alphas: Array) -> Array:
        """The coordinates of the fit at each alpha, as rows."""

    @abstractmethod
    def projections_of(self, responses: Array, cross: Array) -> Array:
        """For centred responses, whose mean products with X are `cross`."""

    def projections(self, design: Design) -> Array:
        return self.projections_of(design.centred_response(), design.margins.cross)

    @abstractmethod
    def coefs(self, coordinates: Array) -> Array:
        """From rows of coordinates, rows of coefficients."""


class Spectrum(Decomposition):
    """A projection is the mean of a score times the response."""

    strength: Array
    stiffness: Array
    least_alpha: float

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        return projections / (self.strength + alphas[:, None] * self.stiffness)

    @abstractmethod
    def scores(self) -> tuple[Array, Array | float]:
        """The centred X in these coordinates, and its fitted values at their origin."""


def is_within(limit: float, least: float, largest: float, least_alpha: float) -> bool:
    return largest <= limit * (max(least, 0) + least_alpha)


def _above_noise(values: Array, right: Array, noise: Array) -> Array:
    """Singular values, with zero for those that the columns' noise accounts for."""
    return np.where(values > np.sqrt(noise**2 @ right**2), values, 0.0)


class ColumnSpectrum(Spectrum):
    """Holds the directions in coefficient space."""

    def __init__(self, design: Design, terms: Terms, least_alpha: float, by_svd: bool) -> None:
        self.design, self.least_alpha, self.method = design, least_alpha, "eigen"
        self.center = np.zeros(design.p) if terms.center is None else terms.center
        if terms.matrix is None and terms.l2.all() and not by_svd:
            live = np.flatnonzero(np.diagonal(design.gram) * design.spread)
            scale = terms.l2[live] ** -0.5
            gram = design.gram[np.ix_(live, live)] * scale * scale[:, None]
            values, vectors = eigh(gram)
            if not len(live) or is_within(_EIGEN_CONDITION, values[0], values[-1], least_alpha):
                self.strength, self.stiffness = np.maximum(values, 0), np.ones(len(live))
                self.directions = np.zeros((design.p, len(live)))
                self.directions[live] = vectors * scale[:, None]
                return
        self._by_svd(terms)

    def _by_svd(self, terms: Terms) -> None:
        design, self.method = self.design, "svd"
        factor, noise = column_space(design, epsilon=EPS).full_factor(), column_noise(design)
        if terms.matrix is None:
            identity = np.eye(design.p)
            charged, free = (
                identity[:, ~terms.free] / np.sqrt(terms.l2[~terms.free]),
                identity[:, terms.free],
            )
        else:
            _, charged, free = terms.axes
        free = free @ reveal(factor @ free, noise @ np.abs(free)).whitener()
        charged = charged - free @ ((factor @ free).T @ (factor @ charged))
        _, values, right = linalg.graded_svd(factor @ charged, math.sqrt(self.least_alpha))
        directions = charged @ right
        kept = _above_noise(values, directions, noise) > 0
        kept[len(factor) - free.shape[1] :] = False  # the free directions took part of the rank
        self.directions = np.hstack([free, directions[:, kept]])
        self.strength = np.append(np.ones(free.shape[1]), values[kept] ** 2)
        self.stiffness = np.append(np.zeros(free.shape[1]), np.ones(kept.sum()))

    def projections_of(self, responses: Array, cross: Array) -> Array:
        return cross @ self.directions

    def projections(self, design: Design) -> Array:
        pull = design.margins.cross
        if self.center.any():
            pull = pull - self.design.gram @ self.center
        projections = pull @ self.directions
        if self.method == "svd":
            # Taken from Xᵀy they carry the squared condition; those of an exact residual do not.
            coordinates = self.shrunk(projections, np.array([self.least_alpha]))
            sweep = design.exact_sweep(design.theta(self.coefs(coordinates)[0]))
            pull = sweep_evidence(design, sweep).pull
            projections = self.strength * coordinates[0] + pull @ self.directions
        return projections

    def coefs(self, coordinates: Array) -> Array:
        return self.center + coordinates @ self.directions.T

    def scores(self) -> tuple[Array, Array | float]:
        design = self.design
        return design.scores(self.directions), design.multiply(design.theta(self.center, 0.0))


class RowSpectrum(Spectrum):
    """Holds the directions in the space of rows, for wide X."""

    def __init__(self, design: Design, terms: Terms, least_alpha: float, by_svd: bool) -> None:
        self.design, self.least_alpha, self.method = design, least_alpha, "kernel eigen"
        self.side = side = row_side(design, terms)
        self.right: Array | None = None
        if design.n == side.fixed:
            values, left = np.empty(0), np.empty((0, 0))
        elif self._suits_kernel(by_svd):
            values, left = side.tridiagonal.eigh()
            values[values <= side.null_share * max(values[-1], 0)] = 0
        else:
            self.method = "svd"
            rows = side.reduce(design.centred_rows() * side.scale)
            left, values, right = linalg.graded_svd(rows, math.sqrt(least_alpha))
            values = _above_noise(values, right, column_noise(design) * side.scale) ** 2
            self.right = right[:, values > 0]
        self.basis, free = side.expand(left), side.free_scores.shape[1]
        """Of the rows' space less the intercept and the free columns, with these `values`."""
        self.values = values
        self.left = self.basis if values.all() else self.basis[:, values > 0]
        if free:
            self.left = np.hstack([side.free_scores, self.left])
        self.strength = np.append(np.ones(free), values[values > 0])
        self.stiffness = np.append(np.zeros(free), np.ones(np.count_nonzero(values)))

    def _suits_kernel(self, by_svd: bool) -> bool:
        side, design = self.side, self.design
        if not design.has_room(4 * design.n, design.p):  # for an SVD
            return is_within(1e300, *side.tridiagonal.extremes, self.least_alpha)
        # An eigenvalue at the level of rounding may stand for a singular value far above it.
        if by_svd or side.has_dependent_rows():
            return False
        return is_within(KERNEL_CONDITION, *side.tridiagonal.extremes, self.least_alpha)

    def projections_of(self, responses: Array, cross: Array) -> Array:
        projections: Array = (responses * self.side.roots) @ self.left * np.sqrt(self.strength)
        return projections

    def coefs(self, coordinates: Array) -> Array:
        free = self.side.free_scores.shape[1]
        charged = coordinates[:, free:]
        if self.right is None:
            duals = (charged / np.sqrt(self.strength[free:])) @ self.left[:, free:].T
            coefs = self.side.from_duals(duals)
        else:
            coefs = (charged @ self.right.T) * self.side.scale
        return self.side.with_free(coefs, coordinates[:, :free])

    def scores(self) -> tuple[Array, Array | float]:
        return self.left * np.sqrt(self.strength) / self.side.roots[:, None], 0.0


def is_wide(design: Design, terms: Terms) -> bool:
    return design.n <= design.p + design.fit_intercept and terms.matrix is None


def spectrum(design: Design, terms: Terms, least_alpha: float, by_svd: bool = False) -> Spectrum:
    """Accurate for every alpha from `least_alpha` up."""
    owner, known = design.factorisations.get("spectrum", (None, None))
    if owner is not terms or known.least_alpha > least_alpha or (by_svd and known.method != "svd"):
        kind = RowSpectrum if is_wide(design, terms) else ColumnSpectrum
        known = kind(design, terms, least_alpha, by_svd)
        design.factorisations["spectrum"] = terms, known
    result: Spectrum = known
    return result
