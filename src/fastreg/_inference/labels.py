"""The names of a summary's rows, and of groups of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .report import listed

INTERCEPT = "intercept"


@dataclass
class Labels:
    names: list[str]
    """Of the columns."""
    terms: dict[str, list[str]]
    fitted_names: list[Any] | None
    """The columns of the frame that was fitted, which new rows must match."""


def as_names(value: Any, argument: str) -> list[str]:
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable):
        raise TypeError(f"{argument} must be a name or a list of names; got {value!r}")
    return [str(name) for name in value]


def make_labels(p: int, columns: Any, names: Any, terms: Any) -> Labels:
    """`columns` are those of a frame, or None."""
    columns = None if columns is None else list(columns)
    if names is None:
        names = columns or [f"x{j}" for j in range(p)]
    names = as_names(names, "names")
    if len(names) != p:
        raise ValueError(f"names has {len(names)} entries, but X has {p} columns")
    if not isinstance(terms, Mapping | None):
        raise TypeError(f"terms must map each term's name to its columns' names; got {terms!r}")
    groups = {str(k): as_names(value, f"terms[{k!r}]") for k, value in (terms or {}).items()}
    known = set(names)
    for term, members in groups.items():
        if unknown := [repr(name) for name in members if name not in known]:
            raise ValueError(f"terms[{term!r}] has {listed(unknown)}, not among the columns' names")
    return Labels(names, groups, columns)


def positions(wanted: Any, names: list[str], terms: dict[str, list[str]]) -> list[int]:
    """Where the named terms or columns are among `names`, each once."""
    found: dict[int, None] = {}
    for given in as_names(wanted, "names"):
        for name in terms.get(given, [given]):
            count = names.count(name)
            if count > 1:
                raise ValueError(f"{count} columns are named {name!r}: pass distinct names=")
            if not count:
                known = listed([repr(known) for known in dict.fromkeys([*terms, *names])])
                raise ValueError(f"{name!r} is not a column or a term; there are {known}")
            found[names.index(name)] = None
    if not found:
        raise ValueError("there is nothing to test: give at least one name")
    return list(found)
