from typing_extensions import disjoint_base

from . import Array, Index

def m_scale(
    residual: Array, weights: Array | None, target: float, guess: float, zero: float
) -> float: ...
def elemental_fits(rows: Array, y: Array, orders: Index) -> tuple[Array, Index]: ...

@disjoint_base
class Reweighter:
    def __init__(
        self, rows: Array, y: Array, weights: Array | None, target: float, zero: float
    ) -> None: ...
    def improve(self, thetas: Array) -> Array: ...
