"""The loss, its gradient and the size of its duals at a theta."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data.design import Design, Sweep
from .._kernels import Array
from .._problem.loss import LossKernel

# A loss from moments below this share of its summands is recomputed from residuals.
_CANCELLED = 1e-6


@dataclass(slots=True)
class FirstOrderState:
    """Weighted means over the rows at one theta, given a dual (the loss's derivative) for each."""

    loss: float
    neg_gradient: Array
    """The mean of dual times centred column."""
    mean_dual: float
    dual_rms: float
    slack: float = 0.0
    """The mean Fenchel-Young gap of the duals; zero where they are exact derivatives."""
    absorbed_part: Array | None = None
    """The duals' projection on absorbed factors. `mean_dual` is then its root mean square."""
    effects_size: float = 0.0
    """The magnitude of the effects in a fitted value."""


@dataclass(slots=True)
class Point:
    """A candidate optimum, before it is certified."""

    theta: Array
    state: FirstOrderState
    method: str
    n_iter: int
    loss: LossKernel
    """This and `alpha` are at the final scale, if one was estimated."""
    alpha: float
    duals: Array | None = None
    scale: float = 1.0
    scale_error: float = 0.0
    residuals: Array | None = None


@dataclass(slots=True)
class SquaredStates:
    """The first-order states of the squared loss at a batch of thetas, a row for each."""

    squares: Array
    """Mean squared residuals."""
    neg_gradients: Array
    mean_duals: Array

    def __getitem__(self, k: int) -> FirstOrderState:
        square, mean_dual = float(self.squares[k]), float(self.mean_duals[k])
        return FirstOrderState(square / 2, self.neg_gradients[k], mean_dual, math.sqrt(square))

    def __iter__(self) -> Iterator[FirstOrderState]:
        return (self[k] for k in range(len(self.squares)))

    def select(self, rows: slice) -> "SquaredStates":
        return SquaredStates(self.squares[rows], self.neg_gradients[rows], self.mean_duals[rows])


def state_of_sweep(design: Design, sweep: Sweep) -> FirstOrderState:
    mean_dual = float(sweep.neg_gradient[-1]) if design.fit_intercept else 0.0
    neg_gradient = design.coordinates.centred(sweep.neg_gradient)
    return FirstOrderState(sweep.loss, neg_gradient, mean_dual, sweep.dual_rms)


def squared_states(design: Design, thetas: Array) -> SquaredStates:
    """The states at a batch of thetas: from the Gram matrix if it is known, else by passes."""
    if not design.has_gram:
        return states_from_residuals(design, design.residuals(thetas))
    return states_from_moments(design, thetas, thetas[:, :-1] @ design.gram)


def states_from_moments(design: Design, thetas: Array, images: Array) -> SquaredStates:
    """The states at thetas whose coefficients times the Gram matrix are `images`."""
    moments, coefs = design.moments, thetas[:, :-1]
    neg_gradients = moments.cross - images
    offsets = moments.y_mean - thetas[:, -1] - coefs @ moments.mean
    explained = np.einsum("ij,ij->i", coefs, moments.cross + neg_gradients)
    squares = moments.y_variance - explained + offsets**2
    summands = moments.y_variance + (np.abs(coefs) @ design.column_std) ** 2
    if len(inexact := np.flatnonzero(~(squares >= _CANCELLED * summands))):
        exact = states_from_residuals(design, design.target(inexact).residuals(thetas[inexact]))
        squares[inexact], offsets[inexact] = exact.squares, exact.mean_duals
        neg_gradients[inexact] = exact.neg_gradients
    return SquaredStates(squares, neg_gradients, offsets)


def states_from_residuals(design: Design, residuals: Array) -> SquaredStates:
    """The states of rows of residuals. It centres those in place, which spares centring X."""
    means = design.weights.average(residuals) * design.fit_intercept
    squares = design.weights.average(residuals**2)
    residuals -= means[:, None]
    return SquaredStates(squares, design.correlate(residuals)[:, :-1], means)
