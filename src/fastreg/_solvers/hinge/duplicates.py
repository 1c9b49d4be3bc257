"""Merge rows that are equal in X and y, whose kinks no method could tell apart."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..._certify.first_order import Point
from ..._data.cache import cached
from ..._data.design import TILE, Design
from ..._kernels import Array, Index
from ..._numerics import linalg
from ..._problem.problem import Problem

# Merging pays if it leaves at most this share of the rows.
_WORTHWHILE = 0.7
# A sample of the first times √n rows then holds more than the second's number of repeats.
_SAMPLE, _REPEATS = 8, 10
# Rows are compared as dense, which would take too long with fewer nonzeros than this share.
_SPARSEST = 1 / 300
# With fewer entries than this, a fit takes about as long as looking.
_FEWEST_ENTRIES = 20_000


class Merged(NamedTuple):
    problem: Problem
    """On distinct rows, each with the weight of all its copies. Its thetas are the original's."""
    places: Index | None = None
    """Each original row's place among those; None if the problem is the original."""

    def expanded(self, point: Point) -> Point:
        """A point of the merged problem, as one of the original."""
        if self.places is not None and point.duals is not None and point.residuals is not None:
            point.duals, point.residuals = point.duals[self.places], point.residuals[self.places]
        return point


def merge_duplicates(problem: Problem) -> Merged:
    """The problem on its distinct rows, if those are clearly fewer."""
    if (found := _distinct_rows(problem)) is None:
        return Merged(problem)
    return Merged(problem.on(found[0]), found[1])


@cached
def _distinct_rows(problem: Problem) -> tuple[Design, Index] | None:
    design = problem.design
    design.measure()  # the first pass may move the shifts
    affordable = _FEWEST_ENTRIES <= design.n * design.p <= design.storage.entries / _SPARSEST
    if not (affordable and _seems_repetitive(design)):
        return None
    order = np.argsort(keys := _keys(design, design.multiply(_direction(design)), design.y))
    is_copy = np.append(False, np.diff(keys[order]) == 0)
    if np.mean(~is_copy) > _WORTHWHILE:
        return None
    # Rounding can give unequal rows the same key.
    suspects, height = np.flatnonzero(is_copy), TILE // design.p + 1
    for first in range(0, len(suspects), height):
        tile = suspects[first : first + height]
        own, before = order[tile], order[tile - 1]
        same_x = (design.rows(own) == design.rows(before)).all(axis=1)
        is_copy[tile] = same_x & (design.y[own] == design.y[before])

    # The first of each run of copies stands for it, and these keep the order of the rows.
    leaders = np.empty(design.n, np.intp)
    leaders[order] = np.minimum.reduceat(order, np.flatnonzero(~is_copy))[np.cumsum(~is_copy) - 1]
    is_leader = leaders == np.arange(design.n)
    rows, places = np.flatnonzero(is_leader), (np.cumsum(is_leader) - 1)[leaders]
    weights = np.bincount(places, design.weights.given).astype(np.float64)
    rest = design.fit_intercept, design.names, design.moments, design.origin
    return Design(design.storage.take(rows), design.y[rows], weights, *rest), places


def _direction(design: Design) -> Array:
    """A theta that gives unequal rows unequal fits."""
    return linalg.generic_vector(design.p + 1) * np.sqrt(design.coordinates.metric())


def _keys(design: Design, fits: Array, y: Array) -> Array:
    return fits + (y - design.y_shift) / (math.sqrt(design.moments.y_variance) or 1.0)


@lru_cache(1)
def _sample(n: int) -> Index:
    size = min(int(_SAMPLE * math.sqrt(n)), n)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def _seems_repetitive(design: Design) -> bool:
    """Whether a random sample has many rows more than once. Most data is cleared by y alone."""
    rows = _sample(design.n)

    def repeats(values: Array) -> bool:
        return bool(np.count_nonzero(np.diff(np.sort(values)) == 0) > _REPEATS)

    y = design.y[rows]
    if not repeats(y):
        return False
    fits = np.einsum("ij,j->i", design.rows(rows), _direction(design))
    return repeats(_keys(design, fits, y))
