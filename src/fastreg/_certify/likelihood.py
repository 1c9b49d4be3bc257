"""Certify a local maximum of the likelihood over the variances of random effects and smooths."""

from sklearn.exceptions import ConvergenceWarning

from .._factor.column_space import ColumnSpace
from .._warn import warn
from .certificate import Certificate

# The cross-products must give the sum of squares that the rows do, to this share of it.
_MOST_MISMATCH = 1e-6
# Likelihoods are compared by their differences, however many rows there are.
_MOST_GAIN = 1e-7


def allowed_gain(tol: float, rows: int) -> float:
    """What a Newton step may still add to the log-likelihood. `tol` is for its mean by row."""
    return min(tol * rows, _MOST_GAIN)


def certify_maximum(
    gain: float, mismatch: float, rows: int, tol: float, n_iter: int, space: ColumnSpace
) -> Certificate:
    """`gain` is what a Newton step would still add to the log-likelihood, and `mismatch` the
    relative error of the penalised sum of squares. `space` is that of the fixed columns."""
    optimality = float(max(gain / rows, mismatch * (mismatch > _MOST_MISMATCH)))
    converged = bool(gain <= allowed_gain(tol, rows) and mismatch <= _MOST_MISMATCH)
    return Certificate(optimality, None, converged, space.rank, space.condition, "newton", n_iter)


def caution_unless_maximum(certificate: Certificate, mismatch: float) -> list[str]:
    """Warn of a fit that has not converged, and return the same as a note."""
    if certificate.converged:
        return []
    cause = (
        f"a Newton step would still add {certificate.optimality:.1e} a row to the log-likelihood"
    )
    if mismatch > _MOST_MISMATCH:
        cause = (
            "the terms fit the response so nearly exactly that rounding hides the noise, so the "
            "variances and the errors are not to be trusted"
        )
    warn(note := f"The fit has not converged: {cause}.", ConvergenceWarning)
    return [note]
