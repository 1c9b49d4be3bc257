from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from . import Array, Codes, Index
from .rows import Rows
from .squares import Squares

def products(
    rows: Rows, codes: Codes, coefs: Array, intercepts: Array, out: Array, start: int, stop: int
) -> None: ...

@disjoint_base
class Groups(Squares):
    def __init__(
        self,
        batch: Any,
        poll: Callable[[], None],
        codes: Codes,
        starts: Index,
        power: int,
        probes: Array,
    ) -> None: ...
    def fit(self, start: int, stop: int) -> None: ...
