"""The meat of a sandwich: the covariance of the weighted mean of ψ * z over rows that may depend.

ψ, the argument `derivatives`, is each row's derivative of the loss, and z its whitened columns.
"""

from collections.abc import Iterator

import numpy as np

from ..._data.absorbed.factors import level_sums
from ..._kernels import Array, Codes
from ..._kernels.rows import Rows
from ..._numerics.blocks import added
from .whitened import Whitened

# The groups' sums are held up to this many at a time, or a quarter as many as X stores.
_BATCH_ENTRIES = 1 << 20


def independent(whitened: Whitened, derivatives: Array) -> Array:
    """The meat for independent rows (White, 1980)."""
    design = whitened.design
    return whitened.products(design.weights.times(np.square(derivatives))) / design.weights.total


def group_scores(whitened: Whitened, derivatives: Array, groups: Codes) -> Iterator[Array]:
    """For each group its part of the weighted mean of ψ * z, as rows, some groups at a time."""
    design, count = whitened.design, int(groups.max()) + 1
    weighted, mean = design.weights.times(derivatives), design.moments.mean
    batch = max(_BATCH_ENTRIES, design.storage.entries // 4) // (design.p + 1) + 1

    def scores(rows: Rows, codes: Codes, count: int, factors: Array) -> Array:
        sums = level_sums(rows, codes[None], count, factors)[0][:, : design.p + 1]
        tile = sums[:, :-1] - np.outer(sums[:, -1], mean) if mean.any() else sums[:, :-1]
        return whitened.scores(tile, sums[:, -1]) / design.weights.total

    if count <= batch:
        yield scores(design.storage.rows, groups, count, weighted)
        return
    order = np.argsort(groups, kind="stable")
    firsts = np.arange(0, count, batch, dtype=np.int32)
    members = np.split(order, np.searchsorted(groups[order], firsts[1:]))
    for first, rows in zip(firsts, members, strict=True):
        part, size = design.storage.shifted_rows(rows), min(batch, count - int(first))
        yield scores(part.rows, groups[rows] - first, size, weighted[rows])


def clustered(whitened: Whitened, derivatives: Array, groups: Codes) -> Array:
    """The meat for independent groups (Liang and Zeger, 1986)."""
    return added(part.T @ part for part in group_scores(whitened, derivatives, groups))


def serial(whitened: Whitened, derivatives: Array, lags: int) -> Array:
    """The meat for rows correlated up to `lags` apart (Newey and West, 1987).

    Bartlett's weights count the windows of lags + 1 rows that hold both rows of a pair, so the
    estimate is a sum of squares of window sums, and costs the same for any number of lags.
    """
    design, width = whitened.design, lags + 1
    weighted = design.weights.times(derivatives) / design.weights.total

    def running(place: slice, tile: Array) -> Array:
        scores = whitened.scores(tile)
        scores *= weighted[place, None]
        return np.cumsum(scores, axis=0, out=scores)

    meat, recent = np.zeros((whitened.size,) * 2), np.zeros((width, whitened.size))
    for part in design.tiles(running):
        totals = np.vstack([recent, part + recent[-1]])
        windows, recent = totals[width:] - totals[:-width], totals[-width:]
        meat += windows.T @ windows
    overhanging = recent[-1] - recent
    meat += overhanging.T @ overhanging
    return meat / width
