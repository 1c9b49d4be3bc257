"""What a fit hands to its estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from .._certify.certificate import Certificate, Certificates
from .._certify.fits import Fit
from .._data.build import Data
from .._data.design import Design
from .._kernels import Array
from .._solvers.targets import TargetFits


@dataclass
class Fitted:
    """A fit's attributes. The estimator takes them all at once, so a failure changes nothing."""

    attributes: dict[str, Any]
    certificates: Certificates | Certificate
    """Of every fit that the result rests on."""
    each: tuple[str, Sequence[Any]] | None = None
    """For a warning: what each certificate is of, as a noun and their labels."""

    @classmethod
    def of(cls, design: Design, fit: Fit, **more: Any) -> Self:
        coef, certificate = fit.theta[:-1].copy(), fit.certificate
        more |= {} if fit.effects is None else {"_effects_": [fit.effects]}
        return cls(_attributes(coef, fit.intercept(design), certificate) | more, certificate)

    @classmethod
    def of_rows(cls, coefs: Array, intercepts: Array, certificates: Certificates) -> Self:
        """With a row of coefficients for each target."""
        attributes = _attributes(coefs, intercepts, certificates.worst())
        return cls(attributes, certificates, ("target", range(len(coefs))))

    @classmethod
    def of_targets(cls, data: Data, fits: TargetFits, squeeze: bool) -> Self:
        """From fits at one alpha, in scikit-learn's shapes; some classes `squeeze` a column y."""
        coefs, intercepts = fits.thetas[:, 0, :-1].copy(), fits.intercepts[:, 0].copy()
        fitted = cls.of_rows(coefs, intercepts, fits.certificates[:, 0])
        fitted.attributes |= shaped_coefficients(data, coefs, intercepts, squeeze)
        return fitted

    def all_certificates(self) -> Certificates:
        own = self.certificates
        return own if isinstance(own, Certificates) else Certificates.of([own])


def _attributes(coef: Array, intercept: Any, certificate: Certificate) -> dict[str, Any]:
    named = {"coef_": coef, "intercept_": intercept, "certificate_": certificate}
    return named | {"n_iter_": certificate.n_iter}


def shaped_coefficients(
    data: Data, coefs: Array, intercepts: Array, squeeze: bool
) -> dict[str, Any]:
    """From a row for each target, `coef_` and `intercept_` in scikit-learn's shapes."""
    vector = data.y.ndim == 1
    coef = coefs[0] if vector or (squeeze and len(coefs) == 1) else coefs
    intercept = float(intercepts[0]) if vector or not data.design.fit_intercept else intercepts
    return {"coef_": coef, "intercept_": intercept}
