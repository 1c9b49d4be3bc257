"""The objective along a step."""

from typing import NamedTuple

import numpy as np

from ..._kernels import Array


class Line(NamedTuple):
    """A convex function on [0, 1], by its slope at 0, its curvature, and the kinks at which that
    slope jumps."""

    slope: float
    curvature: float
    kinks: Array
    jumps: Array

    def with_kinks(self, kinks: Array, jumps: Array) -> "Line":
        return self._replace(kinks=np.append(self.kinks, kinks), jumps=np.append(self.jumps, jumps))

    def minimiser(self) -> float:
        order = np.argsort(self.kinks)
        ends = np.append(self.kinks[order], 1.0)
        slopes = self.slope + np.append(0.0, np.cumsum(self.jumps[order]))
        piece = int(np.searchsorted(slopes + self.curvature * ends, 0.0))
        if piece == len(ends):
            return 1.0
        start = float(ends[piece - 1]) if piece else 0.0
        return max(start, float(-slopes[piece] / self.curvature)) if self.curvature > 0 else start
