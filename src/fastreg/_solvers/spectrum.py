"""Coordinates in which both the Gram matrix and a quadratic penalty are diagonal.

In them a ridge fit is projection / (strength + alpha * stiffness), for every alpha at once.
Stiffness is 1, or 0 along what the penalty leaves free. An eigendecomposition finds them where the
smallest alpha allows, and otherwise an SVD, which does not square the condition.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from .._design import Design
from .._kernels import EPS, TINY, Array, linalg
from .._results import Certificate
from .certificate import NEGLIGIBLE
from .column_space import column_noise, column_space, reveal
from .evidence import squared_evidence, sweep_evidence
from .path_certificate import certify_path
from .problem import Fit, Problem, Terms
from .resolvent import MOST_GROWTH, thin_factors
from .wide import KERNEL_CONDITION, row_side

# An eigendecomposition of this condition is good to about 1e-11.
_EIGEN_CONDITION = 1e5
_BATCH_ENTRIES = 1 << 20


class Spectrum(ABC):
    strength: Array
    stiffness: Array
    method: str
    least_alpha: float

    def shrunk(self, projections: Array, alphas: Array) -> Array:
        """The coordinates of the fit at each alpha, as rows."""
        return projections / (self.strength + alphas[:, None] * self.stiffness)

    @abstractmethod
    def projections_of(self, responses: Array, cross: Array) -> Array:
        """The mean of each score times centred responses, whose products with X are `cross`."""

    def projections(self, design: Design) -> Array:
        return self.projections_of(design.centred_response(), design.margins.cross)

    @abstractmethod
    def coefs(self, coordinates: Array) -> Array:
        """From rows of coordinates, rows of coefficients."""

    def quick_fits(
        self, problem: Problem, alphas: Array, coordinates: Array, thetas: Array, growth: float
    ) -> list[Fit] | None:
        """The fits, if they can be certified without a pass over X.

        The thetas may have `growth` times the rounding of `coefs`.
        """
        return None

    @abstractmethod
    def scores(self) -> tuple[Array, Array | float]:
        """The centred X in these coordinates, and its fitted values at their origin."""


def _eigen(matrix: Array, least_alpha: float, limit: float) -> tuple[Array, Array] | None:
    values, vectors = linalg.eigh(matrix)
    if len(values) and values[-1] > limit * (max(values[0], 0) + least_alpha):
        return None
    return np.maximum(values, 0), vectors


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
            if found := _eigen(gram, least_alpha, _EIGEN_CONDITION):
                self.strength, self.stiffness = found[0], np.ones(len(live))
                self.directions = np.zeros((design.p, len(live)))
                self.directions[live] = found[1] * scale[:, None]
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
        dense_enough = design.has_room(4 * design.n, design.p)
        limit = KERNEL_CONDITION if dense_enough else 1e300
        found = None if by_svd and dense_enough else _eigen(side.kernel, least_alpha, limit)
        if found:
            values, left = found
            values[values <= 16 * EPS * math.sqrt(design.n) * values.max(initial=0)] = 0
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

    def quick_fits(
        self, problem: Problem, alphas: Array, coordinates: Array, thetas: Array, growth: float
    ) -> list[Fit] | None:
        """With coefficients Xᵀa and residuals r = y − XXᵀa, the gap is ‖r − alpha·a‖²/2, and that
        norm also bounds every violation, in its column's spreads."""
        side, design = self.side, problem.design
        if self.right is not None or len(side.free) or not (self.values.all() and self.left.size):
            return None
        duals = side.reduce(linalg.product(self.left, (coordinates / np.sqrt(self.strength)).T))
        fitted = linalg.product(side.kernel, duals)
        residuals = side.reduce((design.centred_response() * side.roots)[:, None]) - fitted
        # The coefficients are Xᵀa only to rounding, which the kernel does not see.
        unseen = 4 * growth * EPS * self.strength.max() * np.linalg.norm(duals, axis=0)
        mismatch = np.linalg.norm(residuals - alphas * duals, axis=0) + unseen
        squares, least = (residuals**2).sum(axis=0), NEGLIGIBLE * design.margins.y_variance + TINY
        objectives = (squares + alphas * (duals * fitted).sum(axis=0)) / 2
        optimality = mismatch / np.sqrt(np.maximum(squares, least))
        gaps = mismatch**2 / np.maximum(2 * objectives, least)
        if not max(optimality.max(), gaps.max()) <= problem.tol:
            return None
        figures = np.array([objectives, optimality, gaps]).T.tolist()
        return [
            Fit(theta, objective, Certificate(violation, gap, True, None, None, self.method, 1))
            for theta, (objective, violation, gap) in zip(thetas, figures, strict=True)
        ]

    def scores(self) -> tuple[Array, Array | float]:
        return self.left * np.sqrt(self.strength) / self.side.roots[:, None], 0.0


def spectrum(design: Design, terms: Terms, least_alpha: float, by_svd: bool = False) -> Spectrum:
    """Accurate for every alpha from `least_alpha` up."""
    owner, known = design.factorisations.get("spectrum", (None, None))
    if owner is not terms or known.least_alpha > least_alpha or (by_svd and known.method != "svd"):
        wide = design.n <= design.p + design.fit_intercept and terms.matrix is None
        known = (RowSpectrum if wide else ColumnSpectrum)(design, terms, least_alpha, by_svd)
        design.factorisations["spectrum"] = terms, known
    result: Spectrum = known
    return result


def spectral_path(problem: Problem, alphas: Array, by_svd: bool = False) -> Iterator[Fit]:
    design = problem.design
    axes = spectrum(design, problem.terms, float(alphas.min()), by_svd)
    projections = axes.projections(design)
    size, thin = max(_BATCH_ENTRIES // design.p, 4), None
    if isinstance(axes, RowSpectrum):  # where each row of coefficients costs a pass over X
        uses = design.storage.entries // design.n
        thin = thin_factors(axes.strength, axes.stiffness, alphas, uses)
    basis = axes.coefs(projections * thin[0].T) if thin else np.empty(0)
    for first in range(0, len(alphas), size):
        batch = alphas[first : first + size]
        coordinates = axes.shrunk(projections, batch)
        coefs = thin[1].T[first : first + size] @ basis if thin else axes.coefs(coordinates)
        thetas = design.theta(coefs)
        if fits := axes.quick_fits(problem, batch, coordinates, thetas, MOST_GROWTH if thin else 1):
            yield from fits
            continue
        evidence = squared_evidence(design, thetas)
        certified = certify_path(problem, axes.method, batch, thetas, evidence, [1] * len(batch))
        for k, fit in enumerate(certified, first):
            if not (fit.certificate.converged or by_svd or axes.method == "svd"):
                yield from spectral_path(problem, alphas[k:], by_svd=True)
                return
            yield fit
