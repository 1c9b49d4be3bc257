"""Consecutive runs of rows, whose weights may halve with age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._design.build import Data, build_designs
from .._design.validation import as_matrix, as_vectors, as_weights
from .._kernels import Array
from .._kernels.threads import own_threads
from .summary import Summary, merge, summarise

# A row this many half-lives old has no weight; what is left of an older one would soon underflow.
_OLDEST = 500


@dataclass(frozen=True)
class Run:
    length: int
    """All of its rows, whatever their weight."""
    summary: Summary | None
    """With the weights as they stand at its last row; None if they are all zero."""

    def weighty(self) -> Summary:
        if not self.length:
            raise ValueError("X has no rows: found 0 samples, and a fit needs at least one")
        if self.summary is None:
            raise ValueError("sample_weight is zero in every row: at least one must be non-zero")
        return self.summary


def length_of(values: Any) -> int | None:
    shape = getattr(values, "shape", (len(values),) if isinstance(values, list | tuple) else ())
    return int(shape[0]) if shape else None


def decayed(sample_weight: Any, n: int, half_life: float) -> Array:
    """The weights times 2^(−age / half_life), where the last row's age is 0."""
    with np.errstate(over="ignore"):
        halvings = np.arange(n - 1, -1, -1) / half_life
    decay: Array = np.exp2(-halvings, out=np.zeros(n), where=halvings <= _OLDEST)
    weights = as_weights(sample_weight, n)
    return decay if weights is None else decay * weights


def read_chunk(X: Any, y: Any, sample_weight: Any, half_life: float | None) -> Data | None:
    """None if it has no rows, or none with weight: unlike a whole data set, a chunk may."""
    if length_of(X) == 0 == length_of(y) and not length_of(sample_weight):
        return None
    if sample_weight is None and half_life is None:
        return build_designs(X, y, None, True)
    n = length_of(X) or as_matrix(X).shape[0]
    if sample_weight is not None and not isinstance(sample_weight, Real):
        sample_weight = as_vectors(sample_weight, "sample_weight", n)
    if half_life is not None and (sample_weight is None or np.any(sample_weight)):
        sample_weight = decayed(sample_weight, n, half_life)
    if np.any(sample_weight):
        return build_designs(X, y, sample_weight, True)
    build_designs(X, y, None, True).design.check_finite()
    return None


def run_of(
    X: Any, y: Any, sample_weight: Any, half_life: float | None, most_condition: float
) -> Run:
    data = read_chunk(X, y, sample_weight, half_life)
    if data is None:
        return Run(length_of(y) or 0, None)
    with own_threads(data.design.storage.entries):
        summary = summarise(data, most_condition)
    rows, log_weights = likelihood_sums(data, half_life)
    return Run(len(data.y), replace(summary, rows=rows, log_weights=log_weights))


def likelihood_sums(data: Data, half_life: float | None) -> tuple[float, float]:
    """The sums of 1 and of the log of the user's weight, with a decayed row counting in part."""
    n, kept = len(data.y), slice(None) if data.kept is None else data.kept
    if data.weights is None:
        return n, 0.0
    decay = (np.ones(n) if half_life is None else decayed(None, n, half_life))[kept]
    return float(decay.sum()), float(decay @ np.log(data.weights[kept] / decay))


def join(runs: Sequence[Run], half_life: float | None) -> Run:
    """The oldest comes first."""
    age, parts = sum(run.length for run in runs), []
    length = age
    for run in runs:
        age -= run.length
        if run.summary is not None:
            parts.append(run.summary.faded(0.5 ** (age / half_life) if half_life else 1.0))
    return Run(length, merge(parts))
