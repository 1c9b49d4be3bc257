"""The base of losses and penalties: immutable, and compared by value."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np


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
