"""Passes over a design, and views of it, that only some methods need."""

import math
from collections.abc import Callable

import numpy as np
import scipy.linalg

from .._kernels import EPS, Array, Coded, Index, passes
from . import magnitudes
from .absorbed.projection import absorb
from .cache import cached
from .design import TILE, Design, Sweep
from .first_pass import centred_targets
from .memory import require_memory
from .storage.base import Storage
from .storage.dense import DenseStorage
from .storage.sparse import SparseStorage
from .storage.sparse_view import SparseView

# Rounding in a residual, as a share of its usual summands; and the rows that show what is usual.
_RESOLUTION, _USUAL_ROWS = 100 * EPS, 128


def centred_response(design: Design) -> Array:
    """y less its mean; with several targets, a row for each."""
    moments = design.moments
    if design.y.ndim == 2:
        return centred_targets(design.y, moments.y_shift, moments.y_mean)
    return (design.y - moments.y_shift) - moments.y_mean


def centred_rows(design: Design) -> Array:
    """All rows, centred and scaled by the roots of their shares of the weight."""
    mean = design.moments.mean
    return (design.rows(np.arange(design.n))[:, :-1] - mean) * design.weights.root_shares()[:, None]


def centred_product(design: Design, directions: Array) -> Array:
    """The centred X times a matrix."""
    require_memory(design.storage, design.n, directions.shape[1])
    out = np.empty((design.n, directions.shape[1]))
    list(design.tiles(lambda place, tile: np.matmul(tile, directions, out=out[place])))
    return out


def centred_fit(design: Design, coefs: Array) -> Array:
    """The centred X times a vector of coefficients, or times each row of them."""
    return design.multiply(design.coordinates.theta(coefs, 0.0))


def centred_correlation(design: Design, vectors: Array) -> Array:
    """The weighted mean of vector * centred column, for one vector or each row of a batch."""
    if design.n < design.p and design.fit_intercept:  # the vectors are the cheaper to centre
        return design.correlate(vectors - design.weights.average(vectors)[..., None])[..., :-1]
    return design.coordinates.centred(design.correlate(vectors))


@cached
def quick_copy(design: Design) -> tuple[Storage, Index | slice]:
    """The design's X with its rows in the order that suits many passes, and that order."""
    design.measure()  # which settles the shifts
    return design.storage.quick_copy()


def hessian_product(design: Design, curvature: Array | None) -> Callable[[Array], Array]:
    """A function that multiplies a theta by `design.hessian(curvature)` in one pass.

    A curvature of None stands for 1.
    """
    weights = design.weights.values if curvature is None else design.weights.times(curvature)
    (storage, order), total = quick_copy(design), design.weights.total
    weights = None if weights is None else weights[order]
    return lambda theta: storage.add(passes.hessian_product, (weights, theta), 2, design.p) / total


def gram_root(design: Design) -> Array:
    """F with FᵀF the Gram matrix, without squaring: R of a QR, or the rows if they are few."""
    storage, n, p = design.storage, design.n, design.p
    require_memory(storage, min(n, p), p)
    if n <= p:
        return centred_rows(design)
    design.measure()
    cost = n * p**2 * 8 / (storage.entries + n)
    parts = storage.map(passes.triangle, (design.weights.values,), cost, p**3 // 4)
    triangle = next(parts)
    for part in parts:
        triangle = scipy.linalg.qr(np.vstack([triangle, part]), mode="raw", check_finite=False)[1]
    return triangle[int(design.fit_intercept) :, 1:] / math.sqrt(design.weights.total)


def exact_sweep(design: Design, theta: Array) -> Sweep:
    """A sweep of the squared loss in double-double arithmetic."""
    cost = 4 * design.n * (design.p + 8) / (design.storage.entries + design.n)
    arguments = design.y, design.y_shift, design.weights.values, theta
    parts = list(design.storage.map(passes.exact_sweep, arguments, cost, design.p))
    if len(parts) == 1:
        sums = parts[0][0] + parts[0][1]
    else:
        sums = np.array([math.fsum(summands) for summands in np.vstack(parts).T])
    sums /= design.weights.total
    return Sweep(float(sums[-1]) / 2, sums[:-1], math.sqrt(sums[-1]))


@cached
def row_norms(design: Design) -> Array:
    """Each row's length in standard deviations, with its 1: the root of n times its leverage, were
    the columns independent."""
    squares = design.multiply(design.coordinates.metric(), squared=True)
    return np.sqrt(squares, out=squares)


def sweep_with_norms(design: Design, loss: Coded, theta: Array, residuals: Array) -> Sweep:
    """A sweep that also finds the `row_norms`, unless they are known, and so spares a pass."""
    if row_norms in design.cache:
        return design.sweep(loss, theta, residuals)
    norms = np.empty(design.n)
    sweep = design.sweep(loss, theta, residuals, norms, design.coordinates.metric())
    design.cache[row_norms] = (), norms
    return sweep


def with_columns(design: Design, columns: Array, fitted: Array | float = 0.0) -> Design:
    """A design of other `columns` on the same rows, whose response is y - y_shift - fitted."""
    y = (design.y - design.y_shift) - fitted
    return Design(DenseStorage(columns), y, design.weights.given, design.fit_intercept)


def with_intercept(design: Design) -> Design:
    """A design of this X that has an intercept, so that its moments are about the means."""
    return design if design.has_offset else _with_intercept(design)


@cached
def _with_intercept(design: Design) -> Design:
    storage, y = design.storage.select(np.arange(design.p)), np.zeros(design.n)
    return Design(storage, y, design.weights.given, True, design.names)


def standardizing_units(design: Design) -> Array:
    """Each column's deviation about its mean. A constant column gets its size, or 1."""
    source, sizes = design.storage.source, design.column_std
    about_mean = with_intercept(design).column_std if source is None else source.column_std
    return np.where(about_mean > 0, about_mean, np.where(sizes > 0, sizes, 1.0))


@cached
def usual_column_std(design: Design) -> Array:
    """Each column's standard deviation, but not swayed by a few rows."""
    count = min(max(TILE // (design.p + 1), 8), _USUAL_ROWS)
    column_std = design.column_std  # read before the rows: the first pass may move the shifts
    sample = design.rows(np.arange(0, design.n, -(-design.n // count)))[:, :-1]
    return magnitudes.usual_size(sample, column_std)


def resolution(design: Design, theta: Array) -> float:
    """The size below which a usual row's residual is rounding, and so a scale is zero."""
    summands = float(np.abs(theta[:-1]) @ usual_column_std(design) + abs(theta[-1]))
    if summands**2 < design.moments.y_variance:
        summands = max(summands, _usual_response(design, design.y_shift, design.moments.y_variance))
    return _RESOLUTION * summands


@cached
def _usual_response(design: Design, y_shift: float, y_variance: float) -> float:
    """The `usual_size` of y. Its shift and variance also tell the targets apart in the cache."""
    sample = design.y[:: -(-design.n // _USUAL_ROWS), None] - y_shift
    return float(magnitudes.usual_size(sample, np.sqrt([y_variance]))[0])


def offset_rounding(design: Design, theta: Array) -> float:
    """The rounding error of a fitted value due to the shifts, which `resolution` leaves out."""
    return 4 * EPS * float(np.abs(theta[:-1]) @ np.abs(design.storage.shift) + abs(design.y_shift))


def reweighted(design: Design, factors: Array) -> tuple[Design, Index]:
    """The design with its weights times `factors`, and the rows that are left in it."""
    rows, given = np.flatnonzero(factors > 0), design.weights.given
    weights = (factors if given is None else factors * given)[rows]
    storage, absorbed = design.storage.take(rows), design.absorbed
    if absorbed is not None:
        y, levels = absorbed.response.y[rows], absorbed.factors.take(rows)
        return absorb(storage, y, weights, levels, design.names), rows
    return Design(storage, design.y[rows], weights, design.fit_intercept, design.names), rows


def rows_in_place(design: Design, rows: Index) -> Design:
    """As `design.take`, for distinct rows, which are not copied even from a sparse X."""
    if not isinstance(design.storage, SparseStorage):
        return design.take(rows)
    given = None if design.weights.given is None else design.weights.given[rows]
    storage = SparseView(design.storage, rows)
    return Design(storage, design.y[rows], given, design.fit_intercept, design.names)


def unweighted(design: Design) -> Design:
    """A design of these rows with equal weights. It takes over the storage."""
    return Design(design.storage, design.y, None, design.fit_intercept, design.names)
