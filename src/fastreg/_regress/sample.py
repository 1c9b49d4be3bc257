"""The rows of a frame that a fit uses: those that are complete, and of positive weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.frames import entries
from .._data.labels import listed
from .._data.validation import describe_entry
from .._formula.frame import Frame
from .._kernels import Array, Index, Mask


@dataclass
class Sample:
    frame: Frame
    weights: Array | None
    total: int
    """The rows that the user gave."""
    notes: list[str]

    def numbers(self, rows: Index | None = None) -> Index | None:
        """The user's numbers of its rows, or of some of them; None if they are all the user's."""
        own = self.frame.row_numbers
        return own if rows is None else rows if own is None else own[rows]

    def expanded(self, values: Any, fill: Any = np.nan) -> Any:
        """From an array with an entry for each of its rows, one with an entry for the user's."""
        if (numbers := self.frame.row_numbers) is None:
            return values
        every = np.full((self.total, *values.shape[1:]), fill, values.dtype)
        every[numbers] = values
        return every


def incomplete_rows(frame: Frame, names: Sequence[str]) -> tuple[Mask | None, str]:
    """The rows with a missing value in one of these columns, if any; and their count by column."""
    frame.require(names)
    masks = {name: own for name in names if (own := frame.column(name).missing) is not None}
    counts = [f"{name} {np.count_nonzero(own):,}" for name, own in masks.items()]
    return np.logical_or.reduce(list(masks.values())) if masks else None, listed(counts, 40)


def choose_rows(
    frame: Frame,
    names: Sequence[str],
    weights: str | None,
    drops_missing: bool,
    reweigh: Callable[[Array | None, int], Array | None],
) -> Sample:
    """`names` are the columns in use, that of the `weights` among them. `reweigh` turns the
    weights of all n rows into those of the fit."""
    total, notes = frame.rows, []
    if not drops_missing:
        frame.complete_columns(names)
    unused, counts = incomplete_rows(frame, names)
    if unused is not None:
        if unused.all():
            raise ValueError(
                f"no rows are left, as each of the {total:,} has a missing value ({counts}): "
                "impute them, or leave the emptiest column out"
            )
        dropped = np.count_nonzero(unused)
        notes.append(f"Dropped {dropped:,} of {total:,} rows for missing values: {counts}.")
    values = reweigh(None if weights is None else _weights(frame, weights, unused), total)
    if values is not None:
        idle = values == 0 if unused is None else (values == 0) & ~unused
        if count := int(np.count_nonzero(idle)):
            unused = idle if unused is None else idle | unused
            notes.append(f"Dropped {count:,} row{'s' * (count > 1)} of weight 0.")
    if unused is None:
        return Sample(frame, values, total, notes)
    rows = np.flatnonzero(~unused)
    return Sample(frame.take(rows), None if values is None else values[rows], total, notes)


def _weights(frame: Frame, name: str, unused: Mask | None) -> Array:
    """Those in a column, with zeros in the `unused` rows."""
    values = weights_in(frame if unused is None else frame.take(np.flatnonzero(~unused)), name)
    if not values.any():
        raise ValueError(f"no rows are left, as the weights in {name!r} are all 0")
    if unused is None:
        return values
    every = np.zeros(frame.rows)
    every[~unused] = values
    return every


def weights_in(frame: Frame, name: str) -> Array:
    """Those in a complete column, checked."""
    column = frame.column(name)
    if (kind := column.dtype["kind"]) not in ("numeric", "boolean"):
        raise ValueError(f"weights names the column {name!r}, which is {kind}: make it numbers")
    values = np.ascontiguousarray(entries(column.values), dtype=np.float64)
    if not (values.min() >= 0 and values.max() < np.inf):
        row = np.argmax((values < 0) | (values == np.inf))
        value = f"{values[row]:g}" if np.isfinite(values[row]) else describe_entry(values[row])
        raise ValueError(
            f"the weights in {name!r} have {value} in row {frame.row_number(row)}: they must be "
            "finite, and 0 or more"
        )
    return values
