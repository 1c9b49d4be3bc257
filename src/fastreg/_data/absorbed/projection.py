"""Make the design of X and y less the effects of absorbed factors."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import EPS, Array, Index, levels
from ..._kernels.rows import Rows
from ..._kernels.table_rows import JoinedRows
from ..._numerics.blocks import added, blocks, taken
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
from .factors import Factors, level_sums

# What a projection may leave of a column that the factors make up, as a share of its deviation.
_DIRECT_NOISE, _ITERATIVE_NOISE = 1e-11, 1e-8
# The projected columns are written out if they take no more than this many times X's memory.
_MOST_GROWTH = 2
# Up to this many columns and responses, their Gram matrix takes less time than a pass.
_CHEAP_GRAM = 30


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
    targets, elimination = y.reshape(len(y), -1), Elimination(factors, weights.values)
    shift = magnitudes.pilot_response(targets.T)
    rows = JoinedRows(storage.rows, targets, shift)
    with np.errstate(over="ignore", invalid="ignore"):
        table, moments = level_sums(rows, factors.codes, factors.levels, weights.values, True)
        means, squares = moments / weights.total
        mean, square, y_mean, y_square = means[:p], squares[:p], means[p:], squares[p:]
        magnitudes.check_columns(storage, names, square)
    magnitudes.check_responses(targets.T, shift, y_square)
    elimination.solve(table, rows.p, moments[1], with_null=True)

    own = 0 if y.ndim == 1 else slice(None)
    response, y_effects = Response(y, shift[own], y_mean[own], y_square[own]), table[:, p : rows.p]
    null = None if elimination.schur is None else table[:, rows.p]
    projected, projected_y, peaks, sums = _less_effects(storage, rows, elimination, table)
    of_columns = storage.shift, table[:, :p], peaks
    absorbed = Absorbed(elimination, *of_columns, response, y_effects[:, own], null)
    projected.with_precision_of(storage)
    if storage.source is None:
        single, epsilon = storage.single, storage.epsilon
        unit = 2 * (epsilon if single is None else np.where(single, epsilon, EPS))
        share, size = _DIRECT_NOISE if elimination.is_direct else _ITERATIVE_NOISE, np.sqrt(square)
        noise = unit * np.hypot(size, storage.shift) + share * size
        projected.source = Source(np.sqrt(np.maximum(square - mean**2, 0)), noise)
    y = absorbed.projected_y() if projected_y is None else projected_y[:, own]
    design = Design(projected, y, given, False, names)
    design.absorbed = absorbed
    if sums is not None:
        design.measure(gram=True, sums=sums)
    return design


class _Projected(NamedTuple):
    storage: Storage
    y: Array | None
    peaks: Array
    sums: Array | None
    """The lower triangle of the weighted Gram matrix of the columns and the first response."""


def _less_effects(
    storage: Storage, rows: Rows, elimination: Elimination, table: Array
) -> _Projected:
    """X - shift - D @ effects, and likewise any responses that follow it in the `rows`.

    They are written out, and measured on the way, if that takes little memory, which speeds every
    pass. If not, the effects are subtracted as X is read, and the rest is left to the caller.
    """
    codes, n, p = elimination.factors.codes, rows.n, storage.rows.p
    if n * p > _MOST_GROWTH * storage.entries:
        unknown = np.full(p, np.inf)
        return _Projected(ProjectedStorage(storage, codes, table[:, :p]), None, unknown, None)
    X, y, with_gram = np.empty((n, p)), np.empty((n, rows.p - p)), rows.p <= _CHEAP_GRAM
    project = partial(levels.project, rows, codes, table, elimination.weights, with_gram, X, y)
    spans = blocks(n, MISS * n * rows.p)
    squares, sums = zip(*in_order(lambda span: project(*span), spans), strict=True)
    gram = added(iter(sums)) if with_gram else None
    return _Projected(DenseStorage(X), y, np.sqrt(reduce(np.maximum, squares)), gram)


def reprojected(design: Design, elimination: Elimination) -> tuple[Storage, Array]:
    """The design's columns less their effects under other weights; and those effects."""
    storage, factors = design.storage, elimination.factors
    table, _ = level_sums(storage.rows, factors.codes, factors.levels, elimination.weights)
    elimination.solve(table, design.p)
    effects = table[:, : design.p]
    return ProjectedStorage(storage, factors.codes, effects), effects


def without_singletons(design: Design) -> tuple[Design, Index | None]:
    """The design without the rows that are alone in a level, and the rows that are left in it.

    The effects fit such rows exactly, so the others' projections stay as they are.
    """
    absorbed = design.absorbed
    if absorbed is None or not np.count_nonzero(absorbed.factors.counts == 1):
        return design, None
    absorbed.elimination.release()
    factors, rows = absorbed.factors.without_singletons()
    if not len(rows):
        raise ValueError(
            "every row is alone in a level of an absorbed factor, so the effects fit all rows and "
            "leave nothing to estimate: absorb factors with fewer levels"
        )
    # Those rows are zero, so the others' sums of products are those of all.
    moments = design.moments.of_mass(design.weights.mass_of(rows))
    part, response = design.take(rows, moments), absorbed.response
    part.absorbed = replace(
        absorbed,
        elimination=Elimination(factors, part.weights.values),
        response=Response.of(taken(response.y, rows), part.weights, response.shift),
        singleton_mass=design.weights.mass - part.weights.mass,
    )
    return part, rows
