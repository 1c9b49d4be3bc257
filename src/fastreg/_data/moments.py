"""The weighted first and second moments of [X y]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._kernels import Array, Index, passes


@dataclass(slots=True)
class Moments:
    """Averages over the rows: about the means if there is an intercept, and about zero if not.

    The means are measured from `shift` and `y_shift`, so that a large offset costs them no digits.
    Without an intercept, shifts and means are zero. With k targets, what concerns y has a first
    axis of that length.
    """

    mass: float
    shift: Array
    y_shift: Any
    mean: Array
    y_mean: Any
    variance: Array
    y_variance: Any
    cross: Array
    gram: Array | None = None

    def select(self, columns: Index) -> Self:
        return replace(
            self,
            shift=self.shift[columns],
            mean=self.mean[columns],
            variance=self.variance[columns],
            cross=self.cross[..., columns],
            gram=None if self.gram is None else self.gram[np.ix_(columns, columns)],
        )

    def of_mass(self, mass: float) -> Self:
        """These moments, if about zero, once rows of zeros are dropped and `mass` is left."""
        names = "variance", "y_variance", "cross", *["gram"] * (self.gram is not None)
        sums = {name: getattr(self, name) * (self.mass / mass) for name in names}
        return replace(self, mass=mass, **sums)

    def target(self, which: int | slice | Index) -> Self:
        """The moments with one or some of several targets."""
        names = "y_shift", "y_mean", "y_variance", "cross"
        return replace(self, **{name: getattr(self, name)[which] for name in names})


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of the union of disjoint sets of rows. Nothing is subtracted."""
    first = max(parts, key=lambda part: part.mass)
    masses = np.array([part.mass for part in parts])
    shares = masses / masses.sum()
    means = np.array([(part.shift - first.shift) + part.mean for part in parts])
    y_means = np.array([(part.y_shift - first.y_shift) + part.y_mean for part in parts])
    mean, y_mean = shares @ means, shares @ y_means
    between = np.sqrt(shares)[:, None] * (means - mean)
    y_between = np.sqrt(shares) * (y_means - y_mean).T
    gram, cross, y_variance = between.T @ between, y_between @ between, (y_between**2).sum(axis=-1)
    for share, part in zip(shares, parts, strict=True):
        assert part.gram is not None
        passes.add_multiple(gram, share, part.gram)
        cross += share * part.cross
        y_variance += share * part.y_variance
    origin = float(masses.sum()), first.shift, first.y_shift
    return Moments(*origin, mean, y_mean, gram.diagonal().copy(), y_variance, cross, gram)
