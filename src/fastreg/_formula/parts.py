"""Split a whole formula: `responses ~ terms | absorbed factors | endogenous ~ instruments`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .aliases import STRING, no_column

# What is quoted, or else one character.
_PIECE = re.compile(STRING + r"|`[^`]*`|.", re.DOTALL)
_WRAPPED = re.compile(r"(?:C|factor)\s*\((.*)\)", re.DOTALL)
_FORM = "write it as 'y ~ terms' or 'y ~ terms | absorbed factors'"


@dataclass
class Parts:
    responses: list[str]
    """Python expressions."""
    terms: str
    absorbed: dict[str, list[str]]
    """From each factor's name to the columns whose levels it crosses."""
    instrumented: tuple[str, str] | None
    """The endogenous terms, and the instruments."""


def split(formula: str, columns: Sequence[str]) -> Parts:
    left, *rest = _apart(formula, "~")
    if not (rest and left):
        raise ValueError(f"it has no response: {_FORM}")
    (terms, *others), instrumented = _apart(rest[0], "|"), None
    if len(rest) > 1:
        if len(rest) > 2 or not (others and others[-1] and rest[1]) or _apart(rest[1], "|")[1:]:
            raise ValueError(
                "instruments come last, as in 'y ~ terms | absorbed factors | endogenous ~ "
                "instruments' or 'y ~ 1 | endogenous ~ instruments'"
            )
        instrumented = others.pop(), rest[1]
    if len(others) > 1:
        raise ValueError("it has several '|': join the absorbed factors with +")
    if not terms:
        raise ValueError("it has no terms: write 1 for none, as in 'y ~ 1 | g'")
    if any(re.fullmatch(r"\(\s*[^()]*\|.*\)", term, re.DOTALL) for term in _apart(terms, "+")):
        raise ValueError("random effects are not supported: absorb the factor, as in 'y ~ x | g'")
    bound = re.fullmatch(r"cbind\s*\((.*)\)", left, re.DOTALL)
    responses = _apart(bound[1], ",") if bound else _apart(left, "+")
    factors = _apart(others[0], "+") if others and others[0] != "0" else []
    crossed = {frozenset(own): own for own in (crossing(text, columns) for text in factors)}
    return Parts(responses, terms, {":".join(own): own for own in crossed.values()}, instrumented)


def crossing(text: str, columns: Sequence[str]) -> list[str]:
    """The columns that `a`, `a:b` or `a^b` names. Nothing is evaluated."""
    names = []
    for piece in _apart(text, ":^"):
        if piece not in columns and (wrapped := _WRAPPED.fullmatch(piece)):
            piece = wrapped[1].strip()
        if (quoted := re.fullmatch("`([^`]*)`", piece)) is None and not re.fullmatch(
            r"[\w.]+", piece
        ):
            raise ValueError(
                f"{piece!r} is not a factor: name columns, crossed by : or ^, and put an odd name "
                "in backticks"
            )
        if (name := quoted[1] if quoted else piece) not in columns:
            raise no_column(name, columns)
        names.append(name)
    return list(dict.fromkeys(names))


def _apart(text: str, separators: str) -> list[str]:
    """The pieces between those of these characters that are outside all brackets and quotes."""
    pieces, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if len(piece) == 1 and piece in separators and not depth:
            pieces.append("")
        else:
            pieces[-1] += piece
    if depth:
        raise ValueError("its brackets do not match")
    return [piece.strip() for piece in pieces]
