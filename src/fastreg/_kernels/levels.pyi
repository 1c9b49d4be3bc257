from typing import Any

from numpy.typing import NDArray

from . import Array, Codes, Index, Mask
from .rows import Rows

def extremes(values: NDArray[Any]) -> tuple[int, int]: ...
def from_zero(
    values: NDArray[Any],
    rows: Index | None,
    low: int,
    codes: Codes,
    mask: Mask,
    start: int,
    stop: int,
) -> None: ...
def look_up(distinct: Index, codes: Codes) -> None: ...
def counts(codes: Codes, low: int, size: int) -> Codes: ...
def renumber(codes: Codes, low: int, out: Codes, size: int) -> Codes: ...
def level_sums(
    rows: Rows,
    codes: Codes,
    levels: int,
    factors: Array | None,
    with_squares: bool,
    start: int,
    stop: int,
    leading: Array | None = None,
) -> Array: ...
def level_grams(
    rows: Rows, codes: Codes, levels: int, y: Array, weights: Array | None, start: int, stop: int
) -> Array: ...
def project(
    rows: Rows,
    codes: Codes,
    effects: Array,
    weights: Array | None,
    with_gram: bool,
    left: Array,
    right: Array,
    start: int,
    stop: int,
) -> tuple[Array, Array]: ...
def sums(
    codes: Codes, vector: Array, weights: Array | None, levels: int, start: int, stop: int
) -> Array: ...
def most_explained(sums: Array, totals: Array) -> float: ...
def shares(codes: Codes, weights: Array | None, inverse_totals: Array, levels: int) -> Array: ...
def add_crossed(
    first: Codes,
    first_places: Index,
    second: Codes,
    second_places: Index,
    weights: Array | None,
    out: Array,
) -> None: ...
def subtract(
    codes: Codes, effects: Array, vector: Array, shift: float, out: Array, start: int, stop: int
) -> None: ...
def without_singletons(codes: Codes, level_counts: Codes, starts: Index) -> tuple[Index, Codes]: ...
def components(
    codes: Codes, level_counts: Codes, starts: list[int], first: int, second: int
) -> tuple[Codes, Codes]: ...
def is_nested(inner: Codes, outer: Codes, levels: int) -> bool: ...
def bounds(level_counts: Codes) -> Index: ...
def is_sorted(codes: Codes) -> bool: ...
def put_in_order(codes: Codes, starts: Index, values: NDArray[Any], out: NDArray[Any]) -> None: ...
