"""Maximise the likelihood over the variances.

Steps use the exact gradient and the average information. Where that is slow, and at the end, they
use the Hessian, from differences of the gradient. A deviation of 0 is always stationary, but the
Hessian there is the slope in the variance, so a point is a maximum only if that is not negative.
Small problems can have several maxima, and are climbed again from other starts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.cache import unlocked_property
from ..._kernels import EPS, Array
from ..._numerics.threads import check_cancelled
from .equations import Equations, Point
from .variances import ZERO, Variances

_MOST_STEPS = 200
# No step moves a coordinate further, which is a factor of e² in a deviation.
_RADIUS = 2.0
# With less curvature than this, the data say nothing about a coordinate.
FLAT = 1e-6
# What may be spent on other starts, in multiply-adds.
_SEARCH_WORK = 2e8
# A start whose deviance is this far above the best is not climbed.
_HOPELESS = 100.0
# A climb that comes this near to a known maximum would end there.
_SAME = 0.3
# With less than this left to gain, a climb shows whether it will be the best.
_ROUGH = 1e-3
# With less curvature, a deviation is not known to within a factor of 2.
_VAGUE = 16.0


class Step(NamedTuple):
    direction: Array
    gain: float
    """The fall in the deviance that it promises."""


def _newton_step(gradient: Array, hessian: Array, flat: float) -> Step:
    """Newton's step, which goes downhill on negative curvature, even from a stationary point."""
    values, vectors = np.linalg.eigh(hessian)
    slopes = gradient @ vectors
    lengths = np.abs(slopes) / np.maximum(np.abs(values), flat)
    lengths = np.clip(lengths, 0.5 * (values < -flat), _RADIUS)
    gain = lengths @ (np.abs(slopes) - 0.5 * values * lengths)
    return Step(vectors @ np.copysign(lengths, -slopes), float(gain))


@dataclass
class Climb:
    """A point, and what a search knows of it."""

    point: Point
    fixed: int
    """How many of the last columns have coefficients that will be tested."""
    rounding: float
    """The rounding of the cross-products, as a share of the least that matters in them."""
    steps: int = 0

    @unlocked_property
    def noise(self) -> float:
        """The relative rounding of the deviance's terms."""
        return max(self.rounding, 4 * EPS * self.point.equations.gram[-1, -1] / self.point.squares)

    def moved(self, step: Array, snaps: bool = True) -> list[Variances]:
        check_cancelled()
        variances, done = [], 0
        for own in self.point.variances:
            part = step[done : (done := done + len(own.tangents))]
            variances.append(own.moved(part, snaps) if snaps or part.any() else own.at(own.t))
        return variances

    @unlocked_property
    def derivatives(self) -> tuple[Array, Array]:
        """The Hessian, and each coordinate's derivative of the fixed coefficients' covariance."""
        point, length = self.point, min(max(math.sqrt(self.noise), 1e-6), 1e-2)
        rows, changes = [], []
        for step in length * np.eye(len(point.gradient)):
            near = Point(point.equations, self.moved(step, snaps=False))
            near = near if near.deviance < math.inf else point
            pairs = zip(near.variances, near.slopes, strict=True)
            rows.append(np.concatenate([own.gradient_before(slopes) for own, slopes in pairs]))
            changes.append(near.fixed_covariance(self.fixed) - point.fixed_covariance(self.fixed))
        hessian = (np.array(rows) - point.gradient) / length
        return (hessian + hessian.T) / 2, np.array(changes) / length

    def covariance_changes(self) -> Array:
        """What the fixed coefficients' covariance gains by one standard error along each axis of
        the Hessian that has curvature."""
        values, vectors = np.linalg.eigh((derivatives := self.derivatives)[0])
        errors = np.sqrt(2 / np.where(values > self.flat, values, np.inf))
        return np.tensordot(vectors * errors, derivatives[1], (0, 0))

    @property
    def flat(self) -> float:
        """The curvature that cannot be told from none."""
        return max(FLAT, 10 * math.sqrt(self.noise))

    def step(self, is_exact: bool) -> Step:
        hessian = self.derivatives[0] if is_exact else self.point.information()
        return _newton_step(self.point.gradient, hessian, self.flat)

    def along(self, step: Step) -> "Climb | None":
        """The first of ever shorter steps that lowers the deviance; None if none does."""
        slack, direction, gain = self.noise * self.point.df, *step
        while True:
            point = Point(self.point.equations, self.moved(direction))
            allowed = slack if step.gain < slack else -1e-4 * gain
            if point.deviance < self.point.deviance + allowed:
                return Climb(point, self.fixed, self.rounding, self.steps + 1)
            direction, gain = direction / 3, gain / 9
            if not gain > max(slack / 100, 1e-12 * step.gain):
                return None


def _position(variances: Sequence[Variances]) -> Array:
    return np.concatenate([own.position for own in variances])


class Maximum(NamedTuple):
    climb: Climb
    gain: float
    """What a Newton step would still take off the deviance."""


def _scored(climb: Climb, tol: float, known: Sequence[Array] = ()) -> Climb | None:
    """Climb by the average information, until that has converged or proves slow. None if it comes
    to one of the positions of `known` maxima."""
    last, slow = math.inf, 0
    while climb.steps < _MOST_STEPS and slow <= len(climb.point.gradient) + 2:
        step = climb.step(is_exact=False)
        if known and np.abs(known - _position(climb.moved(step.direction))).max(1).min() < _SAME:
            return None
        if step.gain <= tol or (higher := climb.along(step)) is None:
            break
        climb, last, slow = higher, step.gain, slow + (1 > step.gain > last / 10)
    return climb


def _finished(climb: Climb, tol: float) -> Maximum:
    """Climb by Newton's method."""
    last = math.inf
    while (step := climb.step(is_exact=True)).gain > tol and climb.steps < _MOST_STEPS:
        if last / 4 < step.gain < climb.noise:  # the gradient is rounding
            break
        if (higher := climb.along(step)) is None:
            # The curvature that promised a gain holds over too short a way to give one.
            hessian = climb.derivatives[0]
            flat = max(climb.flat, -2 * np.linalg.eigvalsh(hessian)[0])
            return Maximum(climb, _newton_step(climb.point.gradient, hessian, flat).gain)
        climb, last = higher, step.gain
    return Maximum(climb, step.gain)


def _other_starts(climb: Climb) -> Iterator[list[Variances]]:
    """From a maximum: with one term changed, and with less noise; and if it is vague or on the
    boundary, at random."""
    best, count = climb.point.variances, len(climb.point.gradient)
    for j, own in enumerate(best):
        for other in own.alternatives():
            yield [*best[:j], other, *best[j + 1 :]]
    if count > 1:
        yield [own.raised() for own in best]
    is_vague = np.linalg.eigvalsh(climb.derivatives[0])[0] < _VAGUE
    if is_vague or min(own.t.min() for own in best) <= ZERO:
        rng = np.random.default_rng(0)
        yield from ([own.scattered(rng) for own in best] for _ in range(3 * (count - 1)))


def maximise(
    equations: Equations, start: Sequence[Variances], fixed: int, rounding: float, tol: float
) -> Maximum:
    """`fixed` and `rounding` are as in `Climb`. `tol` is for the deviance."""
    budget = _SEARCH_WORK / equations.work
    # Cheap steps go on to the variances' last digits, whose squares the deviance feels.
    goal = tol if budget < 30 else min(tol, 1e-15)
    point = Point(equations, start)
    if (guess := point.balanced_guess()) != point.variances:
        point = min(point, Point(equations, guess), key=lambda own: own.deviance)
    first = _scored(Climb(point, fixed, rounding), tol)
    assert first is not None
    best = _finished(first, goal)
    known = [_position(best.climb.point.variances)]
    starts = _other_starts(best.climb)
    while (budget := budget - 1) > 30 and (other := next(starts, None)):
        point = Point(equations, other)
        if point.deviance > best.climb.point.deviance + _HOPELESS:
            continue
        climb = _scored(Climb(point, fixed, rounding), _ROUGH, known)
        budget -= 5 if climb is None else climb.steps
        if climb is None or climb.point.deviance > best.climb.point.deviance + 1:
            continue
        found = _finished(climb, goal)
        budget -= (found.climb.steps - climb.steps + 1) * (len(point.gradient) + 1)
        known.append(_position(found.climb.point.variances))
        if found.climb.point.deviance < best.climb.point.deviance - 100 * tol:
            best, starts = found, _other_starts(found.climb)
    return best
