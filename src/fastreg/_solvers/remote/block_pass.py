"""What a worker reports of its block at one theta: exact sums, and a few rows.

Rows are drawn with known chances, which rise with leverage and with nearness to a kink of the loss.
The nearest are certain to be drawn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.design import Design, Sweep
from ..._data.storage.dense import DenseStorage
from ..._data.stream.chunks import read_chunk
from ..._kernels import TINY, Array, Index, Mask, draws, gaps, passes
from ..._numerics.blas_limits import own_threads
from ..._numerics.linalg import generic_vector
from ..._problem.loss import HingeLoss, LossKernel

# So many random directions put nearly every leverage within a factor of 10.
_DIRECTIONS = 8
# So many of the rows that would be drawn show their threshold to within a tenth.
_MARKS = 200
_LEAST_NORM, _ZERO = 1e-3, TINY**0.5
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
        design = Design(own.storage, own.y, own.weights.given, False)
        if self.basis is None and not sparse.issparse(data.X):
            design.storage.set_shift(self.shift)
        else:
            columns = design.rows(np.arange(design.n))[:, :-1]
            columns -= self.shift
            storage = DenseStorage(columns if self.basis is None else columns @ self.basis)
            design = Design(storage, own.y, own.weights.given, False)
        design.y_shift = self.y_shift
        return design

    def sketched(self) -> "Axes":
        """These axes, with leverages that are right on average, from a few random directions."""
        if (rank := self.whitener.shape[1]) <= _DIRECTIONS:
            return self
        directions = generic_vector(rank * _DIRECTIONS).reshape(rank, -1) / math.sqrt(_DIRECTIONS)
        return replace(self, whitener=self.whitener @ directions)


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
        residuals, norms = np.empty((2, design.n))
        seeds = np.random.default_rng(seed).integers(1 << 62, size=len(queries))
        results: list[PassResult] = []
        for query, own in zip(queries, seeds.tolist(), strict=True):
            theta = np.zeros(design.p + 1) if query.theta is None else query.theta
            measure = () if results else (norms, axes.whitener)
            sweep = design.sweep(query.loss, theta, residuals, *measure)
            norms[norms < _LEAST_NORM] = _LEAST_NORM
            results.append(_answer(design, query, sweep, residuals, norms, own))
        return results


def merge_results(results: Sequence[list[PassResult]]) -> list[PassResult]:
    return [
        PassResult(
            Rows(*(np.concatenate([getattr(s.drawn, f.name) for s in own]) for f in fields(Rows))),
            Sums(*(sum(getattr(s.sums, f.name) for s in own) for f in fields(Sums))),
        )
        for own in zip(*results, strict=True)
    ]


def _answer(
    design: Design, query: Query, sweep: Sweep, residuals: Array, norms: Array, seed: int
) -> PassResult:
    """`sweep` and `residuals` are at the query's theta; `norms` are the roots of the leverages."""
    n, loss, mass, given = design.n, query.loss, design.weights.mass, design.weights.given
    budget = max(int(query.rate * n + query.extra.sum()), _LEAST_BUDGET)
    sums = Sums(mass * sweep.loss, mass * sweep.neg_gradient, mass * sweep.dual_rms**2)
    tied, tied_duals = np.empty(0, np.intp), np.empty(0)
    if query.theta is not None and isinstance(loss, HingeLoss):
        tied = gaps.within(residuals, norms, np.array([query.rounding]), 0, n)
        tied_duals = _move_to_tilt(design, query, tied, residuals[tied], sums)
    drawn, chances, density = _draw(query, residuals, norms, given, tied, budget, seed)
    if query.theta is not None and not isinstance(loss, HingeLoss):
        _add_undrawn(design, query, residuals, drawn, sums)

    duals, is_tied = loss.derivative(residuals[drawn]), np.isin(drawn, tied)
    duals[is_tied] = tied_duals[np.searchsorted(tied, drawn[is_tied])]
    own = design.rows(drawn), design.y[drawn] - design.y_shift, _weights_of(given, drawn)
    census = np.array([[n, density, len(tied), norms.max() ** 2]])
    return PassResult(Rows(*own, chances, residuals[drawn], duals, is_tied, census), sums)


def _weights_of(given: Array | None, rows: Index) -> Array:
    return np.ones(len(rows)) if given is None else given[rows]


def _move_to_tilt(design: Design, query: Query, tied: Index, residuals: Array, sums: Sums) -> Array:
    """The duals of the rows on the kink: the query's, and not the sign of their rounding, which
    they replace in the `sums`."""
    loss, rows, weights = query.loss, design.rows(tied), _weights_of(design.weights.given, tied)
    assert isinstance(loss, HingeLoss)
    old = loss.derivative(residuals)
    new = 0 * old if query.tilt is None else rows @ query.tilt
    new = new.clip(loss.slope_left, loss.slope_right)
    sums.neg_gradient += (weights * (new - old)) @ rows
    sums.dual_squares += float(weights @ (new**2 - old**2))
    sums.below = float(weights.sum())
    sums.slack = loss.dual_range * float(weights @ np.abs(residuals))
    return new


def _draw(
    query: Query,
    residuals: Array,
    norms: Array,
    weights: Array | None,
    tied: Index,
    budget: int,
    seed: int,
) -> tuple[Index, Array, float]:
    """About `budget` rows and their chances, and as many of the `tied`; and the others' density
    near the kinks."""
    if query.theta is None:
        importance, even = norms**2 * (1 if weights is None else weights), 0.0
    else:
        kink = query.loss.threshold
        kinks = kink, kink if query.median is None else query.median
        least, radius = query.rounding + _ZERO, query.trust_radius / math.sqrt(len(query.theta))
        importance = draws.nearness(residuals, norms, weights, *kinks, least, radius)
        even = _EVEN_SHARE * budget / float(norms @ (norms if weights is None else weights * norms))
    importance[tied] = 0
    threshold = _threshold(importance, budget, seed)
    influence = norms[tied] ** 2 * _weights_of(weights, tied)
    importance[tied] = threshold * (
        influence / np.maximum(_threshold(influence, budget, seed), influence / 2)
    )
    drawn = draws.draw(importance, threshold, norms, weights, even, seed + len(norms))
    return *drawn, threshold * budget * (threshold > TINY)


def _threshold(importance: Array, budget: int, seed: int) -> float:
    """What to divide the importance by, for chances that add up to about `budget` once capped.
    It is the threshold of priority sampling, on one row from each of some equal stretches."""
    rng, stride = np.random.default_rng(seed), max(budget // _MARKS, 1)
    count = len(importance) // stride
    polled = importance[stride * np.arange(count) + rng.integers(stride, size=count)]
    if count <= (rank := budget // stride):
        return TINY
    return float(np.partition(polled / (1 - rng.random(count)), -rank - 1)[-rank - 1]) or TINY


def _add_undrawn(design: Design, query: Query, residuals: Array, drawn: Index, sums: Sums) -> None:
    """Fill in what a smooth loss's sums say of the rows that are not drawn."""
    given, sizes = design.weights.given, np.abs(residuals)
    weights = np.ones(design.n) if given is None else given.copy()
    if query.median is not None:
        sums.below = float(weights @ (sizes <= query.median))
    weights[drawn] = 0
    inside = weights * (sizes <= query.loss.threshold)
    sums.inside = passes.gram(design.storage.rows, residuals, 0.0, inside, 0, design.n)
    sums.outside = float((weights - inside).sum())
