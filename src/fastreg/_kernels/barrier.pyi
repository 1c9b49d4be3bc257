from . import Array

def duals(state: Array, low: float, high: float) -> Array: ...
def curvatures(state: Array, softness: float, out: Array, start: int, stop: int) -> None: ...
def aim(
    state: Array,
    residuals: Array,
    curvature: Array,
    low: float,
    high: float,
    softness: float,
    target: float,
    corrected: bool,
    step: Array,
    out: Array,
    start: int,
    stop: int,
) -> None: ...
def follow(
    state: Array,
    curvature: Array,
    low: float,
    high: float,
    change: Array,
    step: Array,
    start: int,
    stop: int,
) -> None: ...
def complete(
    state: Array,
    curvature: Array,
    change: Array,
    weights: Array | None,
    step: Array,
    start: int,
    stop: int,
) -> tuple[float, float, float, float, float, float]: ...
def advance(
    state: Array, step: Array, dual: float, primal: float, start: int, stop: int
) -> None: ...
