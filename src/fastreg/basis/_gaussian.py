"""`Gaussian`."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._data.labels import by_label
from .._data.validation import as_floats, check_count
from .._kernels import EPS, Array
from ._base import Basis, positive_per_column


class Gaussian(Basis):
    """Bumps exp(−‖(x − center) / width‖² / 2), one for each centre, over all columns together.

    Parameters
    ----------
    centers : int, or array of shape (k,) or (k, p)
        The centres, or how many. A count spaces them evenly over the training range of one
        column. With several columns it picks up to that many training rows, each the furthest
        from those before it.
    width : float or array of shape (p,), optional
        In x's units. None is the mean distance from a centre to its nearest neighbour, with each
        column measured against its training range.

    Attributes
    ----------
    centers_ : ndarray of shape (k, p)
    width_ : ndarray of shape (p,)

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.basis.Gaussian(centers=[0, 2], width=1).fit_transform([[0], [1]]).round(3)
    array([[1.   , 0.135],
           [0.607, 0.607]])
    """

    __module__ = "fastreg.basis"
    _fewer = "use fewer centers"

    def __init__(self, centers: Any = 10, width: Any = None) -> None:
        self.centers = centers
        self.width = width

    def _planned_width(self, n: int, p: int) -> int:
        if not isinstance(self.centers, Integral):
            return len(np.atleast_1d(as_floats(self.centers, "centers")))
        count = check_count(self.centers, "centers")
        return min(count, n) if p > 1 else count

    def _width(self) -> int:
        return len(self.centers_)

    def _learn(self, X: Array, names: Any) -> None:
        low, high, p = X.min(axis=0), X.max(axis=0), X.shape[1]
        span = np.where(high > low, high - low, 1.0)
        if not isinstance(self.centers, Integral):
            centers = self._given_centers(p, names)
        elif p > 1:
            centers = X[_far_apart((X - low) / span, int(self.centers))]
        elif (count := int(self.centers)) > 1:
            centers = np.linspace(low, high, count)
        else:
            centers = (low + high)[None] / 2
        if self.width is None:
            width = span * _spacing((centers - low) / span)
        else:
            width = positive_per_column(self.width, "width", p, names)
        self.centers_, self.width_ = centers, width

    def _given_centers(self, p: int, names: Any) -> Array:
        centers = as_floats(by_label(self.centers, names, "centers", axes=(1,)), "centers")
        if centers.ndim == 1 and p == 1:
            centers = centers[:, None]
        if centers.shape[1:] != (p,) or not len(centers):
            raise ValueError(
                f"centers must be a count, or a row of {p} for each centre, as X has {p} columns; "
                f"got shape {centers.shape}"
            )
        if not np.isfinite(centers).all():
            raise ValueError("centers has NaN or infinity")
        return centers

    def _evaluate(self, X: Array) -> Array:
        origin = self.centers_[0]  # subtracted first, so that a large offset costs no digits
        points, centers = (X - origin) / self.width_, (self.centers_ - origin) / self.width_
        squares = cdist(points, centers, "sqeuclidean")
        # The rank ignores units, so a bump far from every row must be exactly zero.
        squares[squares > -2 * math.log(EPS)] = np.inf
        squares *= -0.5
        return np.exp(squares, out=squares)

    def _features(self, names: Sequence[str]) -> list[tuple[str, str]]:
        term, arguments = ":".join(names), ", ".join(names)
        return [(term, f"bump{k + 1}({arguments})") for k in range(len(self.centers_))]


def _far_apart(points: Array, count: int) -> list[int]:
    """Up to `count` row numbers: the most central, then each the furthest from those chosen."""
    chosen = [int(cdist(points.mean(axis=0)[None], points).argmin())]
    distance = cdist(points[chosen], points)[0]
    while len(chosen) < count and distance.any():
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, cdist(points[chosen[-1:]], points)[0])
    return chosen


def _spacing(points: Array) -> float:
    """The mean distance to the nearest other point; half the range if there is none."""
    distinct = np.unique(points, axis=0)
    return float(KDTree(distinct).query(distinct, [2])[0].mean()) if len(distinct) > 1 else 0.5
