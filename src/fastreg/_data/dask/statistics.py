"""One pass that summarises all the rows, or each of k consecutive folds."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..stream.chunks import Run, join, run_of
from ..stream.sufficient_statistics import SufficientStatistics, merge
from .blocks import Blocks, cut

# Up to this condition a block's Gram matrix is good to about 1e-12; past it the block takes QR.
_GRAM_CONDITION = 100.0
# The statistics of each fold; None for one that has no rows of any weight.
_Folds = list[SufficientStatistics | None]


def summarise_block(X: Any, y: Any, weights: Any, half_life: float | None = None) -> Run:
    return run_of(X, y, weights, half_life, _GRAM_CONDITION)


def run_of_blocks(blocks: Blocks, half_life: float | None = None) -> Run:
    task = partial(summarise_block, half_life=half_life)
    return blocks.reduce(lambda _: task, partial(join, half_life=half_life))


def statistics_of_folds(blocks: Blocks, count: int) -> _Folds:
    """The sufficient statistics of each of the folds of `KFold(count)`, which does not shuffle."""
    starts = blocks.starts()
    n = int(starts[-1])
    if count > n // 2:
        raise ValueError(f"cv asks for {count} folds of {n} rows: on Dask each needs two or more")
    edges = np.arange(count + 1) * (n // count) + np.minimum(np.arange(count + 1), n % count)

    def task_for(number: int) -> Any:
        return partial(_split, np.clip(edges, *starts[number : number + 2]) - starts[number])

    return blocks.reduce(task_for, _merge_folds)


def _split(edges: Any, X: Any, y: Any, weights: Any) -> _Folds:
    try:
        return [
            summarise_block(*(cut(part, start, stop) for part in (X, y, weights))).statistics
            for start, stop in pairwise(edges.tolist())
        ]
    except ValueError:
        summarise_block(X, y, weights)  # which numbers the rows from the start of the block
        raise


def _merge_folds(results: Sequence[_Folds]) -> _Folds:
    return [merge(fold) for fold in zip(*results, strict=True)]
