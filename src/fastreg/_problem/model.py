"""The arguments that define a fit, checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from .._data.design import Design
from .._data.validation import as_floats, check_count, check_flag, check_number, per_column
from .._kernels import Array
from .loss import HingeLoss, LossKernel
from .problem import Problem
from .regularizer import Regularizer, Separable, unpenalised
from .scale import MedianScale, ScaleRule
from .values import Loss, Penalty

TOL, MAX_ITER = 1e-9, 1000


@dataclass
class Model:
    """Everything that defines a fit but the data and alpha, checked."""

    loss: Loss
    penalty: Penalty | None = None
    standardize: bool = False
    bounds: Any = None
    scale: Any = None
    tol: float = TOL
    max_iter: int = MAX_ITER
    positive: bool = False
    rule: ScaleRule | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise TypeError(
                f"loss must be one of fastreg.losses, such as Huber(); got {self.loss!r}"
            )
        if not isinstance(self.penalty, Penalty | None):
            raise TypeError(
                "penalty must be None or one of fastreg.penalties, such as L1(); "
                f"got {self.penalty!r}"
            )
        check_flag(self.standardize, "standardize")
        check_flag(self.positive, "positive")
        self.tol = check_number(self.tol, "tol")
        self.max_iter = check_count(self.max_iter, "max_iter")
        self.loss_kernel = self.loss._kernel()
        if isinstance(self.scale, str):
            if self.scale != "mad":
                raise ValueError(f"scale must be None, 'mad' or a number; got {self.scale!r}")
            if isinstance(self.loss_kernel, HingeLoss) and self.loss_kernel.has_threshold:
                raise ValueError(
                    f"scale='mad' is not supported with {self.loss!r}: give epsilon in y's units"
                )
            self.rule = MedianScale() if self.loss_kernel.has_threshold else None
        elif self.scale is not None:
            self.scale = check_number(self.scale, "scale", ends="()")
            self.loss_kernel = self.loss_kernel.scaled(self.scale)

    def loss_at(self, scale: float) -> LossKernel:
        """The loss with its thresholds in y's units, once a fit has found this scale."""
        return self.loss_kernel if self.rule is None else self.loss_kernel.scaled(scale)

    def problem(self, design: Design, alpha: float = 0.0) -> Problem:
        """The problem on this design before any standardising, which needs no pass over X."""
        rest = alpha, self.tol, self.max_iter, self.rule
        return Problem(design, self.loss_kernel, self.regularizer(design.p), *rest)

    def regularizer(self, p: int) -> Regularizer:
        """The penalty with the bounds, for an X of p columns."""
        penalty = self.penalty
        regularizer = unpenalised(p) if penalty is None else penalty._regularizer(p)
        if self.bounds is None and not self.positive:
            return regularizer
        if not isinstance(regularizer, Separable):
            raise ValueError(f"penalty={penalty!r:.80} cannot be combined with bounds")
        regularizer = regularizer.within(*self._bounds(p))
        if (empty := regularizer.lower > regularizer.upper).any():
            raise ValueError(
                f"column {empty.argmax()} has an infinite penalty weight, but its bounds exclude 0"
            )
        return regularizer

    def _bounds(self, p: int) -> tuple[Array, Array]:
        if self.bounds is None:
            return np.zeros(p), np.full(p, np.inf)
        if not isinstance(self.bounds, Sequence | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper); got {self.bounds!r}")
        lower, upper = (
            per_column(_with_default(end, default), f"bounds[{side}]", p)
            for side, (end, default) in enumerate(zip(self.bounds, (-np.inf, np.inf), strict=True))
        )
        lower = np.maximum(lower, 0) if self.positive else lower
        empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        if empty.any():
            j = int(empty.argmax())
            raise ValueError(
                f"bounds leave no value for column {j}: lower is {lower[j]:g}, upper {upper[j]:g}"
            )
        return lower, upper


def _with_default(end: Any, default: float) -> Any:
    if isinstance(end, list | tuple):
        return [default if each is None else each for each in end]
    return default if end is None else end


def check_alphas(alphas: Any) -> int | Array:
    """The validated `alphas`: a count, or an array sorted in descending order."""
    if isinstance(alphas, Integral):
        return check_count(alphas, "alphas")
    values = np.atleast_1d(as_floats(alphas, "alphas"))
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"alphas must be a count, or a 1-D array of finite numbers, 0 or more; got {alphas!r}"
        )
    return -np.sort(-values)


def check_alpha(penalty: Penalty | None, alpha: float | None) -> float:
    if penalty is None and alpha is not None:
        raise ValueError(f"alpha={alpha!r} needs a penalty, such as penalty=L1()")
    if penalty is not None and alpha is None:
        raise ValueError(f"penalty={penalty!r} needs alpha, its strength")
    return 0.0 if alpha is None else check_number(alpha, "alpha")
