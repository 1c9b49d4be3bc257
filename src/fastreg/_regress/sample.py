"""The rows of a frame that a fit uses: those that are complete, and of positive weight."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any

import numpy as np

from .._data.frames import entries
from .._data.labels import listed
from .._data.validation import describe_entry
from .._formula.frame import Frame
from .._kernels import Array, Index, Mask
from .._numerics.blocks import placed


@dataclass
class Dropped:
    """The rows that were given, and those that are not used."""

    total: int
    incomplete: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    """By column."""
    idle: int = 0
    """Complete, but of weight 0."""

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(*map(add, vars(self).values(), vars(other).values()))

    def notes(self, weights: str | None) -> list[str]:
        """Notes on the dropped rows. Raises if none is left. `weights` is their column's name."""
        total, counts, notes = self.total, by_column(self.missing), []
        if self.incomplete == total:
            raise ValueError(
                f"no rows are left, as each of the {total:,} has a missing value ({counts}): "
                "impute them, or leave the emptiest column out"
            )
        if self.incomplete + self.idle == total:
            raise ValueError(f"no rows are left, as the weights in {weights!r} are all 0")
        if self.incomplete:
            notes.append(
                f"Dropped {self.incomplete:,} of {total:,} rows for missing values: {counts}."
            )
        if self.idle:
            notes.append(f"Dropped {self.idle:,} row{'s' * (self.idle > 1)} of weight 0.")
        return notes


def by_column(counts: Counter[str]) -> str:
    return listed([f"{name} {count:,}" for name, count in counts.items()], 40)


@dataclass
class Sample:
    frame: Frame
    weights: Array | None
    dropped: Dropped

    @property
    def total(self) -> int:
        """The rows that the user gave."""
        return self.dropped.total

    def numbers(self, rows: Index | None = None) -> Index | None:
        """The user's numbers of its rows, or of some of them; None if they are all the user's."""
        own = self.frame.row_numbers
        return own if rows is None else rows if own is None else own.take(rows)

    def expanded(self, values: Any, fill: Any = np.nan) -> Any:
        """From an array with an entry for each of its rows, one with an entry for the user's."""
        if (numbers := self.frame.row_numbers) is None:
            return values
        every = np.full((self.total, *values.shape[1:]), fill, values.dtype)
        placed(values, numbers, every)
        return every


def incomplete_rows(frame: Frame, names: Sequence[str]) -> tuple[Mask | None, Counter[str]]:
    """The rows with a missing value in one of these columns, if any; and their count by column."""
    frame.require(names)
    masks = {name: own for name in names if (own := frame.column(name).missing) is not None}
    counts = Counter({name: int(np.count_nonzero(own)) for name, own in masks.items()})
    return np.logical_or.reduce(list(masks.values())) if masks else None, counts


def choose_rows(
    frame: Frame,
    names: Sequence[str],
    weights: str | None,
    drops_missing: bool,
    reweigh: Callable[[Array | None, int], Array | None],
) -> Sample:
    """`names` are the columns in use, that of the `weights` among them. `reweigh` turns the
    weights of all n rows into those of the fit. The sample may have no rows."""
    if not drops_missing:
        frame.complete_columns(names)
    unused, counts = incomplete_rows(frame, names)
    dropped = Dropped(frame.rows, 0 if unused is None else int(np.count_nonzero(unused)), counts)
    values = None
    if dropped.incomplete < frame.rows:
        values = None if weights is None else _weights(frame, weights, unused)
        values = reweigh(values, frame.rows) if values is None or values.any() else values
    if values is not None:
        idle = values == 0 if unused is None else (values == 0) & ~unused
        if count := int(np.count_nonzero(idle)):
            unused, dropped.idle = idle if unused is None else idle | unused, count
    if unused is None:
        return Sample(frame, values, dropped)
    rows = np.flatnonzero(~unused)
    return Sample(frame.take(rows), None if values is None else values[rows], dropped)


def _weights(frame: Frame, name: str, unused: Mask | None) -> Array:
    """The weights in a column, with zeros in the `unused` rows."""
    if unused is None:
        return weights_in(frame, name)
    every = np.zeros(frame.rows)
    every[~unused] = weights_in(frame.take(np.flatnonzero(~unused)), name)
    return every


def weights_in(frame: Frame, name: str) -> Array:
    """The weights in a column that has no missing value, checked."""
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
