"""`Fourier`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.validation import check_count
from .._kernels import EPS, Array
from ._base import Basis, positive_per_column

# A wave above this is real, however coarse x is; the other of its pair is then 1 to 5e-9.
_LARGEST_ZERO = 1e-4


class Fourier(Basis):
    """sin(2πk·x / period) and cos(2πk·x / period) of each column, for k = 1 … n_terms.

    Parameters
    ----------
    n_terms : int
        The number of harmonics. Each makes two columns.
    period : float or array of shape (p,)
        In x's units.

    Attributes
    ----------
    period_ : ndarray of shape (p,)
    harmonics_ : int ndarray of shape (n_terms,)

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.basis.Fourier(1, period=24).fit_transform([[0], [6], [36]])
    array([[ 0.,  1.],
           [ 1.,  0.],
           [ 0., -1.]])
    """

    __module__ = "fastreg.basis"
    _fewer = "lower n_terms"

    def __init__(self, n_terms: int, period: Any) -> None:
        self.n_terms = n_terms
        self.period = period

    def _planned_width(self, n: int, p: int) -> int:
        return 2 * p * check_count(self.n_terms, "n_terms")

    def _width(self) -> int:
        return 2 * len(self.period_) * len(self.harmonics_)

    def _learn(self, X: Array, names: Any) -> None:
        self.period_ = positive_per_column(self.period, "period", X.shape[1], names)
        self.harmonics_ = np.arange(1, int(self.n_terms) + 1)

    def _evaluate(self, X: Array) -> Array:
        # Remainders are exact, so a timestamp keeps its phase and aliased harmonics stay equal.
        period, within = self.period_, np.mod(X, self.period_)
        exact = (X % 1 == 0) & (period % 1 == 0)
        rounding = 4 * np.pi * EPS * (np.where(exact, 0, np.abs(X) / period) + 1)
        values = np.empty((*X.shape, len(self.harmonics_), 2))
        for place, k in enumerate(self.harmonics_):
            angle = 2 * np.pi * (np.mod(k * within, period) / period)
            zero = np.minimum(k * rounding, _LARGEST_ZERO)
            for side, wave in enumerate((np.sin(angle), np.cos(angle))):
                # The rank ignores units, so a wave sampled only at its zeros must be exactly zero.
                values[..., place, side] = np.where(np.abs(wave) > zero, wave, 0.0)
        return values.reshape(len(X), -1)

    def _features(self, names: Sequence[str]) -> list[tuple[str, str]]:
        return [
            (name, f"{wave}{k}({name})")
            for name in names
            for k in self.harmonics_
            for wave in ("sin", "cos")
        ]
