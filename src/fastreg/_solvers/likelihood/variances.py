"""The covariance of a term's effects, as a share of the noise's, and coordinates to search it in.

Effects are independent along some `axes`, with a `precision` on each: a ridge penalty. Columns are
scaled so that a deviation of 1 is about what the data can just see. A deviation is sinh(t), so a
step in t is relative where it is large, and passes smoothly through 0.

`slopes` below is the derivative of the deviance in the covariance, along the axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from ..._data.cache import unlocked_property
from ..._kernels import Array, Index

# A t of 0 is held here, where the slopes are still found to all their digits.
ZERO = 1e-9
# Below this, a t moves the deviance by less than its rounding.
_NEGLIGIBLE = 1e-5
# Above this, no penalty is left beside the rounding of the cross-products.
_LARGEST = 19.0
# Starts for a t: too small to matter, and well clear of the noise.
_SMALL, _LARGE = 0.02, 3.0


class Variances(ABC):
    t: Array
    axes: Array | None
    """Its columns are the axes. None for the identity."""

    @property
    @abstractmethod
    def precision(self) -> Array:
        """Each axis's inverse variance; 0 on one that has no penalty."""

    @property
    @abstractmethod
    def tangents(self) -> Array:
        """The covariance's derivative in each coordinate, along the axes."""

    @abstractmethod
    def curvature(self, slopes: Array) -> Array:
        """What the covariance's second derivatives add to the deviance's, if sinh were straight.

        That is exact at 0, and far from 0 it makes a scoring step exact to the third order.
        """

    @abstractmethod
    def moved(self, step: Array, snaps: bool = True) -> Self:
        """The variances after a step, in new coordinates. If it `snaps`, a tiny t is `ZERO`."""

    def gradient(self, slopes: Array) -> Array:
        return np.einsum("pij,ij->p", self.tangents, slopes)

    def gradient_before(self, slopes: Array) -> Array:
        """The `gradient` in the coordinates that it has just `moved` in, by a positive step."""
        return self.gradient(slopes)

    @property
    def position(self) -> Array:
        """Numbers that are close if two covariances are."""
        return self.t

    def alternatives(self) -> Iterator[Self]:
        """Starts from which another maximum may be reached: each t at 0, or far from it."""
        for j, own in enumerate(self.t):
            for value in ([_SMALL] if own > 10 * _SMALL else []) + [own + _LARGE]:
                yield self.at(np.where(np.arange(len(self.t)) == j, value, self.t))

    def raised(self) -> Self:
        return self.at(self.t + _LARGE)

    def scattered(self, rng: np.random.Generator) -> Self:
        """A start at random."""
        return self.at(np.minimum(rng.lognormal(size=len(self.t)), 2 * _LARGE))

    @abstractmethod
    def at(self, t: Array) -> Self:
        """The variances with this t, on the same axes."""


def _bounded(t: Array, snaps: bool) -> Array:
    t = np.minimum(np.abs(t), _LARGEST)
    return np.where(t < (_NEGLIGIBLE if snaps else ZERO), ZERO, t)


@dataclass(frozen=True, eq=False)
class Roughness(Variances):
    """A smooth's precision: a sum of penalties on shared axes, each over a squared deviation."""

    t: Array
    axes: Array | None
    penalties: Array
    """A row of eigenvalues for each penalty."""
    unused: Array
    """1 for an axis that is zero, and 0 for any other."""

    @unlocked_property
    def _parts(self) -> Array:
        return self.penalties / np.sinh(self.t)[:, None] ** 2

    @unlocked_property
    def precision(self) -> Array:
        return self._parts.sum(axis=0) + self.unused

    @unlocked_property
    def tangents(self) -> Array:
        precision = np.where(self.precision > 0, self.precision, 1.0)
        diagonals = 2 * self._parts / precision / precision / np.tanh(self.t)[:, None]
        return diagonals[:, :, None] * np.eye(len(precision))

    def curvature(self, slopes: Array) -> Array:
        return np.diag(self.gradient(slopes) / np.tanh(self.t))

    def moved(self, step: Array, snaps: bool = True) -> Self:
        return self.at(_bounded(self.t + step, snaps))

    def at(self, t: Array) -> Self:
        return replace(self, t=t)


@dataclass(frozen=True, eq=False)
class Covariance(Variances):
    """The covariance of a random factor's effects in a level. Those in one of `blocks` correlate.

    The axes are its eigenvectors, by falling deviation, and the coordinates are the entries of a
    lower triangular root along them. Like a pivoted Cholesky factor, they stay sound at any rank.
    """

    t: Array
    axes: Array | None
    blocks: list[slice]
    entries: tuple[Index, Index]
    """The row and the column of each coordinate, the diagonal first."""
    before: tuple[Array, Array, Array] | None = None
    """Of the last move: the new axes along the old, the root there, and the coordinates' units."""

    @classmethod
    def start(cls, blocks: list[slice]) -> Self:
        k = blocks[-1].stop
        pairs = [(j, j) for j in range(k)]
        pairs += [own[::-1] for block in blocks for own in combinations(range(k)[block], 2)]
        rows, columns = np.array(pairs).T
        axes = np.eye(k) if len(pairs) > k else None
        return cls(np.full(k, np.arcsinh(2.0)), axes, blocks, (rows, columns))

    @unlocked_property
    def precision(self) -> Array:
        return np.sinh(self.t) ** -2

    @property
    def root(self) -> Array:
        return np.diag(np.sinh(self.t)) if self.axes is None else self.axes * np.sinh(self.t)

    @unlocked_property
    def tangents(self) -> Array:
        (rows, columns), k = self.entries, len(self.t)
        half = np.zeros((len(rows), k, k))
        half[np.arange(len(rows)), rows, columns] = np.cosh(self.t)[rows] * np.sinh(self.t)[columns]
        return half + half.mT

    def curvature(self, slopes: Array) -> Array:
        rows, columns = self.entries
        units = np.cosh(self.t)[rows]
        return 2 * units[:, None] * units * slopes[rows][:, rows] * (columns[:, None] == columns)

    def moved(self, step: Array, snaps: bool = True) -> Self:
        k = len(self.t)
        t = np.minimum(self.t + step[:k], _LARGEST)
        if self.axes is None:
            return self.at(_bounded(t, snaps))
        units = np.append(np.cosh(t), np.cosh(self.t)[self.entries[0][k:]])
        root, turn = np.zeros((2, k, k))
        root[self.entries] = np.append(np.sinh(t), units[k:] * step[k:])
        for block in self.blocks:
            turn[block, block], deviations, _ = np.linalg.svd(root[block, block])
            t[block] = np.arcsinh(deviations)
        return replace(
            self, t=_bounded(t, snaps), axes=self.axes @ turn, before=(turn, root, units)
        )

    def plus(self, change: Array) -> Self:
        """With this added along the axes, where effects correlate. No deviation falls near 0."""
        total, t, turn = np.diag(1 / self.precision) + change, self.t.copy(), 0 * change
        for block in self.blocks:
            values, vectors = np.linalg.eigh(total[block, block])
            t[block], turn[block, block] = np.arcsinh(values[::-1].clip(0) ** 0.5), vectors[:, ::-1]
        axes = None if self.axes is None else self.axes @ turn
        return replace(self.at(t.clip(10 * _SMALL, _LARGEST)), axes=axes)

    def gradient_before(self, slopes: Array) -> Array:
        if self.before is None:
            return self.gradient(slopes)
        turn, root, units = self.before
        return 2 * (turn @ (slopes @ (turn.T @ root)))[self.entries] * units

    @property
    def position(self) -> Array:
        return self.t if self.axes is None else (self.axes * self.t @ self.axes.T).ravel()

    def at(self, t: Array) -> Self:
        return replace(self, t=t, before=None)

    def scattered(self, rng: np.random.Generator) -> Self:
        start, axes = super().scattered(rng), np.zeros((len(self.t),) * 2)
        for block in self.blocks:
            start.t[block] = -np.sort(-start.t[block])
            axes[block, block] = np.linalg.qr(rng.normal(size=axes[block, block].shape))[0]
        return start if self.axes is None else replace(start, axes=axes)

    def alternatives(self) -> Iterator[Self]:
        """Also covariances of nearly rank 1, between each two axes."""
        yield from super().alternatives()
        k, rows, columns = len(self.t), *self.entries
        for row, column in zip(rows[k:], columns[k:], strict=True):
            for sign in (1, -1):
                assert self.axes is not None
                t, axes, pair = self.t.copy(), self.axes.copy(), [column, row]
                t[pair] = max(t[column], 1.0), _SMALL
                axes[:, pair] = axes[:, pair] @ np.array([[1, -sign], [sign, 1]]) * 0.5**0.5
                yield replace(self.at(t), axes=axes)
