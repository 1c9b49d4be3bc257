"""Training and test designs for each split.

Where the test sets do not overlap and the fits need only moments, one pass finds the moments of
each test set. A training set's are then the merge of those that it is made of.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._data.build import Data
from .._data.cache import unlocked_property
from .._data.design import Design
from .._data.frames import entries
from .._data.magnitudes import check_finite
from .._data.moments import merge
from .._kernels import Array, Index
from .._numerics.threads import in_order

_Result = TypeVar("_Result")

# Below these sizes a fold's time is spent in Python, and threads would only queue for it. Fits
# on a sparse X make far more passes.
_THREADED_ENTRIES, _THREADED_SPARSE_ENTRIES, _THREADED_GRAM_COLUMNS = 200_000, 20_000, 100


# In place of a split's training rows: all but the consecutive ones that it holds out.
_THE_REST = object()


def consecutive_splits(n: int, count: int) -> list[tuple[Any, Index]]:
    """The splits of `KFold`, without lists of training rows, which take as long as the fits."""
    return [(_THE_REST, test) for test in np.array_split(np.arange(n), count)]


def last_forecast(splits: list[Any], n: int) -> int:
    """In the first split that holds out row n − 1, its distance from the training rows; or 0."""
    rows = np.arange(n)
    for train, test in splits:
        with suppress(IndexError, ValueError):  # `Folds` says what is wrong with a split
            if rows[test].max() == n - 1:
                training = np.delete(rows, test) if train is _THE_REST else rows[train]
                return int(n - 1 - training.max())
    return 0


@dataclass
class Fold:
    train: Design
    test: Design
    test_rows: Index
    """Numbered among the rows of positive weight."""


class Folds:
    def __init__(self, data: Data, splits: Iterable[Any], from_moments: bool) -> None:
        """With `from_moments`, `data.design` gains its Gram matrix from the same pass."""
        self.data = data
        self.splits = [self._checked(number, *split) for number, split in enumerate(splits)]
        if not any(len(test) for _, test in self.splits):
            raise ValueError("cv holds out no row of positive weight: there is nothing to score")
        self._parts: list[Design | None] = []
        n, p = data.design.n, data.design.p
        if from_moments and len(self.splits) * p * p <= n * (p + data.targets - 1):
            self._share_moments()

    def __len__(self) -> int:
        return len(self.splits)

    def _checked(self, number: int, train: Any, test: Any) -> tuple[Index | None, Index]:
        train = None if train is _THE_REST else self._rows(number, train)
        test = self._rows(number, test)
        if len(test) == self.data.design.n if train is None else not len(train):
            raise ValueError(
                f"cv's split {number} has no training row of positive weight: choose other folds, "
                "and shorter ones if a half_life has faded those rows"
            )
        return train, test

    def _rows(self, number: int, given: Any) -> Index:
        rows, n, kept = entries(given), len(self.data.y), self.data.kept
        if isinstance(given, slice) or (rows.dtype == bool and rows.shape == (n,)):
            rows = np.arange(n)[given if isinstance(given, slice) else rows]
        is_index = rows.ndim == 1 and rows.dtype.kind in "iu"
        if rows.size and not (is_index and -n <= rows.min() and rows.max() < n):
            raise ValueError(
                f"cv's split {number} must hold row numbers from 0 to {n - 1}, none of them "
                "masked or missing"
            )
        rows = rows.astype(np.intp, copy=False)
        rows = rows % n if rows.min(initial=0) < 0 else rows
        if kept is None:
            return rows
        place = np.full(n, -1)
        place[kept] = np.arange(len(kept))
        found: Index = place[rows]
        return found[found >= 0]

    def independent_count(self) -> float:
        """How many test sets that share no row would give a mean score as steady as these do.

        A score is a weighted mean over rows, so its variance goes with its squared weights. This
        is that of one score over that of their mean: k for k folds, however often they repeat.
        """
        design, tests = self.data.design, [test for _, test in self.splits if len(test)]
        consecutive = all(train is None for train, _ in self.splits)
        if consecutive or self._parts or np.bincount(np.concatenate(tests)).max() == 1:
            return len(tests)
        total, squares = np.zeros(design.n), 0.0
        for test in tests:
            rows, counts = np.unique(test, return_counts=True)
            own = design.weights.of(rows)
            weights = counts * (1.0 if own is None else own)
            weights /= weights.sum()
            total[rows] += weights
            squares += float(weights @ weights)
        # Rounded, so that one test set, repeated, counts as exactly one.
        return round(len(tests) * squares / float(total @ total), 10)

    def _share_moments(self) -> None:
        design, count = self.data.design, len(self.splits)
        self._part_of = np.full(design.n, count, dtype=np.min_scalar_type(count))
        for number, (_, test) in enumerate(self.splits):
            self._part_of[test] = number
        groups = [*(test for _, test in self.splits), np.flatnonzero(self._part_of == count)]
        if sum(map(len, groups)) != design.n:
            return

        def measured(rows: Index) -> Design | None:
            if not len(rows):
                return None
            part = design.take(rows)
            part.measure(gram=True)
            return part

        try:
            self._parts = list((in_order if count > 3 else map)(measured, groups))
        except ValueError:
            check_finite(design.storage, design.names)  # which names the row as the user numbers it
            raise
        moments = merge([part.moments for part in self._parts if part])
        rest = design.fit_intercept, design.names, moments, design.origin
        self.data.design = Design(design.storage, design.y, design.weights.given, *rest)
        self.data.design.absorbed = design.absorbed

    def _parts_of(self, train: Index) -> list[Design]:
        """The parts that make up these rows, if they are whole parts."""
        if not self._parts or not (train[1:] > train[:-1]).all():
            return []
        counts = np.bincount(self._part_of.take(train), minlength=len(self._parts))
        used = [part for part, count in zip(self._parts, counts, strict=True) if part and count]
        return used if sum(part.n for part in used) == len(train) else []

    def _fold(self, number: int) -> Fold:
        design, (train, test) = self.data.design, self.splits[number]
        held_out = (self._parts and self._parts[number]) or design.take(test)
        if train is None and self._parts:
            return self._rotated_fold(held_out, test)
        if train is None:
            train = np.delete(np.arange(design.n), test)
        parts = self._parts_of(train)
        moments = merge([part.moments for part in parts]) if parts else None
        return Fold(design.take(train, moments), held_out, test)

    @unlocked_property
    def _twice(self) -> tuple[Index, Array]:
        design = self.data.design
        return np.tile(np.arange(design.n), 2), np.concatenate([design.y, design.y])

    def _rotated_fold(self, held_out: Design, test: Index) -> Fold:
        """A fold whose training rows follow the test rows and wrap round, so that all folds share
        one list of rows: a fit on the moments takes no longer than writing such a list."""
        design = self.data.design
        others = slice(test[-1] + 1, test[0] + design.n)
        rows, y = self._twice[0][others], self._twice[1][others]
        weights = None if design.weights.given is None else design.weights.given.take(rows)
        moments = merge([part.moments for part in self._parts if part and part is not held_out])
        rest = design.fit_intercept, design.names, moments, design.origin
        return Fold(Design(design.storage.take(rows), y, weights, *rest), held_out, test)

    def run(
        self, task: Callable[[Fold], _Result], beside: Callable[[], None]
    ) -> Sequence[_Result | None]:
        """The task's result on each fold, or None where no row is held out. `beside` runs too."""

        def job(number: int) -> _Result | None:
            if number < 0:
                beside()
            elif len(self.splits[number][1]):
                return task(self._fold(number))
            return None

        design = self.data.design
        least = _THREADED_ENTRIES if design.storage.is_nearly_dense else _THREADED_SPARSE_ENTRIES
        threaded = design.storage.entries >= least
        if self._parts:
            threaded = design.p >= _THREADED_GRAM_COLUMNS
        return list((in_order if threaded else map)(job, range(-1, len(self))))[1:]
