from typing import Any, Final

from typing_extensions import disjoint_base

from . import Array, Index

IDLE: Final[int]
CURVED: Final[int]

@disjoint_base
class Columns:
    def __init__(self, matrix: Array) -> None: ...

@disjoint_base
class Simplex:
    step_work: Final[int]
    steps: Final[int]
    def __init__(self, program: Any, nudges: Array, metric: Array) -> None: ...
    def restart(
        self,
        x: Array,
        residuals: Array,
        sides: Array,
        ray: Array,
        owners: Index,
        edges: Array,
        squared_lengths: Array,
        neg_gradient: Array,
    ) -> Array: ...
    def run(self, most: int) -> bool: ...
