"""Fit a path on a fold's training rows, and measure it on the rows held out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._certify.first_order import squared_evidence
from .._data import Design
from .._kernels import Array, pointwise
from .._problem.loss import ABSOLUTE, SQUARED, Shape
from .._problem.model import Model
from .._problem.problem import Fit
from .._problem.scale import MedianScale
from .._results import Certificate

# Coefficients and residuals are held for at most about this many entries at a time.
_BATCH_ENTRIES = 1 << 21


class Monitor:
    """Sees every fit of a search: it moves the progress bar and keeps the certificates."""

    def __init__(self, total: int, verbose: Any) -> None:
        self.bar: AbstractContextManager[Any] = nullcontext()
        self._step: Callable[[int], Any] = lambda _: None
        if verbose:
            self.bar = bar = tqdm(total=total, unit="fit")
            self._step = bar.update
        self.certificates: list[Certificate] = []

    def watch(self, fits: Iterable[Fit]) -> Iterator[Fit]:
        for fit in fits:
            self.certificates.append(fit.certificate)
            self._step(1)
            yield fit

    def record(self, certificates: Sequence[Certificate]) -> None:
        self.certificates.extend(certificates)
        self._step(len(certificates))


def carried_over(thetas: Iterator[Array], train: Design, test: Design) -> Iterator[Array]:
    """Batches of thetas, in the test rows' coordinates."""
    size = max(_BATCH_ENTRIES // max(test.p, 0 if test.has_gram else test.n), 1)
    while batch := list(islice(thetas, size)):
        yield test.rebase(np.array(batch), train)


def residuals_of(test: Design, thetas: Array) -> Array:
    used = np.flatnonzero(thetas[:, :-1].any(axis=0))
    if 0 < 4 * len(used) < test.p:
        return test.select(used).residuals(thetas[:, np.append(used, -1)])
    return test.residuals(thetas)


def squared_errors(test: Design, batches: Iterable[Array]) -> Array:
    """The weighted mean squared error of each theta."""
    return np.concatenate([
        squared_evidence(test, thetas).squares
        if test.has_gram
        else test.average(residuals_of(test, thetas) ** 2)
        for thetas in batches
    ])  # fmt: skip


def mean_losses(shape: Shape, test: Design, batches: Iterable[Array]) -> tuple[Array, Array]:
    """The weighted mean loss of each theta, and its mean squared error."""
    if shape == SQUARED:
        errors = squared_errors(test, batches)
        return errors / 2, errors
    rows = (residuals for thetas in batches for residuals in residuals_of(test, thetas))
    means = np.array(
        [(test.average(pointwise.evaluate(shape, r, 0)), test.average(r * r)) for r in rows]
    )
    return means[:, 0], means[:, 1]


def common_shape(model: Model, folds: Iterable[tuple[Design, list[Array]]]) -> Shape:
    """The loss that scores every alpha when each fit has found a scale of its own.

    A smaller scale makes any loss smaller, so a fit's own would reward overfitting. The common one
    is the held-out residuals' robust scale, averaged over folds, at the alpha where it is least.
    """
    scales = [
        [
            MedianScale()(r, test.weights, 0.0)
            for batch in batches
            for r in residuals_of(test, batch)
        ]
        for test, batches in folds
    ]
    scale = float(np.mean(scales, axis=0).min())
    return model.shape.scaled(scale) if scale > 0 else ABSOLUTE
