"""The weighted first and second moments of [X y]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._kernels import Array, Index, passes


@dataclass(slots=True)
class Moments:
    """Averages over the rows: about the means if there is an intercept, and about zero if not.

    The means are measured from `shift` and `y_shift`, so that a large offset costs them no digits.
    Without an intercept, shifts and means are zero.
    """

    mass: float
    shift: Array
    y_shift: float
    mean: Array
    y_mean: float
    variance: Array
    y_variance: float
    cross: Array
    gram: Array | None = None

    def select(self, columns: Index) -> Self:
        return replace(
            self,
            shift=self.shift[columns],
            mean=self.mean[columns],
            variance=self.variance[columns],
            cross=self.cross[columns],
            gram=None if self.gram is None else self.gram[np.ix_(columns, columns)],
        )


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of the union of disjoint sets of rows. Nothing is subtracted."""
    first = max(parts, key=lambda part: part.mass)
    masses = np.array([part.mass for part in parts])
    shares = masses / masses.sum()
    means = np.array([(part.shift - first.shift) + part.mean for part in parts])
    y_means = np.array([(part.y_shift - first.y_shift) + part.y_mean for part in parts])
    mean, y_mean = shares @ means, float(shares @ y_means)
    between = np.sqrt(shares)[:, None] * (means - mean)
    y_between = np.sqrt(shares) * (y_means - y_mean)
    gram, cross, y_variance = between.T @ between, y_between @ between, y_between @ y_between
    for share, part in zip(shares, parts, strict=True):
        assert part.gram is not None
        passes.add_multiple(gram, share, part.gram)
        cross += share * part.cross
        y_variance += share * part.y_variance
    return Moments(
        float(masses.sum()),
        first.shift,
        first.y_shift,
        mean,
        y_mean,
        gram.diagonal().copy(),
        float(y_variance),
        cross,
        gram,
    )
