"""Invert a positive definite matrix on threads, by Gauss and Jordan's method in tiles.

It takes the flops of a Cholesky factor and its inverse, nearly all in products of tiles.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from .._kernels import Array
from .._kernels.sweep import Sweep, mirror
from .blocks import even_spans
from .threads import in_order

_TILE = 128


def invert_bordered(matrix: Array) -> float:
    """In place, from the lower triangle of [[M, b], [bᵀ, c]], find all of
    [[M⁻¹, −x], [−xᵀ, bᵀx − c]], where M x = b.

    Returns the log determinant of M; NaN if that is not positive definite.
    """
    order, total = len(matrix) - 1, 0.0
    pivots = even_spans(order, -(-order // _TILE))
    sweep = Sweep(matrix, min(max(order, 1), _TILE))
    run = map if len(pivots) < 3 else in_order
    for pivot in pivots:
        if (total := total + sweep.pivot(*pivot)) != total:
            return total
        others = [own for own in [(order, order + 1), *reversed(pivots)] if own != pivot]
        for step in (sweep.scale, sweep.update):
            list(run(partial(_on_rows, step), others))
    symmetrise(matrix, -1.0)
    return total


def symmetrise(matrix: Array, factor: float = 1.0) -> None:
    """Scale a lower triangle and mirror it, in place and on threads."""
    rows = list(pairwise([*range(0, len(matrix), 2 * _TILE), len(matrix)]))
    list(in_order(partial(_on_rows, partial(mirror, matrix, factor)), rows[::-1]))


def _on_rows(step: Callable[[int, int], None], rows: tuple[int, int]) -> None:
    step(*rows)
