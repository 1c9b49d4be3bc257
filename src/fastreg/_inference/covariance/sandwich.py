"""The meat of a sandwich: the covariance of the weighted mean of ψ * z over rows that may depend.

ψ, the argument `derivatives`, is each row's derivative of the loss, and z its whitened columns.
"""

import numpy as np

from ..._kernels import Array, Index
from ..uncertainty import tiles_about
from .whitened import Whitened


def independent(whitened: Whitened, derivatives: Array) -> Array:
    """The meat for independent rows (White, 1980)."""
    design = whitened.design
    return whitened.products(design.weights.times(np.square(derivatives))) / design.weights.total


def clustered(whitened: Whitened, derivatives: Array, groups: Index) -> Array:
    """The meat for independent groups (Liang and Zeger, 1986), read in turn so no sum is kept."""
    design = whitened.design
    weighted = design.weights.times(derivatives) / design.weights.total

    def sums(rows: Index | slice, tile: Array) -> tuple[Index, Array]:
        labels = groups[rows]
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        tile *= weighted[rows, None]
        totals = np.add.reduceat(tile, starts), np.add.reduceat(weighted[rows], starts)
        return labels[starts], whitened.scores(*totals)

    meat = np.zeros((whitened.size,) * 2)
    open_label, open_sum = 0, np.zeros(whitened.size)  # a group that may run on into the next tile
    order = np.argsort(groups, kind="stable")
    for labels, part in tiles_about(design, design.moments.mean, sums, order):
        if labels[0] == open_label:
            part[0] += open_sum
        else:
            meat += np.outer(open_sum, open_sum)
        if len(part) > 1:
            meat += part[:-1].T @ part[:-1]
        open_label, open_sum = labels[-1], part[-1]
    return meat + np.outer(open_sum, open_sum)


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
