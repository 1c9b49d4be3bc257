from typing import Final

from typing_extensions import disjoint_base

from . import Array, Index

@disjoint_base
class DualNewton:
    done: Final[int]
    def __init__(
        self,
        columns: Array,
        response: Array,
        l1: Array,
        l2: Array,
        lower: Array,
        upper: Array,
        start: Array,
    ) -> None: ...
    def follow(self, alphas: Array, most_steps: int, coefs: Array, steps: Index) -> bool: ...
