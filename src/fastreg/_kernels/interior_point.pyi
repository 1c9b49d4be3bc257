from collections.abc import Callable
from typing import Final

from typing_extensions import disjoint_base

from . import Array

@disjoint_base
class InteriorPoint:
    mu: Final[float]
    def __init__(
        self, rows: Array, y: Array, low: Array, quadratic: Array, linear: Array, mu: float
    ) -> None: ...
    def state(self) -> tuple[Array, Array, Array]: ...
    def iterate(self, gram_of: Callable[[Array], Array] | None) -> float: ...
