"""Make the design of X and y less the effects of absorbed factors."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._kernels import EPS, Array, Index
from ..._numerics.blocks import blocks
from ..._numerics.threads import in_order
from .. import magnitudes
from ..design import Design
from ..memory import describe_array, most_columns
from ..storage.base import MISS, Source, Storage
from ..storage.dense import DenseStorage
from ..storage.projected import ProjectedStorage
from ..weights import Weights
from .absorbed import Absorbed, Response
from .elimination import Elimination
from .factors import Factors

# What a projection may leave of a column that the factors make up, as a share of its deviation.
_DIRECT_NOISE, _ITERATIVE_NOISE = 1e-11, 1e-8
# The projected columns are written out if they take no more than this many times X's memory.
_MOST_GROWTH = 2


def absorb(
    storage: Storage,
    y: Array,
    given: Array | None,
    factors: Factors,
    names: tuple[Any, ...] | None = None,
) -> Design:
    """The design with no intercept whose columns and y are orthogonal to every level's indicator,
    under the `given` weights. It takes over the storage."""
    weights, p = Weights(factors.n, given), storage.rows.p
    if p > most_columns(factors.levels, storage.entries):
        raise MemoryError(
            f"absorbing {factors.levels:,} levels from {p:,} columns needs "
            f"{describe_array(factors.levels, p)}: absorb the terms' large factors too"
        )
    storage.set_shift(storage.rows.pilot()[:-1])
    response, elimination = Response.of(y, weights), Elimination(factors, weights.values)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, square, _ = storage.column_sums(*_first(response), weights.values) / weights.total
        magnitudes.check_columns(storage, names, square)
    sums = np.column_stack([elimination.column_sums(storage), *response.sums(elimination)])
    squares = np.append(square, response.square) * weights.total
    effects, null = elimination.effects(sums, squares, with_null=True)
    y_effects = effects[:, p] if y.ndim == 1 else effects[:, p:]
    absorbed = Absorbed(elimination, storage.shift, effects[:, :p], response, y_effects, null)

    projected = without_effects(storage, factors, absorbed.x_effects).with_precision_of(storage)
    if storage.source is None:
        unit = 2 * (storage.epsilon if storage.single is None else storage.single * storage.epsilon)
        noise = np.maximum(unit, 2 * EPS) * np.sqrt(square + storage.shift**2)
        noise += (_DIRECT_NOISE if elimination.is_direct else _ITERATIVE_NOISE) * np.sqrt(square)
        projected.source = Source(np.sqrt(np.maximum(square - mean**2, 0)), noise)
    design = Design(projected, absorbed.projected_y(), given, False, names)
    design.absorbed = absorbed
    return design


def _first(response: Response) -> tuple[Array, float]:
    y, shift = response.columns()[0]
    return np.ascontiguousarray(y), shift


def without_effects(storage: Storage, factors: Factors, effects: Array) -> Storage:
    """X - shift - D @ effects: written out if that takes little memory, which speeds every pass."""
    projected = ProjectedStorage(storage, factors.codes, effects)
    n, p = factors.n, storage.rows.p
    if n * p > _MOST_GROWTH * storage.entries:
        return projected
    projected.set_shift(np.zeros(p))
    out = np.empty((n, p))

    def write(span: tuple[int, int]) -> None:
        projected.rows.write(np.arange(*span), out[slice(*span)], None)

    list(in_order(write, blocks(n, MISS * n * p)))
    return DenseStorage(out)


def reprojected(design: Design, elimination: Elimination) -> tuple[Storage, Array]:
    """The design's columns less their effects under other weights; and those effects."""
    effects = elimination.effects(elimination.column_sums(design.storage)).values
    return without_effects(design.storage, elimination.factors, effects), effects


def without_singletons(design: Design) -> tuple[Design, Index | None]:
    """The design without the rows that are alone in a level, and the rows that are left in it.

    The effects fit such rows exactly, so the others' projections stay as they are.
    """
    absorbed = design.absorbed
    if absorbed is None or (alone := absorbed.factors.singletons()) is None:
        return design, None
    if not len(rows := np.flatnonzero(~alone)):
        raise ValueError(
            "every row is alone in a level of an absorbed factor, so the effects fit all rows and "
            "leave nothing to estimate: absorb factors with fewer levels"
        )
    part = design.take(rows)
    part.absorbed = replace(
        absorbed,
        elimination=Elimination(absorbed.factors.take(rows), part.weights.values),
        response=Response.of(absorbed.response.y[rows], part.weights, absorbed.response.shift),
        singleton_mass=design.weights.mass - part.weights.mass,
    )
    return part, rows
