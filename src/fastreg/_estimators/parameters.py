"""Declare an estimator's parameters once, as annotated class attributes."""

from dataclasses import dataclass, field
from inspect import get_annotations
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def with_parameters(cls: _Class) -> _Class:
    """Give a class the `__init__` that it would have as a dataclass, which only sets attributes.

    The class does not become one: Dask would take a dataclass for its fields alone, and so confuse
    two estimators that differ only in what they have learnt.
    """
    annotations = get_annotations(cls)
    own = {name: vars(cls)[name] for name in annotations if name in vars(cls)}
    bases = tuple(vars(base)["_fields"] for base in cls.__mro__[1:] if "_fields" in vars(base))
    fields: Any = dataclass(type(cls.__name__, bases, {"__annotations__": annotations, **own}))
    for name in own.keys() & vars(fields).keys():
        setattr(cls, name, vars(fields)[name])
    fields.__init__.__module__ = cls.__module__
    cls._fields, cls.__init__ = fields, fields.__init__  # type: ignore[attr-defined, misc]
    return cls
