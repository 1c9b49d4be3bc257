from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from . import Index
from .squares import Squares

@disjoint_base
class Windows(Squares):
    def __init__(
        self, batch: Any, poll: Callable[[], None], slots: Index, window: int, half_life: float
    ) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
