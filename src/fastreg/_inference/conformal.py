"""The ends of CV+ intervals (Barber, Candès, Ramdas and Tibshirani, 2021).

For a new row, each held-out row gives a candidate: its fold's prediction plus or minus its own
absolute residual. An end is an order statistic of those n candidates. They form one sorted list for
each fold, so it is found without forming them.
"""

import math

import numpy as np

from .._kernels import Array

_BATCH_ENTRIES = 1 << 15


def rank_from_the_top(level: float, n: int) -> int:
    """⌊(1 − level)(n + 1)⌋, forgiving the rounding of a level such as 0.9."""
    return min(math.floor((1 - level) * (n + 1) * (1 + 1e-12)), n)


def kth_largest(predictions: Array, residuals: list[Array], k: int) -> Array:
    """For each row of (m, folds) predictions, the kth largest of row[fold] + residuals[fold][i]."""
    folds = len(residuals)
    width = min(k, max(map(len, residuals))) + max(k // folds, 1)
    table = np.full((folds, width), -np.inf)
    for row, values in zip(table, residuals, strict=True):
        row[: min(k, len(values))] = np.sort(values)[::-1][:k]
    height = max(_BATCH_ENTRIES // folds, 1)
    batches = np.split(predictions, range(height, len(predictions), height))
    return np.concatenate([_select(batch, table, k) for batch in batches])


def _select(predictions: Array, table: Array, k: int) -> Array:
    """`kth_largest`, given each fold's residuals as a descending row of `table`.

    Each step looks k // folds candidates ahead in every fold. In the fold where that one is
    highest, all up to it are among the top k, and are dropped.
    """
    count, folds = predictions.shape
    rows, flat = np.arange(count), table.ravel()
    heads = np.tile(np.arange(folds) * table.shape[1], (count, 1))
    while True:
        step = max(k // folds, 1) if folds > 1 else k
        candidates = predictions + flat[step - 1 :][heads]
        best = candidates.argmax(axis=1)
        if k == step:
            return candidates[rows, best]
        heads[rows, best] += step
        k -= step
