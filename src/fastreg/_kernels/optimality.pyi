from typing_extensions import disjoint_base

from . import Array, Index

@disjoint_base
class Coordinatewise:
    def __init__(self, l1: Array, l2: Array, lower: Array, upper: Array) -> None: ...
    def violations(
        self, alpha: float, coef: Array, neg_gradient: Array, column_std: Array
    ) -> tuple[Array, float, float, float]: ...
    def excesses(self, alpha: float, neg_gradient: Array, column_std: Array) -> Array: ...
    def dual_gap(
        self, alpha: float, coef: Array, neg_gradient: Array, margins: Array, shrink: float
    ) -> tuple[float, float]: ...
    def along_path(
        self, alphas: Array, coefs: Array, neg_gradients: Array, errors: Array, column_std: Array
    ) -> Array: ...
    def count_optimal(
        self, alphas: Array, neg_gradients: Array, errors: Array, column_std: Array, columns: Index
    ) -> int: ...
