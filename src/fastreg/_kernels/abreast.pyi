import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from . import Array, Index

WIDTH: int
AHEAD: int
ROUNDING: float

@disjoint_base
class Descent:
    work: float
    epochs: int
    def __init__(
        self,
        data: Array,
        indices: NDArray[np.int32],
        indptr: Index,
        columns: Array,
        response: Array,
    ) -> None: ...
    def begin(self, alphas: Array, starts: Array) -> None: ...
    def advance(self, tol: float, most_work: float) -> bool: ...
    def solutions(self) -> Array: ...
