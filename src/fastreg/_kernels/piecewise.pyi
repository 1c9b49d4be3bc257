from typing_extensions import disjoint_base

from . import Array, Coded, Index

@disjoint_base
class Factor:
    def __init__(self, capacity: int) -> None: ...

@disjoint_base
class PiecewisePath:
    done: int
    def __init__(
        self,
        columns: Array,
        response: Array,
        roots: Array,
        kernel: Coded,
        l1: Array,
        l2: Array,
        lower: Array,
        upper: Array,
        start: Array,
        fit_intercept: bool,
    ) -> None: ...
    def follow(self, alphas: Array, most_steps: int, thetas: Array, steps: Index) -> bool: ...
