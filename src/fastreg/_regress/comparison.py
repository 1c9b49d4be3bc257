"""`Table`: fits side by side."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._inference.tables.labels import INTERCEPT
from .._inference.tables.markup import Grid
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import POSTERIOR, Summary
from .._stored import Stored, keys
from .regression import Regression

# The notes without which a column's numbers would mislead.
_CAUTIONS = ("Collinear", "The instruments", "The covariance had", "The fit has not converged")
_RESTRICTED = "Restricted log-likelihood"
_FIGURES = {"R²": "r2", "Within R²": "within_r2"}


class Column(NamedTuple):
    """One fit."""

    heading: str
    summary: Summary
    response: str
    estimator: str
    regression: Regression | None

    @property
    def absorbed(self) -> list[str]:
        return [] if self.regression is None else list(self.regression._predictor_state["absorbed"])

    @property
    def mixed_facts(self) -> dict[str, float]:
        if (fit := self.regression) is None or fit._predictor_state.get("posterior") is None:
            return {}
        facts = {
            f"{factor}: std. dev. of {name}": math.sqrt(own.loc[name, name])
            for factor, own in fit.covariances.items()
            for name in own
        }
        facts |= {f"{name}: edf": own for name, own in fit.edf.items()}
        label = (
            "Log-likelihood" if math.isnan(self.summary.restricted_log_likelihood) else _RESTRICTED
        )
        return facts | {"Noise: std. dev.": fit.scale, label: fit.log_likelihood}

    @property
    def covariance(self) -> str:
        if self.regression is None or not self.regression._clusters:
            return self.summary.method or "none"
        return (
            f"{str(self.summary.method).partition(',')[0]}: {', '.join(self.regression._clusters)}"
        )


def columns_of(heading: str, model: Regression | Summary | Summaries) -> Iterator[Column]:
    """A column for each of the model's quantiles or responses."""
    regression = model if isinstance(model, Regression) else None
    found = model.summary if isinstance(model, Regression) else model
    responses = [""] if regression is None else regression._responses
    parts = list(found) if isinstance(found, Summaries) else [found]
    for k, summary in enumerate(parts):
        own = f"{heading}: {found.labels[k]}" if isinstance(found, Summaries) else heading
        estimator = summary._title.splitlines()[-1].partition(", target ")[0]
        yield Column(own, summary, responses[k % len(responses)], estimator, regression)


class Table(Stored):
    """Fits side by side, from `table`. Print it, or show it in a notebook.

    Names stay text in every format. Its constructor is not public API.
    """

    __module__ = "fastreg"
    _stored_keys = keys("_sections _notes")

    def __init__(self, columns: list[Column], stars: list[float], digits: int) -> None:
        def row(label: str, cell: Callable[[Column], str]) -> list[str]:
            return [label, *map(cell, columns)]

        def figure(column: Column, name: str) -> str:
            value = getattr(column.summary, name)
            return "" if math.isnan(value) else f"{value:.{digits}f}"

        def first_stage_f(column: Column) -> str:
            values: Any = [] if column.regression is None else column.regression._first_stage_f
            return ", ".join(f"{value:,.1f}" for value in values)

        facts = [row("Response", lambda column: column.response)]
        if len({column.estimator for column in columns} | {"LinearRegression"}) > 1:
            facts.append(row("Estimator", lambda column: column.estimator))
        for name in dict.fromkeys(name for column in columns for name in column.absorbed):
            facts.append(
                [f"Absorbed: {name}", *("yes" if name in own.absorbed else "no" for own in columns)]
            )
        facts.append(row("Covariance", lambda column: column.covariance))
        facts.append(row("Rows", lambda column: f"{vars(column.summary)['n_rows']:,}"))
        facts += [
            [label, *(figure(own, name) for own in columns)] for label, name in _FIGURES.items()
        ]
        facts.append(row("First-stage F", first_stage_f))
        facts += _mixed_facts(columns, digits)
        self._sections = [
            [row("", lambda column: column.heading)],
            list(_coefficients(columns, stars, digits)),
            [own for own in facts if any(own[1:])],
        ]
        self._notes = _notes(columns, stars)

    @property
    def _grid(self) -> Grid:
        return Grid(self._sections, self._notes)

    def to_latex(self) -> str:
        """A `tabular` environment, which needs no package."""
        return self._grid.latex()

    def to_markdown(self) -> str:
        return self._grid.markdown()

    def to_frame(self) -> Any:
        """A pandas frame of the cells as they are shown. A row of errors has the label ""."""
        import pandas as pd

        head, *rows = (row for section in self._sections for row in section)
        return pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], head[1:])

    def __repr__(self) -> str:
        return self._grid.text()

    def _repr_html_(self) -> str:
        return self._grid.html()


def _mixed_facts(columns: list[Column], digits: int) -> list[list[str]]:
    """The rows that only fits with random effects or smooths bring."""
    found = [own.mixed_facts for own in columns]
    if any("Log-likelihood" in own for own in found):
        for own, column in zip(found, columns, strict=True):
            if not own and column.estimator == "LinearRegression":
                own["Log-likelihood"] = vars(column.summary)["log_likelihood"]
    return [
        [label, *(_number(own[label], digits) if label in own else "" for own in found)]
        for label in sorted(dict.fromkeys(label for own in found for label in own), key=_is_last)
    ]


def _is_last(label: str) -> bool:
    return label in ("Noise: std. dev.", "Log-likelihood", _RESTRICTED)


def _coefficients(columns: list[Column], stars: list[float], digits: int) -> Iterator[list[str]]:
    """For each name a row of coefficients, and one of errors if there are any."""
    places = [{name: j for j, name in enumerate(column.summary.names)} for column in columns]
    for column, own in zip(columns, places, strict=True):
        if len(own) < len(column.summary.names):
            raise ValueError(
                f"the fit {column.heading!r} has a name twice: give it distinct names="
            )
    names = dict.fromkeys(name for own in places for name in own)
    for name in sorted(names, key=lambda name: name != INTERCEPT):
        cells = [
            _cells(column.summary, own[name], stars, digits) if name in own else ("", "")
            for column, own in zip(columns, places, strict=True)
        ]
        estimates, errors = zip(*cells, strict=True)
        yield [name, *estimates]
        if any(errors):
            yield ["", *errors]


def _cells(summary: Summary, j: int, stars: list[float], digits: int) -> tuple[str, str]:
    if math.isnan(summary.coef[j]):
        return "dropped", ""
    marks = "*" * sum(summary.pvalues[j] < level for level in stars)
    error = "" if summary.method is None else f"({_number(summary.stderr[j], digits)})"
    return _number(summary.coef[j], digits) + marks, error


def _number(value: float, digits: int) -> str:
    """So many decimals, but at least two significant digits."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if value and not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{max(digits - 1, 1)}e}"
    return f"{value + 0.0:.{max(digits, 1 - math.floor(math.log10(abs(value) or 10)))}f}"


def _notes(columns: list[Column], stars: list[float]) -> list[str]:
    methods = {str(column.summary.method).partition(",")[0] for column in columns} - {"None"}
    notes = ["Standard errors in brackets."] * bool(methods)
    notes += ["For a posterior they are standard deviations."] * (POSTERIOR in methods)
    if stars:
        levels = ", ".join(f"{'*' * k} p < {level:g}" for k, level in enumerate(stars, 1))
        notes.append(levels + "; for wild, by the bootstrap" * ("wild" in methods) + ".")
    notes = [" ".join(notes)] * bool(notes)
    if not all(math.isnan(column.summary.restricted_log_likelihood) for column in columns):
        notes.append(
            "Restricted likelihoods do not compare across fixed terms or smooths, as even a "
            "column's unit moves them: for that, fit with method='ML'."
        )
    for column in columns:
        cautions = [note for note in column.summary.notes if note.startswith(_CAUTIONS)]
        notes += [f"{column.heading}: {note}" for note in cautions]
    return notes
