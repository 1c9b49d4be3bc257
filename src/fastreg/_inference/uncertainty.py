"""The covariance of a fit, and the combinations of its parameters that are not estimable.

Parameters are the fitted value at `centre`, then the coefficients. The covariance is kept as a
root, so that a variance is a sum of squares and nothing cancels, whatever the offsets and units.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.linalg

from .._data.design import Design
from .._kernels import EPS, Array, Mask
from .._numerics import linalg
from .._numerics.threads import in_order
from .._stored import keys

# A leverage this near 1 is 1: the residual is rounding, and says nothing of the row's variance.
LEVERAGE_TOL = 1e-9
_TILE = 1 << 16
# Hypotheses whose unit loadings have a singular value below this repeat one another.
_REPEATED = 1e-13
# An entry of a null vector is good to about this.
_NULL_ROUNDING = 1e-7
# With this many runs of lags + 1 rows for each hypothesis, a HAC test at 5% rejects about 10% of
# Gaussian noise; with 2 runs for each, 20% to 50%.
_RUNS_PER_HYPOTHESIS = 10


@dataclass
class Uncertainty:
    """A fit's covariance. Methods take `centred` combinations: rows of weights on parameters."""

    centre: Array
    root: Array
    """The covariance is root @ root.T."""
    non_estimable: Array
    """Columns along which the parameters could move without the data, or the method, noticing."""
    slack: Array
    """The rounding of each entry of `non_estimable`."""
    nullity: int = 0
    """So many of the first non-estimable directions come from collinear columns."""
    causes: tuple[str, ...] = ()
    """For each of the other non-estimable directions, why it is so and what to do."""
    floor: Array | None = None
    """Like `root`, for the scatter that rounding alone could give."""
    most_tested: float = math.inf
    """How many hypotheses at once there are enough groups, runs of rows or resamples for."""
    _stored_keys = keys("centre root slack nullity causes floor most_tested", blind="non_estimable")

    @classmethod
    def full(cls, centre: Array, root: Array) -> Self:
        """One in which every combination is estimable."""
        nothing = np.zeros((len(root), 0))
        return cls(centre, root, nothing, nothing)

    def add_non_estimable(self, directions: Array, slack: Array, causes: list[str]) -> None:
        self.non_estimable = np.hstack([self.non_estimable, directions])
        self.slack = np.hstack([self.slack, slack])
        self.causes += tuple(causes)

    def centred(self, combinations: Array) -> Array:
        """From rows of weights on the intercept and the coefficients, those on our parameters."""
        centred = combinations.astype(np.float64)
        centred[:, 1:] -= combinations[:, :1] * self.centre
        return centred

    def moved(self, centred: Array) -> Mask:
        """For each combination, which of the non-estimable directions change it."""
        return np.asarray(np.abs(centred @ self.non_estimable) > np.abs(centred) @ self.slack)

    def floor_of(self, centred: Array) -> Array:
        """The loadings of these combinations on `floor`; no columns if there is none."""
        return centred[:, :0] if self.floor is None else centred @ self.floor

    def deviations(self, centred: Array) -> Array:
        """The standard deviation of each combination; NaN where there is none."""
        loadings = centred @ self.root
        deviations: Array = np.sqrt(np.vecdot(loadings, loadings))
        if self.non_estimable.size:
            deviations[self.moved(centred).any(axis=1)] = np.nan
        if self.floor is not None:
            deviations[deviations < np.linalg.norm(centred @ self.floor, axis=1)] = np.nan
        return deviations

    def is_below_floor(self) -> Mask:
        """Which of the intercept and the coefficients are estimable, with errors below `floor`."""
        if self.floor is None:
            return np.zeros(len(self.root), dtype=bool)
        each = self.centred(np.eye(len(self.root)))
        return np.asarray(np.isnan(self.deviations(each)) & ~self.moved(each).any(axis=1))

    def at_rows(self, rows: Design) -> Array:
        """The standard deviation of the fitted value at each of some new rows."""

        def deviations(tile: Array) -> Array:
            return self.deviations(np.column_stack([np.ones(len(tile)), tile]))

        return np.concatenate(list(tiles_about(rows, self.centre, deviations)))

    def without_columns(self) -> Self:
        """The uncertainty of the first parameter alone, for a fit whose columns are all zero."""
        floor = None if self.floor is None else self.floor[:1]
        plain = self.full(self.centre[:0], self.root[:1])
        return replace(plain, floor=floor, most_tested=self.most_tested)

    def estimable_part(self, centred: Array) -> Array:
        """Mixtures of these combinations, as rows, that span all that is estimable among them."""
        null, slack = self.non_estimable[:, : self.nullity], self.slack[:, : self.nullity]
        moves = centred @ null
        moves[np.abs(moves) <= np.abs(centred) @ slack] = 0
        moves = moves[:, moves.any(axis=0)]
        if not moves.size:
            return np.eye(len(centred))
        moves /= np.abs(moves).max(axis=0)
        size = np.abs(moves).max(axis=1)
        size[size == 0] = 1
        return scipy.linalg.null_space(moves.T / size, _NULL_ROUNDING).T / size


def hac_caution(hypotheses: int, most_tested: float) -> str:
    """A caution if a HAC covariance with this `most_tested` is too noisy for a test; else ""."""
    if hypotheses * _RUNS_PER_HYPOTHESIS <= most_tested + 1:
        return ""
    trusted = (most_tested + 1) // _RUNS_PER_HYPOTHESIS
    tests = f"joint tests of {trusted + 1:,} or more hypotheses" if trusted else "all tests"
    return (
        f"There are too few rows for so many lags, so {tests} reject too often: HAC needs about "
        f"{_RUNS_PER_HYPOTHESIS} × (lags + 1) rows for each hypothesis."
    )


def tile_height(design: Design) -> int:
    return max(_TILE // (design.p + 1), 128)


def tiles_about(
    design: Design, centre: Array, function: Callable[[Array], Array]
) -> Iterator[Array]:
    """The function of each tile of X − shift − centre, in as many columns as `centre` has."""
    height = tile_height(design)

    def run(start: int) -> Array:
        tile = design.rows(np.arange(start, min(start + height, design.n)))
        return function(tile[:, : len(centre)] - centre)

    return in_order(run, range(0, design.n, height))


def matrix_root(matrix: Array) -> Array:
    """R with R @ R.T == matrix, which is semi-definite and well scaled. Rounding becomes zero."""
    values, vectors = linalg.eigh(matrix)
    values[values <= 8 * EPS * len(values) ** 0.5 * values.max(initial=0)] = 0
    return vectors * np.sqrt(values)


def wald(differences: Array, loadings: Array, floor: Array) -> float:
    """The F statistic dᵀ(LLᵀ)⁻¹d / len(d), of the differences d and their covariance's root L.

    NaN if LLᵀ is singular, or if some mixture of L's rows is shorter than that of `floor`'s.
    """
    size = np.sqrt(np.vecdot(loadings, loadings))
    if not len(size) or not size.all() or len(size) > loadings.shape[1]:
        return np.nan
    values, left = linalg.left_singular(loadings / size[:, None])
    if values[-1] < _REPEATED:
        return np.nan
    if floor.size and np.linalg.norm((left / values).T @ (floor / size[:, None]), 2) > 1:
        return np.nan
    scores = (differences / size) @ left / values
    return float(scores @ scores) / len(scores)
