"""Gather what a certificate needs from the rows, or from their moments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data import Design, Sweep
from .._kernels import Array
from .._problem.loss import SQUARED
from .._problem.problem import Evidence

# A loss from moments below this share of its terms is recomputed from residuals.
CANCELLED = 1e-6


@dataclass(slots=True)
class SquaredEvidence:
    """The evidence of the squared loss at a batch of thetas, a row for each."""

    squares: Array
    """Mean squared residuals."""
    pulls: Array
    level_pulls: Array

    def __getitem__(self, k: int) -> Evidence:
        square = float(self.squares[k])
        return Evidence(square / 2, self.pulls[k], float(self.level_pulls[k]), math.sqrt(square))

    def __iter__(self) -> Iterator[Evidence]:
        return (self[k] for k in range(len(self.squares)))

    def part(self, start: int, stop: int) -> "SquaredEvidence":
        rows = slice(start, stop)
        return SquaredEvidence(self.squares[rows], self.pulls[rows], self.level_pulls[rows])


def sweep_evidence(design: Design, sweep: Sweep) -> Evidence:
    level_pull = float(sweep.pull[-1]) if design.fit_intercept else 0.0
    return Evidence(sweep.loss, design.centred(sweep.pull), level_pull, sweep.dual_size)


def squared_evidence(design: Design, thetas: Array) -> SquaredEvidence:
    """From the moments, unless they would cancel."""
    if not design.has_gram:
        return residual_evidence(design, design.residuals(thetas))
    return moment_evidence(design, thetas, thetas[:, :-1] @ design.gram)


def moment_evidence(design: Design, thetas: Array, images: Array) -> SquaredEvidence:
    """Given the coefficients times the Gram matrix."""
    moments, coefs = design.margins, thetas[:, :-1]
    pulls = moments.cross - images
    offsets = moments.y_mean - thetas[:, -1] - coefs @ moments.mean
    squares = moments.y_variance - np.einsum("ij,ij->i", coefs, moments.cross + pulls) + offsets**2
    terms = moments.y_variance + (np.abs(coefs) @ design.spread) ** 2
    for k in np.flatnonzero(~(squares >= CANCELLED * terms)):
        exact = sweep_evidence(design, design.sweep(SQUARED, thetas[k]))
        squares[k], pulls[k], offsets[k] = 2 * exact.loss, exact.pull, exact.level_pull
    return SquaredEvidence(squares, pulls, offsets)


def residual_evidence(design: Design, residuals: Array) -> SquaredEvidence:
    """It centres the residuals in place, which centres the columns too and spares a pass."""
    levels, squares = design.average(residuals) * design.fit_intercept, design.average(residuals**2)
    residuals -= levels[:, None]
    return SquaredEvidence(squares, design.correlate(residuals)[:, :-1], levels)
