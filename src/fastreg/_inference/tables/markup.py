"""A grid of text as plain text, HTML, LaTeX or Markdown. What is in a cell stays text."""

import re
import textwrap
from dataclasses import dataclass
from html import escape

from .render import printable

_LEAST_WIDTH = 72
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
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        lines = []
        for section in self.sections:
            for label, *cells in section:
                lines.append(
                    "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
                )
            lines.append(rule)
        notes = [textwrap.fill(note, max(len(rule), _LEAST_WIDTH)) for note in self.notes]
        return "\n".join([line.rstrip() for line in lines] + notes)

    def html(self) -> str:
        def section(rows: list[list[str]], part: str, tag: str) -> str:
            lines = [
                f'<tr><th style="text-align:left">{escape(label)}</th>'
                + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
                + "</tr>"
                for label, *cells in rows
            ]
            return f'<{part} style="border-bottom:1px solid">{"".join(lines)}</{part}>'

        head, *others = self.sections
        table = section(head, "thead", "th") + "".join(
            section(own, "tbody", "td") for own in others
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from typesetting a name with dollar signs in it.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{table}</table>{notes}</div>'

    def latex(self) -> str:
        count = len(self.rows[0])
        lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
        for section in self.sections:
            lines += [" & ".join(map(_latex, row)) + r" \\" for row in section] + [r"\hline"]
        for line in (own for note in self.notes for own in textwrap.wrap(note, _LEAST_WIDTH)):
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex(line)}}} \\")
        return "\n".join([*lines, r"\end{tabular}"]) + "\n"

    def markdown(self) -> str:
        head, *body = [list(map(_markdown, row)) for row in self.rows]
        rows = [head, [":--", *["--:"] * (len(head) - 1)], *body]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *map(_markdown, self.notes)]) + "\n"
