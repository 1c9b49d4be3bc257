from collections.abc import Sequence

from typing_extensions import disjoint_base

from . import Array, Codes
from .rows import Rows

@disjoint_base
class TableRows(Rows):
    def __init__(
        self, slots: Sequence[tuple[Array | None, Codes | None, Codes]], n: int, p: int
    ) -> None: ...

@disjoint_base
class JoinedRows(Rows):
    def __init__(self, base: Rows, y: Array, y_shift: Array) -> None: ...

@disjoint_base
class ProjectedRows(Rows):
    def __init__(self, base: Rows, codes: Codes, effects: Array) -> None: ...
