from typing_extensions import disjoint_base

from . import Array
from .images import Images
from .structure import Structure

@disjoint_base
class Descent:
    def __init__(
        self,
        images: Images,
        structure: Structure,
        blocks: Array,
        coefs: Array,
        neg_gradients: Array,
        deviations: Array,
    ) -> None: ...
    def current(self) -> Array: ...
    def run(self, alphas: Array, tolerances: Array, epochs: int) -> bool: ...
