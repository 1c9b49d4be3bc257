"""The variance of the sum of a row's least-squares effects, per unit of the noise's.

With D the indicators and d a row's own, it is dᵀ(DᵀWD)⁻d. Once the largest factor is eliminated,
that is 1 / (its level's weight) + uᵀS⁻u, where S is the Schur complement, and u the row's other
indicators less their means in that level.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._kernels import Array, Codes, Index, levels
from ..._numerics import linalg
from ..._stored import keys
from ..memory import describe_array, most_columns
from .elimination import Elimination
from .factors import Factors

_TILE = 1 << 17


def table_size(factors: Factors) -> int:
    """The entries that `EffectVariances` keeps."""
    return factors.levels * (factors.levels - factors.sizes[0])


@dataclass
class EffectVariances:
    inverse_weights: Array
    """For each level of the largest factor."""
    means: Array
    """For each of those, the means of the other factors' indicators."""
    independent: Index
    factor: Array
    """The Cholesky factor of S on its `independent` levels, in the upper triangle."""
    _stored_keys = keys("inverse_weights means independent factor")

    @classmethod
    def of(cls, elimination: Elimination, purpose: str) -> Self:
        """`purpose` names what they are for, should they be too large."""
        factors, schur = elimination.factors, elimination.schur
        others = factors.levels - factors.sizes[0]
        if others > most_columns(factors.levels):
            raise MemoryError(
                f"{purpose} needs the absorbed effects' own variances, and so "
                f"{describe_array(factors.levels, others)}: choose another, or absorb fewer levels"
            )
        inverse = elimination.inverse_totals
        means = levels.shares(factors.codes, elimination.weights, inverse, factors.levels)
        if schur is None:
            return cls(inverse, means, np.zeros(0, np.intp), np.zeros((0, 0)))
        kept, scale, factor = schur.dense_factor
        return cls(inverse, means, kept.astype(np.intp), factor / scale)

    def times(self, factor: float) -> Self:
        """The variances for weights that are this factor smaller."""
        if factor == 1:
            return self
        inverse_weights = self.inverse_weights * factor
        return replace(self, inverse_weights=inverse_weights, factor=self.factor / factor**0.5)

    def loadings(self) -> Array:
        """A row for each level. The sum of those of a row's levels has the squared norm uᵀS⁻u."""
        others = np.zeros((self.means.shape[1], len(self.independent)))
        others[self.independent] = np.triu(linalg.invert_upper(self.factor))
        return np.vstack([-self.means @ others, others])

    def at(self, codes: Codes) -> Array:
        """The variances of rows with these levels, which are numbered as in `Factors`."""
        loadings, variances = self.loadings(), self.inverse_weights[codes[0]]
        height = _TILE // (loadings.shape[1] + 1) + 1
        for start in range(0, len(variances), height):
            tile = sum(loadings[own] for own in codes[:, start : start + height])
            variances[start : start + height] += np.vecdot(tile, tile)
        return variances
