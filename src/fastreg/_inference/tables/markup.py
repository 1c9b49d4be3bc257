"""A grid of text as plain text, HTML, LaTeX or Markdown. What is in a cell stays text."""

import re
import textwrap
from dataclasses import dataclass
from itertools import islice

from .render import LEAST_WIDTH, aligned, html_block, html_rows, printable

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # Bare, these would be an argument of the line break before them.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
}
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def _latex(text: str) -> str:
    text = "".join(_LATEX.get(character, character) for character in text)
    return re.sub(
        r"([-',])(?=\1)", r"\1{}", text.replace("{*}{*}{*}", "{***}").replace("{*}{*}", "{**}")
    )


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", text)
    return "".join(_ENTITIES.get(character, character) for character in text)


@dataclass
class Grid:
    sections: list[list[list[str]]]
    """Rows of cells, with a rule after each section. The first has the one row of headings."""
    notes: list[str]

    def __post_init__(self) -> None:
        self.sections = [[list(map(printable, row)) for row in own] for own in self.sections if own]

    @property
    def rows(self) -> list[list[str]]:
        return [row for section in self.sections for row in section]

    def text(self) -> str:
        rows, lines = aligned(self.rows), []
        rule, remaining = "-" * len(rows[0]), map(str.rstrip, rows)
        for section in self.sections:
            lines += [*islice(remaining, len(section)), rule]
        notes = [textwrap.fill(note, max(len(rule), LEAST_WIDTH)) for note in self.notes]
        return "\n".join(lines + notes)

    def html(self) -> str:
        (head, *others), ruled = self.sections, 'style="border-bottom:1px solid"'
        table = f"<thead {ruled}>{html_rows(head, 'th')}</thead>"
        table += "".join(f"<tbody {ruled}>{html_rows(own)}</tbody>" for own in others)
        return html_block(f"<table>{table}</table>", self.notes)

    def latex(self) -> str:
        count = len(self.rows[0])
        lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
        for section in self.sections:
            lines += [" & ".join(map(_latex, row)) + r" \\" for row in section] + [r"\hline"]
        for line in (own for note in self.notes for own in textwrap.wrap(note, LEAST_WIDTH)):
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex(line)}}} \\")
        return "\n".join([*lines, r"\end{tabular}"]) + "\n"

    def markdown(self) -> str:
        head, *body = [list(map(_markdown, row)) for row in self.rows]
        rows = [head, [":--", *["--:"] * (len(head) - 1)], *body]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *map(_markdown, self.notes)]) + "\n"
