"""The terms whose penalties the data choose: random effects, `(1 + x | g)`, and smooths, `s(x)`."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .expressions import compiled
from .syntax import QUOTED, apart, crossing, enclosed
from .terms import as_expression, as_python

_USUAL_K, _LEAST_K = 10, 4
_SMOOTH = re.compile(r"(?<![\w.])s\s*\(")


@dataclass
class RandomTerm:
    text: str
    terms: str
    """Those before the bar."""
    factor: list[str]
    """The columns whose levels it crosses."""
    correlates: bool


@dataclass
class SmoothTerm:
    text: str
    variables: list[str]
    """Python expressions, as `by` is."""
    by: str | None
    ks: list[int]
    periods: list[float | None]
    """These and the `ks` are for each variable."""


def take_penalised(
    terms: str, columns: Sequence[str]
) -> tuple[str, list[RandomTerm], list[SmoothTerm]]:
    """Split a right-hand side into its fixed terms, its random effects and its smooths."""
    if "|" not in terms and not _SMOOTH.search(terms):
        return terms, [], []
    others, random, smooths = [], [], []
    for piece in apart(terms, "+-", keeps=True):
        text = piece.removeprefix("+").strip()
        if (inside := enclosed(text)) is not None and len(sides := apart(inside, "|")) > 1:
            random += _random_terms(text, sides, columns)
        elif (inside := enclosed(text, "s")) is not None:
            smooths.append(_smooth_term(text, inside, columns))
        elif _is_misplaced(text):
            raise ValueError(
                f"{text} joins a smooth or a random effect to something else: add each as a term "
                "of its own, and for a curve in each level write s(x, by=g)"
            )
        else:
            others.append(piece)
    random = list({(own.terms, *own.factor, own.correlates): own for own in random}.values())
    smooths = list({repr(list(vars(own).values())[1:]): own for own in smooths}.values())
    return (" ".join(others).strip() or "1" if random or smooths else terms), random, smooths


def _is_misplaced(text: str) -> bool:
    bare = re.sub(QUOTED, "_", text)
    if _SMOOTH.search(bare):
        return True
    insides = (enclosed(own) for own in apart(bare, "-*:/"))
    return any(own is not None and len(apart(own, "|")) > 1 for own in insides)


def _random_terms(text: str, sides: list[str], columns: Sequence[str]) -> list[RandomTerm]:
    """`(1 | a/b)` is two: of a, and of a:b."""
    if not (sides[0] and sides[-1]) or sides[1:-1] not in ([], [""]):
        raise ValueError(f"{text} is not a random effect: write it as (1 | g) or (1 + x || g)")
    found: list[RandomTerm] = []
    factor: list[str] = []
    for piece in apart(sides[-1], "/"):
        factor = list(dict.fromkeys(factor + crossing(piece, columns)))
        found.append(RandomTerm(text, sides[0], factor, len(sides) == 2))
    return found


def _smooth_term(text: str, arguments: str, columns: Sequence[str]) -> SmoothTerm:
    try:
        call = ast.parse(f"s({as_python(arguments, columns)})", mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"{text} is not valid Python ({error.msg})") from None
    assert isinstance(call, ast.Call)
    variables = [as_expression(ast.unparse(own), columns) for own in call.args]
    options = {own.arg: ast.unparse(own.value) for own in call.keywords}
    if unknown := sorted(map(str, options.keys() - {"k", "period", "by"})):
        raise ValueError(f"{text} has the argument {unknown[0]}, but s takes only k, period and by")
    if len(set(variables)) != len(variables) or len(variables) not in (1, 2):
        raise ValueError(f"{text} needs one variable or two different ones, as in s(x, k=20)")
    by = as_expression(options["by"], columns) if "by" in options else None
    for own in [*variables, *filter(None, [by])]:
        if not compiled(own, tuple(columns)).columns:
            raise ValueError(f"{text} has {own}, which uses no column: name options, as in k=20")
    ks = _constants(text, "k", options.get("k", str(_USUAL_K)), len(variables))
    if not all(isinstance(k, Integral) and int(k) >= _LEAST_K for k in ks):
        raise ValueError(f"{text} needs a whole number of {_LEAST_K} or more for k")
    periods = _constants(text, "period", options.get("period", "None"), len(variables))
    if not all(
        own is None or (isinstance(own, Real) and 0 < float(own) < math.inf) for own in periods
    ):
        raise ValueError(f"{text} needs a positive number for period")
    return SmoothTerm(text, variables, by, [*map(int, ks)], [own and float(own) for own in periods])


def _constants(text: str, name: str, source: str, count: int) -> list[Any]:
    """An option's value for each of so many variables. R's c(a, b) is a pair too."""
    try:
        value = compiled(re.sub(r"^c\(", "(", source), ())({}, {}, {})
    except Exception:
        raise ValueError(f"{text} needs a number for {name}; got {source}") from None
    values = list(value) if isinstance(value, tuple | list) else [value] * count
    if len(values) != count:
        raise ValueError(f"{text} needs one {name}, or one for each variable")
    return values
