from typing import Any

from numpy.typing import NDArray

from . import Array

def dots(rows: NDArray[Any], vectors: NDArray[Any], out: Array, start: int, stop: int) -> None: ...
def axpys(
    rows: NDArray[Any], factors: NDArray[Any], out: NDArray[Any], start: int, stop: int
) -> None: ...
