"""The exact optimum of a `HingeProgram`, by the simplex method (simplex.pyx) from any start.

Where the optimum is many steps away and steps are dear, an interior-point method first guesses it.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._kernels import Array, Index
from ..._kernels.simplex import CURVED, IDLE, Simplex
from ..._numerics import linalg
from ..._numerics.threads import check_cancelled
from .. import costs
from .basis import edges_of, independent, orthonormalised
from .interior_point import interior_guess
from .program import HingeProgram

# The edges gather rounding, so they are found afresh after this many steps for each column.
_STEPS_PER_COLUMN = 4
# How often they are found at most: in all, and to mend duals that do not balance.
_MOST_RUNS, _MOST_REPAIRS = 100, 2
# Duals balance if they leave no more than this many times the noise of a sum of all columns.
_BALANCED = 8
# The kernel returns after this many multiply-adds, so that Ctrl-C is heard.
_SPELL = 200_000_000
# The share of the usual column's size that the metric adds to each, so that no edge has no length.
_LIFT = 1e-8


@dataclass
class Vertex:
    """The optimum of a program."""

    x: Array
    residuals: Array
    """Zero for the hinges of the `basis` alone."""
    duals: Array
    basis: Index
    edges: Array
    """For each hinge of the basis, a move that lowers its residual by 1, and no other's."""
    ray: Array
    """Zero, unless the objective falls without end this way. Then the rest is of the best point
    that was found without following it."""


def solve_program(program: HingeProgram, on_kink: Index) -> Vertex:
    """The optimum, from x = 0 and some hinges that are on their kinks there, or nearly."""
    walk, repairs = _Walk(program), 0
    walk.take_basis(on_kink)
    if walk.may_jump and (walk.expected_steps() > walk.budget or not walk.run(walk.budget)):
        walk.jump()
    for _ in range(_MOST_RUNS):
        finished = walk.run(_STEPS_PER_COLUMN * program.order + 100)
        vertex = walk.vertex()
        repairs += finished
        if finished and (
            vertex.ray.any() or repairs > _MOST_REPAIRS or walk.balances(vertex.duals)
        ):
            break
        walk.take_basis(vertex.basis)
    return vertex


class _Walk:
    """The state of the simplex method."""

    def __init__(self, program: HingeProgram) -> None:
        self.program, self.x, self.residuals = program, np.zeros(program.order), program.y.copy()
        self.nudges = program.nudge * np.exp(linalg.generic_vector(len(program.y)))
        gram = program.rows.T @ program.rows
        self.metric = linalg.plus_diagonal(gram, _LIFT * (gram.trace() / len(gram) or 1.0))
        """A direction's squared length is that of the change in the rows' residuals."""
        self.simplex = Simplex(program, self.nudges, self.metric)
        self.budget = costs.simplex_steps(program.rows.shape, self.simplex.step_work)
        """The steps that take as long as a `jump`."""
        self.may_jump = self.budget < _STEPS_PER_COLUMN * program.order

    def take_basis(self, hinges: Index) -> None:
        """Make a basis of these hinges, or of independent ones among them, and move onto it."""
        program = self.program
        self.edges, self.owners = edges, owners = edges_of(program, hinges)
        basis, idle = owners[owners >= 0], np.flatnonzero(owners == IDLE)
        if self.residuals[basis].any():
            step = self.residuals[basis] @ edges[owners >= 0]
            _, spare = orthonormalised(edges[idle], self.metric)
            self._move(step - spare @ (self.metric @ step) @ spare)  # the shortest such step
        if program.quadratic is not None:
            chosen, curved = orthonormalised(edges[idle], program.quadratic)
            edges[idle[chosen]], owners[idle[chosen]] = curved, CURVED
        self.sides = np.where(self.residuals > 0, 1.0, -1.0)
        self.sides[basis] = self.residuals[basis] = 0
        self.neg_gradient = program.neg_gradient(self.x, self._duals())
        self.ray, self.is_running = np.zeros(program.order), False

    def expected_steps(self) -> float:
        """About how far the optimum is from a basis that has just been taken. Two steps halve how
        far a dual is outside its range, and an edge takes three to find a lasting owner."""
        program, owned = self.program, self.owners >= 0
        low, high = program.low[self.owners[owned]], program.high[self.owners[owned]]
        duals = -(self.edges @ self.neg_gradient)[owned]
        excess = np.abs(duals - duals.clip(low, high)) / (high - low)
        ownerless = np.count_nonzero(self.owners == IDLE) if owned.any() else program.order
        return float(np.count_nonzero(excess) + 2 * np.log2(1 + excess).sum() + 3 * ownerless)

    def jump(self) -> None:
        """Go to the interior-point method's guess. If that ends among ties, a second, on their own
        tiny scale, tells them apart."""
        for _ in range(2):
            if (guess := interior_guess(self.program.moved(self.x, self.residuals))) is None:
                return
            self._move(guess.x)
            self.take_basis(independent(self.program, guess.on_kink, guess.firmness))
            if not guess.has_ties or self.expected_steps() < self.budget / 2:
                return

    def run(self, most: int) -> bool:
        """Take about `most` steps at most; return whether none is left to take."""
        if not self.is_running:
            lengths = np.einsum("ij,ij->i", linalg.product(self.edges, self.metric), self.edges)
            state = self.x, self.residuals, self.sides, self.ray, self.owners
            self.edges = self.simplex.restart(*state, self.edges, lengths, self.neg_gradient)
            self.is_running = True
        spell = min(_SPELL // self.simplex.step_work, most) + 1
        for _ in range(0, most, spell):
            check_cancelled()
            if self.simplex.run(spell):
                return True
        return False

    def vertex(self) -> Vertex:
        """The point, with the duals of its basis refined against the program itself."""
        program, owned = self.program, self.owners >= 0
        basis, edges, duals = self.owners[owned], self.edges[owned], self._duals()
        for _ in range(2):
            duals[basis] -= edges @ program.neg_gradient(self.x, duals)
        astray = (self.sides * self.residuals <= 0) & (self.sides != 0)
        self.residuals[astray] = self.sides[astray] * self.nudges[astray]
        duals = duals.clip(program.low, program.high)
        return Vertex(self.x, self.residuals, duals, basis, edges, self.ray)

    def balances(self, duals: Array) -> bool:
        """Whether these duals cancel the gradient, but for rounding."""
        allowed = _BALANCED * math.sqrt(self.program.order) * self.program.noise
        return bool((np.abs(self.program.neg_gradient(self.x, duals)) <= allowed).all())

    def _move(self, step: Array) -> None:
        self.x += step
        self.residuals -= self.program.multiply(step)

    def _duals(self) -> Array:
        """The hinges' slopes; 0 for those of the basis."""
        return np.where(self.sides > 0, self.program.high, self.program.low) * np.abs(self.sides)
