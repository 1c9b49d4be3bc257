"""What fits return. These classes pickle under their public names, as `fastreg.Solution`."""

from dataclasses import dataclass
from reprlib import repr as shorten
from typing import Any

from ._certify.certificate import Certificate
from ._data.build import predict
from ._data.frames import column_names
from ._kernels import Array


def _check_names(X: Any, fitted: tuple[Any, ...] | None) -> None:
    if fitted is not None and (names := column_names(X)) is not None and tuple(names) != fitted:
        raise ValueError(
            f"X has columns {shorten(names)}, but the fit has {shorten(fitted)}, in that order"
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """One fit.

    Attributes
    ----------
    coef : ndarray of shape (p,)
    intercept : float
    scale : float
        The unit of the loss's thresholds: as given or estimated, and otherwise 1.
    objective : float
        The weighted mean loss plus alpha times the penalty.
    certificate : Certificate
    feature_names : tuple or None
        The columns of X, if it was a frame. `predict` refuses a frame with others.
    """

    __module__ = "fastreg"

    coef: Array
    intercept: float
    scale: float
    objective: float
    certificate: Certificate
    feature_names: tuple[Any, ...] | None = None

    def predict(self, X: Any) -> Array:
        """The prediction for each row of X."""
        _check_names(X, self.feature_names)
        return predict(X, self.coef, self.intercept)


@dataclass(frozen=True, eq=False)
class Path:
    """Fits over a descending grid of k alphas. `path[i]` is the i-th as a `Solution`.

    Attributes
    ----------
    alphas, intercepts, scales, objectives : ndarray of shape (k,)
    coefs : ndarray of shape (k, p)
    certificates : tuple of Certificate
    feature_names : tuple or None
    groups : tuple or None
        Each column's label, under a group penalty.
    """

    __module__ = "fastreg"

    alphas: Array
    coefs: Array
    intercepts: Array
    scales: Array
    objectives: Array
    certificates: tuple[Certificate, ...]
    feature_names: tuple[Any, ...] | None = None
    groups: tuple[Any, ...] | None = None

    def __len__(self) -> int:
        return len(self.alphas)

    def __getitem__(self, index: int) -> Solution:
        return Solution(
            self.coefs[index].copy(),
            float(self.intercepts[index]),
            float(self.scales[index]),
            float(self.objectives[index]),
            self.certificates[index],
            self.feature_names,
        )

    def predict(self, X: Any) -> Array:
        """Predictions of shape (n, k): a column for each alpha."""
        _check_names(X, self.feature_names)
        return predict(X, self.coefs, self.intercepts)
