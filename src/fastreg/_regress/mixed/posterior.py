"""What a fit with random effects or smooths keeps for the intervals of its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.bands import Adjacent, Band, Banded
from ..._data.design import Design
from ..._data.storage.table import TableStorage
from ..._kernels import Array, Index
from ..._stored import from_state, keys

_TILE_ENTRIES = 1 << 20


@dataclass
class FixedColumns:
    """The columns without a penalty, as the mixed-model equations have them."""

    dropped: Index
    shift: Array
    has_intercept: bool
    thetas: Array | None
    """The thetas of orthonormal columns, which stand in for ill-conditioned ones."""
    _stored_keys = keys("dropped shift has_intercept thetas")

    def bands(self, table: TableStorage, y: Array | float) -> tuple[list[Band], Array]:
        """The table's columns, the intercept and y, as bands; and the theta of each but y."""
        (table := table.without(self.dropped)).set_shift(self.shift)
        unit, last = np.eye(table.rows.p + 1), [*[1.0] * self.has_intercept, y]
        if self.thetas is not None:
            design = Design(table, np.empty(0), None, False)
            table.set_shift(self.shift)
            thetas = np.vstack([self.thetas, unit[[-1] * self.has_intercept]])
            return [Adjacent([*design.multiply(self.thetas), *last])], thetas
        bands: list[Band] = []
        coded: list[int] = []
        for values, codes, columns in table.slots:
            if codes is not None:
                places = np.where(columns < 0, -1, np.cumsum(columns >= 0) - 1).astype(np.int32)
                entries = 1.0 if values is None else values
                bands.append(Adjacent([entries], None, places.take(codes), int(places.max()) + 1))
                coded += columns[columns >= 0].tolist()
        plain = {int(own.columns[0]): own.values for own in table.slots if own.codes is None}
        shifts = [*self.shift[list(plain)], *[0.0] * len(last)]
        bands.append(Adjacent([*plain.values(), *last], shifts))  # type: ignore[list-item]
        return bands, unit[[*coded, *plain, *[-1] * self.has_intercept]]


@dataclass
class Posterior:
    """Covariances are in units of the noise's."""

    order: list[int]
    """The order of the random factors and the smooths in the equations."""
    fixed: dict[str, Any]
    """The state of the `FixedColumns`."""
    probe: Array | None
    """Coefficients of the smooths and the fixed columns that fit nothing in the training rows."""
    stages: list[dict[str, Any]]
    """For each factor that was eliminated by level: the `inverses` of its blocks; their products
    with the `outer` factors' effects; and with the dense columns, as `bounds`, `columns` and
    `border`. `parents` has each level's own in the next factor."""
    inverse: Array | None
    """The dense columns' covariance, unless it is too large to keep."""
    scale: float
    weight: float
    df: float
    """The deviation of the noise in a row of weight 1; the weight that is 1 in the equations; and
    the noise's degrees of freedom."""
    _stored_keys = keys("order fixed probe stages inverse scale weight df")

    def _columns(self, bands: Sequence[Band], table: TableStorage) -> Banded:
        fixed, _ = from_state(FixedColumns, self.fixed).bands(table, 0.0)
        return Banded([*(bands[j] for j in self.order), *fixed], table.rows.n)

    def probed(self, bands: Sequence[Band], table: TableStorage) -> Array | float:
        """Nearly 0 in just those new rows that the data determine."""
        if self.probe is None:
            return 0.0
        columns = self._columns(bands, table)
        return columns.multiply(np.pad(self.probe, (columns.size - len(self.probe), 0)))

    def variances(self, bands: Sequence[Band], table: TableStorage) -> Array:
        """The variances of new rows' fitted values, by eliminating each as the equations were."""
        assert self.inverse is not None
        columns, dense, found = self._columns(bands, table), len(self.inverse), []
        steps = [self._step(j) for j in range(len(self.stages))]
        for rows in columns.sparse_rows(max(_TILE_ENTRIES // dense, 1)):
            total = np.zeros(rows.shape[0])
            for inverses, products in steps:
                own, rows = rows[:, : products.shape[0]], rows[:, products.shape[0] :]
                solved = own @ inverses
                total += (solved * own).sum(axis=1)
                rows = rows - solved @ products
            found.append(total + (rows * (rows @ self.inverse)).sum(axis=1))
        return np.maximum(np.concatenate(found), 0) / self.weight

    def _step(self, j: int) -> tuple[sparse.csr_array, sparse.csr_array]:
        """A stage's inverses, and its products with all later columns."""
        assert self.inverse is not None
        stage = self.stages[j]
        (levels, k, _), parts, done = stage["inverses"].shape, [], 0
        codes, each = np.arange(levels), np.arange(levels + 1)
        for inner, outer in zip(self.stages[j:], self.stages[j + 1 :], strict=False):
            codes, (count, width, _) = inner["parents"][codes], outer["inverses"].shape
            blocks = np.ascontiguousarray(stage["outer"][:, :, done : (done := done + width)])
            parts.append(sparse.bsr_array((blocks, codes, each), (levels * k, count * width)))
        border = stage["border"][:, :, None], stage["columns"], stage["bounds"]
        parts.append(sparse.bsr_array(border, (levels * k, len(self.inverse))))
        inverses = sparse.bsr_array((stage["inverses"], each[:-1], each))
        return inverses.tocsr(), sparse.hstack(parts, format="csr")
