"""From the text of a formula to its terms.

formulaic gives the syntax tree. Its operators are applied here, where a name that is subtracted, a
factor that meets itself, and a count of terms that explodes can all be seen.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from .._data.memory import most_columns, too_large
from .aliases import STRING, aliases_for, as_code, column_of, no_column, restored, with_aliases
from .expressions import compiled

# The factors of a product, each a Python expression: a column's alias, a call, or a number.
Term = tuple[str, ...]
# In the order written. The key makes a:b and b:a one term.
_Sum = dict[frozenset[str], Term]

INTERCEPT: Term = ("1",)
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")
_SYNTAX = (
    "Join terms with +, : or *, put arithmetic inside I(...), and put a column's name in "
    "backticks if it is a number or has spaces or punctuation"
)


@dataclass(frozen=True)
class Parsed:
    terms: list[Term]
    """By rising degree, the intercept among them."""
    writes_intercept: bool
    """Whether the text has a 1 of its own."""
    cautions: list[str]


@lru_cache(maxsize=1024)
def is_number(factor: str) -> bool:
    return bool(_NUMBER.fullmatch(factor))


def parse(formula: str, columns: Sequence[str], rows: int, taken: Collection[str] = ()) -> Parsed:
    """The terms of a right-hand side, for a frame with these columns and so many rows.

    A dot stands for every column that is not `taken`.
    """
    expansion = _Expansion(tuple(columns), rows, frozenset(taken))
    terms = expansion.of(_syntax_tree(formula, expansion.columns))
    distinct = set()
    for term in terms:
        factors = frozenset(factor for factor in term if not is_number(factor))
        if term != INTERCEPT and not any(map(expansion.columns_in, factors)):
            raise ValueError(f"{expansion.label(term)} uses no column of X. {_SYNTAX}")
        if factors in distinct:
            raise ValueError(f"{expansion.label(term)} only rescales another term. {_SYNTAX}")
        distinct.add(factors)
    terms.sort(key=lambda term: sum(not is_number(factor) for factor in term))
    return Parsed(terms, expansion.writes_intercept, list(dict.fromkeys(expansion.cautions)))


def as_python(formula: str, columns: Sequence[str]) -> str:
    """The text with aliases for odd names, and ** for ^."""
    # Python's ^ is xor, and binds loosely. Its ** has the meaning and the precedence of R's ^.
    text = with_aliases(formula, aliases_for(columns))
    return re.sub(STRING + r"|(\^)", lambda match: "**" if match[1] else match[0], text)


def as_expression(text: str, names: Sequence[str]) -> str:
    """An expression as a formula's terms are kept: in Python, with an alias for a bare column."""
    return aliases_for(names).get(text) or as_python(text, names).strip()


@lru_cache(maxsize=64)
def _syntax_tree(formula: str, columns: tuple[str, ...]) -> Any:
    text = as_python(formula, columns)
    try:
        return DefaultFormulaParser().get_ast(text)
    except SyntaxError as error:
        cause = f"{(error.text or '').strip()} is not valid Python ({error.msg})"
    except Exception as error:  # some mistakes, such as (a], get no error of formulaic's own
        message, _, source = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
        cause = message.rstrip(".") if source else "its operators or brackets do not match"
    raise ValueError(f"{restored(cause, columns).replace('``', '`')}. {_SYNTAX}")


def _sum(terms: Iterable[Term]) -> _Sum:
    return {frozenset(term): term for term in terms}


def _union(first: _Sum, *others: _Sum) -> _Sum:
    """Add to the first sum, in place, the terms of the others that it lacks."""
    for other in others:
        first.update({key: term for key, term in other.items() if key not in first})
    return first


class _Expansion:
    """Applies the operators of a syntax tree, and collects cautions on the way."""

    def __init__(self, columns: tuple[str, ...], rows: int, taken: Collection[str]) -> None:
        self.columns, self.aliases, self.rows = columns, aliases_for(columns), rows
        self.taken = taken
        self.most_terms = most_columns(rows, rows * len(columns))
        self.cautions: list[str] = []
        self.writes_intercept = self.has_dot = False
        self.not_removed: list[str] = []

    def label(self, term: Iterable[str]) -> str:
        return ":".join(restored(factor, self.columns) for factor in term)

    def columns_in(self, factor: str) -> list[str]:
        name = column_of(factor, self.columns)
        return [name] if name != factor else compiled(factor, self.columns).columns

    def of(self, tree: Any) -> list[Term]:
        # Without recursion, since a long sum is as deep as it has terms.
        nodes = [tree] if isinstance(tree, ASTNode) else []
        for node in nodes:
            nodes.extend(part for part in node.args if isinstance(part, ASTNode))
        self.done: dict[Any, _Sum] = {}
        for node in reversed(nodes):
            self.done[node] = self._applied(node.operator.symbol, node.args)
        terms = self._operand(tree)
        for factor in self.not_removed:
            for name in self.columns_in(factor):
                if frozenset([self.aliases[name]]) in terms:
                    self.cautions.append(
                        f"subtracting {self.label([factor])} removes nothing, and {name!r} stays "
                        "in the design: to drop it, end the formula by subtracting its bare name"
                    )
        return list(terms.values())

    def _operand(self, node: Any) -> _Sum:
        if isinstance(node, ASTNode):
            return self.done.pop(node)
        text = node.token
        if node.kind is Token.Kind.NAME:
            if (name := column_of(text, self.columns)) not in self.aliases:
                raise no_column(name, self.columns)
            text = self.aliases[name]
        elif node.kind is Token.Kind.PYTHON:
            self.columns_in(text)  # checks its names, even if it is only subtracted
        elif text == "1":
            self.writes_intercept |= node.source is not None
        elif text in self.aliases:
            raise ValueError(f"{text} is read as a number: write `{text}` for the column")
        elif not is_number(text):
            raise ValueError(f"{text} is not a term. {_SYNTAX}")
        return _sum([(text,)])

    def _applied(self, symbol: str, operands: Sequence[Any]) -> _Sum:
        if symbol == ".":
            self.has_dot = True
            return _sum((alias,) for name, alias in self.aliases.items() if name not in self.taken)
        if symbol in ("~", "|") and len(operands) == 2:
            raise ValueError("give only the right-hand side, with no '~' or '|', and pass y to fit")
        if symbol == "**":
            return self._power(self._operand(operands[0]), operands[1])
        left = self._operand(operands[0]) if len(operands) == 2 else {}
        right = self._operand(operands[-1])
        if symbol == "-":
            return self._difference(left, right)
        if symbol in (":", "*"):
            self._check_repeats(left, right)
            product = self._product(left, right)
            return product if symbol == ":" else _union(left, right, product)
        if symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            common = reduce(self._product, (_sum([term]) for term in outer.values()), _sum([()]))
            return _union(outer, self._product(common, inner))
        return _union(left, right)

    def _difference(self, left: _Sum, right: _Sum) -> _Sum:
        for key, term in right.items():
            if left.pop(key, None) is None and len(term) == 1 and term != INTERCEPT:
                if is_number(term[0]):
                    raise ValueError(f"{term[0]} is a number, not a term. {_SYNTAX}")
                self.not_removed.append(term[0])
        return left

    def _product(self, left: _Sum, right: _Sum) -> _Sum:
        product: _Sum = {}
        for left_key, first in left.items():
            for right_key, second in right.items():
                if (key := left_key | right_key) not in product:
                    product[key] = tuple(dict.fromkeys(first + second))
            if len(product) > self.most_terms:
                cause = f"the formula has at least {len(product):,} interactions"
                cause += f", up to {self.label(next(reversed(product.values())))!r}"
                raise too_large(self.rows, len(product), cause, "write fewer")
        return product

    def _power(self, base: _Sum, exponent: Any) -> _Sum:
        if not (isinstance(exponent, Token) and re.fullmatch(r"[1-9]\d*", exponent.token)):
            raise ValueError(f"** and ^ between terms need a whole number from 1. {_SYNTAX}")
        degree = int(exponent.token)
        if len(base) == 1 and degree > 1:
            self._caution_of_power(next(iter(base.values())), degree)
        return reduce(self._product, [base] * min(degree, len(base)), _sum([()])) if base else base

    def _check_repeats(self, left: _Sum, right: _Sum) -> None:
        """Warn of x:x and x:(x + z), which were meant as squares; not of x:. or (a + b):(a + b)."""
        singles = (len(left) == 1) + (len(right) == 1)
        if singles == 2 or (singles and not self.has_dot):
            for factor in sorted(frozenset().union(*left) & frozenset().union(*right)):
                if not is_number(factor):
                    self._caution_of_power((factor,), 2)

    def _caution_of_power(self, term: Term, degree: int) -> None:
        base = self.label(term)
        written = " * ".join(as_code(factor, self.columns) for factor in term)
        power = f"({written})**{degree}" if len(term) > 1 else f"{written}**{degree}"
        self.cautions.append(
            f"{base} crossed with itself is only {base}: for the power, write I({power})"
        )
