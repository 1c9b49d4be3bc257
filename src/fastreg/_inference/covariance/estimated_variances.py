"""Satterthwaite's degrees of freedom, for a covariance that depends on estimated variances.

The estimated variance of a combination is taken as a χ² with the same relative variance, which the
delta method gives. A joint test follows Fai and Cornelius (1996).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from ..._kernels import Array
from ..._stored import keys, to_state
from ..reference import Student

# A summary keeps what later tests need if that has no more entries than this.
_KEPT_ENTRIES = 1 << 22


@dataclass
class EstimatedVariances(Student):
    """`df` is that of the noise's variance, given the others."""

    root: Array
    """Of the covariance."""
    changes: Array
    """Between two roots, what the covariance gains by one standard error of each of some
    uncorrelated functions of the other variances."""
    _stored_keys = keys("df root changes")

    def dfs(self, centred: Array, scales: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return self._dfs(centred @ self.root / scales[:, None])

    def _dfs(self, loadings: Array) -> Array:
        """The degrees of freedom of combinations of variance 1, from their loadings on `root`."""
        shares = np.array([np.einsum("ij,ij->i", loadings @ own, loadings) for own in self.changes])
        return np.asarray(2 / (2 / self.df + (shares**2).sum(axis=0)))

    def joint(
        self, centred: Array, differences: Array, statistic: float
    ) -> tuple[float, float, float]:
        each = self._dfs(np.linalg.svd(centred @ self.root, full_matrices=False)[2])
        df, count = float(each.min()), len(each)
        if df > 2:  # that of the F whose mean is that of the mean of the squared t's
            mean = float(np.mean(each / (each - 2)))
            df = 2 * mean / (mean - 1) if mean > 1 else math.inf
        return statistic, float(fdtrc(count, df, statistic)), df

    def state(self) -> dict[str, Any] | None:
        return to_state(self) if self.changes.size <= _KEPT_ENTRIES else None
