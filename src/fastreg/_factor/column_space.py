"""The rank of X, a triangular factor of its independent columns, and how the others depend on them.

A ladder: Cholesky of the scaled Gram matrix if that is well conditioned; pivoted Cholesky if the
columns it sets aside prove to be exact combinations of the rest; otherwise pivoted QR. Rank is
judged against each column's own rounding, so that neither units nor the number of rows matter.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._data.cache import cached, unlocked_property
from .._data.design import Design
from .._data.products import centred_fit, gram_root
from .._kernels import EPS, Array, Index
from .._numerics import linalg
from .quadratic_form import QuadraticForm

# Refinement from a Cholesky factor gains 16 - 2 log10(condition) digits a step: here, six.
_CHOLESKY_CONDITION = 1e5
# What a factorisation itself may leave in a dependent column, per root of the number of columns.
_ARITHMETIC = 256 * EPS
_PROBES = 4
# Clearing a dependent column's noise may cost this many times what the others leave unexplained.
_MOST_MISFIT = 3.0


@dataclass
class ColumnSpace:
    independent: Index
    dependent: Index
    dependence: Array
    """X[:, dependent] = X[:, independent] @ dependence, after centring."""
    factor: Array
    """Upper triangular, of the independent columns divided by `scale`."""
    scale: Array
    condition: float
    method: str

    @property
    def rank(self) -> int:
        return len(self.independent)

    @property
    def contraction(self) -> float:
        """A bound on what one step of refinement leaves of the error."""
        return 64 * EPS * self.condition ** (1 if self.method == "qr" else 2)

    def whiten(self, neg_gradient: Array) -> Array:
        """R⁻ᵀ times a gradient. Its norm is that of the fitted values that would cancel it."""
        scaled = neg_gradient.take(self.independent, axis=-1)
        scaled /= self.scale
        return linalg.solve_upper(self.factor, scaled.T, True)

    def solve(self, neg_gradient: Array) -> Array:
        """The coefficients, zero on dependent columns, that the Gram matrix maps to each row."""
        scaled = neg_gradient[..., self.independent] / self.scale
        coef = np.zeros(neg_gradient.shape)
        coef[..., self.independent] = linalg.cholesky_solve(self.factor, scaled.T).T / self.scale
        return coef

    def basis(self) -> Array:
        """B of shape (p, rank), zero on dependent columns, such that X @ B is orthonormal."""
        basic = np.zeros((self.rank + len(self.dependent), self.rank))
        basic[self.independent] = linalg.invert_upper(self.factor) / self.scale[:, None]
        return basic

    def null_basis(self) -> Array:
        """N of shape (p, p − rank) with X @ N zero: a column for each dependent one."""
        null = np.zeros((self.rank + len(self.dependent), len(self.dependent)))
        null[self.independent] = -self.dependence
        null[self.dependent, np.arange(len(self.dependent))] = 1
        return null

    def whitener(self) -> Array:
        """A `basis` whose columns have the least norm."""
        return self.min_norm(self.basis())

    def full_factor(self) -> Array:
        """F of shape (rank, p) with FᵀF the Gram matrix."""
        full = np.empty((self.rank, self.rank + len(self.dependent)), order="F")
        full[:, self.independent] = scaled = self.factor * self.scale
        full[:, self.dependent] = scaled @ self.dependence
        return full

    @unlocked_property
    def _row_space(self) -> tuple[Index, Index, Array, Array]:
        """The independent columns that others depend on, and the QR of [I, dependence]ᵀ there."""
        involved = np.flatnonzero(self.dependence.any(axis=1))
        stacked = np.vstack([np.eye(len(involved)), self.dependence[involved].T])
        # Sorted rows and pivoted columns keep Householder's method accurate under wild units.
        order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
        basis, triangle, pivots = scipy.linalg.qr(stacked[order], mode="economic", pivoting=True)
        return involved, pivots, basis[np.argsort(order)], triangle

    def min_norm(self, basic: Array) -> Array:
        """The coefficients of least norm with the same fitted values; one vector or columns."""
        if not self.dependence.any():
            return basic
        involved, pivots, basis, triangle = self._row_space
        coef, columns = basic.copy(), self.independent[involved]
        projected = basis @ linalg.solve_upper(triangle, basic[columns[pivots]], True)
        direct, coef[self.dependent] = projected[: len(involved)], projected[len(involved) :]
        # Subtracting keeps the fitted values. Where it cancels to rounding, the projection's own
        # value keeps them as well, and has the digits.
        dependence = self.dependence[involved]
        remainder = basic[columns] - dependence @ coef[self.dependent]
        summands = np.abs(basic[columns]) + np.abs(dependence) @ np.abs(coef[self.dependent])
        cancelled = np.abs(direct - remainder) <= 16 * EPS * summands
        coef[columns] = np.where(cancelled, direct, remainder)
        return coef


def column_noise(design: Design, epsilon: float = EPS) -> Array:
    """The size at which a column cannot be told from a combination of the others."""
    rounding = design.coordinates.rounding(epsilon)
    return rounding + _ARITHMETIC * math.sqrt(design.p) * design.column_std


def column_space(design: Design, epsilon: float | None = None) -> ColumnSpace:
    """The column space of the centred X, whose rounding is `epsilon`: by default its dtype's."""
    return _column_space(design, epsilon or design.storage.epsilon)


@cached
def _column_space(design: Design, epsilon: float) -> ColumnSpace:
    gram = design.gram if design.n > design.p else None
    noise = column_noise(design, epsilon)
    space = None if gram is None else _by_cholesky(gram, noise, design)
    return space or rank_revealing_qr(gram_root(design), noise)


def penalised_space(design: Design, quadratic: QuadraticForm, alpha: float) -> ColumnSpace:
    """The column space of the centred X with the root of alpha * quadratic stacked under it."""
    if quadratic.is_zero or not alpha:
        return column_space(design)
    return _penalised_space(design, quadratic, alpha)


@cached
def _penalised_space(design: Design, quadratic: QuadraticForm, alpha: float) -> ColumnSpace:
    hessian, noise = quadratic.added_to(design.gram, alpha), column_noise(design)
    if space := _by_cholesky(hessian, noise, None):
        return space
    factor = np.vstack([gram_root(design), math.sqrt(alpha) * quadratic.axes.root])
    return rank_revealing_qr(factor, noise + _ARITHMETIC * np.linalg.norm(factor, axis=0))


def _by_cholesky(hessian: Array, noise: Array, design: Design | None) -> ColumnSpace | None:
    """The column space from a Gram matrix; None if that is ill conditioned. Dependent columns
    are allowed only given the `design`, on which a pass confirms them."""
    scale = np.sqrt(np.maximum(hessian.diagonal(), 0))
    varies = scale > noise
    live, flat = varies.nonzero()[0], (~varies).nonzero()[0]
    if len(flat):
        hessian, scale, noise = hessian[np.ix_(live, live)], scale[live], noise[live]
    if not len(live):
        return ColumnSpace(live, flat, np.zeros((0, len(flat))), hessian, scale, 1.0, "cholesky")
    unit = hessian / scale
    unit /= scale[:, None]
    noise = noise / scale

    def condition_of(factor: Array | None) -> float:
        if factor is None:
            return math.inf
        largest, smallest = linalg.extreme_singular_values(factor)
        return largest / smallest if smallest > 4 * noise.max() else math.inf

    factor = linalg.cholesky(unit)
    if (condition := condition_of(factor)) < _CHOLESKY_CONDITION and factor is not None:
        zeros = np.zeros((len(live), len(flat)))
        return ColumnSpace(live, flat, zeros, factor, scale, condition, "cholesky")
    if design is None:
        return None

    pivoted, order, rank, _ = lapack.dpstrf(unit, tol=_CHOLESKY_CONDITION**-2)
    kept, rest = order[:rank] - 1, order[rank:] - 1
    factor = np.tril(pivoted[:rank, :rank].T).T
    if (condition := condition_of(factor)) >= _CHOLESKY_CONDITION:
        return None
    ratios = linalg.solve_upper(factor, pivoted[:rank, rank:])
    allowed = np.sqrt(noise[rest] ** 2 + noise[kept] ** 2 @ ratios**2)
    ratios[np.abs(ratios) <= allowed] = 0
    mixtures = linalg.generic_vector(_PROBES * len(rest)).reshape(_PROBES, -1) / allowed
    probes = np.zeros((_PROBES, design.p))
    probes[:, live[rest]] = mixtures / scale[rest]
    probes[:, live[kept]] = -(mixtures @ ratios.T) / scale[kept]
    if design.weights.average(centred_fit(design, probes) ** 2).mean() > len(rest):
        return None
    dependence = np.zeros((rank, len(rest) + len(flat)))
    dependence[:, : len(rest)] = ratios * scale[rest] / scale[kept, None]
    independent, dependent = live[kept], np.concatenate([live[rest], flat])
    scale = scale[kept]
    return ColumnSpace(independent, dependent, dependence, factor, scale, condition, "cholesky")


def rank_revealing_qr(factor: Array, noise: Array) -> ColumnSpace:
    """The column space of any matrix whose columns are uncertain by `noise`, by pivoted QR."""
    noise = np.where(noise > 0, noise, 1.0)
    triangle, order = np.empty((0, len(noise))), np.arange(len(noise))
    if factor.size:
        triangle, order = scipy.linalg.qr(factor / noise, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(triangle.diagonal()) > 1))
    inverse = linalg.invert_upper(triangle[:rank, :rank])
    # A column of the inverse has norm 1 where the new part of a column is as small as the noise
    # that the columns before it bring along.
    rank = int(np.argmax(np.append(np.linalg.norm(inverse, axis=0) >= 1, True)))
    leading, inverse = triangle[:rank, :rank], inverse[:rank, :rank]
    ratios = linalg.solve_upper(leading, triangle[:rank, rank:]).copy()

    # Under wild units, rounding in a ratio that should be zero would swamp the minimum norm.
    norms = np.linalg.norm(leading, axis=0)
    harmless = np.minimum(np.linalg.norm(inverse, axis=1), 10 / norms)
    noisy = np.abs(ratios) <= np.outer(harmless, np.sqrt(1 + (ratios**2).sum(axis=0)))
    # But where the others make a column almost exactly, as when X is wide, its small ratios are
    # real, and only those that the arithmetic could have left may go.
    unexplained = np.linalg.norm(triangle[rank:, rank:], axis=0)
    real = np.linalg.norm(leading @ (ratios * noisy), axis=0) > _MOST_MISFIT * unexplained
    arithmetic = _ARITHMETIC * math.sqrt(len(noise)) * np.linalg.norm(triangle, axis=0)
    left = np.sqrt(arithmetic[rank:] ** 2 + arithmetic[:rank] ** 2 @ ratios**2)
    ratios[noisy & (~real | (np.abs(ratios) <= np.outer(harmless, left)))] = 0

    order = order.astype(np.intp)
    independent, dependent = order[:rank], order[rank:]
    unit = np.asfortranarray(leading / norms)
    largest, smallest = linalg.extreme_singular_values(unit)
    dependence = ratios * noise[dependent] / noise[independent, None]
    scale = norms * noise[independent]
    return ColumnSpace(independent, dependent, dependence, unit, scale, largest / smallest, "qr")
