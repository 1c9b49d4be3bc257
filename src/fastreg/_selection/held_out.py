"""Fit a path on a fold's training rows, and measure it on the rows held out."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from .._certify.first_order import squared_states
from .._certify.fits import Fits
from .._data.design import Design
from .._data.weights import Weights
from .._factor.path_products import PathProducts
from .._factor.spectrum import is_wide, spectrum
from .._factor.stand_in import stand_in
from .._kernels import Array, Mask
from .._numerics.threads import in_order
from .._problem.loss import ABSOLUTE, SQUARED, LossKernel
from .._problem.model import Model
from .._problem.problem import Problem
from .._problem.scale import MedianScale

# Coefficients and residuals are held for at most about this many entries at a time.
_BATCH_ENTRIES = 1 << 21


Batch = tuple[Design, Array]
"""The held-out rows, perhaps only some columns of them, and thetas in their coordinates."""


def held_out_fits(path: Iterable[Fits], train: Design, test: Design) -> Iterator[Batch]:
    """A path's fits, in batches of a size that suits scoring."""
    pending, entries = list[Fits](), 0
    for fits in path:
        pending.append(fits)
        entries += len(fits) * max(fits.thetas.shape[1], 0 if test.has_gram else test.n)
        if entries >= _BATCH_ENTRIES:
            yield from _batches(pending, train, test)
            pending, entries = [], 0
    if pending:
        yield from _batches(pending, train, test)


def used_columns(path: list[Fits], p: int) -> Mask:
    """Which of the p columns have a non-zero coefficient in any of the fits."""
    used = np.zeros(p, dtype=bool)
    for fits in path:
        own = slice(None) if fits.columns is None else fits.columns
        used[own] |= fits.thetas[:, :-1].any(axis=0)
    return used


def _batches(path: list[Fits], train: Design, test: Design) -> Iterator[Batch]:
    """The fits in the test rows' coordinates; on just the columns in use, if those are few."""
    everything, used = np.arange(test.p), used_columns(path, test.p)
    columns = np.flatnonzero(used) if 0 < 4 * used.sum() < test.p else everything
    places = np.full(test.p, len(columns))  # unused ones go where the offset then overwrites them
    places[columns] = np.arange(len(columns))
    thetas, done = np.zeros((sum(map(len, path)), len(columns) + 1)), 0
    for fits in path:
        own = everything if fits.columns is None else fits.columns
        rows = slice(done, done := done + len(fits))
        thetas[rows, places[own]], thetas[rows, -1] = fits.thetas[:, :-1], fits.thetas[:, -1]
    part = test if columns is everything else test.select(columns)
    thetas = part.coordinates.rebase(thetas, train, columns)
    size = len(thetas) if test.has_gram or test.y.ndim == 2 else max(_BATCH_ENTRIES // test.n, 1)
    return ((part, thetas[first : first + size]) for first in range(0, len(thetas), size))


def squared_errors(batches: Iterable[Batch]) -> Array:
    """The weighted mean squared error of each theta."""
    return np.concatenate([
        squared_states(test, thetas).squares
        if test.has_gram
        else test.weights.average(test.residuals(thetas) ** 2)
        for test, thetas in batches
    ])  # fmt: skip


def _residuals(batches: Iterable[Batch]) -> Iterator[tuple[Weights, Array]]:
    return ((test.weights, row) for test, thetas in batches for row in test.residuals(thetas))


def ridge_errors(problem: Problem, test: Design, alphas: Array) -> Array:
    """The mean squared errors on `test` of a problem's ridge fits, with a row for each target."""
    train = problem.design
    train.measure(gram=not is_wide(train, problem.regularizer.quadratic))
    axes = spectrum(train, problem.regularizer.quadratic, float(alphas.min()))
    projections = axes.projections(train)
    projections *= axes.whitening
    products = PathProducts(axes.gram_eigenvalues, axes.penalty_eigenvalues, alphas, projections)
    # The error is that about the test rows' own means, plus that at those means.
    (rows, y, remainder), ours, theirs = stand_in(test), train.moments, test.moments
    rows = np.vstack([rows, (theirs.shift - ours.shift) + (theirs.mean - ours.mean)])
    y_offset = (theirs.y_shift - ours.y_shift) + (theirs.y_mean - ours.y_mean)
    y, scores = np.column_stack([y, y_offset]), rows @ axes.coefs(np.diag(axes.whitening)).T

    def errors(tile: list[Array], y: Array, targets: slice) -> Array:
        residuals = products.of(tile, targets, y[targets])
        return np.einsum("tik,tik->tk", residuals, residuals)

    total = np.repeat(remainder[:, None], len(alphas), axis=1)
    for place in products.tiles(len(rows)):
        of_block = partial(errors, products.prepared(scores[place]), y[:, place])
        total += np.vstack(list(in_order(of_block, products.blocks)))
    return total


def mean_losses(loss: LossKernel, batches: Iterable[Batch]) -> tuple[Array, Array]:
    """The weighted mean loss of each theta, and its mean squared error."""
    if loss == SQUARED:
        errors = squared_errors(batches)
        return errors / 2, errors
    means = np.array([(w.average(loss.value(r)), w.average(r * r)) for w, r in _residuals(batches)])
    return means[:, 0], means[:, 1]


def common_loss(model: Model, folds: Iterable[list[Batch]]) -> LossKernel:
    """The loss that scores every alpha when each fit has found a scale of its own.

    A smaller scale makes any loss smaller, so a fit's own would reward overfitting. The common one
    is the held-out residuals' robust scale, averaged over folds, at the alpha where it is least.
    """
    scales = [[MedianScale()(r, w.values, 0.0) for w, r in _residuals(fold)] for fold in folds]
    scale = float(np.mean(scales, axis=0).min())
    return model.loss_kernel.scaled(scale) if scale > 0 else ABSOLUTE
