"""Evaluate the Python expression of one factor, such as `log(a + 1)`, on a frame's columns.

Its syntax tree is rewritten first: each name is settled as a column or a function, arithmetic goes
through arithmetic.py, and each call that learns from the data gets a state of its own.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .._data.memory import most_columns, too_large
from .aliases import aliases_for, column_of, no_column, restored
from .arithmetic import called, checked_call, exactly, integers_as, logically, power_unless_xor
from .functions import FUNCTIONS, STATEFUL, WIDTHS, State

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LOGIC: dict[type, Callable[..., Any]] = {
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
}
# What rewritten code calls. An operator's is named after its node, as `_Add_` is.
_HELPERS: dict[str, Callable[..., Any]] = {
    "_function_": FUNCTIONS.__getitem__,
    "_called_": checked_call,
    "_float_": partial(integers_as, np.float64),
    "_LShift_": partial(checked_call, np.left_shift),
    **{f"_{node.__name__}_": partial(exactly, own) for node, own in _ARITHMETIC.items()},
    **{f"_{node.__name__}_": partial(logically, own) for node, own in _LOGIC.items()},
}
# These replace helpers for a model that was stored without a `revision`, and so fitted with them.
UNCHECKED = {"_called_": called, "_LShift_": operator.lshift}
# This replaces a helper while a formula that has a ^ is learnt.
REFUSING_XOR = {"_Pow_": power_unless_xor}
_MAKES_TEXT = re.compile(r"""\b(str|str_|string|repr|format|hashed)\b|\bf['"]|['"]<?U\d*['"]""")
_MODULES = {name: set(dir(FUNCTIONS[name])) for name in ("np", "contr")}
# Their argument is a type or a function, even if a column has its name.
_HIGHER_ORDER = {"astype", "apply", "map", "pipe"}


class Expression:
    """A factor's text, compiled for a frame with these names.

    `columns` are those that it uses, and `coded` those of which it uses the accessor `.cat`.
    `makes_text` is whether it may print numbers, as `k.astype(str)` does. `is_levels` is whether it
    only takes a column as levels, as `C(k)` does. `learns` is whether it calls a stateful function.
    """

    def __init__(self, text: str, names: Sequence[str]) -> None:
        tree = ast.parse(text, mode="eval")
        rewriter, operand = _Rewriter(tree, names), _operand_of_levels(tree.body)
        self._code = compile(ast.fix_missing_locations(rewriter.visit(tree)), "<formula>", "eval")
        self._symbols, self._n_names = rewriter.symbols, len(names)
        self.columns = list(dict.fromkeys(rewriter.symbols.values()))
        self.coded = rewriter.coded
        self.makes_text = bool(_MAKES_TEXT.search(text))
        self.learns = "_stateful_" in self._code.co_names
        self.is_column = column_of(text, names) != text
        self.is_levels = operand in rewriter.symbols and rewriter.uses == 1

    def __call__(
        self, columns: Mapping[str, Any], states: dict[str, State], helpers: dict[str, Any]
    ) -> Any:
        """Its value on these columns, with `helpers` in place of the usual ones of their names.

        `states` has what each call has learnt, and gains what is not there yet.
        """

        def stateful(name: str, call: str, /, *arguments: Any, **options: Any) -> Any:
            if name in WIDTHS:
                self._check_width(name, arguments, options)
            return STATEFUL[name](*arguments, _state=states.setdefault(call, {}), **options)

        namespace = {symbol: columns[name] for symbol, name in self._symbols.items()}
        return eval(self._code, namespace | _HELPERS | helpers | {"_stateful_": stateful})

    def _check_width(self, name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        rows = len(arguments[0]) if arguments else 1
        width = (arguments[1] if len(arguments) > 1 else options.get(WIDTHS[name])) or 0
        if width > most_columns(rows, rows * self._n_names):
            cause = f"{name} of {', '.join(map(repr, self.columns))} makes {width:,} columns"
            raise too_large(rows, width, cause, f"lower its {WIDTHS[name]}")


@lru_cache(maxsize=256)
def compiled(text: str, names: tuple[str, ...]) -> Expression:
    return Expression(text, names)


def _operand_of_levels(node: ast.expr) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="C" | "factor"), args=[ast.Name(id=name), *_]):
            return name
    return None


def _helper(name: str, *arguments: Any, keywords: Sequence[ast.keyword] = ()) -> ast.Call:
    """The syntax tree of a call to the helper of that name. Each argument is a node or text."""
    nodes = [ast.Constant(value) if isinstance(value, str) else value for value in arguments]
    return ast.Call(ast.Name(name, ast.Load()), nodes, list(keywords))


def _function_places(node: ast.AST) -> list[ast.expr]:
    """The children of a node at which a name means a function, even if a column has it too."""
    match node:
        case ast.Call(func=ast.Attribute(attr=method)) if method in _HIGHER_ORDER:
            return node.args[:1]
        case ast.Call(func=ast.Name(id="C" | "factor")):
            return [node.func, *node.args[1:2]]
        case ast.Call():
            return [node.func]
        case ast.keyword(arg="dtype" | "contrasts"):
            return [node.value]
        case ast.Attribute(value=ast.Name(id=name)) if node.attr in _MODULES.get(name, ()):
            return [node.value]
    return []


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.AST, names: Sequence[str]) -> None:
        self.names = names
        self.symbols: dict[str, str] = {}
        self.uses = 0  # of columns
        self.coded: set[str] = set()
        self.functions: set[ast.expr] = set()
        self.locals: set[str] = set()  # of lambdas and comprehensions
        for node in ast.walk(tree):
            self.functions.update(_function_places(node))
            match node:
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                    self.locals.add(name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = column_of(node.id, self.names)
        is_function = node.id in FUNCTIONS and node.id not in self.locals
        is_column = name != node.id or name in self.names
        if is_function and (node in self.functions or not is_column):
            return _helper("_function_", node.id)
        if is_column:
            self.symbols[node.id] = name
            self.uses += 1
        elif node.id not in self.locals:
            raise no_column(name, self.names)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "cat" and isinstance(node.value, ast.Name):
            self.coded.add(column_of(node.value.id, self.names))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, text = node.func.id if isinstance(node.func, ast.Name) else None, ast.unparse(node)
        if name == "Q":
            column = str(eval(ast.unparse(node.args[0]), {}))
            if column not in self.names:
                raise no_column(column, self.names)
            return self.visit_Name(ast.Name(aliases_for(self.names)[column], ast.Load()))
        if name is not None and name not in FUNCTIONS and name not in self.locals:
            raise ValueError(
                f"{restored(text, self.names)} calls an unknown function: use NumPy's, as in "
                "np.tanh(a), or add the result to X as a column"
            )
        self.generic_visit(node)
        if name in STATEFUL:
            return _helper("_stateful_", name, text, *node.args, keywords=node.keywords)
        return _helper("_called_", node.func, *node.args, keywords=node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = f"_{type(node.op).__name__}_"
        sides = [node.left, node.right]
        if type(node.op) in _LOGIC:  # k > 5 & m is a slip, not an operation on the bits of m
            sides = [_helper("_float_", s) if isinstance(s, ast.Name) else s for s in sides]
        return _helper(name, *sides) if name in _HELPERS else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        name = f"_{type(node.op).__name__}_"
        return _helper(name, node.operand) if name in _HELPERS else node
