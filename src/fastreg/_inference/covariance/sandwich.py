"""The meat of a sandwich: the covariance of the weighted mean of ψ * z over rows that may depend.

ψ, the argument `derivatives`, is each row's derivative of the loss, and z its whitened columns.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from ..._data.absorbed.factors import level_sums
from ..._data.codes import encoded_integers
from ..._data.design import Design
from ..._kernels import Array, Codes
from ..._kernels.rows import Rows
from ..._numerics.blocks import added, even_slices
from ..._numerics.threads import in_order
from ..report import Options
from ..uncertainty import tile_height
from .whitened import Whitened

# The groups' sums are held up to this many at a time, or a quarter as many as X stores.
_BATCH_ENTRIES = 1 << 20


def meat(whitened: Whitened, derivatives: Array, options: Options) -> Array:
    """The meat for the dependence that the options allow, uncorrected for small samples."""
    if options.clusters:
        return multiway(whitened, derivatives, options.clusters)
    if options.lags is None:
        return independent(whitened, derivatives)
    if (panel := options.panel) is None:
        return serial(whitened, derivatives, options.lags)
    height = tile_height(whitened.design)
    if options.cov == "DK":  # Driscoll and Kraay (1998): the sums of each time are a series
        sums = np.vstack(list(group_scores(whitened, derivatives, panel.times)))
        return _within_lags(sums.__getitem__, panel.gaps, options.lags, height)
    weights = whitened.design.weights
    shares = weights.times(derivatives) / weights.total

    def scores(place: slice) -> Array:
        return whitened.scores_of(panel.order[place]) * shares[panel.order[place], None]

    return _within_lags(scores, panel.gaps, options.lags, height)


def small_sample_factor(units: int, n: int, residual_df: int) -> float:
    """Stata's and fixest's factor on the meat, for `units` groups or times."""
    return units / (units - 1) * (n - 1) / residual_df


def independent(whitened: Whitened, derivatives: Array) -> Array:
    """The meat for independent rows (White, 1980)."""
    design = whitened.design
    return whitened.products(design.weights.times(np.square(derivatives))) / design.weights.total


def group_scores(whitened: Whitened, derivatives: Array, groups: Codes) -> Iterator[Array]:
    """For each group its part of the weighted mean of ψ * z, as rows, some groups at a time."""
    to_scores = whitened.from_rows() / whitened.design.weights.total
    return (sums @ to_scores for sums in _group_sums(whitened.design, derivatives, groups))


def _group_sums(design: Design, derivatives: Array, groups: Codes) -> Iterator[Array]:
    """Likewise, the weighted sums of ψ * [x - shift, 1]."""
    weighted, count = design.weights.times(derivatives), int(groups.max()) + 1
    batch = max(_BATCH_ENTRIES, design.storage.entries // 4) // (design.p + 1) + 1

    def sums(rows: Rows, codes: Codes, count: int, factors: Array) -> Array:
        return level_sums(rows, codes[None], count, factors)[0][:, : design.p + 1]

    if count <= batch:
        yield sums(design.storage.rows, groups, count, weighted)
        return
    order = np.argsort(groups, kind="stable")
    firsts = np.arange(0, count, batch, dtype=np.int32)
    members = np.split(order, np.searchsorted(groups[order], firsts[1:]))
    for first, rows in zip(firsts, members, strict=True):
        part, size = design.storage.shifted_rows(rows), min(batch, count - int(first))
        yield sums(part.rows, groups[rows] - first, size, weighted[rows])


def clustered(whitened: Whitened, derivatives: Array, groups: Codes) -> Array:
    """The meat for independent groups (Liang and Zeger, 1986)."""
    to_scores = whitened.from_rows() / whitened.design.weights.total

    def squares(sums: Array) -> Array:
        scores = sums @ to_scores
        return np.dot(scores.T, scores)  # unlike @, it frees the GIL for a small result

    total, height = np.zeros((whitened.size,) * 2), tile_height(whitened.design)
    for sums in _group_sums(whitened.design, derivatives, groups):
        total += added(in_order(squares, [sums[own] for own in even_slices(len(sums), height)]))
    return total


def multiway(whitened: Whitened, derivatives: Array, clusters: list[Codes]) -> Array:
    """The meat for rows that share a group of any kind (Cameron, Gelbach and Miller, 2011)."""
    total = np.zeros((whitened.size,) * 2)
    for count in range(1, len(clusters) + 1):
        for cells, *others in combinations(clusters, count):
            for own in others:
                cells = encoded_integers(cells * (own.max() + np.int64(1)) + own)[0]
            total -= (-1) ** count * clustered(whitened, derivatives, cells)
    return total


def _within_lags(scores: Callable[[slice], Array], gaps: Array, lags: int, height: int) -> Array:
    """The sum of the products of pairs of scores, by Bartlett's weight of their rounded distance.

    `gaps` are the distances of consecutive scores, which are read `height` at a time.
    """
    places = np.append(0, np.cumsum(np.minimum(gaps, lags + 1)))

    def part(start: int) -> Array:
        stop = min(start + height, len(places))
        span = slice(start, np.searchsorted(places, places[stop - 1] + lags + 1))
        own, near = scores(span), places[span]
        later = own[: stop - start] / 2
        for step in range(1, len(own)):
            count = min(len(later), len(own) - step)
            weights = 1 - np.rint(near[step : step + count] - near[:count]) / (lags + 1)
            if weights.max() <= 0:
                break
            later[:count] += np.maximum(weights, 0)[:, None] * own[step : step + count]
        return own[: stop - start].T @ later

    half = added(in_order(part, range(0, len(places), height)))
    return half + half.T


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
