"""Quasi-Newton steps for a sum of groups' norms, where the columns in use outnumber the rows.

Descent is slow there. But at the optimum a group's coefficients are its negative gradient z, times
their norm t, over its strength s = alpha · weight. So the only unknowns are the norms, and the
fitted values ρ, which give z. They satisfy

    Σ (t/s) X_g z_g = ρ,        t ≥ 0,   s − ‖z_g‖ ≥ 0,   and one of these two is 0.

Newton's method needs K = I + Σ (t/s) X_g X_gᵀ and V K⁻¹ Vᵀ, where V has the row X_g z_g / ‖z_g‖ for
each group. K is nearly proportional to 1/alpha, so one pair serves many alphas, and Anderson's
mixing makes up the difference. The steps find a correction, and so run in single precision.

With an L1 part, z is what is left of the gradient beyond that, and K has only its columns.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ..._kernels import TINY, Array, Index, Singles, group_dual
from ..._numerics.blocks import added, blocks, even_spans
from ..._numerics.threads import check_cancelled, in_order
from .hessians import DenseHessian, singles
from .quadratic import Quadratic

# K is made again once alpha has fallen by this factor.
_STALE = 2.5
_MOST_ROUNDS = 8
# V K⁻¹ Vᵀ gets this share of its diagonal as a ridge, as groups may be collinear or outnumber rows.
_LIFT = 0.01
# Up to this order, LAPACK inverts a matrix.
_LEAF = 100

# Steps that diverge end in an error, and not in warnings.
_strict = np.errstate(all="raise", under="ignore")


class DualNewton:
    """It follows one path, and keeps K⁻¹ from one working set to the next."""

    def __init__(self) -> None:
        self.alpha, self.inverse = np.inf, singles(0, 0)

    def minimise(
        self, model: Quadratic, alphas: Array, starts: Array, neg_gradients: Array
    ) -> tuple[Array, list[int]] | None:
        """As `model.abreast`, given a row of gradients for each start. If the steps fail even with
        a fresh K, it is for the first two alphas alone; or None."""
        assert isinstance(model.hessian, DenseHessian)
        groups, every = _Groups(model.hessian), len(alphas)
        attempts = [(every, False)] if self.alpha <= _STALE * alphas[every // 2] else []
        attempts += [(every, True), (2, True)] if every > 2 else [(every, True)]
        for lanes, is_stale in attempts:
            alpha, coefs = alphas[middle := lanes // 2], starts[:lanes].copy()
            with suppress(FloatingPointError, np.linalg.LinAlgError):
                z = groups.z(alpha, neg_gradients[middle])
                if is_stale:
                    self.inverse = _inverse(groups.kernel(alpha, coefs[middle, 0], z))
                    self.alpha = alpha
                steps = _Steps.of(groups, self.alpha, self.inverse, z)
                count = self._rounds(model, steps, alphas[:lanes], coefs, neg_gradients)
                return coefs, [count] * lanes
        self.alpha = np.inf
        return None

    @_strict
    def _rounds(
        self, model: Quadratic, steps: "_Steps", alphas: Array, coefs: Array, gradients: Array
    ) -> int:
        """Bring the coefficients to the minimisers, in place. Returns how many rounds that took."""
        groups = steps.groups
        unit = alphas[0] * groups.usual_weight
        shares = [(own, steps.rounds(alphas[own], unit)) for own in _shares(len(alphas))]

        def run(share: tuple[Index, group_dual.Rounds]) -> float:
            check_cancelled()
            lanes, rounds = share
            base = coefs[lanes, 0].take(groups.members, axis=1) * (groups.units / unit)
            z = gradients[lanes].take(groups.members, axis=1) / (groups.units * unit)
            found, error = rounds.run(base, z, goal / unit)
            base[:, groups.members] = found * (unit / groups.units)
            coefs[lanes, 0] = base
            return error * unit

        for count in range(1, min(_MOST_ROUNDS, model.max_iter) + 1):
            goal = (model.tolerances_at(coefs) / (groups.deviations + TINY)).min()
            errors = np.array(list(in_order(_strict(run), shares)))
            if (errors <= goal).all():
                return count
            if not np.isfinite(errors).all():
                break
            gradients = model.gradients_at(coefs)[:, 0]
        raise FloatingPointError("the steps do not converge")


def _shares(lanes: int) -> list[Index]:
    """The alphas of each of two threads."""
    return [np.arange(k, lanes, 2) for k in range(min(lanes, 2))]


def _inverse(lower: Singles) -> Singles:
    """The inverse of a positive definite matrix, with padded rows, from its lower triangle."""
    out = singles(len(lower), 16 * -(-len(lower) // 16))
    _invert(lower, out[:, : len(lower)])
    return out


def _product(left: Singles, right: Singles) -> Singles:
    out, count = np.empty((len(left), right.shape[1]), np.float32), 1 + (len(left) > 2 * _LEAF)
    halves = [slice(*own) for own in even_spans(len(left), count)]
    list(in_order(lambda own: np.matmul(left[own], right, out=out[own]), halves))
    return out


def _invert(lower: Singles, out: Singles) -> None:
    """Invert into `out` by halves, in matrix products: three times as quick as LAPACK."""
    if len(lower) <= _LEAF:
        factor, failed = lapack.spotrf(lower.T)
        if failed:
            raise FloatingPointError("the matrix is singular in single precision")
        root = lapack.strtri(factor)[0]
        out[:] = root @ root.T
        return
    first, last = slice(half := len(lower) // 2), slice(half, None)
    _invert(lower[first, first], out[first, first])
    solved = _product(lower[last, first], out[first, first])
    _invert(lower[last, last] - _product(solved, lower[last, first].T), out[last, last])
    out[last, first] = _product(out[last, last], -solved)
    out[first, first] -= _product(solved.T, out[last, first])
    out[first, last] = out[last, first].T


class _Groups:
    """The working set group by group, each in a unit that makes its columns about 1 long."""

    def __init__(self, hessian: DenseHessian) -> None:
        penalty = hessian.penalty
        self.columns, self.members, self.sizes = hessian.singles, penalty.members, penalty.sizes
        self.starts, self.deviations = np.append(0, np.cumsum(self.sizes)), hessian.deviations
        lengths = (hessian.deviations / penalty.units)[self.members]
        scales = np.maximum.reduceat(lengths, self.starts[:-1])
        scales[scales == 0] = 1
        self.units = penalty.units[self.members] * scales.repeat(self.sizes)
        self.lengths, self.weights = lengths / scales.repeat(self.sizes), penalty.weights / scales
        self.usual_weight, self.mixes = np.median(self.weights), penalty.l1 / penalty.weights

    def norms(self, rows: Array) -> Array:
        return np.sqrt(np.add.reduceat(rows**2, self.starts[:-1], axis=-1))

    def z(self, alpha: float, neg_gradient: Array) -> Array:
        """What is left of the gradient beyond the L1 part; or in a group with none left, all."""
        z = neg_gradient[self.members] / self.units
        limits = (alpha * self.weights * self.mixes).repeat(self.sizes)
        left = z - z.clip(-limits, limits)
        return np.where((self.norms(left) > 0).repeat(self.sizes), left, z)

    @_strict
    def kernel(self, alpha: float, coef: Array, z: Array) -> Singles:
        """The lower triangle of K."""
        ratios = self.norms(coef[self.members] * self.units) / (alpha * self.weights)
        factors = np.sqrt(ratios).repeat(self.sizes) * self.lengths * (z != 0)
        half = np.searchsorted(np.cumsum(factors > 0), np.count_nonzero(factors) // 2)
        halves = [(self.columns[own], factors[own]) for own in (slice(half), slice(half, None))]
        kernel = added(in_order(lambda own: group_dual.scaled_gram(*own), halves))
        kernel.flat[:: len(kernel) + 1] += 1
        return kernel


@dataclass
class _Steps:
    groups: _Groups
    alpha: float
    inverse: Singles
    """K⁻¹ at that alpha."""
    solved: Singles
    """V K⁻¹"""
    coupling: Singles
    """(V K⁻¹ Vᵀ)⁻¹"""

    @classmethod
    @_strict
    def of(cls, groups: _Groups, alpha: float, inverse: Singles, z: Array) -> "_Steps":
        count = len(groups.sizes)
        factors = z * groups.lengths / (groups.norms(z) + TINY).repeat(groups.sizes)
        normals, solved = singles(count, len(inverse)), singles(count, len(inverse))
        add = partial(group_dual.group_sums, groups.columns, factors.astype(np.float32))
        spans = blocks(count, groups.columns.size)
        list(in_order(lambda s: add(groups.starts[s[0] :], normals[slice(*s)]), spans))
        lower = np.zeros((count, count), np.float32)

        def fill(own: slice) -> None:
            np.matmul(normals[own], inverse, out=solved[own])
            np.matmul(solved[own], normals[: own.stop].T, out=lower[own, : own.stop])

        list(in_order(fill, [slice(count * 6 // 11, count), slice(count * 6 // 11)]))
        np.fill_diagonal(lower, np.where(lower.diagonal() > 0, lower.diagonal() * (1 + _LIFT), 1))
        return cls(groups, alpha, inverse, solved, _inverse(lower))

    def rounds(self, alphas: Array, unit: float) -> group_dual.Rounds:
        """For these alphas, with gradients in this `unit`."""
        groups, matrices = self.groups, (self.inverse, self.solved, self.coupling)
        layout = groups.columns, groups.lengths, groups.starts, groups.mixes
        strengths = np.outer(alphas / unit, groups.weights)
        return group_dual.Rounds(*layout, matrices, alphas / self.alpha, strengths)
