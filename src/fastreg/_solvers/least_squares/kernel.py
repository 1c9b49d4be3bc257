"""Least squares and ridge on a wide X, from a Cholesky factor of XXᵀ + alpha I."""

from collections.abc import Iterator

import numpy as np

from ..._certify.first_order import states_from_residuals
from ..._certify.fits import Fits
from ..._certify.squared import certify_squared
from ..._data.products import centred_response
from ..._factor.row_side import kernel_factor, kernel_solve
from ..._kernels import Array
from ..._problem.problem import Problem


def kernel_least_squares(problem: Problem, alphas: Array, start: Array | None) -> Iterator[Fits]:
    """The fits of one target, or of several that share each alpha. It declines a poor condition."""
    design, form = problem.design, problem.regularizer.quadratic
    responses = np.atleast_2d(centred_response(design))
    for own in alphas.reshape(len(alphas), -1):
        if np.ptp(own) or (found := kernel_factor(design, form, float(own[0]))) is None:
            return
        coefs, residuals = kernel_solve(found, responses)
        states, thetas = states_from_residuals(design, residuals), design.coordinates.theta(coefs)
        fits = certify_squared(problem, "kernel cholesky", own, thetas, states, 2)
        if form.is_zero:
            fits.certificates.records["rank"], fits.root = len(found.factor), found.factor.copy
        yield fits
