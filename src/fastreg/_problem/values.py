"""The bases of the public losses and penalties, which are immutable and compare by value."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.validation import as_floats
from .._kernels import Array
from .loss import LossKernel
from .regularizer import Regularizer


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    def _set(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        object.__setattr__(self, name, value)

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def _key(self) -> tuple[Any, ...]:
        return type(self), *(
            # Adding zero makes -0.0 and 0.0 the same bytes.
            (value.shape, (value + 0.0).tobytes()) if isinstance(value, np.ndarray) else value
            for value in self._arguments()
        )

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Value) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), self._arguments()

    def __repr__(self) -> str:
        given = zip(fields(self), self._arguments(), strict=True)
        arguments = (f"{field.name}={value!r}" for field, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"


def _elementwise(kernel: Callable[[Array], Array], r: ArrayLike) -> Any:
    residual = as_floats(r, "r")
    result = kernel(residual.ravel()).reshape(residual.shape)
    result[np.isnan(residual)] = np.nan
    return result[()]


class Loss(Value):
    """What every loss has."""

    __module__ = "fastreg.losses"

    def _kernel(self) -> LossKernel:
        raise NotImplementedError

    def value(self, r: ArrayLike) -> Any:
        """The loss of each residual."""
        return _elementwise(self._kernel().value, r)

    def derivative(self, r: ArrayLike) -> Any:
        """The derivative at each residual; at a kink, the mean of the two slopes."""
        return _elementwise(self._kernel().derivative, r)

    def weight(self, r: ArrayLike) -> Any:
        """The derivative over r, which reweighted least squares uses; at zero, its limit."""
        return _elementwise(self._kernel().irls_weight, r)


class Penalty(Value):
    """What every penalty has."""

    __module__ = "fastreg.penalties"

    def _regularizer(self, p: int) -> Regularizer:
        """The penalty as solvers see it, for an X of p columns."""
        raise TypeError(
            f"penalty is a {type(self).__name__}, which no solver knows: pass one of "
            "fastreg.penalties, such as L1()"
        )

    def value(self, coef: Any) -> float:
        """The penalty of a vector of coefficients."""
        coef = as_floats(coef, "coef")
        regularizer = self._regularizer(len(coef))
        allowed = np.array_equal(regularizer.clip(coef), coef, equal_nan=True)
        return regularizer.value(1.0, coef) if allowed else np.inf
