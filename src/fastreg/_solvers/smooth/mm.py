"""The MM-estimate: a bisquare fit at 95% efficiency, from an S-estimate with 50% breakdown.

The S-estimate minimises a robust scale of the residuals. It is found as in Salibián-Barrera and
Yohai (2006): fit many minimal subsets of rows exactly, improve each by a step of reweighted least
squares, and refine the best few fully. On many rows the search runs on a sample, and only the
refinement sees them all. The constants are those of Yohai (1987).
"""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..._certify.certify import certify
from ..._certify.fits import Fit
from ..._data.design import Design
from ..._data.products import resolution
from ..._data.weights import Weights
from ..._factor.column_space import column_space
from ..._kernels import ROUNDING, Array, Index
from ..._kernels.elemental import Reweighter, elemental_fits, m_scale
from ..._numerics.threads import in_order
from ..._problem.loss import ABSOLUTE, BisquareLoss
from ..._problem.problem import Problem, embed
from ..hinge.solve import solve_hinges
from ..reduction import on_independent_columns
from ..start import sample_rows
from .far_rows import near_rows
from .quasi_newton import QuasiNewton

# The tuning constants for 50% breakdown, and for 95% efficiency under Gaussian noise.
BREAKDOWN_C, EFFICIENT_C = 1.54764, 4.685061
_FINALISTS = 5
_SEARCH_ROWS = 2000
# A batch has this many subsets, or fewer if their multiply-adds would keep Ctrl-C waiting.
_BATCH, _BATCH_WORK = 25, 1e9
# Two minima on a sample are the same if their fits differ by less than this share of the scale.
_SAME_FIT = 0.01
# A column that is zero in all but this share of the rows is one that a search sees too little of.
_RARE = 0.05
_by_scale = itemgetter(0)


class _Minimum(NamedTuple):
    scale: float
    theta: Array
    error: float
    """How far from settled it is."""


class _Scale:
    """The σ at which the bisquare loss of r/σ averages half its maximum, less the fit's share."""

    def __init__(self, design: Design, lost: float) -> None:
        """`lost` is the share of the weight in rows that were set aside as outliers."""
        self.weights = design.weights.values
        parameters = design.p + design.fit_intercept
        target = 0.5 * (1 - parameters * (1 - lost) / max(design.weights.mass, design.n))
        self.target = max(target - lost, 0) / (1 - lost)

    def __call__(self, residuals: Array, guess: float, zero: float) -> float:
        """From a `guess` unless that is 0; 0 if it falls to `zero`."""
        cutoffs = BREAKDOWN_C * guess, BREAKDOWN_C * zero
        return m_scale(residuals, self.weights, self.target, *cutoffs) / BREAKDOWN_C


def solve_mm(problem: Problem, subsamples: int, rng: np.random.Generator) -> Fit:
    """The MM-estimate, from a search over this many `subsamples` of the rows."""
    design = problem.design

    def on(rows: Design, lost: float) -> Fit:
        local = problem.on(rows)
        return on_independent_columns(local, None, lambda p, _: _fit(p, subsamples, rng, lost))

    if (near := near_rows(design)) is not None:
        part = design.take(near)
        fit = on(part, 1 - part.weights.mass / design.weights.mass)
        fit.theta, fit.residuals = design.coordinates.rebase(fit.theta, part), None
        far = np.abs(np.delete(design.residuals(fit.theta), near))
        if fit.scale and (far > EFFICIENT_C * fit.scale).all():
            return fit
    return on(design, 0.0)


def _fit(problem: Problem, subsamples: int, rng: np.random.Generator, lost: float) -> Fit:
    """The MM-estimate on independent columns, with the share `lost` of the weight set aside."""
    design = problem.design
    # The L1 fit is a candidate too: with many columns, few subsets are free of outliers.
    absolute = solve_hinges(problem.at(0.0, ABSOLUTE), None).theta
    zero = max(resolution(design, absolute), 1e-120)
    sample = _search_rows(design, rng)
    part = design if len(sample) == design.n else design.take(sample)

    def refined(on: Problem, starts: list[Array], tol: float) -> list[_Minimum]:
        return sorted((_refine(on, theta, zero, tol, lost) for theta in starts), key=_by_scale)

    starts = _search(part, subsamples, rng, zero, lost)
    minima = refined(problem.on(part), [*starts, part.coordinates.rebase(absolute, design)], 1e-4)
    if part is not design:
        first, second = minima[:2]
        is_same = np.abs(part.multiply(first.theta - second.theta)).max() < _SAME_FIT * first.scale
        starts = [design.coordinates.rebase(one.theta, part) for one in minima[: 2 - is_same]]
        minima = refined(problem, starts, 1e-3)
    best = minima[0]
    if best.scale and (mended := _mend_rare_columns(problem, best.theta)) is not None:
        best = refined(problem, [best.theta, mended], 1e-7)[0]
    scale, theta, error = _refine(problem, best.theta, zero, problem.tol, lost)

    threshold = EFFICIENT_C * (scale or max(zero, resolution(design, theta)))
    newton = QuasiNewton(problem.at(0.0, BisquareLoss(threshold)), theta)
    newton.minimise(problem.tol / 100, problem.max_iter)
    point = newton.point(with_duals=False)
    point.method, point.scale, point.scale_error = "fast-s+newton", scale, error
    return certify(problem, point)


def _mend_rare_columns(problem: Problem, theta: Array) -> Array | None:
    """Theta with its rare columns refitted by L1, in which a category's good rows outvote a bad one
    that a subset happened to hold. None if no column is rare."""
    design = problem.design
    rows, _ = sample_rows(design)
    seldom = np.count_nonzero(rows[:, :-1], axis=0) < _RARE * len(rows)
    rare = np.flatnonzero(seldom & (design.storage.shift == 0))
    if not len(rare):
        return None
    residuals = design.residuals(theta)
    alone = Design(design.storage.select(rare), residuals, design.weights.given, False)
    part = problem.on(alone, problem.separable.select(rare)).at(0.0, ABSOLUTE)
    return theta + embed(solve_hinges(part, None).theta, rare, design.p)


def _search_rows(design: Design, rng: np.random.Generator) -> Index:
    """A random sample, with a few rows for each direction that it would see too little of."""
    size = max(_SEARCH_ROWS, 10 * design.p)
    if design.n <= 2 * size:
        return np.arange(design.n)
    sample = np.sort(rng.choice(design.n, size, replace=False))
    for _ in range(design.p):
        space = column_space(design.take(sample))
        if space.rank == design.p:
            break
        for direction in space.null_basis().T:
            values = design.multiply(np.append(direction, 0.0))
            values = np.abs(values - values[sample[0]])
            seeing = np.flatnonzero(values > 1e-6 * values.max())
            sample = np.union1d(sample, rng.choice(seeing, min(len(seeing), 5), replace=False))
    return sample


def _search(
    design: Design, subsamples: int, rng: np.random.Generator, zero: float, lost: float
) -> list[Array]:
    """The most promising of many exact fits, each improved by one reweighted step."""
    order, scale_of = design.p + design.fit_intercept, _Scale(design, lost)
    rows = design.rows(np.arange(design.n))[:, :order]
    # A robust size, since an outlier's would make the rest of its column look like rounding.
    size = np.array([np.median(np.abs(c[c != 0])) if c.any() else 1.0 for c in rows.T])
    rows, y = np.ascontiguousarray(rows / size), design.y - design.y_shift
    reweighter = Reweighter(rows, y, scale_of.weights, scale_of.target, BREAKDOWN_C * zero)

    def batch(job: tuple[int, np.random.Generator]) -> tuple[Array, Array]:
        thetas = _exact_fits(rows, y, design.weights, *job)
        return reweighter.improve(thetas), thetas

    most = int(min(max(_BATCH_WORK / (design.n * order**2), 1), _BATCH))
    counts = [min(most, subsamples - first) for first in range(0, subsamples, most)]
    jobs = list(zip(counts, rng.spawn(len(counts)), strict=True))
    scales, thetas = map(np.concatenate, zip(*in_order(batch, jobs), strict=True))
    best = thetas[np.argsort(scales, kind="stable")[:_FINALISTS]] / size
    return list(np.pad(best, ((0, 0), (0, design.p + 1 - order))))


def _exact_fits(
    rows: Array, y: Array, weights: Weights, count: int, rng: np.random.Generator
) -> Array:
    """Fits through `count` random subsets of the rows, which are drawn in proportion to weight."""
    n, order = rows.shape
    shares = None if weights.values is None else weights.values / weights.total
    draws = rng.choice(n, (count, 2 * order + 8), p=shares).astype(np.intp)
    thetas, ranks = elemental_fits(rows, y, draws)
    if len(short := np.flatnonzero(ranks < order)):  # these go on through all the rows, shuffled
        keys = rng.exponential(size=(len(short), n))
        shuffled = np.argsort(keys if weights.values is None else keys / weights.values)
        thetas[short] = elemental_fits(rows, y, np.hstack([draws[short], shuffled]))[0]
    return thetas


def _refine(problem: Problem, theta: Array, zero: float, tol: float, lost: float) -> _Minimum:
    """Descend from theta to a local minimum of the scale, which below `zero` counts as 0."""
    design, scale_of = problem.design, _Scale(problem.design, lost)
    scale = scale_of(design.residuals(theta), 0.0, max(zero, resolution(design, theta)))
    if not scale:
        return _Minimum(0.0, theta, 0.0)
    newton = QuasiNewton(problem.at(0.0, BisquareLoss(BREAKDOWN_C * scale)), theta)
    error = math.inf
    for _ in range(problem.max_iter):
        newton.step()
        size, previous = design.coordinates.size(newton.theta), scale
        scale = scale_of(newton.residuals, scale, max(zero, resolution(design, newton.theta)))
        if not scale:
            return _Minimum(0.0, newton.theta, 0.0)
        newton.restart(problem.at(0.0, BisquareLoss(BREAKDOWN_C * scale)), newton.theta)
        error = max(abs(scale - previous) - ROUNDING * size, 0) / scale
        error = max(error, newton.optimality if newton.optimality > newton.floor else 0)
        if error <= tol:
            break
    return _Minimum(scale, newton.theta, error)
