"""Fit a path on a fold's training rows, and measure it on the rows held out."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from .._certify.first_order import squared_states
from .._certify.fits import Fits
from .._data.design import Design
from .._kernels import Array
from .._problem.loss import ABSOLUTE, SQUARED, LossKernel
from .._problem.model import Model
from .._problem.scale import MedianScale

# Coefficients and residuals are held for at most about this many entries at a time.
_BATCH_ENTRIES = 1 << 21


def held_out_thetas(path: Iterable[Fits], train: Design, test: Design) -> Iterator[Array]:
    """A path's thetas in the test rows' coordinates, in batches of a size that suits scoring."""
    thetas = (theta for fits in path for theta in fits.full_thetas(train.p))
    size = max(_BATCH_ENTRIES // max(test.p, 0 if test.has_gram else test.n), 1)
    while batch := list(islice(thetas, size)):
        yield test.coordinates.rebase(np.array(batch), train)


def residuals_of(test: Design, thetas: Array) -> Array:
    used = np.flatnonzero(thetas[:, :-1].any(axis=0))
    if 0 < 4 * len(used) < test.p:
        return test.select(used).residuals(thetas[:, np.append(used, -1)])
    return test.residuals(thetas)


def squared_errors(test: Design, batches: Iterable[Array]) -> Array:
    """The weighted mean squared error of each theta."""
    return np.concatenate([
        squared_states(test, thetas).squares
        if test.has_gram
        else test.weights.average(residuals_of(test, thetas) ** 2)
        for thetas in batches
    ])  # fmt: skip


def mean_losses(loss: LossKernel, test: Design, batches: Iterable[Array]) -> tuple[Array, Array]:
    """The weighted mean loss of each theta, and its mean squared error."""
    if loss == SQUARED:
        errors = squared_errors(test, batches)
        return errors / 2, errors
    rows = (residuals for thetas in batches for residuals in residuals_of(test, thetas))
    average = test.weights.average
    means = np.array([(average(loss.value(r)), average(r * r)) for r in rows])
    return means[:, 0], means[:, 1]


def common_loss(model: Model, folds: Iterable[tuple[Design, list[Array]]]) -> LossKernel:
    """The loss that scores every alpha when each fit has found a scale of its own.

    A smaller scale makes any loss smaller, so a fit's own would reward overfitting. The common one
    is the held-out residuals' robust scale, averaged over folds, at the alpha where it is least.
    """
    scales = []
    for test, batches in folds:
        rows = (residuals for thetas in batches for residuals in residuals_of(test, thetas))
        scales.append([MedianScale()(r, test.weights.values, 0.0) for r in rows])
    scale = float(np.mean(scales, axis=0).min())
    return model.loss_kernel.scaled(scale) if scale > 0 else ABSOLUTE
