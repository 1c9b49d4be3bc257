"""From a formula's columns to the mixed-model equations, in one pass over the rows."""

import math
from typing import Any

import numpy as np

from ..._data.bands import Band, Banded
from ..._data.design import Design
from ..._data.memory import MOST_FACTORED, describe_array, require_memory
from ..._data.storage.table import TableStorage
from ..._factor.column_space import column_space
from ..._kernels import EPS, Array
from ..._solvers.likelihood.equations import Block, Equations
from ..._solvers.likelihood.nesting import nested_chain, stages_of
from ..._solvers.likelihood.variances import Covariance, Variances
from ..setup import Setup
from .curves import Curve, curves_of, roughnesses
from .posterior import FixedColumns

# Cross-products square the fixed columns' condition, so past this they are made orthonormal. Many
# columns would take long, and are allowed more.
_MOST_CONDITION, _MOST_CONDITION_OF_MANY, _MANY = 1e3, 3e4, 50


class System:
    """Its `columns` are the random factors of the `chain`, which are eliminated by level, and then
    the `dense` ones: the other factors, the smooths, the fixed columns, and the response.

    That response is the residuals of least squares, whose fit is `theta`, divided by their `unit`.
    """

    def __init__(
        self, setup: Setup, design: Design, table: TableStorage, dropped: list[int]
    ) -> None:
        """`table` holds the fixed columns, and `design` is made of it."""
        self.setup, self.design, self.space = setup, design, column_space(design)
        self.theta = design.coordinates.theta(self.space.solve(design.moments.cross))
        y = design.residuals(self.theta)
        self.unit = math.sqrt(design.weights.times(y) @ y / design.weights.total)
        if self.unit <= 4 * EPS * (design.coordinates.size(self.theta) + abs(design.y_shift)):
            self.unit = 0.0
        y *= self.unit and 1 / self.unit
        whitening = self._whitening()
        self.rounding = 4 * EPS * (self.space.condition**2 if whitening is None else 1)
        own = np.array(dropped, np.intp), table.shift.copy(), design.fit_intercept, whitening
        self.fixed = FixedColumns(*own)
        bands, self.thetas = self.fixed.bands(table, y)
        self._order_columns(bands)
        self.equations, self.start = self._equations()

    def _whitening(self) -> Array | None:
        design, space = self.design, self.space
        if space.condition <= (_MOST_CONDITION if design.p < _MANY else _MOST_CONDITION_OF_MANY):
            return None
        require_memory(design.storage, design.n, space.rank, "centre the columns")
        return design.coordinates.theta(space.basis().T, 0.0)

    def _order_columns(self, fixed: list[Band]) -> None:
        """`order` numbers the random factors, followed by the smooths."""
        terms: list[tuple[Any, Any]] = [*self.setup.random, *self.setup.smooths]
        self.chain = nested_chain([band for _, band in self.setup.random])
        others = [j for j in range(len(terms)) if j not in self.chain]
        self.order = self.chain + others
        self.columns = Banded([*(terms[j][1] for j in self.order), *fixed], self.design.n)
        self.dense = Banded(self.columns.parts[len(self.chain) :], self.design.n)
        if (size := self.dense.size) > MOST_FACTORED:
            sizes = {terms[j][0].name: terms[j][1].size for j in others}
            name = max(sizes := sizes | {"the rest": len(self.thetas)}, key=sizes.__getitem__)
            raise MemoryError(
                f"the model is too large to factor: {name} makes {sizes[name]:,} of {size:,} "
                f"columns that need {describe_array(size, size)}, and {MOST_FACTORED:,} is the "
                "most. Merge rare levels, lower k, or absorb crossed factors, as in 'y ~ x | a + b'"
            )

    def _equations(self) -> tuple[Equations, list[Variances]]:
        """The mixed-model equations, and the variances to start at."""
        random = [self.setup.random[j] for j in self.order[: len(self.setup.random)]]
        bands, count, n = [band for _, band in random], len(self.chain), self.design.n
        gram, products = self.dense.products(self.design.weights.values, bands[:count])
        gram[-1, -1] += not self.unit  # noise that no term can fit makes every variance 0
        stages = [] if products is None else stages_of(bands[:count], products, len(gram))
        pairs = zip(self.dense.firsts, bands[count:], strict=False)
        blocks = [Block(first, band.levels, len(band.values)) for first, band in pairs]
        self.curves = self._curves(gram, self.dense.firsts[len(blocks) :])
        penalties, self.shared = roughnesses(self.curves, gram, len(self.thetas))
        free = len(self.thetas) + sum(int((own.precision == 0).sum()) for own in penalties)
        if free >= n:
            raise ValueError(
                f"there are {n:,} rows for {free:,} coefficients without a penalty, which leaves "
                "none to estimate the variances: drop terms"
            )
        blocks += [own.block for own in self.curves]
        start = [Covariance.start([slice(*block) for block in own.blocks]) for own, _ in random]
        equations = Equations(stages, blocks, gram, n, self.setup.request.method == "REML")
        return equations, [*start, *penalties]

    def _curves(self, gram: Array, firsts: list[int]) -> list[Curve]:
        """As in mgcv, a curve is centred on the rows without their weights."""
        curves, n = [], self.design.n
        for (smooth, band), first in zip(self.setup.smooths, firsts, strict=False):
            own = gram[first : first + band.size, first : first + band.size]
            if self.design.weights.values is not None:
                own = Banded([band], n).products(None)[0]
            sums = own.sum(axis=0).reshape(band.levels, -1).sum(axis=0)  # each row adds up to 1
            curves += curves_of(smooth, first, sums / n)
        return curves

    def log_likelihood(self, deviance: float, df: int) -> float:
        """In the user's units, from the equations' deviance."""
        if not self.unit:
            return math.inf
        deviance += df * (1 + math.log(2 * math.pi / df) + 2 * math.log(self.unit))
        if (weights := self.design.weights.values) is not None:
            deviance -= float(np.log(weights).sum())
        if self.equations.is_restricted and self.fixed.thetas is not None:
            deviance += 2 * np.log(np.abs(self.space.factor.diagonal()) * self.space.scale).sum()
        return -float(deviance) / 2
