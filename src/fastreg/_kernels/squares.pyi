from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

@disjoint_base
class Squares:
    optimality: float
    gap: float
    converged: bool
    rotated: bool
    def __init__(self, batch: Any, poll: Callable[[], None]) -> None: ...
