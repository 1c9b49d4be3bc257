from typing_extensions import disjoint_base

from . import Array, Codes, Index

@disjoint_base
class Fronts:
    def __init__(
        self,
        k: int,
        fronts: Array,
        bounds: Index,
        columns: Codes,
        border: Array,
        parents: Codes,
        places: Index,
    ) -> None: ...
    def eliminate(
        self,
        root: Array,
        inverses: Array,
        dense: Array,
        fronts: Array,
        border: Array,
        start: int,
        stop: int,
    ) -> float: ...
    def substitute(
        self,
        inverses: Array,
        solution: Array,
        inverse: Array,
        outer: Solved | None,
        own: Solved,
        start: int,
        stop: int,
    ) -> Array: ...
    def reduce(
        self,
        inverses: Array,
        tangents: Array,
        scores: Array,
        inner: Array,
        dense: Array,
        outer: Array,
        start: int,
        stop: int,
    ) -> Array: ...

@disjoint_base
class Solved:
    def __init__(self, solution: Array, scores: Array, fronts: Array, border: Array) -> None: ...
