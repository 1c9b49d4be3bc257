from typing import Final

from typing_extensions import disjoint_base

from . import Array, Index, Singles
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
    columns: Array, members: Index, out: Singles, lengths: Array, places: Index
) -> None: ...

@disjoint_base
class SingleImages(Images):
    def __init__(
        self,
        columns: Singles,
        lengths: Array,
        members: Index,
        singles: Singles,
        unit: float,
        widest: int,
    ) -> None: ...
