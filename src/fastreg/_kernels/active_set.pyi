from typing_extensions import disjoint_base

from . import Array, Index

@disjoint_base
class ActiveSet:
    def __init__(
        self,
        hessian: Array,
        linear: Array,
        l1: Array,
        l2: Array,
        lower: Array,
        upper: Array,
        start: Array,
        workspace: Array,
    ) -> None: ...
    def inherit(self, other: ActiveSet, places: Index) -> None: ...
    def follow(self, alphas: Array, max_rounds: int, coefs: Array, rounds: Index) -> bool: ...
    def solve_each(
        self, linears: Array, alphas: Array, max_rounds: int, coefs: Array, rounds: Index
    ) -> bool: ...
