from . import Array, Index

def descend(
    data: Array,
    indices: Index | None,
    indptr: Index,
    mean: Array,
    variance: Array,
    root_weights: Array,
    l1: Array,
    l2: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    epochs: int,
) -> float: ...
