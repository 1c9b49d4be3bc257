"""A hinge problem on a sample of its hinges, as a `HingeProgram`, and that program's optimum.

The other hinges collapse into one linear term.
"""

import math

import numpy as np

from ..._kernels import EPS, Array, Index
from ..._numerics import linalg
from ..._problem.problem import Problem
from .line import Line
from .penalty import penalty_hinges
from .position import Position
from .program import KINK_ROUNDING, NOISE, NUDGE, HingeProgram
from .sampling import Sample
from .vertex import solve_program

# A move is far if it is this many times the size of the fit and of y.
_FAR = 100.0
# A change in the gradient of this many times its noise is still far below any tolerance.
_HARMLESS = 100
# The program cannot resolve rows lighter than this share of the heaviest, nor can they matter.
_LIGHTEST = 1e-19


class KeptFit:
    """The optimum if only the hinges of the `sample` change side from a position, and only some
    `columns` move. The problem is that of those columns alone.

    The program's x is the step from the position, in `units`; its hinges are those of the sample,
    then those of the `penalty`.
    """

    def __init__(self, problem: Problem, columns: Index, start: Position, sample: Sample) -> None:
        design = problem.design
        self.problem, self.columns, self.start, self.sample = problem, columns, start, sample
        self.places = np.append(columns, -1)[: design.p + design.fit_intercept]
        """Where each entry of the program's x lies in the position's theta."""
        self.kink_of, self.row_of = np.divmod(sample.hinges, design.n)
        self.rows, self.normals = self.row_of, np.arange(len(self.row_of))
        if problem.hinge.epsilon:  # a row may then have both its hinges here
            self.rows, self.normals = np.unique(self.row_of, return_inverse=True)
        self.weights = sample.copies
        if design.weights.values is not None:
            self.weights = self.weights * np.maximum(design.weights.values[self.row_of], _LIGHTEST)
        # Powers of two scale the columns without rounding.
        exponents = np.frexp(np.append(design.column_std, 1))[1]
        self.units = np.ldexp(1.0, -exponents)[: len(self.places)]
        self.penalty = penalty_hinges(problem, start.theta[np.append(columns, -1)])
        usual_dual = 2 * problem.hinge.quantile * (1 - problem.hinge.quantile)
        self.loss_noise = NOISE * problem.hinge.dual_range * (usual_dual * design.weights.total + 1)
        self.program = self._program()

        m, penalty = len(sample.hinges), self.penalty
        on_kink = np.searchsorted(sample.hinges, start.basis)
        held = m + np.flatnonzero(self.program.y[m:] == 0)
        vertex = self.vertex = solve_program(self.program, np.append(on_kink, held))
        self.basis, held = vertex.basis[vertex.basis < m], vertex.basis[vertex.basis >= m] - m
        """The places in the sample of the hinges of the new basis."""
        self.step, self.ray = self._in_theta(vertex.x), self._in_theta(vertex.ray)
        self.theta, self.gaps = start.theta + self.step, vertex.residuals[:m]
        self.theta[columns[penalty.columns[held]]] = penalty.kinks[held]

    def _program(self) -> HingeProgram:
        problem, start, penalty, units = self.problem, self.start, self.penalty, self.units
        design, loss, hinges = problem.design, problem.hinge, self.sample.hinges
        total, order, is_sample = design.weights.total, len(units), len(hinges) < start.gaps.size
        rows = np.ascontiguousarray(design.rows(self.rows)[:, :order])
        rows *= units
        collapsed = np.zeros(order)
        if is_sample:
            duals = start.hinge_duals(self.row_of)[self.kink_of, np.arange(len(hinges))]
            collapsed = total * start.neg_gradient[self.places] * units
            collapsed -= np.bincount(self.normals, self.weights * duals) @ rows
        quadratic, penalty_gradient, summands = self._quadratic()
        own = units[penalty.columns]
        to_kinks = (penalty.kinks - start.theta[self.columns[penalty.columns]]) / own
        size = start.design.coordinates.size(start.theta) + start.scale
        # The middle of a tube's optima is a better fit than any corner.
        tilt = (2 + np.tanh(linalg.generic_vector(order))) * units * (not loss.epsilon)
        return HingeProgram(
            rows=rows,
            normals=np.append(self.normals, len(rows) + penalty.columns),
            y=np.append(start.gaps.take(hinges), to_kinks),
            low=np.append(start.slopes[self.kink_of] * self.weights, penalty.low * own),
            high=np.append(start.slopes[self.kink_of + 1] * self.weights, penalty.high * own),
            quadratic=quadratic,
            linear=collapsed - penalty_gradient,
            noise=self.loss_noise + EPS * summands,
            nudge=NUDGE * size,
            tilt=tilt,
            radius=_FAR * (size + math.sqrt(design.moments.y_variance)),
            is_sample=is_sample,
        )

    def _quadratic(self) -> tuple[Array | None, Array, Array]:
        """The matrix of the penalty's quadratic part, if any; its gradient at the start; and the
        size of that gradient's summands."""
        problem, units, p = self.problem, self.units, self.problem.design.p
        form, alpha = problem.separable.quadratic, problem.design.weights.total * problem.alpha
        away = np.zeros(len(units))
        if form.is_zero or not alpha:
            return None, away, away
        matrix = np.zeros((len(units), len(units)))
        matrix[:p, :p] = form.added_to(matrix[:p, :p], alpha)
        matrix *= units * units[:, None]
        away[:p] = (self.start.theta[self.columns] - form.center) / units[:p]
        return matrix, matrix @ away, np.abs(matrix) @ np.abs(away)

    def _in_theta(self, x: Array) -> Array:
        """A direction of the program, as one of the position's theta."""
        direction = np.zeros(len(self.start.theta))
        direction[self.places] = x * self.units
        return direction

    def is_exact(self) -> bool:
        """Whether the optimum owes nothing to the hinges that stand for others."""
        if not self.program.is_sample:
            return True
        crossed = (self.gaps > 0) != (self.program.y[: len(self.gaps)] > 0)
        crossed[self.basis] = True
        return not (self.ray.any() or (self.sample.copies[crossed] > 1).any())

    def duals(self) -> Array:
        """The duals of the `rows`."""
        start, basis = self.start, self.basis
        low, high = start.slopes[self.kink_of], start.slopes[self.kink_of + 1]
        own = np.where(self.gaps > 0, high, low)  # copied, so that they compare equal to the ends
        own[basis] = (self.vertex.duals[basis] / self.weights[basis]).clip(low[basis], high[basis])
        parts = start.hinge_duals(self.rows)
        parts[self.kink_of, self.normals] = own
        return parts.sum(axis=0)

    def moves(self) -> Array:
        """How far the step moves each row's fit."""
        moves = self.problem.design.multiply(self.step[np.append(self.columns, -1)])
        moves[self.row_of] = self.program.y[: len(self.gaps)] - self.gaps
        return moves

    def line(self) -> Line:
        """The objective along the step, with the penalty's kinks but not yet the rows'."""
        program, x, m = self.program, self.vertex.x, len(self.gaps)
        rates = program.multiply(x)
        duals = np.where(np.where(program.y == 0, -rates, program.y) > 0, program.high, program.low)
        slope = -program.neg_gradient(0 * x, duals) @ x
        curvature = 0.0 if program.quadratic is None else x @ program.quadratic @ x
        crossed = m + np.flatnonzero((np.sign(program.y) * (program.y - rates) < 0)[m:])
        jumps = np.abs(rates[crossed]) * (program.high - program.low)[crossed]
        return Line(float(slope), float(curvature), program.y[crossed] / rates[crossed], jumps)

    def polished(self) -> Array | None:
        """The problem's theta without the jitter: the basis exactly on its kinks, and what is
        within rounding of zero or of a bound exactly there. None if a steep quadratic would feel
        even that change."""
        design, program, basis, m = self.problem.design, self.program, self.basis, len(self.gaps)
        rows, edges = program.rows[self.normals[basis]], self.vertex.edges[self.vertex.basis < m]
        y = design.y[self.row_of[basis]] - design.y_shift - self.start.kinks[self.kink_of[basis]]
        x = jittered = self.theta[self.places] / self.units
        for _ in range(2):
            x = x + (y - rows @ x) @ edges

        summands = (np.abs(rows) @ np.abs(x) + 1e6 * np.abs(x - jittered).max()) @ np.abs(edges)
        size = max(float(np.abs(x).sum()), self.start.scale)
        x = self._snapped(x, np.minimum(NOISE * summands, KINK_ROUNDING * size))
        if program.quadratic is not None:
            felt = np.abs(program.quadratic @ (x - jittered))
            if (felt > _HARMLESS * self.loss_noise + 8 * program.noise).any():
                return None
        return np.append(x * self.units, 0.0)[: design.p + 1]

    def _snapped(self, x: Array, rounding: Array) -> Array:
        """x with each entry moved to zero or to a kink of the penalty, whichever is nearest, if
        it is within rounding of there or has slipped past."""
        own = self.penalty.columns
        columns = np.append(np.arange(len(x)), own)
        marks = np.append(np.zeros(len(x)), self.penalty.kinks / self.units[own])
        sides = np.append(-np.sign(x), np.sign(self.vertex.residuals[len(self.gaps) :]))
        ahead = marks - x[columns]
        near = np.flatnonzero(sides * ahead <= rounding[columns])
        near = near[np.argsort(-np.abs(ahead[near]))]  # of several, the last is the one that stays
        x[columns[near]] = marks[near]
        return x
