import numpy as np
from numpy.typing import NDArray

from . import Array
from .rows import DenseRows

BLOCK: int

def correlate(
    rows: DenseRows, vectors: Array, start: int, stop: int, first: int, last: int
) -> Array: ...
def column_sums(rows: DenseRows, factors: Array, first: int, last: int) -> Array: ...
def outer(rows: DenseRows, scale: Array, first: int, last: int) -> Array: ...
def quantise(
    rows: DenseRows,
    mean: Array,
    scale: Array,
    roots: Array,
    out: NDArray[np.int32],
    first: int,
    last: int,
) -> None: ...
def inflated_products(
    blocks: NDArray[np.int32],
    vectors: NDArray[np.int32],
    margin: float,
    vector_units: Array,
    units: Array,
    alphas: Array,
    limits: Array,
    out: Array,
    unclear: Array,
    first: int,
    last: int,
) -> None: ...
def byte_products(
    rows: DenseRows, vectors: NDArray[np.int32], out: Array, first: int, last: int
) -> None: ...
