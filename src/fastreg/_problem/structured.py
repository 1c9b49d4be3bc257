"""Penalties that are a sum over groups of columns, as _kernels/structure.pyx defines them.

Their batch methods take arrays that are indexed by the problem, the task and the column.
"""

import copy
from typing import Self

import numpy as np

from .._data.cache import unlocked_property
from .._factor.quadratic_form import QuadraticForm
from .._kernels import Array, Index, Mask
from .._kernels.structure import Structure
from .regularizer import Regularizer, Separable, Violations


class Structured(Regularizer):
    """`labels` numbers each column's group from 0, and `weights` has an entry for each group."""

    ridge = start = stop = 0.0

    def __init__(self, labels: Index, weights: Array, l1: float) -> None:
        super().__init__(len(labels))
        self.labels, self.weights, self.l1 = labels, weights, l1

    def _copy(self, **changes: object) -> Self:
        """A copy with these fields changed, and its cached properties cleared."""
        other = copy.copy(self)
        for name in ("compiled", "members", "sizes"):
            vars(other).pop(name, None)
        vars(other).update(changes)
        return other

    def standardized(self, column_std: Array) -> Self:
        return self._copy(units=column_std)

    def select(self, columns: Index) -> Self:
        """The penalty on some columns, which make up whole groups. Those are numbered as they first
        come, so that the groups of a working set keep their places."""
        old, (firsts, new) = self.labels[columns], np.empty((2, len(self.weights)), np.intp)
        firsts[old], places = len(old), np.arange(len(old))
        np.minimum.at(firsts, old, places)
        used = old[firsts[old] == places]
        new[used] = places[: len(used)]
        own = {"labels": new[old], "weights": self.weights[used], "units": self.units[columns]}
        return self._copy(quadratic=QuadraticForm(np.zeros(len(columns))), **own)

    @unlocked_property
    def members(self) -> Index:
        """The columns, group by group."""
        return np.argsort(self.labels, kind="stable")

    @unlocked_property
    def sizes(self) -> Index:
        return np.bincount(self.labels)

    @unlocked_property
    def compiled(self) -> Structure:
        groups = np.append(0, np.cumsum(self.sizes)), self.members, self.weights, self.units
        return Structure(*groups, self.l1, self.ridge, self.start, self.stop, self.tasks)

    @property
    def free_groups(self) -> Mask:
        return (self.weights == 0) & (self.l1 == 0)

    @property
    def free_columns(self) -> Index:
        return np.flatnonzero(self.free_groups[self.labels])

    @property
    def has_penalty(self) -> bool:
        return not self.free_groups.all()

    def norms(self, coefs: Array) -> Array:
        """Each group's norm, from a row of coefficients in the penalty's units for each task."""
        return np.sqrt(np.bincount(self.labels, (coefs**2).sum(axis=0)))

    def _batch(self, rows: Array) -> Array:
        return np.ascontiguousarray(rows).reshape(-1, self.tasks, len(self.labels))

    def value(self, alpha: float, coef: Array) -> float:
        return self.penalty_of(alpha, coef / self.units)

    def penalty_of(self, alpha: float, coef: Array) -> float:
        return float(self.compiled.values(np.array([alpha]), self._batch(coef))[0])

    def dual_norm(self, neg_gradient: Array) -> float:
        return float(self.compiled.thresholds(self._batch(neg_gradient * self.units)).max())

    def dual_gap(
        self, alpha: float, coef: Array, neg_gradient: Array, margins: Array, most: float
    ) -> tuple[float, float]:
        """No factor but 0 makes a gradient feasible that an unpenalised column still has."""
        is_feasible = not (np.abs(neg_gradient) + margins)[self.free_columns].any()
        return super().dual_gap(alpha, coef, neg_gradient, margins, most * is_feasible)

    def _violations(
        self, alphas: Array, coefs: Array, neg_gradients: Array, column_std: Array
    ) -> tuple[Array, Array]:
        """Every KKT violation, and each problem's worst in standard deviations."""
        each = self.compiled.violations(alphas, coefs, neg_gradients)
        return each, (np.abs(each) / np.where(column_std > 0, column_std, np.inf)).max(axis=(1, 2))

    def violations(
        self, alpha: float, coef: Array, neg_gradient: Array, column_std: Array
    ) -> Violations:
        own = self._batch(coef), self._batch(neg_gradient * (column_std > 0))
        each, worst = self._violations(np.array([alpha]), *own, column_std)
        size = float((np.abs(coef) @ column_std).max())
        return Violations(each.reshape(coef.shape), worst[0], self.penalty_of(alpha, coef), size)

    def along_path(
        self, alphas: Array, thetas: Array, neg_gradients: Array, errors: Array, column_std: Array
    ) -> Array:
        """A ridge term counts as further rows of X; or else its curvature bounds the gap."""
        coefs = self._batch(thetas[:, : len(self.labels)])
        gradients = self._batch(neg_gradients * (column_std > 0))
        each, worst = self._violations(alphas, coefs, gradients, column_std)
        penalties, ridges = self.compiled.values(alphas, coefs), alphas * self.ridge
        if not self.is_convex:
            return np.array([worst, penalties, np.ones(len(alphas)), np.nan * alphas])
        squares = ridges * ((coefs * self.units) ** 2).sum(axis=(1, 2))
        if self.ridge:
            gradients = gradients - ridges[:, None, None] * self.units**2 * coefs
        shrinks = alphas / np.maximum(self.compiled.thresholds(gradients).max(axis=1), alphas)
        gaps = penalties - squares / 2 - shrinks * np.einsum("ktj,ktj->k", coefs, gradients)
        gaps += (1 - shrinks) ** 2 * squares / 2
        if self.ridge:
            by_curvature = ((each / self.units) ** 2).sum(axis=(1, 2)) / (2 * ridges)
            shrinks = np.where(by_curvature < gaps, 1.0, shrinks)
            gaps = np.minimum(by_curvature, gaps)
        return np.array([worst, penalties, shrinks, gaps])


class GroupNorms(Structured):
    """The sum of the groups' weighted norms, with an L1 term."""

    def prox(self, alpha: float, coef: Array, step: float) -> Array:
        coef = coef - coef.clip(-alpha * step * self.l1, alpha * step * self.l1)
        norms = self.norms(np.atleast_2d(coef))
        kept = np.maximum(norms - alpha * step * self.weights, 0) / np.where(norms > 0, norms, 1)
        return coef * kept[self.labels] / (1 + alpha * step * self.ridge)

    @classmethod
    def across(cls, tasks: int, p: int, l1_ratio: float) -> Self:
        """The multi-task elastic net: a group is a column's coefficients in all tasks."""
        own = cls(np.arange(p), np.full(p, l1_ratio), 0.0)
        own.tasks, own.ridge = tasks, 1 - l1_ratio
        return own


class Concave(Structured):
    """An L1 term whose slope falls evenly to 0, from `start` to `stop` times alpha."""

    is_convex = False

    def __init__(self, p: int, start: float, stop: float) -> None:
        super().__init__(np.arange(p), np.zeros(p), 1.0)
        self.start, self.stop = start, stop

    def prox(self, alpha: float, coef: Array, step: float) -> Array:
        """For a step below `stop` − `start`."""
        size, share = np.abs(coef), step / (self.stop - self.start)
        bent = (size - share * alpha * self.stop) / (1 - share)
        return np.sign(coef) * bent.clip(np.maximum(size - alpha * step, 0), size)

    def tangent(self, alpha: float, coef: Array) -> Separable:
        """The weighted L1 penalty that touches it at these coefficients, and lies nowhere below."""
        slopes = (self.stop - np.abs(coef) * self.units / alpha) / (self.stop - self.start)
        return Separable.of(slopes.clip(0, 1) * self.units, self.quadratic)
