from typing_extensions import disjoint_base

from . import Array

@disjoint_base
class ActiveSet:
    @property
    def coef(self) -> Array: ...
    @property
    def gradient(self) -> Array: ...
    @property
    def rounds(self) -> int: ...
    def __init__(
        self,
        hessian: Array,
        linear: Array,
        l1: Array,
        l2: Array,
        lower: Array,
        upper: Array,
        start: Array,
    ) -> None: ...
    def begin(self, alpha: float) -> None: ...
    def advance(self, max_rounds: int) -> bool: ...
