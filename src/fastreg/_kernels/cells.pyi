from typing import Final

from typing_extensions import disjoint_base

from . import Array, Codes, Index

@disjoint_base
class Cells:
    levels: Final[int]
    size: Final[int]
    pairs: Final[float]
    def __init__(
        self,
        codes: Codes,
        low: int,
        levels: int,
        weights: Array | None,
        order: Codes,
        starts: Index,
        first: int,
        last: int,
    ) -> None: ...
    def product(self, x: Array) -> Array: ...
    def diagonal(self) -> Array: ...
    def dense(self) -> Array: ...
