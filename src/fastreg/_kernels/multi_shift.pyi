from typing_extensions import disjoint_base

from . import Array
from .rows import Rows

@disjoint_base
class MultiShift:
    theta: Array
    solutions: Array
    done: int
    def __init__(
        self,
        alphas: Array,
        cross: Array,
        scale: Array,
        mean: Array,
        column_std: Array,
        variance: float,
        goal: float,
    ) -> None: ...
    def step(self, product: Array, total: float) -> None: ...
    def run(self, rows: Rows, weights: Array | None, total: float, steps: int) -> None: ...
