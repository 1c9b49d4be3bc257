"""What is pickled, and under which keys.

A public attribute is stored under its own name, which never changes. A private one is stored under
the key that its class declares in `_stored_keys`: the attribute may be renamed, but not the key.
"""

from inspect import signature
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def keys(same: str = "", **renamed: str) -> dict[str, str]:
    """From keys to attributes: the `same` ones, apart by spaces, and those that differ."""
    return {name: name for name in same.split()} | renamed


class Stored:
    """A base of public classes that have private state."""

    _stored_keys = keys()

    def __getstate__(self) -> dict[str, Any]:
        key_of = {attribute: key for key, attribute in self._stored_keys.items()}
        state: Any = super().__getstate__()
        return {key_of.get(name, name): value for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {self._stored_keys.get(key, key): value for key, value in state.items()}
        getattr(super(), "__setstate__", vars(self).update)(state)


class StoredEstimator(Stored):
    """A pickle from before a parameter was added takes that parameter's default."""

    _stored_keys = keys("_labels_in_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)


def to_state(record: Any) -> dict[str, Any]:
    """A private dataclass as a plain dict, under the keys of its `_stored_keys`."""
    return {key: getattr(record, name) for key, name in record._stored_keys.items()}


def from_state(kind: type[_Record], state: dict[str, Any]) -> _Record:
    """The inverse of `to_state`. A field that was added since takes its default."""
    names: dict[str, str] = kind._stored_keys  # type: ignore[attr-defined]
    return kind(**{names[key]: value for key, value in state.items()})
