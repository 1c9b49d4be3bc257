"""The compiled loops, in Cython and C; and the types and constants that all layers share."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Singles = NDArray[np.float32]
Index = NDArray[np.intp]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
# A family of losses and its four parameters: see loss_t in simd/simd.h.
Code = tuple[int, float, float, float, float]

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
TINY = 1e-300
# Rounding in a sum such as a residual, as a share of the summands that cancel in it.
ROUNDING = 32 * EPS


class Coded(Protocol):
    """A loss, as far as the kernels know it."""

    @property
    def code(self) -> Code: ...
