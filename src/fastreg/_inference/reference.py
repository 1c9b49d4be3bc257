"""The distribution that t and F statistics are compared with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from .._data.validation import check_number
from .._kernels import Array


@dataclass
class Student:
    """Student's t and Fisher's F. Subclasses depend on what is tested: the `centred` combinations
    of `Uncertainty`, which have these estimates, and standard errors or `scales`."""

    df: Any

    def dfs(self, centred: Array, scales: Array) -> Any:
        """The degrees of freedom of all the combinations, or of each."""
        return self.df

    def pvalues(self, centred: Array, estimates: Array, scales: Array) -> Array:
        return np.asarray(2 * stdtr(self.dfs(centred, scales), -np.abs(estimates / scales)))

    def intervals(self, centred: Array, estimates: Array, scales: Array, level: float) -> Array:
        return t_intervals(estimates, scales, self.dfs(centred, scales), level)

    def joint(
        self, centred: Array, differences: Array, statistic: float
    ) -> tuple[float, float, float]:
        """From Wald's F: the statistic to report, its p-value, and its second degrees of
        freedom."""
        return statistic, float(fdtrc(len(differences), self.df, statistic)), self.df

    def state(self) -> dict[str, Any] | None:
        """What a summary must keep, besides `df`."""
        return None


def tail_of(level: float) -> float:
    return 1 - check_number(level, "level", 0, 1, "()")


def t_intervals(estimates: Array, scales: Array, df: Any, level: float) -> Array:
    tail = tail_of(level) / 2
    half_width = -(ndtri(tail) if np.all(df == math.inf) else stdtrit(df, tail)) * scales
    return np.column_stack([estimates - half_width, estimates + half_width])
