from . import Array, Coded, Index
from .rows import Rows

def gram(
    rows: Rows, y: Array, y_shift: float, weights: Array | None, start: int, stop: int
) -> Array: ...
def gram_rows(
    rows: Rows,
    columns: Index,
    y: Array | None,
    y_shift: float,
    weights: Array | None,
    start: int,
    stop: int,
) -> Array: ...
def symmetrise(lower: Array, factor: float, pivot: int) -> None: ...
def reciprocal(values: Array) -> Array: ...
def all_within(values: Array, low: float, high: float) -> bool: ...
def mirror(matrix: Array, start: int, stop: int) -> None: ...
def add_multiple(total: Array, factor: float, matrix: Array) -> None: ...
def triangle(rows: Rows, weights: Array | None, start: int, stop: int) -> Array: ...
def column_sums(
    rows: Rows, y: Array, y_shift: float, weights: Array | None, start: int, stop: int
) -> Array: ...
def multiply(
    rows: Rows,
    thetas: Array,
    squared: bool,
    y: Array | None,
    y_shift: float,
    out: Array,
    start: int,
    stop: int,
) -> None: ...
def hessian_product(
    rows: Rows, weights: Array | None, theta: Array, start: int, stop: int
) -> Array: ...
def sweep(
    rows: Rows,
    y: Array,
    y_shift: float,
    weights: Array | None,
    theta: Array,
    kernel: Coded,
    residuals: Array | None,
    metric: Array | None,
    row_norms: Array | None,
    start: int,
    stop: int,
) -> Array: ...
def exact_sweep(
    rows: Rows, y: Array, y_shift: float, weights: Array | None, theta: Array, start: int, stop: int
) -> Array: ...
def intercept(shift: Array, y_shift: float, theta: Array) -> float: ...
def intercepts(shift: Array, y_shifts: Array, thetas: Array) -> Array: ...
def accumulate(rows: Rows, factors: Array, start: int, stop: int) -> Array: ...
