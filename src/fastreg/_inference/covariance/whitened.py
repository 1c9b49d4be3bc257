"""Coordinates z in which the rows, with the intercept's 1 last, have the identity as mean product.

Every covariance is worked out there, where neither units nor collinearity cost digits.
"""

import copy
import math
from typing import Self

import numpy as np
from scipy import sparse

from ..._data.absorbed.elimination import Elimination
from ..._data.absorbed.projection import reprojected
from ..._data.absorbed.variances import EffectVariances
from ..._data.design import Design
from ..._data.memory import require_memory
from ..._factor.column_space import ColumnSpace, column_space
from ..._kernels import Array, Index
from ..._numerics import linalg
from ..._numerics.threads import in_order
from ..uncertainty import Uncertainty, matrix_root, tile_height

# Up to this condition, products of the columns themselves are good to about 1e-11.
_PLAIN_CONDITION = 300.0
# Up to this rank the exact condition costs little beside the rest of a summary.
_EXACT_CONDITION = 500
# With fewer than one entry in this many, skipping the zeros of a tile beats a matrix product.
_SPARSE = 32
# In z, an error below this share of the largest is rounding.
_LEAST_ERROR = 1e-10


class Whitened:
    """A design in the coordinates z. `to_parameters` takes their coefficients to the fit's."""

    is_white = True
    """Whether the mean product of z is the identity, as it is unless it was projected again."""

    def __init__(self, design: Design, n: int | None = None) -> None:
        """`n` counts the rows, if the design has only a few that stand for them."""
        require_memory(design.storage, design.p, design.p, "summarise a fit on fewer columns")
        self.design, self.space = design, column_space(design)
        self.rank = self.space.rank
        self.size = self.rank + design.fit_intercept
        self.parameters = self.rank + design.offsets
        """`size`, and the effects of any absorbed factors."""
        self.n = n or design.n
        self.residual_df = self.n - self.parameters
        self.centre = design.coordinates.users_centre
        self.directions = self.space.basis()
        """The centred X times these is z, without its 1."""
        self.is_plain = self.space.condition <= _PLAIN_CONDITION
        """Whether sums of products may be taken of the columns themselves, and whitened after."""
        if not self.is_plain and self.space.method == "cholesky":
            # The Gram matrix squared the condition; a second round, on z, wins the digits back.
            again = linalg.cholesky(self.products(np.ones(design.n))[: self.rank, : self.rank])
            if again is not None:
                self.directions = self.directions @ linalg.invert_upper(again)
        self.to_parameters = np.zeros((design.p + 1, self.size))
        self.to_parameters[1:, : self.rank] = self.directions
        self.to_parameters[0, self.rank :] = 1

    @property
    def condition(self) -> float:
        if not linalg.EXACT_ORDER < self.rank <= _EXACT_CONDITION:
            return self.space.condition
        largest, smallest = linalg.extreme_singular_values(self.space.factor, _EXACT_CONDITION)
        return largest / smallest

    def under(self, curvature: Array) -> Self:
        """A copy with any absorbed factors projected out under the weights times a curvature.

        A sandwich on that has the coefficients' block of the sandwich with explicit indicators.
        """
        design = self.design
        if design.absorbed is None:
            return self
        elimination = Elimination(design.absorbed.factors, design.weights.times(curvature))
        twin, storage = copy.copy(self), reprojected(design, elimination)[0]
        twin.design = Design(storage, design.y, design.weights.given, False)
        twin.is_white = False
        return twin

    def scores(self, tile: Array) -> Array:
        """z for a tile of centred rows."""
        scores = np.empty((len(tile), self.size))
        np.matmul(tile, self.directions, out=scores[:, : self.rank])
        scores[:, self.rank :] = 1
        return scores

    def scores_of(self, rows: Index) -> Array:
        """z for these rows of the design."""
        return self.scores(self.design.rows(rows)[:, :-1] - self.design.moments.mean)

    def from_rows(self) -> Array:
        """The matrix that takes [x - shift, 1] to z."""
        matrix = np.concatenate([self.to_parameters[1:], self.to_parameters[:1]])
        matrix[-1, : self.rank] = -self.design.moments.mean @ self.directions
        return matrix

    def products(self, factors: Array) -> Array:
        """The weighted mean of factor * z ⊗ z."""
        design = self.design
        if self.is_plain:
            matrix = self.from_rows()
            return matrix.T @ design.hessian(factors) @ matrix
        shares = design.weights.times(factors) / design.weights.total

        def part(place: slice, tile: Array) -> Array:
            scores = self.scores(tile)
            return (scores.T * shares[place]) @ scores

        return sum(design.tiles(part), np.zeros((self.size, self.size)))

    def correlate(self, vectors: Array) -> Array:
        """The weighted mean of vector * z."""
        return self.design.correlate(vectors) @ self.from_rows()

    def whole_leverages(self, purpose: str) -> Array:
        """The diagonal of the hat matrix, that of the absorbed factors included."""
        design, leverages = self.design, self.leverages()
        if design.absorbed is not None:
            variances = EffectVariances.of(design.absorbed.elimination, purpose)
            leverages += design.weights.times(variances.at(design.absorbed.factors.codes))
        return leverages

    def leverages(self) -> Array:
        """Each row's leverage on the columns and the intercept, without any absorbed factors."""
        design, matrix = self.design, self.from_rows()
        mostly_zero = self.is_plain and _SPARSE * design.storage.entries < design.n * design.p
        inverse = matrix @ matrix.T if mostly_zero else None
        lengths, height = np.empty(design.n), tile_height(design)

        def fill(start: int) -> None:
            rows = design.rows(np.arange(start, min(start + height, design.n)))
            if inverse is None:
                left = right = rows @ matrix
            else:
                left, right = sparse.csr_array(rows != 0).multiply(rows) @ inverse, rows
            np.vecdot(left, right, out=lengths[start : start + height])

        list(in_order(fill, range(0, design.n, height)))
        lengths /= design.weights.total
        return design.weights.times(lengths)

    def uncertainty(self, root: Array) -> Uncertainty:
        """The fit's uncertainty, from a root of the covariance of the coefficients of z."""
        return self.about(self.to_parameters @ root)

    def of_meat(self, meat: Array) -> Uncertainty:
        """Least squares' uncertainty from its meat. If that is singular, errors get a `floor`."""
        uncertainty = self.uncertainty(root := matrix_root(meat))
        if root.size and not np.count_nonzero(root[:, 0]):  # that of the least eigenvalue
            uncertainty.floor = _LEAST_ERROR * math.sqrt(np.abs(meat).max()) * self.to_parameters
        return uncertainty

    def about(self, root: Array) -> Uncertainty:
        """The fit's uncertainty, from a root of the covariance of its own parameters."""
        non_estimable, slack = null_directions(self.design, self.space, self.centre)
        return Uncertainty(self.centre, root, non_estimable, slack, non_estimable.shape[1])


def null_directions(design: Design, space: ColumnSpace, centre: Array) -> tuple[Array, Array]:
    """The moves of the parameters about `centre` that change no fitted value, and their slack."""
    count, epsilon = len(space.dependent), design.storage.epsilon
    if not count:
        return np.zeros((design.p + 1, 0)), np.zeros((design.p + 1, 0))
    rounding = min(max(1e-9, 16 * epsilon, space.contraction), 1e-3)
    null = np.zeros((design.p, count))
    null[space.independent] = -space.dependence
    sizes = np.abs(null) * design.column_std[:, None]
    null[sizes <= rounding * design.column_std[space.dependent]] = 0
    null[space.dependent, np.arange(count)] = 1
    offset = centre - design.coordinates.users_centre
    noise = rounding * (design.column_std + np.abs(offset)) + 4 * epsilon * np.abs(centre)
    # The ratios are known to more digits than `rounding` vouches for, and offsets need them.
    slack = max(space.contraction, 1e-12, 16 * epsilon) * np.abs(null)
    return np.vstack([offset @ null, null]), np.vstack([noise @ np.abs(null), slack])
