"""From summaries to a few rows with the same moments, which the ordinary solvers can fit.

Each row of a factor is placed on either side of the means. With an intercept the rows are measured
from the overall means, the origin, which only the intercept and the rounding of X depend on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._kernels import EPS, Array, Index
from .. import Design, Moments
from ..build import Data
from .sufficient_statistics import Summary, merge

# A column that decay has shrunk below this spread could no longer be squared: it is forgotten.
_FORGOTTEN = 1e-110


@dataclass(frozen=True)
class Origin:
    """Each is a pair of rows that add up to the means."""

    x: Array
    y: Array
    drift: float
    """The rounding that merges have left in a column, as a share of its spread."""

    def intercept(self, coef: Array, target: int) -> float:
        """Of the fit that passes through the origin."""
        return math.fsum([*self.y[:, target], *(self.x * -coef).ravel()])


class CondensedDesign(Design):
    origin: Origin
    target = 0

    def _sibling(self, design: Design) -> "CondensedDesign":
        sibling = CondensedDesign.__new__(CondensedDesign)
        vars(sibling).update(vars(design), origin=self.origin, target=self.target)
        return sibling

    def take(self, rows: Index, moments: Moments | None = None) -> Design:
        return self._sibling(super().take(rows, moments))

    def with_moments(self, moments: Moments) -> Design:
        return self._sibling(super().with_moments(moments))

    def select(self, columns: Index) -> Self:
        part = super().select(columns)
        part.origin = replace(self.origin, x=self.origin.x[:, columns])
        return part

    def with_response(self, number: int, y: Array, moments: Moments) -> Self:
        sibling = super().with_response(number, y, moments)
        sibling.target = number
        return sibling

    def rounding(self, epsilon: float = EPS) -> Array:
        moments = self.margins
        means = self.origin.x[0] + (moments.shift + moments.mean)
        unit = (
            epsilon if self.storage.single is None else np.where(self.storage.single, epsilon, EPS)
        )
        users = np.maximum(2 * unit * np.sqrt(moments.variance + means**2), super().rounding())
        noise: Array = users + self.origin.drift * np.sqrt(moments.variance)
        return noise

    def intercept(self, theta: Array, columns: Index | None = None) -> float:
        return super().intercept(theta, columns) + self.origin.intercept(theta[:-1], self.target)

    def intercepts(self, thetas: Array, y_shifts: Array) -> Array:
        origins = list(map(self.origin.intercept, thetas[:, :-1], range(len(thetas))))
        return super().intercepts(thetas, y_shifts) + origins


@dataclass(slots=True)
class Condensed(Data):
    summary: Summary
    """Of all the rows that these stand for."""
    origin: Origin
    places: list[Index]
    """The rows that stand for each part."""

    def splits(self) -> list[tuple[Index, Index]]:
        """Each part is held out in turn."""
        return [(np.delete(np.arange(len(self.y)), rows), rows) for rows in self.places]


def condense(
    parts: Sequence[Summary | None], fit_intercept: bool, fading: bool = False, stretch: float = 1.0
) -> Condensed:
    """With `stretch` the rows lie that much farther out, and the weight they lose at the means."""
    whole = merge(parts)
    if whole is None:
        raise ValueError("sample_weight is zero in every row: at least one must be non-zero")
    p, means = whole.p, fit_intercept * np.array([whole.shift, whole.mean])
    pieces = [_rows_of(part, means, stretch) for part in parts]
    rows, weights = map(np.concatenate, zip(*pieces, strict=True))
    if fading:
        rows[:, np.abs(rows).max(axis=0) < _FORGOTTEN] = 0
    storage = whole.storage_of(rows[:, :p])
    design = CondensedDesign(storage, rows[:, p].copy(), weights, fit_intercept)
    design.origin = Origin(means[:, :p], means[:, p:], 4 * EPS * math.sqrt(whole.merges))
    # The rows are centred already, and another shift would swamp the small ones.
    storage.set_shift(np.zeros(p))
    design.y_shift = 0.0
    y = rows[:, p:].reshape(-1, *whole.targets)
    places = np.split(np.arange(len(y)), np.cumsum([len(piece) for piece, _ in pieces[:-1]]))
    return Condensed(rows[:, :p], y, weights, None, design, whole, design.origin, places)


def _rows_of(part: Summary | None, origin: Array, stretch: float) -> tuple[Array, Array]:
    if part is None:
        return np.empty((0, origin.shape[1])), np.empty(0)
    count = 2 * len(part.root)
    arms = part.root * (stretch * math.sqrt(len(part.root)))
    rows = np.stack([arms, -arms], axis=1).reshape(count, -1)
    weights = np.full(count, part.mass / count / stretch**2)
    if stretch > 1:
        rows = np.vstack([rows, np.zeros(rows.shape[1])])
        weights = np.append(weights, part.mass * (1 - stretch**-2))
    return rows + ((part.shift - origin[0]) + (part.mean - origin[1])), weights
