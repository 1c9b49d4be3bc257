from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from . import Array, Index

__pyx_capi__: dict[str, object]  # the C functions that other kernels import

def vector_level() -> str: ...

@disjoint_base
class Rows:
    n: Final[int]
    p: Final[int]
    ld: Final[int]
    def dense(self, rows: Index) -> Array: ...
    def write(self, rows: Index, out: Array, mean: Array | None) -> None: ...
    def by_column(
        self, row_scale: Array, mean: Array, out: Array, start: int, stop: int
    ) -> None: ...
    def pilot(self) -> Array: ...
    def set_shift(self, shift: Array) -> None: ...

@disjoint_base
class DenseRows(Rows):
    def __init__(self, X: NDArray[Any], rows: Index | None, columns: Index | None) -> None: ...

@disjoint_base
class SparseRows(Rows):
    def __init__(
        self, data: Array, indices: NDArray[np.int32], starts: Index, stops: Index, p: int
    ) -> None: ...
    def correlate(self, vectors: Array, start: int, stop: int) -> Array: ...

def correlate_columns(
    data: Array,
    indices: NDArray[np.int32],
    indptr: Index,
    shift: Array,
    vectors: Array,
    out: Array,
    first: int,
    last: int,
) -> None: ...
