"""Fit a path on a fold's training rows, and measure it on the rows held out."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from .._certify.first_order import squared_states
from .._certify.fits import Fits
from .._data.design import Design
from .._factor.resolvent import PathProducts
from .._factor.spectrum import is_wide, spectrum
from .._factor.stand_in import stand_in
from .._kernels import Array
from .._numerics.blocks import added
from .._numerics.threads import in_order
from .._problem.loss import ABSOLUTE, SQUARED, LossKernel
from .._problem.model import Model
from .._problem.problem import Problem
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

    def errors(start: int) -> Array:
        place = slice(start, start + products.height())
        residuals = products.of(scores[place])
        residuals -= y[:, place, None]
        return np.einsum("tik,tik->tk", residuals, residuals)

    return added(in_order(errors, range(0, len(rows), products.height()))) + remainder[:, None]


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
