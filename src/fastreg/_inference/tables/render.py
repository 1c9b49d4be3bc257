"""A summary as text, and as HTML."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from ..._kernels import Array

STATISTICS = {
    "n_rows": "Rows",
    "effective_df": "Parameters",
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
    "within_r2": "Within R²",
    "f_statistic": "F",
    "f_pvalue": "p-value of F",
    "sargan": "Sargan's χ²",
    "sargan_pvalue": "p-value of Sargan's χ²",
    "hansen": "Hansen's J",
    "hansen_pvalue": "p-value of Hansen's J",
    "residual_stderr": "Residual std. error",
    "scale": "Scale",
    "noise_df": "Noise df",
    "log_likelihood": "Log-likelihood",
    "restricted_log_likelihood": "Restricted log-lik.",
    "log_evidence": "Log evidence",
    "aic": "AIC",
    "bic": "BIC",
    "durbin_watson": "Durbin–Watson",
    "condition": "Condition number",
}
# Differences between models matter in these, however large they are.
_ABSOLUTE = ("log_likelihood", "restricted_log_likelihood", "log_evidence", "aic", "bic")
_MOST_ROWS = 200
LEAST_WIDTH = 72


@dataclass
class Page:
    """A table with a row for each of `names`, and the fit's statistics and notes below it."""

    title: str
    names: list[str]
    columns: dict[str, Array]
    statistics: dict[str, float]
    notes: list[str]

    def _listed(self) -> list[int]:
        """The rows to list: all, unless the table is too long and has only coefficients, some 0."""
        every = len(self.names) <= _MOST_ROWS or len(self.columns) > 1
        return [j for j, coef in enumerate(self.columns["coef"]) if every or coef]

    def _table(self) -> list[list[str]]:
        rows = [["", *self.columns]]
        for j in self._listed()[:_MOST_ROWS]:
            rows.append(
                [printable(self.names[j]), *(_cell(head, c[j]) for head, c in self.columns.items())]
            )
        return rows

    def _facts(self) -> list[tuple[str, str]]:
        known = {key: self.statistics.get(key, math.nan) for key in STATISTICS}
        if not math.isnan(known["restricted_log_likelihood"]):
            del known["log_likelihood"]
        return [(STATISTICS[k], _fact(k, value)) for k, value in known.items() if value == value]

    def _notes(self) -> list[str]:
        count = len(self._listed())
        hidden, zeros = count - _MOST_ROWS, len(self.names) - count
        more = [f"{hidden:,} more rows are not shown: see to_frame()."] if hidden > 0 else []
        more += [f"Coefficients of zero are not shown: {zeros:,} of them."] if zeros else []
        return more + self.notes

    def text(self) -> str:
        lines = aligned(self._table())
        width = max(len(lines[0]), LEAST_WIDTH)
        half = width // 2 - 2
        facts = [f"{label} {value:>{half - len(label) - 1}}" for label, value in self._facts()]
        pairs = ["    ".join(facts[k : k + 2]) for k in range(0, len(facts), 2)]
        notes = [textwrap.fill(note, width) for note in self._notes()]
        parts = [[self.title], lines, pairs, notes]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def html(self) -> str:
        head, *body = self._table()
        title = escape(self.title).replace("\n", "<br>")
        table = f"<thead>{html_rows([head], 'th')}</thead><tbody>{html_rows(body)}</tbody>"
        tables = f"<table>{table}</table><table>{html_rows(self._facts())}</table>"
        return html_block(f"<p><b>{title}</b></p>{tables}", self._notes())


def aligned(rows: list[list[str]]) -> list[str]:
    """A line for each row of cells, all of one length: the first cell to the left, others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]


def html_rows(rows: Sequence[Sequence[str]], tag: str = "td") -> str:
    return "".join(
        f'<tr><th style="text-align:left">{escape(label)}</th>'
        + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        + "</tr>"
        for label, *cells in rows
    )


def html_block(html: str, notes: list[str]) -> str:
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep a notebook from typesetting a name with dollar signs in it.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}{paragraphs}</div>'


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _cell(head: str, value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if head == "p-value":
        return _pvalue(value)
    return f"{value:.2f}" if head in ("t", "df") and abs(value) < 1e6 else f"{value + 0.0:.5g}"


def _pvalue(value: float) -> str:
    return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 1e-3 else f"{value:.3f}"


def _fact(key: str, value: float) -> str:
    if key.endswith("_pvalue"):
        return _pvalue(value)
    if key in _ABSOLUTE:
        return f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
