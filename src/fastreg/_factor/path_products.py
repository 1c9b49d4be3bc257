"""The fitted values of ridge paths for many targets, in far fewer products than there are alphas.

For components of unit variance they are Σⱼ scores[i, j] · share[j, alpha] · projections[target, j].
Over a group of like eigenvalues the table of shares has a low rank (see resolvent.py). Each of its
terms takes one matrix product, and the small ones take it in float32, at twice the speed.
"""

from typing import NamedTuple

import numpy as np

from .._kernels import SINGLE_EPS, TINY, Array
from .._numerics.blocks import even_slices
from .resolvent import thin_factors

# The values are exact to this share of what the penalty takes from the fit.
_PRECISION = 1e-11
# The groups: at most this many, of at least this many components, for at least this many targets.
_MOST_GROUPS, _LEAST_GROUP, _GROUPED_TARGETS = 4, 200, 64
# A product is of about this many terms of targets, and of this many rows.
_BLOCK_TERMS, _TILE_ROWS = 512, 512


class _Terms(NamedTuple):
    """Some terms of the shares of some components, which are left.T @ right."""

    components: slice
    left: Array
    right: Array


class PathProducts:
    def __init__(
        self, gram: Array, penalty: Array, alphas: Array, projections: Array, unfitted: bool = False
    ) -> None:
        """`gram` and `penalty` are the eigenvalues. A share is what a fit keeps of its component,
        or if `unfitted` what it leaves."""
        targets, size = projections.shape
        groups = min(size // _LEAST_GROUP, _MOST_GROUPS) if targets >= _GROUPED_TARGETS else 1
        edges = np.linspace(0, size, max(groups, 1) + 1).astype(int).tolist()
        self._projections, self._terms = projections, list[_Terms]()
        for own in map(slice, edges, edges[1:]):
            self._terms += _terms_of(own, gram[own], penalty[own], alphas, targets, unfitted)
        self._right = np.vstack([terms.right for terms in self._terms])
        step = max(_BLOCK_TERMS * len(edges[1:]) // len(self._right), 1)
        self.blocks = [
            slice(first, min(first + step, targets)) for first in range(0, targets, step)
        ]
        """Slices of the targets, for `of`."""

    @staticmethod
    def tiles(n: int) -> list[slice]:
        """Slices of n rows, for `prepared`."""
        return even_slices(n, _TILE_ROWS)

    def prepared(self, scores: Array) -> list[Array]:
        """The scores of some rows, as `of` takes them."""
        return [scores[:, own].T.astype(left.dtype, order="C") for own, left, _ in self._terms]

    def of(self, scores: list[Array], targets: slice, y: Array | None = None) -> Array:
        """The values, of shape (targets, rows, alphas); given y, y less the values."""
        projections, rows = self._projections[targets], scores[0].shape[1]
        units = np.abs(projections).max(axis=1, initial=TINY)[:, None]  # for float32's range
        scaled, done = projections / units, 0
        parts = np.empty((len(self._right) + 1, len(projections), rows))
        for (own, left, _), factor in zip(self._terms, scores, strict=True):
            out = parts[done : (done := done + len(left))].reshape(-1, rows)
            shrunk = (left[:, None] * scaled[:, own].astype(left.dtype)).reshape(len(out), -1)
            np.matmul(shrunk, factor, out=out)
        parts[-1] = 0 if y is None else y / units
        right = np.vstack([self._right if y is None else -self._right, np.ones(len(self._right.T))])
        return parts.transpose(1, 2, 0) @ (units[:, None] * right)


def _terms_of(
    own: slice, gram: Array, penalty: Array, alphas: Array, targets: int, unfitted: bool
) -> list[_Terms]:
    """The large terms of one group, and the small ones in float32."""
    table = 1 / (gram[:, None] + penalty[:, None] * alphas)
    factors = thin_factors(gram, penalty, alphas, targets * len(gram), _PRECISION)
    left, right = factors or (table, np.eye(len(alphas)))
    pairs = zip(np.abs(left.T), np.abs(right), strict=True)
    sizes = np.array([(np.outer(*pair) / table).max(initial=0) for pair in pairs])
    small = (sizes * SINGLE_EPS < _PRECISION) & (factors is not None)
    left = left * (penalty if unfitted else gram)[:, None]
    peaks = np.abs(left).max(axis=0, initial=TINY)
    left, right = (left / peaks).T, right * peaks[:, None] * (alphas if unfitted else 1)
    large = _Terms(own, left[~small], right[~small])
    return [large, _Terms(own, left[small].astype("f"), right[small])] if small.any() else [large]
