"""The dense algebra that sets the simplex method up: a basis, and its edges.

A *basis* is a set of a program's hinges whose normals are independent. simplex.pyx has the edges.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._kernels import TINY, Array, Index
from ..._kernels.simplex import IDLE
from ..._numerics import linalg
from .program import HingeProgram

# A pivot is rounding below the first share of its row, or in a Gram matrix below the second.
_SINGULAR, _DEPENDENT = 1e-14, 1e-11


class _Split(NamedTuple):
    """Some hinges, by the kind of their normals."""

    held: Index
    """The columns that have a hinge with a unit normal."""
    of_units: Index
    """For each of them, the place of one such hinge."""
    free: Index
    """The other columns."""
    of_rows: Index
    """The places of the hinges whose normals are `rows`."""
    rows: Array


def _split(program: HingeProgram, hinges: Index) -> _Split:
    columns = program.normals[hinges] - len(program.rows)
    holder = np.full(program.order, -1)
    holder[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    held, free = np.flatnonzero(holder >= 0), np.flatnonzero(holder < 0)
    of_rows = np.flatnonzero(columns < 0)
    return _Split(held, holder[held], free, of_rows, program.rows[program.normals[hinges[of_rows]]])


def edges_of(program: HingeProgram, hinges: Index) -> tuple[Array, Index]:
    """The edges of a basis of these hinges, or of independent ones among them; and their owners."""
    while (found := _edges(program, hinges)) is None:
        fewer = independent(program, hinges, np.ones(len(hinges)))
        hinges = fewer if len(fewer) < len(hinges) else hinges[: len(hinges) // 2]
    return found


def _edges(program: HingeProgram, basis: Index) -> tuple[Array, Index] | None:
    """An edge for each column, and its owner; None if the hinges are no basis."""
    held, of_units, free, of_rows, rows = _split(program, basis)
    edges, owners, k = np.eye(program.order), np.full(program.order, IDLE), len(rows)
    owners[held] = basis[of_units]
    if not 0 < k <= len(free):
        return None if k else (edges, owners)
    movable = rows[:, free]
    factor, pivots, _ = lapack.dgetrf(movable.T)
    if not (np.abs(factor.diagonal()) > _SINGULAR * np.abs(movable).max(axis=1)).all():
        return None
    # The pivots choose a column for each row, and those columns make up for the others' moves.
    basic = free[_pivot_order(pivots, len(free))[:k]]
    inverse = lapack.dgetri(factor[:k], np.arange(k), lwork=64 * k)[0]
    owners[basic] = basis[of_rows]
    others = np.flatnonzero(np.bincount(basic, minlength=program.order) == 0)
    edges[others[:, None], basic] = -linalg.product(rows[:, others].T, inverse)
    edges[basic[:, None], basic] = inverse
    return edges, owners


def independent(program: HingeProgram, hinges: Index, firmness: Array) -> Index:
    """As many of the hinges as are clearly independent: unit normals first, then the firmest."""
    _, of_units, free, of_rows, rows = _split(program, hinges)
    rows = rows[:, free]
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + TINY
    gram = rows.T @ rows
    spanning, _ = _pivoted_cholesky(gram, gram.diagonal())
    if not len(spanning):
        return hinges[of_units]
    pivots = lapack.dgetrf(rows[:, spanning] * np.sqrt(firmness[of_rows, None]))[1]
    return hinges[np.append(of_units, of_rows[_pivot_order(pivots, len(rows))[: len(spanning)]])]


def orthonormalised(edges: Array, form: Array) -> tuple[Index, Array]:
    """Which edges span the directions in which a semi-definite form is clearly not flat, and
    combinations of those that are orthonormal in it."""
    summands = edges**2 @ (form.diagonal() + _SINGULAR * form.diagonal().max())
    products = linalg.product(linalg.product(edges, form), edges.T)
    chosen, factor = _pivoted_cholesky(products, summands)
    return chosen, linalg.solve_upper(factor, edges[chosen], transposed=True)


def _pivot_order(pivots: Index, size: int) -> Index:
    """The rows that an LU factorisation has brought to the top, in turn, then the others."""
    return lapack.dlaswp(np.arange(size, dtype=float)[:, None], pivots)[:, 0].astype(np.intp)


def _pivoted_cholesky(matrix: Array, summands: Array) -> tuple[Index, Array]:
    """The clearly independent rows of a semi-definite matrix, and the upper factor of their block.
    `summands` is the size of what was added up to make each entry of the diagonal."""
    scale = np.sqrt(summands + TINY)
    scaled = matrix / scale / scale[:, None]
    if scaled.diagonal().max(initial=0) <= _DEPENDENT:
        return np.empty(0, np.intp), matrix[:0, :0]
    factor, pivots, rank, _ = lapack.dpstrf(scaled, tol=_DEPENDENT)
    chosen = pivots[:rank].astype(np.intp) - 1
    return chosen, factor[:rank, :rank] * scale[chosen]
