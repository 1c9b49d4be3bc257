"""From smooths and the cross-products of their splines to ridge penalties."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ..._kernels import Array
from ..._numerics import linalg
from ..._solvers.likelihood.equations import Block
from ..._solvers.likelihood.variances import Roughness
from .smooth import Smooth

# A straight part that keeps no more than this share of its squares is made up by other columns.
_SHARED = 1e-10
_MOST_START = 8.0


class Curve(NamedTuple):
    """A smooth in one level of its factor."""

    smooth: Smooth
    level: Any
    block: Block
    axes: Array
    penalties: Array

    @property
    def name(self) -> str:
        return self.smooth.name + f" in {self.level}" * (self.smooth.by is not None)

    @property
    def can_bend(self) -> bool:
        return bool(self.axes[:, self.penalties.any(axis=0)].any())


def curves_of(smooth: Smooth, first: int, means: Array) -> list[Curve]:
    """Its columns begin at `first`, and have these means over all rows, whatever their level."""
    (axes, penalties), k = smooth.penalty(means), len(means)
    return [
        Curve(smooth, level, Block(first + k * j, 1, k), axes.copy(), penalties)
        for j, level in enumerate(smooth.levels)
    ]


def roughnesses(
    curves: Sequence[Curve], gram: Array, fixed: int
) -> tuple[list[Roughness], list[tuple[Curve, Array]]]:
    """The penalty to start each curve at. So many `fixed` columns come before the response.

    An unpenalised axis that other columns make up is set to zero; smooths of fewer variables keep
    theirs, and then the first by name. For each, it also returns coefficients that fit nothing.
    """
    if not curves:
        return [], []
    shared = []
    free = [np.flatnonzero(own.axes.any(axis=0) & ~own.penalties.any(axis=0)) for own in curves]
    basis, span = np.zeros((len(gram), fixed + sum(map(len, free)))), slice(-1 - fixed, -1)
    if fixed:
        basis[span, :fixed] = linalg.invert_upper(scipy.linalg.cholesky(gram[span, span]))
    images, rank = gram @ basis, fixed

    def priority(j: int) -> tuple[object, ...]:
        own = curves[j].smooth
        return len(own.variables), own.by is not None, own.labels, own.name

    for j in sorted(range(len(curves)), key=priority):
        block, axes = curves[j].block, curves[j].axes
        for axis in free[j]:
            vector = -basis @ (axes[:, axis] @ images[block.span])
            vector[block.span] += axes[:, axis]
            left = vector @ (image := gram @ vector)
            if left <= _SHARED * gram[block.span, block.span].sum() / block.k:
                axes[:, axis] = 0
                shared.append((curves[j], vector))
            else:
                basis[:, rank], images[:, rank] = vector / left**0.5, image / left**0.5
                rank += 1
    return [_start(own, gram, images) for own in curves], shared


def _start(curve: Curve, gram: Array, images: Array) -> Roughness:
    """Scale each penalty so that a deviation of 1 half frees the smoothest of its axes, and start
    where a few are free. If no row can show a bend, those axes are set to zero."""
    *_, block, axes, penalties = curve
    own_gram, bends = gram[block.span, block.span], penalties.any(axis=0)
    squares = np.einsum("ij,ij->j", axes, own_gram @ axes)
    squares -= ((axes.T @ images[block.span]) ** 2).sum(axis=1)
    if squares[bends].max() <= (least := _SHARED * own_gram.sum() / block.k):
        axes[:, bends] = 0
    squares = np.maximum(squares, least)
    scaled, t = penalties.copy(), np.zeros(len(penalties))
    for j, own in enumerate(scaled):
        ratios = np.sort(squares[own > 0] / own[own > 0])
        own *= ratios[-1]
        t[j] = np.arcsinh((ratios[-1] / ratios[len(ratios) * 3 // 5]) ** 0.5)
    return Roughness(np.minimum(t, _MOST_START), axes, scaled, np.where(axes.any(axis=0), 0.0, 1.0))
