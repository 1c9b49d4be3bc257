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
from ..._numerics.blocks import added
from ..._numerics.threads import check_cancelled, in_order
from .hessians import DenseHessian, singles
from .quadratic import Quadratic

# K is made again once alpha has fallen by this factor.
_STALE = 2.0
# A round of steps ends at this share of its first error; or at the next, if rounding holds it up.
_PRECISION, _ROUGH = 1e-5, 1e-3
_HISTORY, _MOST_STEPS, _MOST_ROUNDS = 6, 25, 8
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
    out = singles(len(lower), 32 * -(-len(lower) // 32))
    _invert(lower, out[:, : len(lower)])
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
    solved = lower[last, first] @ out[first, first]
    _invert(lower[last, last] - solved @ lower[last, first].T, out[last, last])
    np.matmul(out[last, last], -solved, out=out[last, first])
    out[first, first] -= solved.T @ out[last, first]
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

    def norms(self, rows: Array) -> Array:
        return np.sqrt(np.add.reduceat(rows**2, self.starts[:-1], axis=-1))

    def rounded_gradients(self, model: Quadratic, coefs: Array) -> Array:
        changes = ((coefs - model.base)[:, 0] * self.deviations).take(self.members, axis=1)
        changes /= (unit := np.abs(changes).max() + TINY)

        def fill(own: Index) -> None:
            fitted = singles(len(own), self.columns.shape[1])
            group_dual.add_combinations(self.columns, changes[own].astype(np.float32), fitted)
            images[own[:, None], 0, self.members] = group_dual.products(self.columns, fitted)

        images = np.empty(coefs.shape)
        list(in_order(fill, _shares(len(coefs))))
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
        group_dual.group_sums(groups.columns, groups.starts, factors.astype(np.float32), normals)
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
        groups, n = self.groups, len(self.inverse)
        unit = alphas[0] * np.median(groups.weights)
        base = coefs[lanes].take(groups.members, axis=1) * (groups.units / unit)
        z = gradients[lanes].take(groups.members, axis=1) / (groups.units * unit)
        strengths = np.outer(alphas[lanes] / unit, groups.weights)
        fixed = groups.columns, groups.lengths, groups.starts, base, z
        state = np.hstack([np.zeros((len(lanes), n)), groups.norms(base)])
        mixer = _Mixer(np.append(np.ones(n), self.coupling.diagonal() ** -0.5), len(lanes))
        for step in range(_MOST_STEPS):
            check_cancelled()
            fitted, sizes = state[:, :n].astype(np.float32), state[:, n:]
            state[:, :n], excess = fitted, -fitted
            new, norms = group_dual.implied_fits(*fixed, sizes / strengths, fitted, excess)
            gaps = norms - strengths
            errors = np.where(sizes > 0, np.abs(gaps), gaps).max(axis=1).clip(0)
            errors = unit * np.maximum(errors, np.linalg.norm(excess, axis=1))
            if not step:
                first, last = errors, np.inf
            is_stalled = (errors <= _ROUGH * first) & (errors > last / 2)
            if (is_stalled | ((last := errors) <= np.maximum(goal, _PRECISION * first))).all():
                new[:, groups.members] = new * (unit / groups.units)
                return new, bool(errors.max() <= goal)
            change, after = self._step(alphas[lanes, None] / self.alpha, excess, gaps, sizes)
            state = mixer.mixed(state, np.hstack([state[:, :n] + change, after]))
            state[:, n:] = np.where(after > 0, state[:, n:].clip(0), 0)
        raise FloatingPointError("the steps do not converge")

    def _step(self, fall: Array, excess: Singles, gaps: Array, sizes: Array) -> tuple[Array, Array]:
        """The change in ρ and the new norms, if alpha has fallen by a factor since K was made."""
        gaps, right = gaps / fall, singles(len(gaps), self.coupling.shape[1])
        slacks = np.where(sizes < -gaps * self.coupling.diagonal(), -gaps, 0)
        right[:, : gaps.shape[1]] = gaps + slacks - group_dual.products(self.solved, excess)
        after = sizes + group_dual.products(self.coupling, right)
        group_dual.complement(self.coupling, after, slacks)
        change = group_dual.products(self.inverse, excess).astype(np.float32)
        group_dual.add_combinations(self.solved, (after - sizes).astype(np.float32), change)
        return fall * change, after


class _Mixer:
    """Anderson's method, for a fixed point in each row."""

    def __init__(self, metric: Array, rows: int) -> None:
        self.metric, self.count = metric, 0
        self.images, self.moves = np.empty((2, rows, _HISTORY, len(metric)))

    def mixed(self, points: Array, images: Array) -> Array:
        """The mixture of the last few images whose moves cancel most."""
        slot, self.count = self.count % _HISTORY, self.count + 1
        self.images[:, slot], self.moves[:, slot] = images, (images - points) * self.metric
        moves, identity = self.moves[:, : self.count], np.eye(min(self.count, _HISTORY))
        overlaps = moves @ moves.mT * (1 + 1e-10 * identity) + 1e-100 * identity
        shares = np.linalg.solve(overlaps, identity.diagonal())
        shares /= shares.sum(axis=1, keepdims=True)
        return (shares[:, None] @ self.images[:, : self.count])[:, 0]
