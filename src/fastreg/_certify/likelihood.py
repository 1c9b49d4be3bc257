"""Certify a local maximum of the likelihood over the variances of random effects and smooths."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from .certificate import Certificate

# The cross-products must give the sum of squares that the rows do, to this share of it.
_MOST_MISMATCH = 1e-6


def certify_maximum(
    gain: float, mismatch: float, tol: float, n_iter: int, rank: int, condition: float
) -> Certificate:
    """`gain` is what a Newton step would still add to the log-likelihood, and `mismatch` the
    relative error of the penalised sum of squares."""
    optimality = max(gain, mismatch * (mismatch > _MOST_MISMATCH))
    return Certificate(optimality, None, optimality <= tol, rank, condition, "newton", n_iter)


def caution_unless_maximum(certificate: Certificate, mismatch: float) -> list[str]:
    """Warn of a fit that has not converged, and return the same as a note."""
    if certificate.converged:
        return []
    cause = f"a Newton step would still add {certificate.optimality:.1e} to the log-likelihood"
    if mismatch > _MOST_MISMATCH:
        cause = (
            "the terms fit the response so nearly exactly that rounding hides the noise, so the "
            "variances and the errors are not to be trusted"
        )
    warnings.warn(note := f"The fit has not converged: {cause}.", ConvergenceWarning, stacklevel=5)
    return [note]
