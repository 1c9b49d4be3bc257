"""What a worker reports of its block at one theta: exact sums, and a few rows.

Rows are drawn with known chances, which rise with leverage and with nearness to a kink of the loss.
The nearest are certain to be drawn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.design import Design
from ..._data.storage.dense import DenseStorage
from ..._data.stream.chunks import read_chunk
from ..._kernels import TINY, Array, Mask, passes
from ..._numerics.blas_limits import own_threads
from ..._problem.loss import HingeLoss, LossKernel

_TILE = 1 << 16
_LEAST_BUDGET = 8
# This share of the draws ignores the kinks, so that a crowd at one of them cannot take all.
_EVEN_SHARE = 0.15


@dataclass(frozen=True)
class Axes:
    """The coordinates of a fit: a row is [(x - shift) @ basis, 1], its response y - y_shift."""

    shift: Array
    y_shift: float
    basis: Array | None
    whitener: Array
    """It maps a row to a vector whose squared length is its leverage."""

    def design(self, X: Any, y: Any, weights: Any) -> Design | None:
        data = read_chunk(X, y, weights, None)
        if data is None:
            return None
        own = data.design
        design = Design(own.storage, own.y - self.y_shift, own.weights.given, False)
        if self.basis is None and not sparse.issparse(data.X):
            design.storage.set_shift(self.shift)
            return design
        columns = design.rows(np.arange(design.n))[:, :-1]
        columns -= self.shift
        storage = DenseStorage(columns if self.basis is None else columns @ self.basis)
        return Design(storage, design.y, own.weights.given, False)

    def leverages(self, design: Design) -> Array:
        height, leverages = max(_TILE // (design.p + 1), 256), np.empty(design.n)
        for start in range(0, design.n, height):
            scores = design.rows(np.arange(start, min(start + height, design.n))) @ self.whitener
            np.einsum("ij,ij->i", scores, scores, out=leverages[start : start + height])
        return np.maximum(leverages, 1e-6, out=leverages)


@dataclass(frozen=True)
class Query:
    """What a pass is asked for: the sums at `theta` and a sample, or without a theta the sample."""

    loss: LossKernel
    rate: float
    extra: Array = field(default_factory=lambda: np.empty(0))
    """A block sends about `rate` times its rows, and its `extra` more."""
    theta: Array | None = None
    rounding: float = 0.0
    """What a residual may be off by, at a leverage of 1."""
    tilt: Array | None = None
    """For a hinge, a row on the kink has the dual row @ tilt, clipped."""
    median: float | None = None
    """A size of residual near which rows are wanted too."""
    trust_radius: float = math.inf
    """The fit is not expected to move farther, so rows beyond it are drawn less."""


@dataclass
class Rows:
    """The rows drawn in a pass. `census` alone has a row for each block instead."""

    rows: Array
    y: Array
    weights: Array
    chances: Array
    residuals: Array
    duals: Array
    tied: Mask
    census: Array
    """The block's rows, their density near the kinks, those on a kink, and the most leverage."""


@dataclass
class Sums:
    """Weighted sums over all rows."""

    loss: float = 0.0
    neg_gradient: Any = 0.0
    dual_squares: float = 0.0
    slack: float = 0.0
    """A bound on the Fenchel-Young gap of the rows on the kink, whatever their duals."""
    inside: Any = 0.0
    """Of the rows not drawn that are within the threshold: the Gram matrix of [row, residual]."""
    outside: float = 0.0
    """The weight of the other rows that are not drawn."""
    below: float = 0.0
    """The weight of the residuals no larger than the query's median, or on the kink."""


@dataclass
class PassResult:
    drawn: Rows
    sums: Sums = field(default_factory=Sums)


def answer_block(
    axes: Axes, queries: Sequence[Query], seed: Sequence[int], *block: Any
) -> list[PassResult]:
    """Answer each query on one block of X, y and weights. The queries hold only its `extra`."""
    design = axes.design(*block)
    if design is None:
        rows, none = np.empty((0, len(axes.whitener))), np.empty(0)
        empty = Rows(rows, none, none, none, none, none, none > 0, np.zeros((1, 4)))
        return [PassResult(empty) for _ in queries]
    with own_threads(design.n * design.p):
        leverages, rng = axes.leverages(design), np.random.default_rng(seed)
        return [_answer(design, leverages, query, rng) for query in queries]


def merge_results(results: Sequence[list[PassResult]]) -> list[PassResult]:
    return [
        PassResult(
            Rows(*(np.concatenate([getattr(s.drawn, f.name) for s in own]) for f in fields(Rows))),
            Sums(*(sum(getattr(s.sums, f.name) for s in own) for f in fields(Sums))),
        )
        for own in zip(*results, strict=True)
    ]


def _answer(design: Design, leverages: Array, query: Query, rng: np.random.Generator) -> PassResult:
    n, loss, sums = design.n, query.loss, Sums()
    budget = max(int(query.rate * n + query.extra.sum()), _LEAST_BUDGET)
    weights = np.ones(n) if design.weights.given is None else design.weights.given
    influence, tied, density = weights * leverages, np.zeros(n, dtype=bool), 0.0
    if query.theta is None:
        residuals = duals = np.zeros(n)
        chances = _chances(influence, budget, rng)[0]
    else:
        residuals = np.empty(n)
        sweep = design.sweep(loss, query.theta, residuals)
        mass = design.weights.mass
        sums = Sums(mass * sweep.loss, mass * sweep.neg_gradient, mass * sweep.dual_rms**2)
        duals, size = loss.derivative(residuals), np.abs(residuals)
        distance = np.abs(size - loss.threshold)
        if query.median is not None:
            np.minimum(distance, np.abs(size - query.median), out=distance)
            sums.below = float(weights @ (size <= query.median))
        if isinstance(loss, HingeLoss):
            tied = size <= query.rounding * np.sqrt(leverages)
        nearness = influence / np.maximum(distance, query.rounding + TINY**0.5)
        if query.trust_radius < math.inf:
            nearness /= 1 + (distance / query.trust_radius) ** 2 * (len(query.theta) / leverages)
        nearness[tied] = 0
        chances, density = _chances(nearness, budget, rng)
        chances += influence * (_EVEN_SHARE * budget / influence.sum())
        if tied.any():
            chances[tied] = _chances(influence[tied], budget, rng)[0]
            assert isinstance(loss, HingeLoss)
            # Rows on the kink take the query's duals, not the sign of their rounding.
            duals[tied] = 0 if query.tilt is None else design.multiply(query.tilt)[tied]
            np.clip(duals, loss.slope_left, loss.slope_right, out=duals)
            sums.neg_gradient = mass * design.correlate(duals)
            sums.dual_squares = mass * float(design.weights.average(duals * duals))
            sums.below = float(weights[tied].sum())
            sums.slack = loss.dual_range * float(weights[tied] @ size[tied])

    drawn = np.flatnonzero(rng.random(n) < chances)
    if query.theta is not None and not isinstance(loss, HingeLoss):
        left = weights.copy()
        left[drawn] = 0
        inside = left * (np.abs(residuals) <= loss.threshold)
        sums.inside = passes.gram(design.storage.rows, residuals, 0.0, inside, 0, n)
        sums.outside = float((left - inside).sum())
    census = np.array([[n, density, np.count_nonzero(tied), leverages.max()]])
    own = design.y, weights, np.minimum(chances, 1), residuals, duals
    y, weights, chances, residuals, duals = (vector[drawn] for vector in own)
    rows = Rows(design.rows(drawn), y, weights, chances, residuals, duals, tied[drawn], census)
    return PassResult(rows, sums)


def _chances(importance: Array, budget: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Chances in proportion to importance, capped at 1, adding up to about `budget`; and the sum of
    the importance that this suggests. The threshold is that of priority sampling."""
    if np.count_nonzero(importance) <= budget:
        return (importance > 0).astype(np.float64), 0.0
    priorities = importance / (1 - rng.random(len(importance)))
    priorities.partition(-budget)
    threshold = float(priorities[-budget])
    return np.minimum(importance / threshold, 1), threshold * budget
