import numpy as np
from numpy.typing import NDArray

from . import Array, Coded, Index

def evaluate(kernel: Coded, residual: Array, order: int, result: Array | None = None) -> Array: ...
def irls_weight(kernel: Coded, residual: Array) -> Array: ...
def along(
    kernel: Coded, residual: Array, move: Array, length: float, weights: Array | None
) -> tuple[float, float, float]: ...
def clipped_squares(
    residual: Array, weights: Array | None, threshold: float
) -> tuple[float, float]: ...
def sizes_in_bands(
    residual: Array, weights: Array | None, first: tuple[float, float], second: tuple[float, float]
) -> tuple[Index, float, float]: ...
def change_sides(
    residual: Array, threshold: float, side: NDArray[np.int8]
) -> tuple[Index, NDArray[np.int8]]: ...
def check_duals(
    kernel: Coded,
    residual: Array,
    dual: Array,
    weights: Array | None,
    row_norms: Array,
    rounding: float,
) -> tuple[Index, float, float]: ...
