from . import Array, Index

def nearness(
    residuals: Array,
    norms: Array,
    weights: Array | None,
    kink: float,
    other_kink: float,
    least_distance: float,
    radius: float,
) -> Array: ...
def draw(
    importance: Array, threshold: float, norms: Array, weights: Array | None, even: float, seed: int
) -> tuple[Index, Array]: ...
