from typing_extensions import disjoint_base

from . import Array, Index
from .cells import Cells

def sampled_edges(cells: Cells, factor: int, most: int) -> tuple[Index, Array] | None: ...

@disjoint_base
class ApproximateCholesky:
    def __init__(self, ends: Index, weights: Array, nodes: int) -> None: ...
    def solve(self, x: Array) -> None: ...
