"""Cut a formula's text at its operators, without evaluating any of it."""

import re
from collections.abc import Sequence

from .aliases import STRING, no_column

QUOTED = STRING + r"|`[^`]*`"
_PIECE = re.compile(QUOTED + "|.", re.DOTALL)
_BRACKETS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_WRAPPED = re.compile(r"(?:C|factor)\s*\((.*)\)", re.DOTALL)


def apart(text: str, separators: str, keeps: bool = False) -> list[str]:
    """The pieces between those of these characters that are outside all brackets and quotes. If it
    `keeps` them, each begins the piece after it."""
    pieces, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += _BRACKETS.get(piece, 0)
        if len(piece) == 1 and piece in separators and not depth:
            pieces.append(piece * keeps)
        else:
            pieces[-1] += piece
    if depth:
        raise ValueError("its brackets do not match")
    return [piece.strip() for piece in pieces]


def enclosed(text: str, function: str = "") -> str | None:
    """What is between the brackets, if the text is `function(...)` and no more."""
    if not (match := re.fullmatch(function + r"\s*\((.*)\)", text, re.DOTALL)):
        return None
    depth = 0
    for piece in _PIECE.findall(match[1]):
        if (depth := depth + (piece == "(") - (piece == ")")) < 0:
            return None
    return match[1]


def crossing(text: str, columns: Sequence[str]) -> list[str]:
    """The columns that `a`, `a:b` or `a^b` names. Nothing is evaluated."""
    names = []
    for piece in apart(text, ":^"):
        if piece not in columns and (wrapped := _WRAPPED.fullmatch(piece)):
            piece = wrapped[1].strip()
        quoted = re.fullmatch("`([^`]*)`", piece)
        if not (quoted or re.fullmatch(r"[\w.]+", piece)):
            raise ValueError(
                f"{piece!r} is not a factor: name columns, crossed by : or ^, and put an odd name "
                "in backticks"
            )
        if (name := quoted[1] if quoted else piece) not in columns:
            raise no_column(name, columns)
        names.append(name)
    return list(dict.fromkeys(names))
