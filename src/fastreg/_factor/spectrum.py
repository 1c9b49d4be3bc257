"""Coordinates in which both the Gram matrix and a quadratic penalty are diagonal.

In them a ridge fit is projection / (gram eigenvalue + alpha * penalty eigenvalue), for every alpha.
The latter is 1, or 0 along what the penalty leaves free. An eigendecomposition finds them where the
smallest alpha allows, and otherwise an SVD, which does not square the condition.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from .._data.cache import cached
from .._data.design import Design
from .._data.memory import fits_in_memory
from .._data.products import (
    centred_fit,
    centred_product,
    centred_response,
    centred_rows,
    exact_sweep,
)
from .._kernels import EPS, Array
from .._kernels.passes import reciprocal
from .._numerics import linalg
from .._numerics.symmetric import eigh
from .column_space import column_noise, column_space, rank_revealing_qr
from .quadratic_form import QuadraticForm
from .row_side import KERNEL_CONDITION, row_side

# An eigendecomposition of this condition is good to about 1e-11.
EIGEN_CONDITION = 1e5


class Decomposition(ABC):
    """What turns a response into projections, and those into a ridge fit at any alpha."""

    method: str

    @abstractmethod
    def shrunk(self, projections: Array, alphas: Array) -> Array:
        """The coordinates of the fit at each alpha, as rows."""

    @abstractmethod
    def projections(self, design: Design) -> Array:
        """The projections of the y of a design on this X; with several targets, a row for each."""

    @abstractmethod
    def coefs(self, coordinates: Array) -> Array:
        """The coefficients for each row of coordinates."""


class Spectrum(Decomposition):
    """A decomposition into orthogonal scores. A projection is the mean of a score times y."""

    gram_eigenvalues: Array
    penalty_eigenvalues: Array
    least_alpha: float

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        return projections / (self.gram_eigenvalues + alphas[:, None] * self.penalty_eigenvalues)

    @property
    def whitening(self) -> Array:
        """What scales each component to unit variance; zero for one that has none."""
        return reciprocal(np.sqrt(self.gram_eigenvalues))

    @abstractmethod
    def components(self) -> tuple[Array, Array | float]:
        """The centred X in these coordinates, and its fitted values at their origin."""


def is_within(limit: float, least: float, largest: float, least_alpha: float) -> bool:
    """Whether extreme eigenvalues, plus `least_alpha`, have a condition within `limit`."""
    return largest <= limit * (max(least, 0) + least_alpha)


def _above_noise(values: Array, right: Array, noise: Array) -> Array:
    """Singular values, with zero for those that the columns' noise accounts for."""
    return np.where(values > np.sqrt(noise**2 @ right**2), values, 0.0)


class ColumnSpectrum(Spectrum):
    """A spectrum that holds its directions in the space of coefficients, for tall X."""

    def __init__(
        self, design: Design, quadratic: QuadraticForm, least_alpha: float, by_svd: bool
    ) -> None:
        self.design, self.least_alpha, self.method = design, least_alpha, "eigen"
        self.center = quadratic.center
        if quadratic.is_diagonal and quadratic.diagonal.all() and not by_svd:
            live = np.flatnonzero(np.diagonal(design.gram) * design.column_std)
            scale = quadratic.diagonal[live] ** -0.5
            gram = design.gram[np.ix_(live, live)] * scale * scale[:, None]
            values, vectors = eigh(gram)
            if not len(live) or is_within(EIGEN_CONDITION, values[0], values[-1], least_alpha):
                self.gram_eigenvalues = np.maximum(values, 0)
                self.penalty_eigenvalues = np.ones(len(live))
                self.directions = np.zeros((design.p, len(live)))
                self.directions[live] = vectors * scale[:, None]
                return
        self._by_svd(quadratic)

    def _by_svd(self, quadratic: QuadraticForm) -> None:
        design, self.method = self.design, "svd"
        factor, noise = column_space(design, epsilon=EPS).full_factor(), column_noise(design)
        _, penalised, free = quadratic.axes
        if free.size:
            free = free @ rank_revealing_qr(factor @ free, noise @ np.abs(free)).whitener()
            penalised = penalised - free @ ((factor @ free).T @ (factor @ penalised))
        _, values, right = linalg.graded_svd(factor @ penalised, math.sqrt(self.least_alpha))
        directions = penalised @ right
        kept = _above_noise(values, directions, noise) > 0
        kept[len(factor) - free.shape[1] :] = False  # the free directions took part of the rank
        self.directions = np.hstack([free, directions[:, kept]])
        self.gram_eigenvalues = np.append(np.ones(free.shape[1]), values[kept] ** 2)
        self.penalty_eigenvalues = np.append(np.zeros(free.shape[1]), np.ones(kept.sum()))

    def projections(self, design: Design) -> Array:
        cross = design.moments.cross
        if self.center.any():
            cross = cross - design.gram @ self.center
        projections = linalg.product(cross, self.directions)
        if self.method != "svd":
            return projections
        # Taken from Xᵀy they carry the squared condition; those of an exact residual do not.
        coordinates = self.shrunk(projections, np.array([self.least_alpha]))
        thetas = design.coordinates.theta(self.coefs(coordinates))
        if design.y.ndim == 1:
            coordinates, neg_gradient = coordinates[0], exact_sweep(design, thetas[0]).neg_gradient
        else:
            neg_gradient = design.correlate(design.residuals(thetas))
        neg_gradient = design.coordinates.centred(neg_gradient)
        return self.gram_eigenvalues * coordinates + neg_gradient @ self.directions

    def coefs(self, coordinates: Array) -> Array:
        return self.center + coordinates @ self.directions.T

    def components(self) -> tuple[Array, Array | float]:
        design = self.design
        return centred_product(design, self.directions), centred_fit(design, self.center)


class RowSpectrum(Spectrum):
    """A spectrum that holds its directions in the space of rows, for wide X."""

    def __init__(
        self, design: Design, quadratic: QuadraticForm, least_alpha: float, by_svd: bool
    ) -> None:
        self.design, self.least_alpha, self.method = design, least_alpha, "kernel eigen"
        self.side = side = row_side(design, quadratic)
        self.right: Array | None = None
        if design.n == side.fixed:
            values, left = np.empty(0), np.empty((0, 0))
        elif self._suits_kernel(by_svd):
            values, left = side.tridiagonal.eigh()
            values[values <= side.null_share * max(values[-1], 0)] = 0
        else:
            self.method = "svd"
            rows = side.reduce(centred_rows(design) * side.scale)
            left, values, right = linalg.graded_svd(rows, math.sqrt(least_alpha))
            values = _above_noise(values, right, column_noise(design) * side.scale) ** 2
            self.right = right[:, values > 0]
        self.basis, free = side.expand(left), side.free_scores.shape[1]
        """Spans the rows' space less the intercept and free columns; `values` are eigenvalues."""
        self.values = values
        self.left = self.basis if values.all() else self.basis[:, values > 0]
        if free:
            self.left = np.hstack([side.free_scores, self.left])
        self.gram_eigenvalues = np.append(np.ones(free), values[values > 0])
        self.penalty_eigenvalues = np.append(np.zeros(free), np.ones(np.count_nonzero(values)))

    def _suits_kernel(self, by_svd: bool) -> bool:
        side, design = self.side, self.design
        if not fits_in_memory(design.storage, 4 * design.n, design.p):  # for an SVD
            return is_within(1e300, *side.tridiagonal.extremes, self.least_alpha)
        # An eigenvalue as small as rounding may stand for a singular value far above it.
        if by_svd or side.has_dependent_rows():
            return False
        return is_within(KERNEL_CONDITION, *side.tridiagonal.extremes, self.least_alpha)

    def projections(self, design: Design) -> Array:
        projections: Array = (centred_response(design) * self.side.roots) @ self.left
        projections *= np.sqrt(self.gram_eigenvalues)
        return projections

    def coefs(self, coordinates: Array) -> Array:
        free = self.side.free_scores.shape[1]
        penalised = coordinates[:, free:]
        if self.right is None:
            duals = (penalised / np.sqrt(self.gram_eigenvalues[free:])) @ self.left[:, free:].T
            coefs = self.side.from_duals(duals)
        else:
            coefs = (penalised @ self.right.T) * self.side.scale
        return self.side.with_free(coefs, coordinates[:, :free])

    def components(self) -> tuple[Array, Array | float]:
        return self.left * np.sqrt(self.gram_eigenvalues) / self.side.roots[:, None], 0.0


def is_wide(design: Design, quadratic: QuadraticForm) -> bool:
    """Whether to decompose XXᵀ, which is n×n, in place of XᵀX."""
    return design.n <= design.p + design.fit_intercept and quadratic.is_diagonal


@cached
def spectrum(
    design: Design, quadratic: QuadraticForm, least_alpha: float, by_svd: bool = False
) -> Spectrum:
    """The spectrum of X and a penalty, accurate for every alpha from `least_alpha` up."""
    kind = RowSpectrum if is_wide(design, quadratic) else ColumnSpectrum
    return kind(design, quadratic, least_alpha, by_svd)
