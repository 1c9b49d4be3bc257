"""A held-out score for each of the descending alphas, and the choice that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._kernels import Array, Index

RULES = ("min", "1se")


def unit_of(sizes: Array) -> Array:
    """Powers of two, in which scores of these sizes can be squared."""
    return np.ldexp(1.0, np.frexp(sizes)[1] - 1)


@dataclass
class Curve:
    mean: Array
    """Lower is better. It may have a row for each target."""
    stderr: Array

    @classmethod
    def over(cls, folds: Sequence[Array | None], independent: float) -> Self:
        """The curve of each fold's scores. `independent` is `Folds.independent_count`."""
        scores = np.array([fold for fold in folds if fold is not None])
        if independent <= 1:
            return cls(scores.mean(axis=0), np.full(scores.shape[1:], np.nan))
        unit = unit_of(np.abs(scores).max(axis=0))
        std = unit * (scores / unit).std(axis=0, ddof=1)
        # The scores' mean squared deviation, over one less than the number of independent ones.
        count = len(scores) * ((independent - 1) / (len(scores) - 1))
        return cls(scores.mean(axis=0), std / np.sqrt(count))

    def choose(self, rule: str, order: Index | None = None) -> Any:
        """The place of the best alpha, or of the largest within a standard error of it; an array
        of them for rows of targets. `order` breaks ties."""
        order = np.arange(self.mean.shape[-1]) if order is None else order
        means = self.mean[..., order]
        if np.isnan(means).all(axis=-1).any():
            raise ValueError("scoring gave NaN for every alpha: are cv's test sets too small?")
        least = np.fmin.reduce(means, axis=-1, keepdims=True)
        best = order[np.argmax(means == least, axis=-1)]
        if rule == "1se":
            stderr = np.take_along_axis(self.stderr, best[..., None], -1)
            if np.isnan(stderr).any():
                raise ValueError(
                    "rule='1se' needs a standard error, which takes two or more splits that hold "
                    "out different rows"
                )
            best = np.argmax(self.mean <= least + stderr, axis=-1)
        return best if best.ndim else int(best)


def as_columns(folds: Sequence[Array | None], length: int) -> Array:
    """A column for each fold; NaN where it held out nothing."""
    return np.column_stack([np.full(length, np.nan) if fold is None else fold for fold in folds])
