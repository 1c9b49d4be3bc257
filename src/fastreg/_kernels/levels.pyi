from typing import Any

from numpy.typing import NDArray

from . import Array, Codes, Index, Mask
from .rows import Rows

def extremes(values: NDArray[Any]) -> tuple[int, int]: ...
def counts(values: NDArray[Any], low: int, size: int) -> Codes: ...
def look_up(values: NDArray[Any], low: int, table: Codes, out: Codes) -> None: ...
def level_sums(
    rows: Rows, codes: Codes, levels: int, factors: Array | None, start: int, stop: int
) -> Array: ...
def singletons(codes: Codes, level_counts: Codes) -> Mask: ...
def components(first: Codes, second: Codes, levels: int) -> tuple[Codes, Codes]: ...
def is_nested(inner: Codes, outer: Codes, levels: int) -> bool: ...
def grouped_order(codes: Codes, low: int, starts: Index) -> Codes: ...
def sums(
    codes: Codes,
    vector: Array,
    weights: Array | None,
    shift: float,
    levels: int,
    start: int,
    stop: int,
) -> Array: ...
def subtract(
    codes: Codes, effects: Array, vector: Array, shift: float, out: Array, start: int, stop: int
) -> None: ...
def transfer(
    table: Array,
    source: Codes,
    target: Codes,
    low: int,
    levels: int,
    weights: Array | None,
    start: int,
    stop: int,
) -> Array: ...
