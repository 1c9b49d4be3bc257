from typing_extensions import disjoint_base

from . import Array, Index, Mask

@disjoint_base
class Separable:
    def __init__(self, l1: Array, l2: Array, lower: Array, upper: Array, spread: Array) -> None: ...
    def violations(
        self, alpha: float, coef: Array, pull: Array
    ) -> tuple[Array, float, float, float]: ...
    def dual_gap(
        self,
        alpha: float,
        coef: Array,
        pull: Array,
        doubt: float,
        settled: Mask | None,
        shrink: float,
    ) -> tuple[float, float]: ...
    def select(self, columns: Index) -> Separable: ...
    def along_path(self, alphas: Array, coefs: Array, pulls: Array, doubts: Array) -> Array: ...
    def unpressed(self, alphas: Array, pulls: Array, doubts: Array, columns: Index) -> int: ...
