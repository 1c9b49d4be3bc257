"""Penalties on the coefficients. The intercept is never penalised.

Each is immutable and compares by value, arrays included. Subclassing is not public API.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ._data.validation import as_floats, check_count, check_number, complete_labels
from ._factor.quadratic_form import MatrixForm, QuadraticForm
from ._kernels import Index
from ._problem.regularizer import Regularizer, Separable, unpenalised
from ._problem.structured import Concave, GroupNorms
from ._problem.values import Penalty

__all__ = ["L1", "L1L2", "L2", "MCP", "SCAD", "GroupL1", "Penalty", "Quadratic"]

# Asymmetry or a negative eigenvalue beyond this share of the diagonal is not rounding.
_ROUNDING = 1e-10


class _Elastic(Penalty):
    weights: Any

    def _l1_share(self) -> float:
        raise NotImplementedError

    def __post_init__(self) -> None:
        if self.weights is not None:
            weights = as_floats(self.weights, "penalty weights")
            if weights.ndim != 1 or not (weights >= 0).all():
                raise ValueError(
                    "penalty weights must be a 1-D array of numbers, 0 or more; "
                    f"got {self.weights!r}"
                )
            self._set("weights", weights)

    def _regularizer(self, p: int) -> Regularizer:
        weights, share = np.ones(p) if self.weights is None else self.weights, self._l1_share()
        if len(weights) != p:
            raise ValueError(f"there are {len(weights)} penalty weights, but X has {p} columns")
        limit = np.full(p, np.inf)
        if self.weights is not None:  # an infinite weight holds its coefficient at zero
            limit[weights == np.inf] = 0
            weights = np.where(limit, weights, 1.0)
        return Separable(share * weights, QuadraticForm((1 - share) * weights), 0 - limit, limit)


@dataclass(frozen=True, eq=False, repr=False)
class L1(_Elastic):
    """Σ vⱼ|βⱼ|, the lasso's. A weight vⱼ of 0 leaves βⱼ free, and infinity leaves it out."""

    weights: Any = None

    def _l1_share(self) -> float:
        return 1.0


@dataclass(frozen=True, eq=False, repr=False)
class L2(_Elastic):
    """Σ vⱼβⱼ²/2, the ridge's. A weight vⱼ of 0 leaves βⱼ free, and infinity leaves it out."""

    weights: Any = None

    def _l1_share(self) -> float:
        return 0.0


@dataclass(frozen=True, eq=False, repr=False)
class L1L2(_Elastic):
    """l1_ratio · L1 + (1 − l1_ratio) · L2, the elastic net's."""

    l1_ratio: float = 0.5
    weights: Any = None

    def __post_init__(self) -> None:
        self._set("l1_ratio", check_number(self.l1_ratio, "l1_ratio", 0, 1, "[]"))
        super().__post_init__()

    def _l1_share(self) -> float:
        return self.l1_ratio


@dataclass(frozen=True, eq=False, repr=False)
class Quadratic(Penalty):
    """(β − center)ᵀ matrix (β − center) / 2: Tikhonov's, for a positive semi-definite matrix."""

    matrix: Any
    center: Any = None

    def __post_init__(self) -> None:
        given = self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix
        matrix = as_floats(given, "matrix")
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
            raise ValueError(f"matrix must be square; got shape {matrix.shape}")
        if not np.isfinite(matrix).all():
            raise ValueError("matrix has NaN or infinity")
        scale = np.sqrt(np.abs(matrix.diagonal()))
        scale[scale == 0] = scale.max() or 1
        unit = matrix / scale / scale[:, None]
        if np.abs(unit - unit.T).max() > _ROUNDING:
            raise ValueError("matrix must be symmetric; for a penalty ‖Dβ‖², pass D.T @ D")
        if np.linalg.eigvalsh(unit)[0] < -_ROUNDING * len(unit):
            raise ValueError("matrix must be positive semi-definite; it has a negative eigenvalue")
        self._set("matrix", (matrix + matrix.T) / 2)
        if self.center is not None:
            center = as_floats(self.center, "center")
            if center.shape != (len(matrix),) or not np.isfinite(center).all():
                raise ValueError(
                    f"center must be {len(matrix)} finite numbers, one for each row of matrix; "
                    f"got {self.center!r}"
                )
            self._set("center", center)

    @classmethod
    def differences(cls, p: int, order: int = 1) -> Self:
        """Half the sum of squared differences of this order between p neighbouring coefficients."""
        order = check_count(order, "order", 0)
        operator = np.diff(np.eye(check_count(p, "p", order + 1)), order, axis=0)
        return cls(operator.T @ operator)

    def _regularizer(self, p: int) -> Regularizer:
        if len(self.matrix) != p:
            raise ValueError(
                f"the penalty's matrix has order {len(self.matrix)}, but X has {p} columns"
            )
        center = np.zeros(p) if self.center is None else np.array(self.center)
        return Separable.of(np.zeros(p), MatrixForm(self.matrix, center))


@dataclass(frozen=True, eq=False, repr=False)
class GroupL1(Penalty):
    """(1 − l1_ratio)·Σ v_g‖β_g‖₂ + l1_ratio·‖β‖₁, which keeps or drops whole groups of columns.

    Parameters
    ----------
    groups : array of shape (p,), or "terms"
        A label for each column, in any order. In `regress`, "terms" makes a group of each term.
    weights : array, optional
        The v_g, in the order of the sorted labels, or of the terms; by default the root of each
        group's size. A group of weight 0 keeps only its L1 part.
    l1_ratio : float
        Above 0, single columns of a group can be dropped too.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.penalties.GroupL1(["a", "b", "a"], weights=[1, 2]).value([3, -1, 4])
    7.0
    """

    groups: Any
    weights: Any = None
    l1_ratio: float = 0.0

    def __post_init__(self) -> None:
        self._set("l1_ratio", check_number(self.l1_ratio, "l1_ratio", 0, 1, "[]"))
        if not (isinstance(self.groups, str) and self.groups == "terms"):
            if isinstance(self.groups, str | dict) or not np.iterable(self.groups):
                raise ValueError(
                    f"groups must be a label for each column, or 'terms'; got {self.groups!r}"
                )
            kinds = set(map(type, self.groups))
            if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
                raise ValueError("groups must be a label for each column, and not lists of columns")
            given: Any = self.groups
            self._set(
                "groups", tuple(complete_labels(given, "groups", len(given), "column").tolist())
            )
        if self.weights is not None:
            weights = as_floats(self.weights, "the groups' weights")
            if weights.ndim != 1 or not ((weights >= 0) & (weights < np.inf)).all():
                raise ValueError(
                    "the groups' weights must be a 1-D array of finite numbers, 0 or more; "
                    f"got {self.weights!r}"
                )
            self._set("weights", weights)
            if self.groups != "terms" and len(weights) != (count := len(set(self.groups))):
                raise ValueError(f"there are {len(weights)} weights, but {count} groups")

    @cached_property
    def _labels(self) -> Index:
        """Each column's place among the sorted labels."""
        try:
            places = {label: k for k, label in enumerate(sorted(set(self.groups)))}
        except TypeError:
            raise ValueError("groups has labels of mixed types: convert them to one") from None
        return np.array([places[label] for label in self.groups], dtype=np.intp)

    def _regularizer(self, p: int) -> Regularizer:
        if self.groups == "terms":
            raise ValueError("groups='terms' is for regress: give a label for each column")
        if len(self.groups) != p:
            raise ValueError(f"groups has {len(self.groups)} labels, but X has {p} columns")
        weights = np.sqrt(np.bincount(self._labels)) if self.weights is None else self.weights
        if not (self.l1_ratio or weights.any()):
            return unpenalised(p)
        return GroupNorms(self._labels, (1 - self.l1_ratio) * weights, self.l1_ratio)


@dataclass(frozen=True, eq=False, repr=False)
class MCP(Penalty):
    """Zhang's minimax concave penalty: a lasso whose slope falls, to 0 past gamma·alpha.

    With t = min(|βⱼ|, gamma·alpha), it adds Σ (alpha·t − t²/(2·gamma)) to the loss; `value` is
    that at an alpha of 1. It is meant for standardised columns, and gamma must be above 1.
    """

    gamma: float = 3.0

    def __post_init__(self) -> None:
        self._set("gamma", check_number(self.gamma, "gamma", 1, ends="()"))

    def _regularizer(self, p: int) -> Regularizer:
        return Concave(p, 0.0, self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class SCAD(Penalty):
    """Fan and Li's: a lasso up to |βⱼ| = alpha, whose slope then falls, to 0 past gamma·alpha.

    `value` is that at an alpha of 1. It is meant for standardised columns. Gamma must be above 2.
    """

    gamma: float = 3.7

    def __post_init__(self) -> None:
        self._set("gamma", check_number(self.gamma, "gamma", 2, ends="()"))

    def _regularizer(self, p: int) -> Regularizer:
        return Concave(p, 1.0, self.gamma)
