from typing import Final

from typing_extensions import disjoint_base

from . import Array, Index

@disjoint_base
class Structure:
    tasks: Final[int]
    widest: Final[int]
    def __init__(
        self,
        starts: Index,
        members: Index,
        weights: Array,
        units: Array,
        l1: float,
        ridge: float,
        start: float,
        stop: float,
        tasks: int,
    ) -> None: ...
    def values(self, alphas: Array, coefs: Array) -> Array: ...
    def violations(self, alphas: Array, coefs: Array, neg_gradients: Array) -> Array: ...
    def thresholds(self, neg_gradients: Array) -> Array: ...
