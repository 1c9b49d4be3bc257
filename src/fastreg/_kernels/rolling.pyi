from collections.abc import Callable

from typing_extensions import disjoint_base

from . import Array
from .rows import Rows

@disjoint_base
class Windows:
    optimality: float
    gap: float
    rank: int
    converged: bool
    rotated: bool
    def __init__(
        self,
        rows: Rows,
        y: Array,
        window: int,
        ridge: float,
        centred: bool,
        epsilon: Array,
        tol: float,
        coefs: Array,
        intercepts: Array,
        poll: Callable[[], None],
    ) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
