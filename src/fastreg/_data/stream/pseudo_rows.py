"""From sufficient statistics to a few rows with the same moments, for the ordinary solvers.

Each row of a factor is placed on either side of the means. With an intercept the rows are measured
from the overall means, the origin, which only the intercept and the rounding of X depend on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._kernels import EPS, Array, Index
from ..build import Data
from ..coordinates import Origin
from ..design import Design
from .sufficient_statistics import SufficientStatistics, merge

# A column that decay has shrunk below this size could no longer be squared: it is forgotten.
_FORGOTTEN = 1e-110


@dataclass(slots=True)
class PseudoRows(Data):
    statistics: SufficientStatistics
    """The sufficient statistics of all the rows that these stand for."""
    origin: Origin
    places: list[Index]
    """The rows that stand for each part."""

    def splits(self) -> list[tuple[Index, Index]]:
        """The training and the test rows with each part held out in turn."""
        return [(np.delete(np.arange(len(self.y)), rows), rows) for rows in self.places]


def pseudo_rows(
    parts: Sequence[SufficientStatistics | None],
    fit_intercept: bool,
    fading: bool = False,
    stretch: float = 1.0,
) -> PseudoRows:
    """Rows with the moments of each of the `parts`. `fading` says that weights decay with age.
    They lie `stretch` times farther out, and one more row at the means takes the weight lost."""
    whole = merge(parts)
    if whole is None:
        raise ValueError("sample_weight is zero in every row: at least one must be non-zero")
    p, means = whole.p, fit_intercept * np.array([whole.shift, whole.mean])
    pieces = [_rows_of(part, means, stretch) for part in parts]
    rows, weights = map(np.concatenate, zip(*pieces, strict=True))
    if fading:
        rows[:, np.abs(rows).max(axis=0) < _FORGOTTEN] = 0
    y = rows[:, p:].reshape(-1, *whole.targets)
    one = 0 if means.shape[1] == p + 1 else slice(None)
    origin = Origin(means[:, :p], means[:, p:][:, one], 4 * EPS * math.sqrt(whole.merges))
    storage, targets = whole.storage_of(rows[:, :p]), rows[:, p:][:, one].copy()
    design = Design(storage, targets, weights, fit_intercept, origin=origin)
    places = np.split(np.arange(len(y)), np.cumsum([len(piece) for piece, _ in pieces[:-1]]))
    return PseudoRows(rows[:, :p], y, weights, None, design, whole, origin, places)


def _rows_of(
    part: SufficientStatistics | None, origin: Array, stretch: float
) -> tuple[Array, Array]:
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
