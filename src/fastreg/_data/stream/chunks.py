"""Consecutive runs of rows, whose weights may halve with age."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..._kernels import Array
from ..._numerics.blas_limits import own_threads
from ..build import Data, build_designs
from ..magnitudes import check_finite
from ..validation import as_matrix, as_vectors, as_weights, check_number, length_of
from .sufficient_statistics import SufficientStatistics, checked_mass, fading, merge, statistics_of

# A row this many halvings lighter than the heaviest has no weight, as it would soon underflow.
_OLDEST = 500
# Any shorter half-life also leaves only the last row, and its ages could overflow.
_SHORTEST = 1e-4


@dataclass(frozen=True)
class Run:
    length: int
    """The number of its rows, whatever their weight."""
    statistics: SufficientStatistics | None
    """Its `pending_decay` counts up to the run's last row. None if the weights are all zero."""

    def require_statistics(self) -> SufficientStatistics:
        if not self.length:
            raise ValueError("X has no rows: found 0 samples, and a fit needs at least one")
        if self.statistics is None:
            raise ValueError("sample_weight is zero in every row: at least one must be non-zero")
        return self.statistics


def checked_half_life(half_life: Any) -> float | None:
    if half_life is None:
        return None
    return max(check_number(half_life, "half_life", ends="(]"), _SHORTEST)


def decayed(sample_weight: Any, n: int, half_life: float) -> Array:
    """The weights times 2^(−age / half_life), where the last row's age is 0."""
    weights = _decayed_to_last_weight(sample_weight, n, half_life)
    if n and not weights[-1]:
        idle = n - 1 - int(np.flatnonzero(weights)[-1])
        weights *= fading(checked_mass(weights), idle / half_life)
    return weights


def _decayed_to_last_weight(sample_weight: Any, n: int, half_life: float) -> Array:
    """The decayed weights, aged from the last row that keeps any, so that not all can underflow."""
    halvings, weights = np.arange(n - 1, -1, -1) / half_life, as_weights(sample_weight, n)
    if weights is None:
        return np.exp2(-halvings, out=np.zeros(n), where=halvings <= _OLDEST)
    with np.errstate(divide="ignore"):
        sizes = np.log2(weights) - halvings
    kept = sizes >= sizes.max() - _OLDEST
    ages = np.flatnonzero(kept)[-1] - np.arange(n)
    # In two steps, because a great weight may make up for a decay that would underflow.
    root: Array = np.exp2(-ages / (2 * half_life), out=np.zeros(n), where=kept)
    return weights * root * root


def read_chunk(X: Any, y: Any, sample_weight: Any, half_life: float | None) -> Data | None:
    """A chunk's validated data; None if no row has weight, which only a chunk is allowed."""
    if length_of(X) == 0 == length_of(y) and not length_of(sample_weight):
        return None
    if sample_weight is None and half_life is None:
        return build_designs(X, y, None, True)
    n = length_of(X) or as_matrix(X).shape[0]
    if sample_weight is not None and not isinstance(sample_weight, Real):
        sample_weight = as_vectors(sample_weight, "sample_weight", n)
    if half_life is not None and (sample_weight is None or np.any(sample_weight)):
        sample_weight = _decayed_to_last_weight(sample_weight, n, half_life)
    if np.any(sample_weight):
        checked_mass(as_weights(sample_weight, n))
        return build_designs(X, y, sample_weight, True)
    design = build_designs(X, y, None, True).design
    check_finite(design.storage, design.names)
    return None


def run_of(
    X: Any, y: Any, sample_weight: Any, half_life: float | None, most_condition: float
) -> Run:
    data = read_chunk(X, y, sample_weight, half_life)
    if data is None:
        return Run(length_of(y) or 0, None)
    with own_threads(data.design.n * data.design.p):
        statistics = statistics_of(data, most_condition)
    n = len(data.y)
    last = n - 1 if data.kept is None else int(data.kept[-1])
    rows, log_weights = likelihood_sums(data, half_life, last)
    pending = (n - 1 - last) / (half_life or math.inf)
    return Run(n, replace(statistics, rows=rows, log_weights=log_weights, pending_decay=pending))


def likelihood_sums(data: Data, half_life: float | None, last: int) -> tuple[float, float]:
    """The sums of 1 and of the log of the user's weight, decayed as they stand at row `last`."""
    if data.weights is None:
        return len(data.y), 0.0
    kept = np.arange(len(data.y)) if data.kept is None else data.kept
    halvings = (last - kept) / (half_life or math.inf)
    decay, logs = np.exp2(-halvings), np.log(data.weights[kept]) + math.log(2) * halvings
    return float(decay.sum()), float(decay @ logs)


def join(runs: Sequence[Run], half_life: float | None) -> Run:
    """One run from consecutive ones, given oldest first."""
    age = length = sum(run.length for run in runs)
    parts = []
    for run in runs:
        age -= run.length
        if run.statistics is not None:
            halvings = run.statistics.pending_decay + age / (half_life or math.inf)
            parts.append((run.statistics, halvings))
    pending_decay = min((own for _, own in parts), default=0.0)
    whole = merge([part.decayed(0.5 ** (own - pending_decay)) for part, own in parts])
    return Run(length, None if whole is None else replace(whole, pending_decay=pending_decay))
