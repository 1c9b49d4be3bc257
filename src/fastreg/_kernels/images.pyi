from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from . import Array, Index
from .structure import Structure

@disjoint_base
class Images:
    precision: Final[float]
    def __init__(self, members: Index, lanes: int, length: int) -> None: ...
    def blocks(self, structure: Structure) -> Array: ...

@disjoint_base
class GramImages(Images):
    def __init__(self, gram: Array, members: Index, lanes: int) -> None: ...

@disjoint_base
class SparseImages(Images):
    def __init__(
        self,
        data: Array,
        indices: Index,
        starts: Index,
        mean: Array,
        n: int,
        members: Index,
        lanes: int,
    ) -> None: ...

def round_columns(
    columns: Array, members: Index, out: NDArray[np.float32], lengths: Array, start: int, stop: int
) -> None: ...

@disjoint_base
class SingleImages(Images):
    def __init__(
        self,
        columns: NDArray[np.float32],
        lengths: Array,
        members: Index,
        singles: NDArray[np.float32],
        unit: float,
        widest: int,
    ) -> None: ...
