"""Which hinges a round of the descent keeps.

The loss is its tangent at the current point plus a correction from each hinge that changes side. A
sample estimates the corrections without bias: the hinges nearest to their kinks are certain to be
drawn, the others' chances fall with their rank, and each stands for the inverse of its chance. The
nearer the optimum, the fewer change side and the better the estimate, until only certain ones do
and it is exact.
"""

from typing import NamedTuple

import numpy as np

from ..._data.design import Design
from ..._data.products import row_norms
from ..._kernels import TINY, Array, Index, Mask
from ..._numerics.order_statistics import largest, order_statistic
from .position import Position

# Rows take turns at this many lots between 0 and 1. A prime and the golden ratio spread them most
# evenly over any pattern in the rows.
_TURNS = 4093
_LOTS = np.arange(1, _TURNS + 1) / _TURNS
_ORDER = np.arange(_TURNS) * round(0.618034 * _TURNS) % _TURNS
# A sample with more than this share of the hinges might as well have them all.
_MOST_DRAWN = 0.55
# The hinges that change side are among this many times as many of the nearest. Up to this share of
# the rows, being certain of them all takes less time than another round.
_PER_CROSSING, _CHEAP = 8, 0.02
# So many of the certain hinges are looked at, to see how far from their kinks they lie.
_MARKS = 32
# A row that has moved by more than this many times the usual is likely to do so again.
_RESTLESS = 3.0


def leaves_out(count: int, hinges: int) -> bool:
    """Whether a sample that is certain of `count` hinges can be much smaller than all."""
    return 3 * count <= hinges


class Sample(NamedTuple):
    hinges: Index
    copies: Array
    """How many hinges each stands for."""
    nearest: int
    """About how many were certain to be drawn, for being near their kinks."""

    def is_certain_of(self, hinges: Index) -> Mask:
        places = np.minimum(np.searchsorted(self.hinges, hinges), len(self.hinges) - 1)
        certain: Mask = (self.hinges[places] == hinges) & (self.copies[places] == 1)
        return certain


class Sampler:
    """Draws samples, and learns from the rounds which rows matter more than they seemed to."""

    def __init__(self, design: Design) -> None:
        self.design, self.usual_mobility = design, row_norms(design)
        if (weights := design.weights.values) is not None:  # a heavy row moves the fit further
            relative = np.maximum(weights * (design.n / design.weights.total), 1)
            self.usual_mobility = self.usual_mobility * relative
        self.mobility, self.surprises = self.usual_mobility, 0
        """How far each row's residual is likely to move, up to a common factor; and how many hinges
        changed side in the last round although it was not certain of them."""
        self.pinned = np.empty(0, np.intp)
        """Hinges that are kept however far from their kinks."""

    def draw(self, position: Position, count: int, crossing: float) -> Sample:
        """A sample that is certain of the nearest `count` hinges, or more, if about `crossing`
        will change side. Chances fall slowly among those that may, and fast beyond."""
        gaps, n = position.gaps, self.design.n
        if not leaves_out(count, gaps.size):
            return Sample(np.arange(gaps.size), np.ones(gaps.size), count)
        count = max(count, int(min(_PER_CROSSING * crossing, _CHEAP * n)))
        # The rank, as a share of all hinges, up to which each lot is drawn.
        slow, may_cross = count / gaps.size / _LOTS, max(count, 2 * crossing, self.surprises)
        ranks = np.minimum(slow, np.cbrt(slow * (may_cross / gaps.size) ** 2)).clip(max=1)
        if ranks.mean() > _MOST_DRAWN:
            return Sample(np.arange(gaps.size), np.ones(gaps.size), count)

        every = slice(None, None, count // _MARKS | 1)
        marks = np.sort((np.abs(gaps[:, every]) / self.mobility[every]).ravel())
        limits = np.append(marks, np.inf)[(ranks * len(marks)).astype(np.intp)]
        pinned = np.append(self.pinned, position.basis)
        hinges = np.sort(np.append(position.within(self.mobility, limits[_ORDER]), pinned))
        hinges = hinges[np.diff(hinges, prepend=-1) > 0]
        distances = np.abs(gaps.take(hinges)) / self.mobility[hinges % n]
        copies = _TURNS / np.maximum(_TURNS - np.searchsorted(limits[::-1], distances), 1)
        copies[np.searchsorted(hinges, pinned)] = 1
        return Sample(hinges, copies, count)

    def observe(self, moves: Array, surprises: Index, count: int) -> None:
        """Learn from a step, in which the rows' fits made these `moves`: pin the `surprises`,
        unless they outnumber `count`, and raise the mobility of rows that moved unusually far."""
        self.surprises = len(surprises)
        if len(surprises) <= count:
            self.pinned = np.append(self.pinned, surprises)
        sizes, every = np.abs(moves), slice(None, None, len(moves) // 1024 | 1)
        usual = order_statistic(sizes[every] / self.usual_mobility[every], 0.7)
        sizes /= _RESTLESS * usual + 1e-18 * sizes.max() + TINY
        self.mobility = np.maximum(sizes, self.usual_mobility, out=sizes)

    def block(self, position: Position, ray: Array, count: int) -> None:
        """Pin the hinges that would do most to stop a move along the ray: a quarter of `count`."""
        rates = self.design.weights.times(self.design.multiply(ray))
        stops = (np.sign(position.gaps) * rates).ravel()
        stops[self.pinned] = 0
        self.pinned = np.append(self.pinned, largest(stops, count // 4))

    def forget(self) -> None:
        """Let go of the pinned hinges, which mattered to another problem."""
        self.pinned = self.pinned[:0]
