from typing import Final

from . import Array, Codes, Index

WIDTH: Final[int]

def cubic(
    x: Array,
    low: float,
    density: float,
    intervals: int,
    cyclic: bool,
    first: int,
    starts: Codes,
    values: Array,
) -> None: ...
def add_gram(
    starts: Codes, values: Array, widths: Codes, weights: Array | None, out: Array
) -> None: ...
def multiply(starts: Codes, values: Array, vector: Array, out: Array) -> None: ...
def level_products(
    starts: Codes,
    values: Array,
    widths: Codes,
    weights: Array | None,
    z: Array,
    bounds: Index,
    size: int,
) -> tuple[Array, Index, Codes, Array]: ...
