"""The columns that cannot be estimated: of each collinear set the last, as in R."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.design import Design
from .._data.labels import listed
from .._factor.column_space import column_space
from .._kernels import Array, Index
from .._numerics import linalg

# A column takes part in a dependence if it adds this share of the largest part.
_INVOLVED = 1e-7
_MOST_NAMED = 200


@dataclass
class Dependences:
    dropped: Index
    null: Array
    """For each dropped column, coefficients that fit nothing: 1 on it, and 0 on later columns."""

    @classmethod
    def of(cls, design: Design) -> Self | None:
        """None if the columns are independent."""
        if not len((space := column_space(design)).dependent):
            return None
        units = np.where(design.column_std > 0, design.column_std, 1.0)[:, None]
        null = space.null_basis() * units
        null /= np.abs(null).max(axis=0)
        dropped = _eliminate_from_last(null)
        null[np.abs(null) <= _INVOLVED] = 0
        order = np.argsort(dropped)
        return cls(dropped[order], (null / units * units[dropped, 0])[:, order])

    def probe(self, design: Design) -> Array:
        """A mixture of `null`, in which each dropped column counts by its own size."""
        source, absorbed = design.storage.source, design.absorbed
        column_std = design.column_std if source is None else source.column_std
        size = np.abs(design.coordinates.users_centre if absorbed is None else absorbed.x_shift)
        units = np.where(column_std > _INVOLVED * size, column_std, np.where(size > 0, size, 1.0))
        return self.null @ (linalg.generic_vector(len(self.dropped)) / units[self.dropped])

    def undetermined(self, names: list[str]) -> str:
        """A note for a fit that drops none of the columns."""
        members = listed([names[j] for j in np.flatnonzero(self.null.any(axis=1))], _MOST_NAMED)
        return f"Collinear or constant: {members}. Other values of these may fit as well."

    def notes(self, design: Design, names: list[str]) -> list[str]:
        def named(columns: Index) -> str:
            return listed([names[j] for j in columns], _MOST_NAMED)

        alone, notes = np.count_nonzero(self.null, axis=0) == 1, []
        if alone.any():
            cause = "constant" if design.fit_intercept else "all zero"
            cause = cause if design.absorbed is None else "made up by the absorbed factors"
            notes.append(f"Dropped as {cause}: {named(self.dropped[alone])}.")
        if not alone.all():
            given = "" if design.absorbed is None else ", given the absorbed factors"
            members = np.flatnonzero(self.null[:, ~alone].any(axis=1))
            notes.append(
                f"Collinear{given}: {named(members)}. The data do not determine these one by one. "
                f"Dropped: {named(self.dropped[~alone])}; the numbers of the others are relative "
                "to what was dropped."
            )
        return notes


def _eliminate_from_last(null: Array) -> Index:
    """Bring columns to echelon form from the last row up, in place. Returns their pivots' rows."""
    pivots = np.full(null.shape[1], -1)
    for row in np.flatnonzero(null.any(axis=1))[::-1]:
        sizes = np.abs(null[row]) * (pivots < 0)
        if sizes.max() <= _INVOLVED:
            null[row, pivots < 0] = 0
            continue
        pivots[k := sizes.argmax()] = row
        null[:, k] /= null[row, k]
        others = np.setdiff1d(np.flatnonzero(null[row]), k)
        rows = np.flatnonzero(null[:, k])
        null[np.ix_(rows, others)] -= np.outer(null[rows, k], null[row, others])
    return pivots
