"""The precisions of the noise and of the coefficients that maximise the evidence.

MacKay's (1992) fixed point. In the coordinates of spectrum.py the posterior mean, its norm, the
residual sum of squares and the effective number of parameters are all sums over the directions, so
an iteration never touches X. Throughout, `noise` and `coef` are the two precisions.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from ..._certify.first_order import squared_states
from ..._data.memory import require_memory
from ..._factor.spectrum import spectrum
from ..._kernels import EPS, Array
from ..._problem.problem import Problem

# With rates of 0 an exact fit has infinite precision; this keeps products of it finite.
_LEAST = 1e-140
# Another maximum is far better if its log evidence is this much larger: odds of 150 to 1.
_FAR_BETTER = 5.0
# Once the penalty is this many e-folds beyond every eigenvalue, the fit no longer changes.
_MARGIN = 7.0
# scikit-learn's default rate, which is meant to say nothing, and does for y of variance 1.
_VAGUE_RATE = 1e-6


@dataclass
class Hyperprior:
    """Gamma priors on the two precisions."""

    noise_shape: float
    noise_rate: float
    coef_shape: float
    coef_rate: float


@dataclass
class Optimum:
    noise_precision: float
    coef_precision: float
    scores: list[float]
    n_iter: int
    change: float
    """The last iteration's, in the coefficients' L1 norm; or a bound on the same side of tol."""


@dataclass
class Restart:
    """Starting precisions, and a rate for the noise's prior, that reach a far larger evidence."""

    noise_rate: float
    noise_precision: float
    coef_precision: float
    gain: float
    """In the log evidence."""


def _as_printed(value: float) -> float:
    return float(f"{value:.2g}")


class Evidence:
    """The evidence of a ridge problem whose penalty weights are all 1, so directions are unit."""

    def __init__(self, problem: Problem, prior: Hyperprior) -> None:
        design = self.design = problem.design
        side = min(design.n, design.p)
        require_memory(design.storage, side, design.p, "use RidgeCV with cv=5")
        self.prior, self.axes = prior, spectrum(design, problem.regularizer.quadratic, 0.0)
        projections = self.axes.projections(design)
        self.mass = design.weights.mass
        self.eigenvalues = self.mass * self.axes.gram_eigenvalues  # of XᵀWX
        self.unshrunk = projections / self.axes.gram_eigenvalues
        theta = design.coordinates.theta(self.axes.coefs(self.unshrunk[None]))
        self.least_rss = 2 * self.mass * squared_states(design, theta)[0].loss

    def _fit(self, noise: float, coef: float) -> tuple[Array, Array, float]:
        """Each direction's shrinkage factor and posterior mean, and the residual sum of squares."""
        precisions = coef + noise * self.eigenvalues
        shrinkage = noise * self.eigenvalues / precisions
        bias = coef / precisions * self.unshrunk
        squares = self.least_rss + float(self.eigenvalues @ bias**2)
        return shrinkage, shrinkage * self.unshrunk, squares

    def score(self, noise: float, coef: float) -> float:
        """The log evidence plus the log of the gamma priors, as scikit-learn has it."""
        if noise <= 0 or coef <= 0:
            return -math.inf
        _, coordinates, squares = self._fit(noise, coef)
        prior = self.prior
        twice = self.mass * math.log(noise / (2 * math.pi)) - noise * squares
        log_determinant = np.log1p(noise / coef * self.eigenvalues).sum()
        twice -= coef * (coordinates @ coordinates) + log_determinant
        priors = prior.noise_shape * math.log(noise) - prior.noise_rate * noise
        priors += prior.coef_shape * math.log(coef) - prior.coef_rate * coef
        return float(twice / 2 + priors)

    def _change(self, step: Array, tol: float) -> float:
        """The L1 norm of a step's coefficients, or a cheaper bound on the same side of `tol`."""
        least = float(np.linalg.norm(step))
        most = least * math.sqrt(self.design.p)
        if least < tol <= most:
            return float(np.abs(self.axes.coefs(step[None])).sum())
        return least if least >= tol else most

    def maximise(
        self, noise: float | None, coef: float | None, tol: float, max_iter: int, scored: bool
    ) -> Optimum:
        """Iterate from these precisions until the coefficients move by less than `tol`."""
        design, prior = self.design, self.prior
        if noise is None:
            y = design.y - design.y_shift
            noise = 1 / (float(design.weights.average((y - design.weights.average(y)) ** 2)) + EPS)
        coef = 1.0 if coef is None else coef
        scores, previous, change, count = [], None, math.inf, 0
        while count < max_iter and change >= tol:
            scores += [self.score(noise, coef)] if scored else []
            shrinkage, coordinates, squares = self._fit(noise, coef)
            effective_df, norm = float(shrinkage.sum()), float(coordinates @ coordinates)
            coef = (effective_df + 2 * prior.coef_shape) / max(norm + 2 * prior.coef_rate, _LEAST)
            noise_df = self.mass - effective_df + 2 * prior.noise_shape
            noise = noise_df / max(squares + 2 * prior.noise_rate, _LEAST)
            if previous is not None:
                change = self._change(coordinates - previous, tol)
            previous, count = coordinates, count + 1
        if not (noise > 0 and coef > 0):
            raise ValueError(
                f"the evidence has no maximum with positive precisions (noise {noise:g}, "
                f"coefficients {coef:g}). Weights count rows here, and sample_weight sums to "
                f"{self.mass:g}: scale it up, or raise alpha_1 and lambda_1 above 0"
            )
        scores += [self.score(noise, coef)] if scored else []
        return Optimum(noise, coef, scores, count, change)

    def restart(self, found: Optimum, tol: float, max_iter: int) -> Restart | None:
        """Settings with which `maximise` finds another fit, of far larger evidence, if any."""
        here = found.noise_precision, found.coef_precision
        variance = self.design.moments.y_variance
        if not (len(self.eigenvalues) and variance and self._rows > 0):
            return None
        rate, evidence = self.prior.noise_rate, self
        vague_but_large = _VAGUE_RATE * variance < rate <= _VAGUE_RATE
        if vague_but_large and 4 * rate * here[0] > self.mass:
            # y is so small that a rate meant to be vague supplies most of the noise.
            rate, evidence = _as_printed(_VAGUE_RATE * variance), copy.copy(self)
            evidence.prior = replace(self.prior, noise_rate=rate)
        if (start := evidence._scan(here[1] / here[0])) is None:
            return None
        try:  # the iteration need not stay near its start
            other = evidence.maximise(*start, tol, max_iter, False)
        except ValueError:
            return None
        there = other.noise_precision, other.coef_precision
        gain = evidence.score(*there) - evidence.score(*here)
        fair_gain = gain - (self.mass - self._rows) / 2 * math.log(there[0] / here[0])
        # A nearly exact fit can gain evidence without changing, which is not worth a word.
        move = self.eigenvalues @ (self._fit(*there)[1] - self._fit(*here)[1]) ** 2
        better = min(gain, fair_gain) > _FAR_BETTER and move > min(1 / here[0], variance)
        return Restart(rate, *start, gain) if better else None

    @property
    def _rows(self) -> float:
        """The rows that can show noise.

        The score also counts the intercept's row, and weights as copies. A wide X fits those
        exactly, so that it would always score best with no noise at all.
        """
        return min(self.mass, self.design.n) - self.design.fit_intercept

    def _scan(self, ratio: float) -> tuple[float, float] | None:
        """The best precisions on a grid of coef / noise, if that beats `ratio` by far.

        At a given ratio, the best precision of the noise has a closed form.
        """
        prior, eigenvalues = self.prior, self.eigenvalues
        low, high = math.log(eigenvalues.min()), math.log(eigenvalues.max())
        ratios = np.append(np.exp(np.arange(low - _MARGIN, high + _MARGIN)), ratio)
        left = ratios[:, None] / (ratios[:, None] + eigenvalues)
        rows = self._rows + 2 * (prior.noise_shape + prior.coef_shape)
        squares = left @ (eigenvalues * self.unshrunk**2) + 2 * prior.coef_rate * ratios
        squares += self.least_rss + 2 * prior.noise_rate
        with np.errstate(divide="ignore", invalid="ignore"):
            twice = np.log(left).sum(axis=1) - rows * np.log(squares)
            twice += 2 * prior.coef_shape * np.log(ratios)
        if not twice[best := twice.argmax()] > twice[-1] + 2 * _FAR_BETTER:
            return None
        noise = rows / float(squares[best])
        return _as_printed(noise), _as_printed(noise * ratios[best])

    def directions(self) -> Array:
        """Orthonormal rows: where the data say anything about the coefficients."""
        return self.axes.coefs(np.eye(len(self.eigenvalues)))
