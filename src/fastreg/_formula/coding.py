"""From terms and their factors' values to the columns of a design.

A factor whose columns add up to a constant gives up one of them wherever earlier terms already span
it. The rule, and so the order and the names of the columns, are those of patsy and formulaic.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from .._data.memory import most_columns, too_large
from .._data.validation import describe_entry
from .._kernels import Array
from .factors import Factor, Levels
from .terms import Term, is_number

# A product of factors, with whether each is reduced by a column. With none, it is the intercept.
Block = dict[str, bool]
# Each term but the intercept, with its blocks.
Layout = list[tuple[Term, list[Block]]]
Label = Callable[[str], str]


def lay_out(terms: Sequence[Term], factors: Mapping[str, Factor]) -> Layout:
    """Code each term by the blocks that it adds to those before it."""
    spanning = frozenset([name for name, factor in factors.items() if factor.spans_intercept])
    return _laid_out(tuple(terms), spanning)


@lru_cache(maxsize=64)
def _laid_out(terms: tuple[Term, ...], spanning: frozenset[str]) -> Layout:
    """`spanning` are the factors whose columns add up to a constant."""
    layout = []
    spanned: set[frozenset[str]] = set()
    for term in terms:
        own = {name: name in spanning for name in term if not is_number(name)}
        choices = [
            [(name, True), None] if spans else [(name, False)] for name, spans in own.items()
        ]
        pieces = [dict(filter(None, choice)) for choice in product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        if own:
            layout.append((term, _merged(new)))
    return layout


def lay_out_in_full(terms: Sequence[Term]) -> Layout:
    """Code each term by all its columns, so that a penalised fit depends on no reference level."""
    blocks = [{name: False for name in term if not is_number(name)} for term in terms]
    return [(term, [block]) for term, block in zip(terms, blocks, strict=True) if block]


def _merged(pieces: list[Block]) -> list[Block]:
    """The fewest blocks with that span: B, and B times a reduced factor, are B times all of it."""
    blocks: list[Block] = []
    for piece in sorted(pieces, key=len):
        while smaller := [block for block in blocks if _lacks_one_reduced(block, piece)]:
            blocks.remove(smaller[0])
            piece = {name: name in smaller[0] and reduced for name, reduced in piece.items()}
        blocks.append(piece)
    return blocks


def _lacks_one_reduced(block: Block, piece: Block) -> bool:
    if len(block) + 1 != len(piece):
        return False
    return [reduced for _, reduced in piece.items() - block.items()] == [True]


def require_memory(
    layout: Layout, factors: Mapping[str, Factor], label: Label, rows: int, entries: int
) -> None:
    """Refuse a dense design that is too large for an X of so many rows and entries."""
    if excess := too_wide(layout, factors, label, most_columns(rows, entries)):
        cure = "drop terms, merge rare levels, or make a sparse X with scikit-learn's OneHotEncoder"
        raise too_large(rows, *excess, cure)


def too_wide(
    layout: Layout, factors: Mapping[str, Factor], label: Label, most: int
) -> tuple[int, str] | None:
    """If there are more than `most` columns: how many, and the term that makes the most."""
    widths = {
        term: sum(math.prod(factors[name].width(r) for name, r in b.items()) for b in blocks)
        for term, blocks in layout
    }
    if (total := sum(widths.values())) <= most:
        return None
    term = max(widths, key=widths.__getitem__)
    counts = [
        f"{label(name)!r} has {len(factor.levels):,} levels"
        for name in term
        if isinstance(factor := factors.get(name), Levels)
    ]
    cause = f"the term {':'.join(map(label, term))!r} makes {widths[term]:,} of the columns"
    return total, cause + (f" ({', '.join(counts)})" if counts else "")


def column_names(
    layout: Layout, factors: Mapping[str, Factor], label: Label
) -> dict[str, list[str]]:
    """From the name of each term that has columns to theirs. No two of either are the same."""
    terms = []
    for term, blocks in layout:
        names = []
        for block in blocks:
            parts = [factors[name].names(label(name), reduced) for name, reduced in block.items()]
            names += [":".join(reversed(choice)) for choice in product(*reversed(parts))]
        if names:
            terms.append((":".join(map(label, term)), names))
    for named in ([term for term, _ in terms], [name for _, own in terms for name in own]):
        if len(set(named)) < len(named):
            repeated = next(name for name, count in Counter(named).items() if count > 1)
            raise ValueError(
                f"two terms or columns would both be named {repeated!r}: rename the column of "
                "X, or the level, that looks like a term"
            )
    return dict(terms)


def assemble(layout: Layout, factors: Mapping[str, Factor], rows: int, width: int) -> Array:
    """The design. In a block, the first factor's columns change fastest."""
    design, start = np.empty((width, rows)), 0
    for term, blocks in layout:
        multiplier = math.prod(float(name) for name in term if is_number(name))
        for block in blocks:
            *others, last = [factors[name].matrix(reduced) for name, reduced in block.items()]
            inner = np.full((1, rows), multiplier, dtype=np.float64)
            for matrix in others:
                inner = (matrix[:, None] * inner).reshape(-1, rows)
            target = design[start : (start := start + len(last) * len(inner))]
            np.multiply(last[:, None], inner, out=target.reshape(len(last), len(inner), rows))
    return design.T


def require_finite(design: Array, names: Sequence[str]) -> None:
    if not (finite := np.isfinite(design)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(
            f"formula gives {describe_entry(design[row, column])} for {names[column]!r} in row "
            f"{row} of X: change the term, or drop the row"
        )
