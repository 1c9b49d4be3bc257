from typing import Any

from . import Array
from .rows import Rows

MOST_COLUMNS: int

def fit(
    rows: Rows,
    y: Array,
    y_shift: float,
    weights: Array | None,
    total: float,
    intercept: bool,
    epsilon: float,
    known: Any,
) -> tuple[Array, Array, Array, float, float, float, float, float] | None: ...
def predict(X: Array, coef: Array, intercept: float | Array) -> Array | None: ...
