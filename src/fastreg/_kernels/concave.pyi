from typing_extensions import disjoint_base

from . import Array
from .structure import Structure

@disjoint_base
class ConcaveDescent:
    def __init__(
        self, gram: Array, structure: Structure, coefs: Array, neg_gradients: Array
    ) -> None: ...
    def current(self) -> Array: ...
    def run(self, alphas: Array, tolerances: Array, epochs: int) -> bool: ...
