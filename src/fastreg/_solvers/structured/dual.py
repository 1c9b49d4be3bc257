"""Quasi-Newton steps for a sum of groups' norms, where the columns in use outnumber the rows.

Descent is slow there. But at the optimum a group's coefficients are its negative gradient z, times
their norm t, over its strength s = alpha · weight. So the only unknowns are the norms, and the
fitted values ρ, which give z. They satisfy

    Σ (t/s) X_g z_g = ρ,        t ≥ 0,   s − ‖z_g‖ ≥ 0,   and one of these two is 0.

Newton's method needs K = I + Σ (t/s) X_g X_gᵀ and V K⁻¹ Vᵀ, where V has the row X_g z_g / ‖z_g‖ for
each group. K is nearly proportional to 1/alpha, so one pair serves many alphas, and Anderson's
mixing makes up the difference. The steps find a correction, and so run in single precision.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from ..._kernels import TINY, Array, Index, Singles, group_dual
from ..._numerics import skinny
from ..._numerics.blocks import added, blocks, even_spans
from ..._numerics.threads import check_cancelled, in_order
from .hessians import DenseHessian, singles
from .quadratic import Quadratic

# K is made again once alpha has fallen by this factor.
_STALE = 2.5
_MOST_ROUNDS = 8
# V K⁻¹ Vᵀ gets this share of its diagonal as a ridge, as groups may be collinear or outnumber rows.
_LIFT = 0.02
# Up to this order, LAPACK inverts a matrix.
_LEAF = 100

# Steps that diverge end in an error, and not in warnings.
_strict = np.errstate(all="raise", under="ignore")


class DualNewton:
    """It follows one path, and keeps K⁻¹ from one working set to the next."""

    def __init__(self) -> None:
        self.alpha, self.inverse = np.inf, singles(0, 0)

    def minimise(self, model: Quadratic, alphas: Array, starts: Array) -> tuple[Array, list[int]]:
        """As `model.abreast`, which takes over if the steps fail even with a fresh K."""
        assert isinstance(model.hessian, DenseHessian)
        groups, coefs, alpha = _Groups(model.hessian), starts.copy(), alphas[len(alphas) // 2]
        for is_stale in [True] if self.alpha > _STALE * alpha else [False, True]:
            with suppress(FloatingPointError, np.linalg.LinAlgError):
                if is_stale:
                    self.inverse = _inverse(groups.kernel(alpha, coefs[len(alphas) // 2, 0]))
                    self.alpha = alpha
                return coefs, [self._rounds(model, groups, alphas, coefs)] * len(alphas)
        self.alpha = np.inf
        return model.abreast(alphas, coefs)

    @_strict
    def _rounds(self, model: Quadratic, groups: "_Groups", alphas: Array, coefs: Array) -> int:
        """Bring the coefficients to the minimisers, in place. Returns how many rounds that took."""
        gradients, shares = groups.rounded_gradients(model, coefs), _shares(len(alphas))
        steps = _Steps.of(groups, self.alpha, self.inverse, gradients[len(alphas) // 2, 0])
        for count in range(1, min(_MOST_ROUNDS, model.max_iter) + 1):
            goal = (model.tolerances_at(coefs) / (groups.deviations + TINY)).min()
            run = partial(steps.run, alphas, coefs[:, 0], gradients[:, 0], goal)
            found, are_done = zip(*in_order(run, shares), strict=True)
            coefs[np.concatenate(shares), 0] = np.vstack(found)
            if all(are_done) and count > 1:  # the first round's gradients were rounded
                return count
            gradients = model.gradients_at(coefs)
        raise FloatingPointError("the rounds do not converge")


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
        self.usual_weight = np.median(self.weights)

    def norms(self, rows: Array) -> Array:
        return np.sqrt(np.add.reduceat(rows**2, self.starts[:-1], axis=-1))

    def rounded_gradients(self, model: Quadratic, coefs: Array) -> Array:
        changes = ((coefs - model.base)[:, 0] * self.deviations).take(self.members, axis=1)
        changes /= (unit := np.abs(changes).max() + TINY)
        images, fitted = np.empty(coefs.shape), skinny.combinations(changes, self.columns)
        images[:, 0, self.members] = skinny.products(fitted, self.columns)
        return model.neg_gradient - images * (unit * self.deviations)

    @_strict
    def kernel(self, alpha: float, coef: Array) -> Singles:
        """The lower triangle of K."""
        ratios = self.norms(coef[self.members] * self.units) / (alpha * self.weights)
        factors = np.sqrt(ratios).repeat(self.sizes) * self.lengths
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
    def of(cls, groups: _Groups, alpha: float, inverse: Singles, neg_gradient: Array) -> "_Steps":
        z, count = neg_gradient[groups.members] / groups.units, len(groups.sizes)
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

    @_strict
    def run(
        self, alphas: Array, coefs: Array, gradients: Array, goal: float, lanes: Index
    ) -> tuple[Array, bool]:
        """One round, for some rows of `coefs`. Returns better ones, and whether they have no
        violation above the `goal`, in standard deviations."""
        check_cancelled()
        groups = self.groups
        unit = alphas[0] * groups.usual_weight
        base = coefs[lanes].take(groups.members, axis=1) * (groups.units / unit)
        z = gradients[lanes].take(groups.members, axis=1) / (groups.units * unit)
        own = alphas[lanes] / self.alpha, np.outer(alphas[lanes] / unit, groups.weights), base, z
        matrices = self.inverse, self.solved, self.coupling
        steps = group_dual.Round(groups.columns, groups.lengths, groups.starts, matrices, *own)
        if not (error := unit * steps.run(goal / unit)) < np.inf:
            raise FloatingPointError("the steps do not converge")
        base[:, groups.members] = steps.result * (unit / groups.units)
        return base, bool(error <= goal)
