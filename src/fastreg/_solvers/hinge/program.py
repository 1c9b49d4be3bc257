"""A small, dense sum of hinges plus a quadratic, solved exactly.

An interior-point method (interior_point.pyx) runs until it shows which rows lie on their kinks.
The equations of those rows then give the exact optimum, and the duals that prove it; if the proof
fails, the method runs on. Where the optimum is not unique it can be moved to a vertex.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ..._data.storage.dense import DenseStorage
from ..._kernels import EPS, TINY, Array, Index, Mask
from ..._kernels.interior_point import InteriorPoint
from ..._numerics import linalg
from ..._numerics.threads import check_cancelled

_MOST_STEPS, _FEW_ATTEMPTS = 500, 4
# A step's matrix of fewer multiply-adds does not repay handing it to threads.
_THREADED_WORK = 30_000_000
# Rows are whitened, so this much of a row outside the span of the others is rounding.
_DEPENDENT = 1e-9
# Duals balance if what is left is below this share of their summands.
_BALANCED, _FAILED, _NEARLY_BALANCED = 1e-13, 1e-7, 1e-4
_DUAL_REFINEMENTS = 3
# With mu below this share of the residuals, further steps add little.
_FROZEN = 1e-15
# A step of this many times the residuals passes any kink that it is heading for.
_LONG_STEP = 1e9
# A Gram matrix resolves singular values down to the first; below the second they are rounding.
_SQUARABLE, _NULL = 1e-5, 1e-13
# Down to this ratio of a factor's pivots, refinement makes up for squaring the condition.
_PLAIN = 1e-4
# A fit through every row expects to move by this share of its size.
_SMALL_MOVE = 1e-3
# Rounding in a residual, as a share of its summands, after a solve for a vertex.
KINK_ROUNDING = 256 * EPS


@dataclass
class HingeProgram:
    """Minimise xᵀMx/2 − linear·x + Σ max(low·r, high·r), where r = y − rows @ x."""

    rows: Array
    y: Array
    low: Array
    high: Array
    quadratic: Array
    linear: Array
    rounding: Array
    """What each y may be off by."""
    observations: int | None = None
    """How many rows, from the first, are those of the data."""
    rough: bool = False
    """Whether to stop trying for the exact optimum after a few attempts."""


@dataclass
class Vertex:
    x: Array
    duals: Array
    on_kink: Mask
    imbalance: float
    """The largest entry of the gradient at these duals, as a share of its summands."""
    steps: int = 0


def solve_program(program: HingeProgram, discounts: Array, to_vertex: bool) -> Vertex:
    """The optimum and its duals. `discounts` is 1 for ordinary rows; for an exact penalty, which is
    far steeper than it need be, it is the factor that would make it ordinary."""
    width, rows = program.high - program.low, slice(program.observations)
    sizes = np.abs(program.y * width)
    residual_scale = max(
        _typical(sizes[discounts == 1]) or _typical(sizes) or 1.0,
        # Where a few rows hold most of the weight, theirs are the residuals that matter.
        _typical(np.abs(program.y[rows])) * float(width[rows].mean()),
        _beyond_a_vertex(program, width),
    )
    best = _solve(program, discounts, to_vertex, residual_scale)
    # If x = 0 nearly fits the rows, their residuals say too little about the way ahead.
    for factor in (1e4, 1e9):
        if best.imbalance > _FAILED and not program.rough:
            retry = _solve(program, discounts, to_vertex, factor * residual_scale)
            best = retry if retry.imbalance < best.imbalance else best
    return best


def _beyond_a_vertex(program: HingeProgram, width: Array) -> float:
    """The size of the residuals that a warm start leaves, up to that of the fit. It fits as many
    rows as it has coefficients, which on a nearly square X are most; on a taller X this is 0."""
    rows, order = slice(program.observations), len(program.linear)
    sizes = np.abs(program.y[rows] * width[rows])
    if len(sizes) >= 2 * order:
        return 0.0
    fit_size = float(np.median(program.rounding[rows] * width[rows])) / KINK_ROUNDING
    if len(sizes) <= order:
        return _SMALL_MOVE * fit_size
    return float(min(np.median(np.sort(sizes)[order:]) / 4, fit_size))


def _solve(program: HingeProgram, discounts: Array, to_vertex: bool, scale: float) -> Vertex:
    """One run of the interior-point method, which expects residuals of size `scale`."""
    width = program.high - program.low
    rows, y = program.rows * width[:, None], program.y * width
    whitener = _whitener(rows * discounts[:, None], program.quadratic * scale)
    whitened = linalg.product(rows, whitener) if _is_large(rows) else rows @ whitener
    low, high = program.low / width, program.high / width
    quadratic, linear = whitener.T @ program.quadratic @ whitener, program.linear @ whitener
    # Whatever the size of the answer, the steps to it were as large as the residuals.
    rounding = program.rounding * width + KINK_ROUNDING * scale * _row_norms(whitened)
    unit = HingeProgram(whitened, y, low, high, quadratic, linear, rounding)
    method = InteriorPoint(whitened, y, low, quadratic, linear, scale / 4)
    finisher = _Finisher(unit, rows, program, whitener, scale, to_vertex)
    gram_of = _threaded_gram(whitened)
    best, due = None, scale * 1e-3 / len(y)
    steps = stalls = attempts = 0
    while True:
        check_cancelled()
        steps += 1
        stalls = stalls + 1 if method.iterate(gram_of) < 1e-8 else 0
        last = stalls > 2 or steps == _MOST_STEPS or method.mu < 1e-30 * scale
        if method.mu <= due or last:
            with np.errstate(over="ignore", invalid="ignore"):  # an attempt may run off to infinity
                vertex = finisher.finish(*method.state(), method.mu)
            vertex.imbalance = math.inf if math.isnan(vertex.imbalance) else vertex.imbalance
            if best is None or vertex.imbalance < best.imbalance:
                best = vertex
            attempts += 1
            if best.imbalance <= _BALANCED or last or (program.rough and attempts == _FEW_ATTEMPTS):
                break
            due = method.mu / 10
    best.x, best.steps = whitener @ best.x, steps
    # Ends are copied, not recomputed, so that they compare equal.
    inside = np.clip(best.duals * width, program.low, program.high)
    inside = np.where(best.duals <= low, program.low, inside)
    best.duals = np.where(best.duals >= high, program.high, inside)
    return best


def _is_large(rows: Array) -> bool:
    return bool(rows.size * rows.shape[1] >= _THREADED_WORK)


def _threaded_gram(rows: Array) -> Callable[[Array], Array] | None:
    if not _is_large(rows):
        return None
    storage, zeros = DenseStorage(rows), np.zeros(len(rows))
    storage.set_shift(np.zeros(rows.shape[1]))
    return lambda weights: storage.lower_gram(weights, zeros, 0.0)


def _row_norms(rows: Array) -> Array:
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), TINY)


def _typical(sizes: Array) -> float:
    """A high quantile, which neither a few wild values nor many zeros disturb."""
    sizes = sizes[sizes > 1e-9 * np.median(sizes)] if len(sizes) else sizes
    rank = len(sizes) * 2 // 3
    return float(np.partition(sizes, rank)[rank]) if len(sizes) else 0.0


def _whitener(rows: Array, quadratic: Array) -> Array:
    """T such that the rows times T have about orthonormal columns, without null directions."""
    gram = rows.T @ rows + quadratic
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    factor = linalg.cholesky(gram / scale / scale[:, None])
    if factor is not None and factor.diagonal().min() > _SQUARABLE:
        return linalg.invert_upper(factor) / scale[:, None]
    own = np.sqrt(np.where(quadratic.diagonal() > 0, quadratic.diagonal(), 1))
    values, vectors = np.linalg.eigh(quadratic / own / own[:, None])
    positive = values > 64 * EPS * len(values)
    root = (vectors[:, positive] * np.sqrt(values[positive])).T * own
    _, values, right = scipy.linalg.svd(np.vstack([rows, root]) / scale, full_matrices=False)
    rank = max(np.count_nonzero(values > _NULL * values[0]), 1)
    return right[:rank].T / (values[:rank] + (values[0] == 0)) / scale[:, None]


def _shortest_solution(wide: Array, right: Array) -> Array:
    gram = wide @ wide.T
    factor = linalg.cholesky(gram)
    if factor is not None and factor.diagonal().min() > _PLAIN * math.sqrt(gram.max()):
        return linalg.cholesky_solve(factor, right) @ wide
    return scipy.linalg.lstsq(wide, right, lapack_driver="gelsy", check_finite=False)[0]


@dataclass
class _Finisher:
    """Turns the state of the interior-point method into an exact solution."""

    unit: HingeProgram
    """The `original` in whitened coordinates, with each row scaled so that high − low is 1."""
    rows: Array
    """Scaled like those of `unit`, but not whitened."""
    original: HingeProgram
    whitener: Array
    residual_scale: float
    to_vertex: bool

    def __post_init__(self) -> None:
        self.has_quadratic = bool(self.unit.quadratic.any())
        self.row_norms, self.magnitudes = _row_norms(self.unit.rows), np.abs(self.rows)

    def finish(self, x: Array, below: Array, above: Array, mu: float) -> Vertex:
        """Guess the rows on their kinks, and solve their equations. `below` and `above` are each
        dual's distances to its ends."""
        unit, scale = self.unit, self.residual_scale
        slack = np.minimum(below, above)
        residuals = unit.y - unit.rows @ x
        # Of a row's residual and its dual's distance from an end, the one that is vanishing is the
        # smaller, once the residual is measured against the row's own length.
        usual = scale * self.row_norms / self.row_norms[: self.original.observations].mean()
        on_kink = (np.abs(residuals) < slack * np.minimum(usual, scale)) & (mu < slack * usual)
        duals = np.where(on_kink, unit.low + below, np.where(residuals > 0, unit.high, unit.low))

        while True:
            kinks = np.flatnonzero(on_kink)
            basic, span, triangle, null = self._basis(kinks)
            x = self._project(x, basic, span, triangle)
            # Rounding freezes the method along a very weak curvature or slope, short of a kink.
            frozen, off_kink = mu < _FROZEN * scale, np.where(on_kink, 0, duals)
            if not (null.size and (self.has_quadratic or frozen)):
                break
            if self.has_quadratic:
                step, null = self._newton_step(x, off_kink, null)
            else:
                step = self._downhill(off_kink, null) * _LONG_STEP * scale
            length, row = self._first_kink(x, step, on_kink) if frozen else (1, None)
            if self.has_quadratic or row is not None:
                x = x + length * step
            if row is None:
                break
            on_kink[row] = True

        # The kinks' duals take up what is left of the gradient. Slopes can differ by many orders of
        # magnitude, so this is refined while that helps.
        for _ in range(_DUAL_REFINEMENTS):
            neg_gradient = (self._neg_gradient(x, duals) @ self.whitener) @ span
            if len(basic) == len(kinks):
                duals[basic] -= linalg.solve_upper(triangle, neg_gradient) / self.row_norms[basic]
            elif len(basic):
                scaled = (unit.rows[kinks] @ span).T * slack[kinks]
                duals[kinks] -= slack[kinks] * _shortest_solution(scaled, neg_gradient)
            vertex = self._judged(x, duals)
            if not _BALANCED < vertex.imbalance < _NEARLY_BALANCED:
                break
            duals = vertex.duals.copy()
        if vertex.imbalance <= _BALANCED and null.size and self.to_vertex:
            moved = self._judged(self._slide(x, basic, null), duals)
            vertex = moved if moved.imbalance <= _BALANCED else vertex
        return vertex

    def _newton_step(self, x: Array, duals: Array, null: Array) -> tuple[Array, Array]:
        """The step to the minimum within the directions `null`; and those of them that are flat."""
        unit = self.unit
        neg_gradient = duals @ unit.rows + unit.linear - unit.quadratic @ x
        values, vectors = np.linalg.eigh(null.T @ unit.quadratic @ null)
        positive = values > 1e-14 * np.abs(unit.quadratic).max()
        axes = null @ vectors[:, positive]
        return axes @ (neg_gradient @ axes / values[positive]), null @ vectors[:, ~positive]

    def _downhill(self, duals: Array, null: Array) -> Array:
        """The steepest unit step within the directions `null`; zero if they are flat."""
        slope = (duals @ self.unit.rows + self.unit.linear) @ null
        size = float(np.linalg.norm(slope))
        noise = _BALANCED * (np.abs(duals) @ self.row_norms)
        return null @ slope * (1 / size if size > noise else 0)

    def _first_kink(self, x: Array, step: Array, on_kink: Mask) -> tuple[float, int | None]:
        """How much of the step brings another row to its kink, and that row."""
        residuals, rates = self.unit.y - self.unit.rows @ x, self.unit.rows @ step
        crossing = np.flatnonzero(~on_kink & (residuals * (residuals - rates) < 0))
        if not len(crossing):
            return 1.0, None
        lengths = residuals[crossing] / rates[crossing]
        return float(lengths.min()), int(crossing[lengths.argmin()])

    def _basis(self, kinks: Index) -> tuple[Index, Array, Array, Array]:
        """Independent rows among these, a QR of their transposes, and the directions they miss."""
        order = self.whitener.shape[1]
        if not len(kinks):
            return kinks, np.zeros((order, 0)), np.zeros((0, 0)), np.eye(order)
        directions = self.unit.rows[kinks] / self.row_norms[kinks, None]
        basis, triangle, pivots = scipy.linalg.qr(directions.T, pivoting=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT))
        return kinks[pivots[:rank]], basis[:, :rank], triangle[:rank, :rank], basis[:, rank:]

    def _project(self, x: Array, basic: Index, span: Array, triangle: Array) -> Array:
        """The nearest point with these rows on their kinks, refined against the unwhitened rows."""
        for _ in range(2):
            residuals = self.unit.y[basic] - self.rows[basic] @ (self.whitener @ x)
            x = x + span @ linalg.solve_upper(triangle, residuals / self.row_norms[basic], True)
        return x

    def _neg_gradient(self, x: Array, duals: Array) -> Array:
        """Minus the gradient, in the program's own coordinates."""
        original = self.original
        return duals @ self.rows + original.linear - original.quadratic @ (self.whitener @ x)

    def _judged(self, x: Array, duals: Array) -> Vertex:
        """Clip the duals to be subgradients at x, and measure how far they are from balance."""
        unit, original = self.unit, self.original
        point, norm = self.whitener @ x, math.sqrt(x @ x)
        residuals = unit.y - self.rows @ point
        sizes = self.magnitudes @ np.abs(point) + self.row_norms * norm
        on_kink = np.abs(residuals) <= unit.rounding + KINK_ROUNDING * sizes
        slopes = np.where(residuals > 0, unit.high, unit.low)
        duals = np.where(on_kink, np.clip(duals, unit.low, unit.high), slopes)
        largest_move = np.abs(self.whitener).max(axis=1) * (norm + self.residual_scale)
        summands = (np.abs(duals) + 1e-3) @ self.magnitudes + np.abs(original.linear)
        summands += np.abs(original.quadratic) @ (np.abs(point) + 1e-2 * largest_move)
        imbalance = np.abs(self._neg_gradient(x, duals)) / np.maximum(summands, TINY)
        return Vertex(x, duals, on_kink, float(imbalance.max()))

    def _slide(self, x: Array, basic: Index, null: Array) -> Array:
        """Cross the optimal face to a vertex, down a slope that does not depend on the rows."""
        unit = self.unit
        slope = (2 + np.tanh(linalg.generic_vector(len(self.whitener)))) @ self.whitener
        while null.size:
            direction = -null @ (slope @ null)
            direction /= np.linalg.norm(direction) or 1
            rates = unit.rows @ direction
            moving = np.flatnonzero(np.abs(rates) > 1e3 * _DEPENDENT * self.row_norms)
            lengths = (unit.y[moving] - unit.rows[moving] @ x) / rates[moving]
            if not (lengths >= 0).any():
                break
            first = int(np.argmin(np.where(lengths >= 0, lengths, np.inf)))
            x, basic = x + lengths[first] * direction, np.append(basic, moving[first])
            normal = unit.rows[moving[first]] @ null
            normal[0] += math.copysign(float(np.linalg.norm(normal)), normal[0])
            null = (null - np.outer(null @ normal, normal * (2 / (normal @ normal))))[:, 1:]
        return self._project(x, *self._basis(basic)[:3])
