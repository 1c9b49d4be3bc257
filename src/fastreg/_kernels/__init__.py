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


def on_cache_lines(rows: int, columns: int) -> Array:
    """An empty matrix whose rows start on cache lines: an odd number apart, to use all its sets."""
    stride = 8 * (-(-columns // 8) | 1)
    buffer = np.empty(rows * stride + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + rows * stride].reshape(rows, stride)[:, :columns]


def abreast_zeros(rows: int, width: int = 8) -> Array:
    """A contiguous matrix of zeros whose rows are whole cache lines."""
    buffer = np.zeros(rows * width + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + rows * width].reshape(rows, width)
