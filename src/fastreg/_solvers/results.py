"""From fits in a design's coordinates to the public `Solution` and `Path`."""

import math
import mmap
from collections.abc import Iterable

import numpy as np

from .._certify.certificate import Certificate, Certificates, gap_unit
from .._certify.certify import null_objective
from .._certify.fits import Fit, Fits
from .._data.design import Design
from .._kernels import Array, Index
from .._problem.loss import LossKernel
from .._problem.model import Model
from .._problem.problem import Problem
from .._problem.scale import MedianScale
from .._results import Path, Solution

# With this many entries for each nonzero, many of a path's pages of memory hold only zeros.
_SPARSE = 200
# Fits of more columns than this are packed if at most a quarter are in use.
_PACKED_COLUMNS = 1000


def solution_of(model: Model, problem: Problem, fit: Fit) -> Solution:
    figures = fit.theta, fit.scale, fit.objective
    scale, objective = _as_reported(model, problem, *figures, fit.effects)
    intercept, names = fit.intercept(problem.design), problem.design.names
    return Solution(fit.theta[:-1].copy(), intercept, scale, objective, fit.certificate, names)


def _as_reported(
    model: Model,
    problem: Problem,
    theta: Array,
    scale: float,
    objective: float,
    effects: Array | None = None,
) -> tuple[float, float]:
    """The scale and the objective that the user sees, from the solver's at theta."""
    if model.rule is None and model.scale == "mad":
        design = problem.design
        scale = MedianScale()(design.residuals(theta, effects), design.weights.values, 0.0)
    elif model.rule is None and model.scale is not None:
        scale = model.scale
    elif scale == 0:  # the solver's objective is that of the limiting loss
        objective = problem.regularizer.penalty_of(problem.alpha, theta[:-1])
    return scale, objective


def absolute_gap(
    design: Design, loss: LossKernel, objective: float, certificate: Certificate
) -> float:
    """The certificate's gap in the objective's units; NaN if there is none."""
    if certificate.gap is None:
        return math.nan
    return certificate.gap * float(gap_unit(objective, null_objective(design, loss, objective)))


class PathBuilder:
    """Keeps sparse coefficients packed, so that the result need not coexist with the work."""

    def __init__(self, model: Model, problem: Problem, alphas: Array, path: Iterable[Fits]) -> None:
        design, done = problem.design, 0
        self.alphas, self.shape, self.names = alphas, (len(alphas), design.p), design.names
        self.groups = getattr(model.penalty, "groups", None)
        self.packed: list[tuple[slice, Index, Array]] = []
        self.coefs: Array | None = None
        self.intercepts, self.scales, self.objectives = np.empty((3, len(alphas)))
        certificates = []
        for fits in path:
            rows = slice(done, done := done + len(fits))
            self._keep(rows, fits)
            self.intercepts[rows], self.objectives[rows] = fits.intercepts(design), fits.objectives
            self.scales[rows] = fits.scale
            certificates.append(fits.certificates)
            if model.scale is not None:
                for k, theta in enumerate(fits.full_thetas(design.p), rows.start):
                    figures = theta, fits.scale, self.objectives[k]
                    reported = _as_reported(model, problem.at(alphas[k]), *figures)
                    self.scales[k], self.objectives[k] = reported
        self.certificates = Certificates.joined(certificates)
        self.shape = done, design.p  # a path may end early

    def _keep(self, rows: slice, fits: Fits) -> None:
        coefs, p = fits.thetas[:, :-1], self.shape[1]
        if fits.columns is not None or p > _PACKED_COLUMNS:
            used = np.flatnonzero(coefs.any(axis=0))
            if fits.columns is not None or 4 * len(used) < p:
                columns = used if fits.columns is None else fits.columns[used]
                self.packed.append((rows, columns, coefs[:, used]))
                return
        if self.coefs is None:
            self.coefs = np.zeros(self.shape)
        self.coefs[rows] = coefs

    def build(self) -> Path:
        size, coefs = math.prod(self.shape), self.coefs
        nonzeros = sum(np.count_nonzero(values) for *_, values in self.packed)
        if coefs is None and _SPARSE * (nonzeros + 1000) < size:
            # NumPy asks for huge pages, so that one coefficient would bring in megabytes of zeros.
            coefs = np.frombuffer(mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY))
        coefs = np.zeros(self.shape) if coefs is None else coefs.ravel()[:size].reshape(self.shape)
        for rows, columns, values in self.packed:
            row, place = np.nonzero(values)
            coefs[rows.start + row, columns[place]] = values[row, place]
        done = slice(len(coefs))
        figures = self.intercepts[done], self.scales[done], self.objectives[done]
        labels = self.names, self.groups
        return Path(self.alphas[done], coefs, *figures, tuple(self.certificates), *labels)
