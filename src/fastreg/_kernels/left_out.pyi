from . import Array, Mask

def divide_residuals(
    fitted: Array,
    responses: Array,
    leverages: Array,
    shares: Array,
    intercept: bool,
    least_room: float,
    wrong: Mask,
) -> None: ...
def error_sums(residuals: Array, shares: Array) -> Array: ...
