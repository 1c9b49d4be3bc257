"""Minimise a quadratic plus a structured penalty, at several alphas.

Block coordinate descent (_kernels/block_descent.pyx) finds a correction from the exact gradient,
and so may run in single precision. Once it has taken as long as a factorisation would, Newton's
steps follow it. Arrays are indexed by the alpha, the task and the column.
"""

from dataclasses import dataclass

import numpy as np

from ..._kernels import EPS, ROUNDING, TINY, Array
from ..._kernels.block_descent import Descent
from ..._kernels.concave import ConcaveDescent
from ..._numerics.threads import check_cancelled, in_order
from ..costs import DIRECT_COLUMNS
from .hessians import GramHessian, Hessian
from .newton import few_rows, newton_steps

# So many problems fill the kernel's register tile.
LANES = 4
# What Python adds to Newton's steps, and the kernel to each column of an epoch, in flops.
_NEWTON_OVERHEAD, _COLUMN_OVERHEAD = 3e7, 1500
_FEWEST_EPOCHS, _MOST_EPOCHS = 20, 1000
# More flops than these between returns to Python would keep Ctrl-C waiting.
_MOST_FLOPS = 5e10
# After so many rounds that gain nothing, rounding is all that is left.
_PATIENCE = 3


@dataclass
class Quadratic:
    """A quadratic with this `neg_gradient` at the coefficients `base`, plus a penalty."""

    hessian: Hessian
    base: Array
    neg_gradient: Array
    tolerances: Array
    """For each column, the violation of the optimality conditions that may remain."""
    max_iter: int

    def in_turn(self, alphas: Array) -> tuple[Array, list[int]]:
        """Each minimiser from the one before, the first from `base`; and their iterations."""
        coefs, counts = np.empty((len(alphas), *self.base.shape)), []
        last, descent = self.base[None], None
        is_by_signs = isinstance(self.hessian, GramHessian) and not self.hessian.penalty.is_convex
        for k in range(len(alphas)):
            check_cancelled()
            start = self._concave if is_by_signs else self._descent
            descent = descent or start(last, self.gradients_at(last))
            epochs = _MOST_EPOCHS if is_by_signs else self._epochs(last)
            is_done = descent.run(alphas[k : k + 1], self.tolerances_at(last), epochs)
            last, count = descent.current(), 1
            if not is_done or self.hessian.is_rounded:
                (last, (more,)), descent = self.abreast(alphas[k : k + 1], last, not is_done), None
                count += more
            coefs[k] = last[0]
            counts.append(min(count, self.max_iter))
        return coefs, counts

    def abreast(
        self, alphas: Array, starts: Array, is_slow: bool = False
    ) -> tuple[Array, list[int]]:
        """The minimisers from these starts, and their iterations."""
        penalty, coefs = self.hessian.penalty.compiled, starts.copy()
        counts, idle = np.zeros((2, len(alphas)), int)
        least, lowest = np.full((2, len(alphas)), np.inf)
        slow, live = np.full(len(alphas), is_slow), np.arange(len(alphas))
        for _ in range(self.max_iter - is_slow):
            own = coefs[live]
            gradients, tolerances = self.gradients_at(own), self.tolerances_at(own)
            each = penalty.violations(alphas[live], own, gradients)
            excess = (np.abs(each) / tolerances).max(axis=(1, 2))
            linear = np.einsum("ktj,ktj->k", own - self.base, gradients + self.neg_gradient) / 2
            values = penalty.values(alphas[live], own)
            gains = values - linear < lowest[live] - 64 * EPS * (values + np.abs(linear))
            idle[live] = np.where(gains | (excess < least[live] / 2), 0, idle[live] + 1)
            least[live] = np.minimum(least[live], excess)
            lowest[live] = np.minimum(lowest[live], values - linear)
            going = (excess > 1) & (idle[live] < _PATIENCE)
            live, own, gradients = live[going], own[going], gradients[going]
            if not len(live):
                break
            slow |= self._is_wide
            if len(places := np.flatnonzero(slow[live] & self._affords_newton(own))):
                for k in places:
                    own[k] = newton_steps(
                        self.hessian, alphas[live[k]], own[k], gradients[k], tolerances
                    )
                gradients, coefs[live] = self.gradients_at(own), own
                each = penalty.violations(alphas[live], own, gradients)
                going = (np.abs(each) > tolerances).any(axis=(1, 2))
                counts[live[~going]] += 1
                live, own, gradients = live[going], own[going], gradients[going]
                if not len(live):
                    break
            coefs[live], slow[live] = self._descended(alphas[live], own, gradients, tolerances)
            counts[live] += 1
        return coefs, np.maximum(counts, 1).tolist()

    def gradients_at(self, coefs: Array) -> Array:
        changes = (coefs - self.base).reshape(-1, coefs.shape[-1])
        images = self.hessian.times(changes) if changes.any() else changes
        return np.ascontiguousarray(self.neg_gradient - images.reshape(coefs.shape))

    def tolerances_at(self, coefs: Array) -> Array:
        deviations = self.hessian.deviations
        size = float((np.abs(coefs) @ deviations).max())
        return np.maximum(self.tolerances, ROUNDING / 16 * size * deviations + TINY)

    @property
    def _is_wide(self) -> bool:
        """Whether a group is far wider than X is tall. Descent then only lets groups in."""
        return bool(few_rows(self.hessian, self.hessian.penalty.compiled.widest))

    def _affords_newton(self, coefs: Array) -> bool:
        active = int(np.count_nonzero(coefs.any(axis=(0, 1))))
        return (few_rows(self.hessian, active) or active) <= DIRECT_COLUMNS

    def _epochs(self, coefs: Array) -> int:
        """As many as take the time of a few of Newton's steps."""
        if self._is_wide:
            return 1
        hessian, (_, tasks, m) = self.hessian, coefs.shape
        active = np.count_nonzero(coefs.any(axis=(0, 1))) or m
        newton = _NEWTON_OVERHEAD + active**2 * (6 * active + hessian.entry_flops)
        if rows := few_rows(hessian, int(active)):
            newton = _NEWTON_OVERHEAD + 30 * active * rows**2
        epoch = tasks * (hessian.epoch_flops + _COLUMN_OVERHEAD * m)
        return int(np.clip(min(newton, _MOST_FLOPS) / epoch, _FEWEST_EPOCHS, _MOST_EPOCHS))

    def _descent(self, coefs: Array, gradients: Array) -> Descent:
        hessian, deviations = self.hessian, self.hessian.deviations
        unit = np.abs(gradients / np.where(deviations > 0, deviations, np.inf)).max() or 1.0
        images = hessian.images(coefs.shape[0] * coefs.shape[1], float(unit))
        own = hessian.penalty.compiled, hessian.blocks, coefs, gradients, deviations
        return Descent(images, *own)

    def _concave(self, coefs: Array, gradients: Array) -> ConcaveDescent:
        hessian = self.hessian
        assert isinstance(hessian, GramHessian)
        return ConcaveDescent(hessian.gram, hessian.penalty.compiled, coefs, gradients)

    def _descended(
        self, alphas: Array, coefs: Array, gradients: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        """The coefficients after one run of descent, and for which that has not been enough."""
        count, epochs = max(-(-len(alphas) // LANES), min(len(alphas), 2)), self._epochs(coefs)
        out, slow = np.empty_like(coefs), np.empty(len(alphas), bool)
        shares = [slice(k, None, count) for k in range(count)]  # each has easy ones and hard ones
        descents = [(own, self._descent(coefs[own], gradients[own])) for own in shares]

        def run(job: tuple[slice, Descent]) -> None:
            own, descent = job
            slow[own] = not descent.run(alphas[own].copy(), tolerances, epochs)
            out[own] = descent.current()

        list(in_order(run, descents))
        return out, slow
