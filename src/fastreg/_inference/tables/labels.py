"""The names of a summary's rows, and of groups of them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.frames import as_series, column_names, entries
from ..._data.labels import listed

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
    names = list(value if as_series(value) is None else entries(value))
    if any(name is np.ma.masked for name in names):
        raise ValueError(f"{argument} has masked entries: give each its name")
    return [str(name) for name in names]


def make_labels(p: int, columns: Any, fitted: Any, names: Any, terms: Any) -> Labels:
    """Check the user's `names` and `terms` for p columns, whose default names are `columns`.

    `fitted` are the names that new rows must have. Any of the four may be None.
    """
    if names is None:
        names = [f"x{j}" for j in range(p)] if columns is None else columns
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
    return Labels(names, groups, None if fitted is None else list(fitted))


def positions(wanted: Any, names: list[str], terms: dict[str, list[str]]) -> list[int]:
    """Where the named terms or columns are among `names`, each once."""
    found: dict[int, None] = {}
    for given in as_names(wanted, "names"):
        if given not in terms and given not in names:
            given = _respelt(given, [*terms, *names])
        if given in names and given not in terms.get(given, [given]):
            raise ValueError(
                f"{given!r} names both a column and a term of other columns: rename the term"
            )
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


def plain_spelling(text: str) -> str:
    """The text without the braces, spaces, and styles of quote or power that a formula may vary."""
    text = re.sub("[{}]", "", text).replace("^", "**").replace('"', "'")
    return re.sub(r"\s*([^\w\s])\s*", r"\1", text)


def _respelt(given: str, known: list[str]) -> str:
    """The one known name with the same `plain_spelling` as `given`; or else `given`."""
    alike = {name for name in known if plain_spelling(name) == plain_spelling(given)}
    return alike.pop() if len(alike) == 1 else given


def misplaces(given: list[Any], expected: list[Any]) -> bool:
    """Whether `given` has one of the `expected` names in another place. Names compare as text."""
    known = set(map(str, expected))
    pairs = zip(map(str, given), map(str, expected), strict=False)
    return any(name != wanted and name in known for name, wanted in pairs)


def require_columns(X: Any, fitted: Any, names: Any = None) -> None:
    """Refuse a frame that is not the `fitted` columns; failing those, that misplaces `names`."""
    if (columns := column_names(X)) is None:
        return
    own = [str(column) for column in columns]
    expected = [str(name) for name in (names if fitted is None else fitted) or ()]
    # Columns that were only numbered 0, 1, ... had no names to insist on.
    named = fitted is not None and list(fitted) != list(range(len(fitted)))
    if misplaces(own, expected) or (named and own != expected):
        raise ValueError(
            f"X has columns {listed(own)}, but the fit had {listed(expected)}: pass the same "
            "ones in the same order"
        )
