"""The arguments of `regress`, checked against each other and the frame's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._estimators.base import LinearModel
from .._estimators.least_squares import LinearRegression
from .._formula.aliases import no_column, restored
from .._formula.batch import named_errors
from .._formula.materialize import used_columns
from .._formula.parts import Parts, split
from .._formula.penalised import RandomTerm, SmoothTerm
from .._formula.syntax import crossing
from .._formula.terms import INTERCEPT, Parsed, Term, as_expression, parse
from .._inference.summarise import BY_GROUP, NO_ERRORS


@dataclass
class Request:
    formula: str
    responses: list[str]
    """Python expressions."""
    terms: Parsed
    """The endogenous ones are last."""
    endogenous: list[Term]
    first_stage: Parsed | None
    """The other terms, followed by the instruments."""
    absorbed: dict[str, list[str]]
    """The columns that each factor crosses; likewise for each kind of cluster, and the unit."""
    clusters: dict[str, list[str]]
    unit: list[str]
    time: str | None
    weights: str | None
    drops_missing: bool
    cov: str | None
    options: dict[str, Any]
    factors: list[str]
    """The columns that are read as levels."""
    used: list[str]
    """All the columns that are read."""
    random: list[tuple[RandomTerm, Parsed]]
    """Each with the terms before its bar."""
    smooths: list[SmoothTerm]
    method: str
    by: list[str]
    """The columns whose combinations get a fit each. They do not count as `used`."""

    @property
    def is_mixed(self) -> bool:
        """Whether it has terms whose penalties the likelihood chooses."""
        return bool(self.random or self.smooths)

    @property
    def has_intercept(self) -> bool:
        return INTERCEPT in self.terms.terms and not self.absorbed


def checked_request(
    formula: str,
    names: Sequence[str],
    rows: int,
    estimator: LinearModel,
    *,
    weights: Any,
    cov: str | None,
    cluster: Any,
    time: Any,
    unit: Any,
    missing: str,
    method: str,
    by: Any,
    **options: Any,
) -> Request:
    """The arguments of `regress`, checked for a frame of so many `rows` and with these `names`."""
    weights = None if weights is None else column_named(weights, "weights", names)
    time = None if time is None else column_named(time, "time", names)
    clusters, units = _crossings(cluster, "cluster", names), _crossings(unit, "unit", names)
    unit = list(dict.fromkeys(name for own in units.values() for name in own))
    if isinstance(by, list | tuple) and not by:
        raise ValueError("by is empty: name a column, or leave it out")
    by = list(dict.fromkeys(name for own in _crossings(by, "by", names).values() for name in own))
    meaning = _meaning_of(formula, tuple(names), rows, (*by, weights) if weights else (*by,))
    factors = [*meaning.grouping, *(name for own in clusters.values() for name in own), *unit]
    factors += [] if time is None else [time]
    return Request(
        formula,
        meaning.responses,
        meaning.terms,
        meaning.endogenous,
        meaning.first_stage,
        meaning.parts.absorbed,
        clusters,
        unit,
        time,
        weights,
        missing == "drop",
        _covariance(cov, estimator, bool(clusters), time is not None, bool(unit)),
        options,
        factors,
        list(dict.fromkeys(meaning.used + factors + ([] if weights is None else [weights]))),
        meaning.random,
        meaning.parts.smooths,
        method,
        by,
    )


class _Meaning(NamedTuple):
    """What a formula says, in the fields of `Request`."""

    parts: Parts
    responses: list[str]
    terms: Parsed
    endogenous: list[Term]
    first_stage: Parsed | None
    random: list[tuple[RandomTerm, Parsed]]
    grouping: list[str]
    """The columns of the absorbed and the random factors."""
    used: list[str]
    """The columns in its expressions."""


@lru_cache(maxsize=64)
def _meaning_of(
    formula: str, columns: tuple[str, ...], rows: int, reserved: tuple[str, ...]
) -> _Meaning:
    """A dot stands for no column that is `reserved`, or that the formula uses otherwise."""
    names = list(columns)
    with named_errors(formula):
        parts = split(formula, columns)
        responses = [as_expression(text, names) for text in parts.responses]
        used = used_columns([(text,) for text in responses], names)
        crossed = [*parts.absorbed.values(), *(own.factor for own in parts.random)]
        grouping = [name for own in crossed for name in own]
        curves: list[Term] = [(text,) for own in parts.smooths for text in own.variables]
        taken = {*used, *grouping, *used_columns(curves, names), *reserved}
        random = [(own, parse(own.terms, names, rows, taken)) for own in parts.random]
        sides = [parse(text, names, rows, taken) for text in parts.instrumented or ()]
        taken |= {name for side in sides for name in used_columns(side.terms, names)}
        terms, first_stage = parse(parts.terms, names, rows, taken), None
        exogenous = len(terms.terms)
        if sides:
            terms, first_stage = _stages(terms, sides, used, names)
        others = [term for _, own in random for term in own.terms] + curves
        others += [(own.by,) for own in parts.smooths if own.by]
        used += used_columns(terms.terms + (first_stage or terms).terms + others, names)
    endogenous = terms.terms[exogenous:]
    return _Meaning(parts, responses, terms, endogenous, first_stage, random, grouping, used)


def _stages(
    exogenous: Parsed, sides: list[Parsed], responses: list[str], names: list[str]
) -> tuple[Parsed, Parsed]:
    """The terms of the second stage and the first, given the endogenous ones and the
    instruments."""
    endogenous, instruments = ([term for term in own.terms if term != INTERCEPT] for own in sides)
    if not endogenous:
        raise ValueError("it has no endogenous term before its second '~'")
    label, cautions = partial(restored, columns=names), list(exogenous.cautions)
    known, others = set(map(frozenset, exogenous.terms)), exogenous.terms + instruments
    for term in endogenous:
        if frozenset(term) in map(frozenset, others):
            role = "exogenous" if frozenset(term) in known else "an instrument"
            raise ValueError(
                f"{':'.join(map(label, term))} is both endogenous and {role}: choose one"
            )
    own = (used_columns([term], names) for term in endogenous)
    tainted = {*responses, *(columns[0] for columns in own if len(columns) == 1)}
    for term in others:
        for name in tainted.intersection(used_columns([term], names)):
            cautions.append(
                f"{':'.join(map(label, term))} is taken as exogenous, though it is made of "
                f"{name!r}, which is not"
            )
    cautions += sides[0].cautions + sides[1].cautions
    instruments = [term for term in instruments if frozenset(term) not in known]
    second = Parsed(exogenous.terms + endogenous, exogenous.writes_intercept, cautions)
    return second, Parsed(exogenous.terms + instruments, exogenous.writes_intercept, [])


def _covariance(
    cov: str | None, estimator: LinearModel, has_clusters: bool, has_time: bool, has_unit: bool
) -> str | None:
    if cov in BY_GROUP and cov != "bootstrap" and not has_clusters:
        raise ValueError(f"cov={cov!r} needs cluster=, the name of a column")
    if has_clusters and cov is None and not estimator._splits_by_group():
        cov = "cluster"
    if has_clusters and cov not in (*BY_GROUP, NO_ERRORS, None):
        choices = ", ".join(map(repr, BY_GROUP))
        raise ValueError(f"cluster would be ignored with cov={cov!r}: it is for cov={choices}")
    if (has_time or has_unit) and cov not in ("HAC", "DK", NO_ERRORS):
        raise ValueError(f"time and unit would be ignored with cov={cov!r}: pass 'HAC' or 'DK'")
    if has_unit and not has_time:
        raise ValueError("unit needs time=, the name of the column that orders each unit's rows")
    return cov


def require_least_squares(estimator: LinearModel, subject: str) -> None:
    """`subject` begins the error, and ends with its verb."""
    is_plain = isinstance(estimator, LinearRegression) and estimator.bounds is None
    if not is_plain or getattr(estimator, "positive", False):
        raise ValueError(
            f"{subject} for least squares with no penalty or bounds: leave estimator out"
        )


def column_named(name: Any, argument: str, names: Sequence[str]) -> str:
    if not isinstance(name, str | int | np.integer):
        raise TypeError(
            f"{argument} must be the name of a column, so that nothing can be misaligned; got "
            f"{type(name).__name__}: add it to the frame"
        )
    if str(name) not in names:
        raise ValueError(f"{argument}: {no_column(str(name), names)}")
    return str(name)


def _crossings(value: Any, argument: str, names: Sequence[str]) -> dict[str, list[str]]:
    """For each name, or each of a list of them, the columns that it crosses."""
    given = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if len(given) > len(names):  # labels, and not names
        column_named(given, argument, names)
    found = {}
    for name in given:
        if isinstance(name, str) and name not in names and (":" in name or "^" in name):
            found[name] = crossing(name, names)
        else:
            found[str(name)] = [column_named(name, argument, names)]
    return found
