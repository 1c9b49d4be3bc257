from typing_extensions import disjoint_base

from . import Array, Index, Singles

def scaled_gram(columns: Singles, factors: Array) -> Singles: ...
def group_sums(columns: Singles, factors: Singles, starts: Index, out: Singles) -> None: ...

@disjoint_base
class Rounds:
    def __init__(
        self,
        columns: Singles,
        lengths: Array,
        starts: Index,
        mixes: Array,
        matrices: tuple[Singles, Singles, Singles],
        falls: Array,
        strengths: Array,
    ) -> None: ...
    def run(self, base: Array, neg_gradients: Array, goal: float) -> tuple[Array, float]: ...
