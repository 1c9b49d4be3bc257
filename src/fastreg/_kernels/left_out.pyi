from typing_extensions import disjoint_base

from . import Array, Mask
from .rows import Rows

@disjoint_base
class TallResiduals:
    def __init__(
        self,
        rows: Rows,
        mean: Array,
        responses: Array,
        shares: Array,
        intercept: bool,
        floor: float,
        coefs: Array,
        directions: Array,
        inverse: Array,
        expansion: Array | None,
    ) -> None: ...
    def of(self, start: int, stop: int) -> tuple[Array, Mask]: ...

def error_sums(
    residuals: Array, shares: Array, units: Array, parts: Array, means: Array | None
) -> Array: ...
