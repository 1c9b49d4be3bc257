"""From text such as "a = 2 * b" to linear hypotheses. Nothing is evaluated."""

import ast
import re

import numpy as np

from ..._data.labels import listed
from ..._kernels import Array
from .labels import plain_spelling, positions

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_FORM = "write equations such as 'a = 2 * b', apart by commas, and put odd names in backticks"

Terms = dict[str, list[str]]


def is_equation(text: str, names: list[str], terms: Terms) -> bool:
    """Whether it has an equals sign, and is no name."""
    return "=" in text and plain_spelling(text) not in map(plain_spelling, [*names, *terms])


def equations(texts: list[str], names: list[str], terms: Terms) -> tuple[Array, Array]:
    """R and r, such that the texts say `R @ coef == r`. A bare name says that it is zero."""
    rows: list[Array] = []
    for text in texts:
        if is_equation(text, names, terms):
            rows += _Parser(text, names, terms).rows()
        else:
            rows += list(np.eye(len(names), len(names) + 1)[positions(text, names, terms)])
    table = np.array(rows)
    return table[:, :-1], -table[:, -1]


class _Parser:
    """A linear form is a vector of weights on the names, and then its constant."""

    def __init__(self, text: str, names: list[str], terms: Terms) -> None:
        self.text, self.names, self.terms = text, names, terms

    def error(self, cause: str) -> ValueError:
        return ValueError(f"the hypothesis {self.text!r} {cause}")

    def rows(self) -> list[Array]:
        rows = []
        for equation in filter(str.strip, re.split("[,;]", self._with_symbols())):
            first, *others = map(self._side, re.split("==?", equation))
            if not others:
                raise self.error(f"has a part with no '=': {_FORM}")
            rows += [first - other for other in others]
        if not all(row[:-1].any() and np.isfinite(row).all() for row in rows):
            raise self.error("has an equation that says nothing of the coefficients")
        return rows

    def _with_symbols(self) -> str:
        """The text with x0, x1, ... for the names. Of names that fit at a place, the longest
        wins."""
        known = sorted({*self.names, *self.terms}, key=len, reverse=True)
        spellings = "|".join(map(_spellings, known))
        piece = re.compile(
            rf"\s*(?:`([^`]*)`|({_NUMBER})(?![^-+*/(),;=\s])|({spellings})|([-+*/(),;=]))"
        )
        pieces, place, text = [], 0, self.text.rstrip()
        while place < len(text):
            if (match := piece.match(text, place)) is None:
                found = re.split(r"(?<=.)[-+*/,;=\s]", text[place:].strip())[0]
                raise self.error(
                    f"has {found!r}, which is not a number or one of "
                    f"{listed([repr(name) for name in self.names])}: {_FORM}"
                )
            if (name := match[3] if match[1] is None else match[1]) is not None:
                pieces.append(f" x{self._position(name)} ")
            else:
                pieces.append(match[4] or f" {float(match[2])!r} ")
            place = match.end()
        return "".join(pieces)

    def _position(self, name: str) -> int:
        if len(places := positions(name, self.names, self.terms)) > 1:
            raise self.error(
                f"has the term {name!r}, of several columns: name one, or test it alone"
            )
        return places[0]

    def _side(self, code: str) -> Array:
        try:
            tree = ast.parse(code.strip(), mode="eval")
        except SyntaxError as error:
            raise self.error(f"cannot be read: {_FORM}") from error
        with np.errstate(all="ignore"):
            return self._form(tree.body)

    def _form(self, node: ast.expr) -> Array:
        match node:
            case ast.Constant(value=float(value)):
                return np.append(np.zeros(len(self.names)), value)
            case ast.Name(id=symbol) if symbol != "inf":
                return np.eye(1, len(self.names) + 1, int(symbol[1:]))[0]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op):
                return self._form(node.operand) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BinOp(op=ast.Add() | ast.Sub() as op):
                sign = -1 if isinstance(op, ast.Sub) else 1
                return self._form(node.left) + sign * self._form(node.right)
            case ast.BinOp(op=ast.Mult() | ast.Div() as op):
                left, right = self._form(node.left), self._form(node.right)
                if not right[:-1].any():
                    return left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
                if isinstance(op, ast.Mult) and not left[:-1].any():
                    return left[-1] * right
        raise self.error("is not linear: add coefficients, and multiply or divide them by numbers")


def _spellings(name: str) -> str:
    """A pattern for the name, however Python's spaces, quotes and powers are spelt in it."""
    alike = {"**": r"(?:\*\*|\^)", "^": r"(?:\*\*|\^)", "'": "['\"]", '"': "['\"]"}
    pieces = re.findall(r"\*\*|\w+(?:\s+\w+)*|\S", name)
    pattern = r"\s*".join(alike.get(piece, re.escape(piece)) for piece in pieces)
    return (pattern or "(?!)") + r"(?![\w.\[])"
