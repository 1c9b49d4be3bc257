from typing_extensions import disjoint_base

from . import Array, Mask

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
