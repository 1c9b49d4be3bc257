"""The gradient in all groups of a wide X, from a 16-bit sketch where that settles KKT checks."""

import numpy as np

from ..._kernels import Array, Mask
from ..._problem.problem import Problem
from ..._problem.structured import Structured
from ..lasso.columns import Columns
from ..lasso.screening import Screen


class GroupScreen(Screen):
    """A threshold is a norm of the gradient, so its error is at most the threshold of the errors.
    Up to the first alpha at which a group is sure to enter, each estimate is on the right side."""

    most_unclear = 1 / 8  # a group's columns tend to lie together

    def __init__(self, problem: Problem, penalty: Structured) -> None:
        super().__init__(problem, penalty.units)
        self.penalty = penalty

    def _sketched(self, alphas: Array, vectors: Array, held: Columns) -> tuple[Array, Mask]:
        assert self.sketch is not None
        neg_gradients, errors = self.sketch.estimates(vectors)
        neg_gradients, thresholds = (
            np.ascontiguousarray(neg_gradients),
            self.penalty.compiled.thresholds,
        )
        excess = thresholds(neg_gradients[:, None]) - alphas[:, None]
        margins = np.outer(errors, thresholds(self.problem.design.column_std[None, None]))
        excess[:, self.penalty.labels[held.index]] = -np.inf
        is_reached = ~np.logical_or.accumulate((excess > margins).any(axis=1))
        is_unclear = np.asarray((excess > -margins)[is_reached].any(axis=0))
        return neg_gradients, is_unclear[self.penalty.labels]
