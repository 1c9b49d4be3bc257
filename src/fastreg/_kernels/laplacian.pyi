from typing import Self

from typing_extensions import disjoint_base

from . import Array
from .cells import Cells

@disjoint_base
class Graph:
    def __init__(self, nodes: int) -> None: ...
    def add_groups(self, cells: Cells, factor: int, low: int) -> None: ...
    def __iadd__(self, other: Graph, /) -> Self: ...

@disjoint_base
class Buckets:
    def __init__(self, nodes: int) -> None: ...

@disjoint_base
class Cholesky:
    def __init__(self, graph: Graph) -> None: ...
    def solve(self, x: Array) -> None: ...
