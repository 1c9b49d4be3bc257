"""What a design keeps of the factors that have been projected out of its X and y.

With D the levels' indicators, its columns are X - x_shift - D @ x_effects, and likewise its y. A
fit's *effects* δ go with those columns: a residual is y - y_shift - columns @ coef - D @ δ.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._kernels import Array, Index
from ..._kernels.rows import DenseRows
from ..._numerics.blocks import in_slices
from .. import magnitudes
from ..cache import unlocked_property
from ..weights import Weights
from .elimination import Elimination
from .factors import Factors, level_sums


@dataclass(frozen=True)
class Response:
    """y before it was projected. Several targets lie along the last axis of every field."""

    y: Array
    shift: Any
    mean: Any
    square: Any
    """The weighted means of y - shift and of its square."""

    @classmethod
    def of(cls, y: Array, weights: Weights, shift: Any) -> Self:
        def sums(rows: slice) -> Array:
            shifted = (y[rows] - shift).T
            weighted = shifted if weights.values is None else shifted * weights.values[rows]
            return np.array([weighted.sum(axis=-1), np.vecdot(weighted, shifted)])

        return cls(y, shift, *np.sum(in_slices(len(y), sums), axis=0) / weights.total)

    @property
    def variance(self) -> Any:
        return np.maximum(self.square - self.mean**2, 0)

    def columns(self) -> list[tuple[Array, float]]:
        """Each target with its shift."""
        return list(zip(np.atleast_2d(self.y.T), np.ravel(self.shift).tolist(), strict=True))

    def projected(self, factors: Factors, effects: Array) -> Array:
        own = zip(self.columns(), effects.reshape(factors.levels, -1).T, strict=True)
        parts = [factors.less(y, shift, values) for (y, shift), values in own]
        return parts[0] if self.y.ndim == 1 else np.column_stack(parts)


@dataclass(frozen=True)
class Absorbed:
    elimination: Elimination
    """With the design's weights."""
    x_shift: Array
    x_effects: Array
    x_peaks: Array
    """No entry of a projected column is larger in size."""
    response: Response
    y_effects: Array
    """The least-squares effects of y, which do not depend on the coefficients."""
    null: Array | None
    """Random effects that add up to zero in every row, and in no row that is undetermined."""
    singleton_mass: float = 0.0
    """The weight of the rows that were dropped for being alone in a level."""

    @property
    def factors(self) -> Factors:
        return self.elimination.factors

    @unlocked_property
    def parameters(self) -> int:
        """The degrees of freedom that the factors cost."""
        return self.factors.parameters(self.factors.order)

    def select(self, columns: Index) -> Self:
        names = "x_shift", "x_effects", "x_peaks"
        return replace(self, **{name: getattr(self, name)[..., columns] for name in names})

    def target(self, which: int | slice | Index) -> Self:
        response = Response(*(own[..., which] for own in vars(self.response).values()))
        return replace(self, response=response, y_effects=self.y_effects[:, which])

    def with_targets(self, y: Array, weights: Weights) -> Self:
        """These factors, projected out of another y of shape (n, k)."""
        with np.errstate(over="ignore", invalid="ignore"):
            response = Response.of(y, weights, magnitudes.pilot_response(y.T))
        magnitudes.check_responses(y.T, response.shift, response.square)
        rows, count = DenseRows(y, None, None), y.shape[1]
        rows.set_shift(np.append(response.shift, 0.0))
        table, _ = level_sums(rows, self.factors.codes, self.factors.levels, weights.values)
        self.elimination.solve(table, count, response.square * weights.total)
        return replace(self, response=response, y_effects=table[:, :count])

    def projected_y(self, effects: Array | None = None) -> Array:
        """y less its shift and these effects, by default those of least squares."""
        return self.response.projected(self.factors, self.y_effects if effects is None else effects)

    def level_values(self, coef: Array, effects: Array | None) -> Array:
        """From a fit's effects (None for least squares), those that go with X - x_shift and y."""
        own, values = self.y_effects if effects is None else effects, np.empty(self.factors.levels)

        def fill(s: slice) -> None:
            np.subtract(own[s], self.x_effects[s] @ coef, out=values[s])

        in_slices(len(values), fill, 8 * len(coef))
        self.factors.normalise(values)
        values[self.factors.span(self.factors.order[0])] += self.response.shift
        return values
