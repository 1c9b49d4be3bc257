"""Set aside the columns that no fit of a penalised or bounded problem needs.

Those are the ones that bounds hold at zero, and the free ones that other free ones make up. Left
in, the second kind would be told apart by their rounding, which nothing penalises. The fit is then
shared among the free columns with the least norm, as a fit without a penalty is.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._certify.fits import Fit, Fits
from .._data.cache import cached
from .._data.design import Design
from .._factor.column_space import ColumnSpace, column_space
from .._kernels import Array, Index
from .._problem.problem import Problem, embed
from .._problem.regularizer import Separable
from .costs import DIRECT_COLUMNS


@dataclass
class ColumnsInUse:
    columns: Index
    design: Design
    regularizer: Separable
    """`design` and `regularizer` are those of the `columns` alone."""
    free: Index
    """Among all columns, those with no penalty and no bound."""
    space: ColumnSpace | None
    """The column space of the `free` columns, if it was found."""

    def part_of(self, problem: Problem) -> Problem:
        return problem.on(self.design, self.regularizer)

    def restricted(self, theta: Array) -> Array:
        """A theta for the columns in use, with the fitted values of one for all columns."""
        theta = theta.copy()
        if self.space is not None:
            basic, others = self.free[self.space.independent], self.free[self.space.dependent]
            theta[basic] += self.space.dependence @ theta[others]
        return np.append(theta[self.columns], theta[-1])

    def extended(self, fit: Fit | Fits, whole: Design) -> Fit | Fits:
        """A fit on the columns in use, as one on all columns of the `whole` design."""
        thetas = embed(Fits.of(fit).full_thetas(self.design.p), self.columns, whole.p)
        if self.space is not None:
            basic = thetas[:, self.free]
            thetas[:, self.free] = self.space.min_norm(basic.T).T
            thetas[:, -1] += (basic - thetas[:, self.free]) @ whole.moments.mean[self.free]
        if isinstance(fit, Fit):
            return replace(fit, theta=thetas[0], root=None)
        return replace(fit, thetas=thetas, columns=None, root=None)


def columns_in_use(problem: Problem) -> ColumnsInUse | None:
    """The columns that a fit needs; None if that is all of them, or none."""
    regularizer = problem.regularizer
    plain = not (regularizer.has_penalty or regularizer.is_bounded)
    return None if plain or not isinstance(regularizer, Separable) else _columns_in_use(problem)


@cached
def _columns_in_use(problem: Problem) -> ColumnsInUse | None:
    design, regularizer = problem.design, problem.separable
    form, lower, upper = regularizer.quadratic, regularizer.lower, regularizer.upper
    if not (regularizer.is_bounded or len(regularizer.free_columns)):
        return None
    used = (lower != 0) | (upper != 0) | (not form.is_diagonal)
    unbounded = np.isinf(lower) & np.isinf(upper)
    free = np.flatnonzero(regularizer.free & (form.diagonal == 0) & unbounded)
    space = None
    if len(free) > 1 and min(len(free), design.n) <= DIRECT_COLUMNS:
        space = column_space(design.select(free))
        used[free[space.dependent]] = False
    if used.all() or not used.any():
        return None
    columns = np.flatnonzero(used)
    return ColumnsInUse(columns, design.select(columns), regularizer.select(columns), free, space)
