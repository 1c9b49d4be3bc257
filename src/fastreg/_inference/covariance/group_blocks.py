"""Each group's block H of the hat matrix, and its score, in the coordinates z.

H is the group's part of the mean of z ⊗ z, so the blocks add up to the identity, and each has the
eigenvalues of the hat matrix on the group's rows. Absorbed factors that are not nested in the
groups add coordinates after z. Nested ones need none: within a group, all else is orthogonal to
them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data.absorbed.factors import Factors, level_spans
from ..._data.absorbed.projection import absorb
from ..._data.design import Design
from ..._data.memory import describe_array
from ..._data.storage.dense import DenseStorage
from ..._data.storage.table import Slot, TableStorage
from ..._kernels import Array, Codes, Index, Mask, levels
from ..._kernels.table_rows import JoinedRows
from ..._numerics.blocks import added
from ..._numerics.threads import in_order
from .whitened import Whitened

# The entries of all blocks, and the multiply-adds that finding them may take.
_MOST_ENTRIES, _MOST_WORK = 1 << 27, 2e12
_BATCH_ENTRIES = 1 << 20


class Spectra(NamedTuple):
    """The decomposed blocks, and the scores, of some groups: the first axis of each array."""

    groups: Index
    values: Array
    roots: Array
    """A row for each eigenvalue: its root times its eigenvector."""
    scores: Array


class GroupBlocks:
    def __init__(
        self, whitened: Whitened, residuals: Array, groups: Codes, purpose: str | None = None
    ) -> None:
        """Given the `purpose` that needs them, absorbed effects count. If not, only z does."""
        design, self._purpose = whitened.design, purpose or "this covariance"
        self._design, self._residuals, self._groups = design, residuals, groups
        self.count, self.size = int(groups.max()) + 1, whitened.size
        self._rows, self._to_z = design.storage.rows, whitened.from_rows()
        effects = None if purpose is None else self._crossing_effects(whitened)
        if effects is not None or not whitened.is_plain:
            z = np.empty((design.n, self.size))
            list(design.tiles(lambda place, tile: np.copyto(z[place], whitened.scores(tile))))
            (storage := DenseStorage(z)).set_shift(np.zeros(self.size))
            self._rows, self._to_z = storage.rows, np.eye(self.size + 1, self.size)
        if effects is not None:
            self._rows = JoinedRows(effects.design.storage.rows, z, np.zeros(self.size))
            own = np.insert(effects.from_rows(), [-1] * self.size, 0, axis=0)
            self._to_z = np.hstack([np.pad(self._to_z, ((effects.design.p, 0), (0, 0))), own])
            self.size += effects.size

    def _crossing_effects(self, whitened: Whitened) -> Whitened | None:
        """The indicators of the factors that are not nested in the groups, less the others."""
        design = whitened.design
        if design.absorbed is None:
            return None
        factors = design.absorbed.factors
        if not (crossing := factors.not_nested_in([self._groups])):
            return None
        starts = np.cumsum([0, *(factors.sizes[k] for k in crossing)]).tolist()
        width = starts[-1] + whitened.size
        self._require(min(design.n, self.count * width), width)
        slots = [
            Slot(None, factors.own_codes(k), start + np.arange(factors.sizes[k]))
            for k, start in zip(crossing, starts, strict=False)
        ]
        table, y = TableStorage(slots, design.n, starts[-1]), np.zeros(design.n)
        if not (nested := [k for k in factors.order if k not in crossing]):
            return Whitened(Design(table, y, design.weights.given, False))
        inner = Factors.of(list(map(factors.own_codes, nested)), [factors.sizes[k] for k in nested])
        return Whitened(absorb(table, y, design.weights.given, inner))

    def _require(self, rows: int, width: int) -> None:
        if rows * width > _MOST_ENTRIES or (self._design.n + 10 * rows) * width**2 > _MOST_WORK:
            raise MemoryError(
                f"{self._purpose} is too large for {self.count:,} groups of {self._design.n:,} "
                f"rows and {width:,} parameters that are not nested in them, which need "
                f"{describe_array(rows, width)}: pass cov='cluster'"
            )

    def blocks(self, chosen: Index | None = None) -> tuple[Array, Array]:
        """The blocks of all groups, or of the `chosen` ones, and their scores."""
        codes, count = self._groups, self.count
        if chosen is not None:
            places = np.full(count, len(chosen), np.int32)
            places[chosen] = np.arange(len(chosen))
            codes, count = places[codes], len(chosen) + 1
        rows, weights, to_z = self._rows, self._design.weights, self._to_z
        self._require(count * (rows.p + 2), rows.p + 2)
        arguments = rows, codes, count, self._residuals, weights.values
        spans = level_spans(rows.n, count * (rows.p + 2))
        sums = added(in_order(lambda span: levels.level_grams(*arguments, *span), spans))
        sums = sums[: count - (chosen is not None)] / weights.total
        grams = np.tril(sums[:, :-1, :-1]) + np.tril(sums[:, :-1, :-1], -1).mT
        return to_z.T @ grams @ to_z, sums[:, -1, :-1] @ to_z

    def spectra(self, wanted: Mask | bool = True) -> Iterator[Spectra]:
        """Decompose the `wanted` groups' blocks in batches: a small group's, from its rows."""
        sizes = levels.counts(self._groups, 0, self.count)
        self._require(int(np.minimum(sizes, self.size).sum(where=wanted)), self.size)
        if len(large := np.flatnonzero(wanted & (sizes >= self.size))):
            blocks, scores = self.blocks(None if len(large) == self.count else large)
            values, vectors = np.linalg.eigh(blocks)
            values = values.clip(0, 1)
            yield Spectra(large, values, np.sqrt(values)[..., None] * vectors.mT, scores)
        if not (small := wanted & (sizes < self.size)).any():
            return
        order, starts = np.argsort(self._groups, kind="stable"), np.cumsum(sizes) - sizes
        roots, batches = self._design.weights.root_shares(), []
        for size in np.unique(sizes[small]):
            own = np.flatnonzero(small & (sizes == size))
            batches += np.array_split(
                own, min(len(own) * size * self.size // _BATCH_ENTRIES + 1, len(own))
            )

        def decomposed(groups: Index) -> Spectra:
            rows = order[starts[groups, None] + np.arange(sizes[groups[0]])]
            z = (self._rows.dense(rows.ravel()) @ self._to_z).reshape(*rows.shape, self.size)
            z *= roots[rows, None]
            _, lengths, vectors = np.linalg.svd(z, full_matrices=False)
            scores = np.einsum("gi,giq->gq", roots[rows] * self._residuals[rows], z)
            return Spectra(groups, np.minimum(lengths**2, 1), lengths[..., None] * vectors, scores)

        yield from in_order(decomposed, batches)
