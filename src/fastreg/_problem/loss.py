"""A loss as the kernels and solvers see it. The families are defined in simd/losses.h."""

import math
from typing import NamedTuple

QUADRATIC, HINGE, STUDENT, BISQUARE = range(4)


class Shape(NamedTuple):
    family: int
    a: float
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0

    @property
    def convex(self) -> bool:
        return self.family <= HINGE

    @property
    def has_threshold(self) -> bool:
        return not self.convex or 0 < self.c < math.inf

    @property
    def cap(self) -> float:
        """The lesser of the derivative's two limits; about its peak if it redescends."""
        if self.family == QUADRATIC:
            return min(self.a, self.b) * self.c
        if self.family == HINGE:
            return min(-self.a, self.b)
        return self.b * math.sqrt(self.a) if self.family == STUDENT else self.a / 4

    def scaled(self, scale: float) -> "Shape":
        """With thresholds in units of `scale`."""
        if self.convex:
            return self._replace(c=self.c * scale)
        return (
            self._replace(b=self.b * scale)
            if self.family == STUDENT
            else self._replace(a=self.a * scale)
        )


SQUARED = Shape(QUADRATIC, 1.0, 1.0, math.inf)
ABSOLUTE = Shape(HINGE, -1.0, 1.0)
