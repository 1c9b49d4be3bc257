"""Split a whole formula: `responses ~ terms | absorbed factors | endogenous ~ instruments`."""

import re
from dataclasses import dataclass

from .penalised import RandomTerm, SmoothTerm, take_penalised
from .syntax import apart, crossing

_FORM = "write it as 'y ~ terms' or 'y ~ terms | absorbed factors'"


@dataclass(frozen=True)
class Parts:
    responses: list[str]
    """Python expressions."""
    terms: str
    absorbed: dict[str, list[str]]
    """From each factor's name to the columns whose levels it crosses."""
    instrumented: tuple[str, str] | None
    """The endogenous terms, and the instruments."""
    random: list[RandomTerm]
    smooths: list[SmoothTerm]
    """These and the random effects are not among the `terms`."""


def split(formula: str, columns: tuple[str, ...]) -> Parts:
    left, *rest = apart(formula, "~")
    if not (rest and left):
        raise ValueError(f"it has no response: {_FORM}")
    (terms, *others), instrumented = apart(rest[0], "|"), None
    if len(rest) > 1:
        if len(rest) > 2 or not (others and others[-1] and rest[1]) or apart(rest[1], "|")[1:]:
            raise ValueError(
                "instruments come last, as in 'y ~ terms | absorbed factors | endogenous ~ "
                "instruments' or 'y ~ 1 | endogenous ~ instruments'"
            )
        instrumented = others.pop(), rest[1]
    if len(others) > 1:
        raise ValueError("it has several '|': join the absorbed factors with +")
    if not terms:
        raise ValueError("it has no terms: write 1 for none, as in 'y ~ 1 | g'")
    terms, random, smooths = take_penalised(terms, columns)
    if (random or smooths) and (others not in ([], ["0"]) or instrumented):
        raise ValueError(
            f"{(random or smooths)[0].text} cannot stand beside absorbed factors or instruments: "
            "make such a factor a term, as C(g), or a random effect, as (1 | g)"
        )
    bound = re.fullmatch(r"cbind\s*\((.*)\)", left, re.DOTALL)
    responses = apart(bound[1], ",") if bound else apart(left, "+")
    factors = apart(others[0], "+") if others and others[0] != "0" else []
    crossed = {frozenset(own): own for own in (crossing(text, columns) for text in factors)}
    absorbed = {":".join(own): own for own in crossed.values()}
    return Parts(responses, terms, absorbed, instrumented, random, smooths)
