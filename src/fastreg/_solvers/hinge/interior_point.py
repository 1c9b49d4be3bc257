"""A guess at the optimum of a `HingeProgram`, and at the hinges that are on their kinks there.

Mehrotra's predictor-corrector method takes a dozen matrix products, where the simplex method would
take a few products of a matrix and a vector for each column. That pays once columns are many.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data.storage.base import Storage
from ..._data.storage.dense import DenseStorage
from ..._data.storage.sparse import SparseStorage
from ..._kernels import TINY, Array, Index
from ..._numerics import linalg
from ..._numerics.threads import check_cancelled
from .program import HingeProgram

_MOST_STEPS, _TO_BOUNDARY = 50, 0.9995
# The guess has settled once a step changes it by no more than this share of the columns, and mu has
# fallen to this share of its start. Ties show that they are exact only at the second.
_SETTLED, _FALLEN, _FALLEN_AT_TIES = 0.05, 1e-4, 1e-8
# With this many hinges on their kinks for each column, they are ties.
_TIED = 1.5
# A start was far too small if mu rises by this factor.
_RISEN = 300.0
# Residuals that are this many times smaller than the next are ties.
_APART = 1e5
# Below this share of nonzeros, a Gram matrix is quicker to form from those alone.
_SPARSE = 0.07


class Guess(NamedTuple):
    x: Array
    on_kink: Index
    firmness: Array
    """For each hinge `on_kink`, a weight that grows with the evidence for it."""
    has_ties: bool


def interior_guess(program: HingeProgram) -> Guess | None:
    """The guess; None if the method finds no start from which it makes headway."""
    gram_of = _gram_function(program.rows)
    guesses = (_settle(_Method(program, gram_of, mu)) for mu in _starts(program))
    return next(filter(None, guesses), None)


def _starts(program: HingeProgram) -> list[float]:
    """The values of mu to start from, in turn. If many hinges tie, the way ahead may be as short as
    their residuals. Too small a start soon shows, and too large a one undoes the work so far."""
    sizes = np.sort(np.abs(program.y) * (program.high - program.low))
    if not len(sizes := sizes[sizes > 0]):
        return []
    ratios = sizes[1:] / sizes[:-1]
    ratios[: program.order // 2] = 0
    ties = int(ratios.argmax()) + 1 if ratios.max(initial=0) > _APART else 0
    starts = [sizes[ties * 3 // 4]] if ties else []
    usual = sizes[ties + (len(sizes) - ties) * 2 // 5] / 2
    return [*starts, usual, _RISEN * usual]


def _settle(method: "_Method") -> Guess | None:
    """Step until the guess has settled; None if mu rises or x runs off instead."""
    program, first_mu = method.program, method.mu
    on_kink, has_ties = np.zeros(len(program.y), dtype=bool), False
    for _ in range(_MOST_STEPS):
        check_cancelled()
        slacks, parts = method.slacks.min(axis=0), method.parts.max(axis=0)
        if not method.step():
            break
        ran_off = program.is_sample and np.linalg.norm(method.x) > program.radius
        if ran_off or method.mu > _RISEN * first_mu:
            return None
        # Tapia's indicator: on a kink, the residual vanishes faster than the dual nears an end.
        before = on_kink
        on_kink = method.parts.max(axis=0) * slacks < method.slacks.min(axis=0) * parts
        has_ties = int(np.count_nonzero(on_kink)) > _TIED * program.order
        settled = np.count_nonzero(on_kink != before) <= _SETTLED * program.order
        if settled and method.mu < (_FALLEN_AT_TIES if has_ties else _FALLEN) * first_mu:
            break
    if method.mu > math.sqrt(_FALLEN) * first_mu:
        return None
    return Guess(method.x, np.flatnonzero(on_kink), method.weights()[on_kink], has_ties)


def _gram_function(rows: Array) -> Callable[[Array], Array]:
    """A function from weights to the lower triangle of the rows' weighted Gram matrix."""
    storage: Storage = DenseStorage(rows)
    if np.count_nonzero(rows != 0) < _SPARSE * rows.size:
        storage = SparseStorage(sparse.csr_array(rows))
    storage.set_shift(np.zeros(rows.shape[1]))
    return lambda weights: storage.lower_gram(weights, weights, 0.0)[:-2, :-2]


class _Method:
    """The iteration. `slacks` are each dual's distances to its lower and upper end, kept apart so
    that both stay accurate near zero. Their multipliers are the residual's negative and positive
    `parts`, and `mu` is the mean product of the two."""

    _SIGNS = np.array([[1.0], [-1.0]])

    def __init__(self, program: HingeProgram, gram_of: Callable[[Array], Array], mu: float) -> None:
        """Start at x = 0, on the central path of `mu` but for the balance of the duals."""
        self.program, self.mu, self.x = program, mu, np.zeros(program.order)
        self.gram_of = gram_of
        width = program.high - program.low
        size = np.abs(program.y) * width
        near = 2 * mu / (size + 2 * mu + np.hypot(size, 2 * mu))
        self.slacks = width * np.where(program.y > 0, [1 - near, near], [near, 1 - near])
        self.parts = mu / self.slacks

    def weights(self) -> Array:
        """Each hinge's curvature in the Newton system."""
        return 1 / (self.parts / self.slacks).sum(axis=0)

    def step(self) -> bool:
        """Take a step, if one can be taken."""
        program, slacks, parts, weights = self.program, self.slacks, self.parts, self.weights()
        of_rows, of_units = program.by_normal(weights)
        normal = linalg.plus_diagonal(self.gram_of(of_rows), of_units)
        if program.quadratic is not None:
            normal += program.quadratic
        if (factor := linalg.lifted_cholesky(normal)) is None:
            return False

        def direction(products: Array) -> tuple[Array, Array, Array]:
            """Newton's changes in x, the slacks and the parts, towards these products."""
            excess = products / slacks - parts
            target = excess[0] - excess[1]
            duals = program.low + slacks[0] + weights * target
            step = linalg.cholesky_solve(factor, program.neg_gradient(self.x, duals))
            d_slacks = self._SIGNS * (weights * (target - program.multiply(step)))
            return step, d_slacks, excess - parts * d_slacks / slacks

        _, d_slacks, d_parts = direction(np.zeros(1))
        goal = self.mu * min(self._along(d_slacks, d_parts, 1.0)[2] / self.mu, 1.0) ** 3
        step, d_slacks, d_parts = direction(goal - d_slacks * d_parts)
        dual, primal, mu = self._along(d_slacks, d_parts, _TO_BOUNDARY)
        if not (mu > 0 and min(dual, primal) > 1e-8):
            return False
        self.x, self.mu = self.x + primal * step, mu
        self.slacks, self.parts = slacks + dual * d_slacks, parts + primal * d_parts
        return True

    def _along(self, d_slacks: Array, d_parts: Array, share: float) -> tuple[float, float, float]:
        """The dual and primal lengths that go `share` of the way to the boundary, and mu there."""
        dual = min(share / max(-(d_slacks / self.slacks).min(), TINY), 1.0)
        primal = min(share / max(-(d_parts / self.parts).min(), TINY), 1.0)
        if self.program.quadratic is not None:
            dual = primal = min(dual, primal)
        products = np.vdot(self.slacks + dual * d_slacks, self.parts + primal * d_parts)
        return dual, primal, float(products) / d_parts.size
