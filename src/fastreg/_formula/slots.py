"""From terms and their factors' values to a table, in which indicators stay integer codes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from .._data.magnitudes import has_finite_squares
from .._data.storage.table import Slot, TableStorage
from .._data.validation import describe_entry
from .._kernels import SINGLE_EPS, Array, Codes, Index
from .coding import Block
from .expressions import compiled
from .factors import Factor, Levels, Numbers
from .frame import Frame
from .functions import State
from .terms import is_number

_ONE_COLUMN: Index = np.zeros(1, np.intp)


@np.errstate(all="ignore")
def table_of(
    state: State, factors: Mapping[str, Factor], frame: Frame, names: Sequence[str]
) -> TableStorage:
    """The columns that `coding.assemble` would make. With no `names`, one column of zeros."""
    slots: list[Slot] = []
    unchecked: list[Slot] = []
    single: list[bool] = []
    for term, blocks in state["layout"]:
        multiplier = math.prod(float(name) for name in term if is_number(name))
        for block in blocks:
            width = math.prod(factors[name].width(reduced) for name, reduced in block.items())
            own = [*_slots_of(block, factors, multiplier, len(single), frame.rows)] if width else []
            slots += own
            unchecked += [] if multiplier == 1 and _is_finite(block, factors) else own
            single += [_is_single(block, state, frame)] * width
    frame.for_each(lambda slot: _require_finite(slot, names, frame), unchecked)
    table = TableStorage(slots, frame.rows, max(len(names), 1))
    if any(single):
        table.epsilon, table.single = SINGLE_EPS, np.array(single)
    return table


def _is_finite(block: Block, factors: Mapping[str, Factor]) -> bool:
    """Whether it is one factor, whose numbers have been checked."""
    own = [factors[name] for name in block]
    return len(own) == 1 and isinstance(own[0], Numbers) and own[0].is_finite


def _is_single(block: Block, state: State, frame: Frame) -> bool:
    return any(
        frame.column(name).is_single
        for text in block.keys() & state["fields"].keys()
        for name in compiled(text, tuple(state["columns"])).columns
    )


def _slots_of(
    block: Block, factors: Mapping[str, Factor], multiplier: float, start: int, rows: int
) -> Iterator[Slot]:
    """A slot for each product of the block's numeric columns. All share its factors' codes."""
    codes: Codes | None = None
    offsets = _ONE_COLUMN  # of each code's column; -1 if it has none
    numeric: list[list[tuple[int, Array]]] = []
    stride = 1
    for name, reduced in block.items():
        factor = factors[name]
        if isinstance(factor, Levels) and (indicated := factor.indicated(reduced)) is not None:
            own = np.full((len(factor.levels) + 1, 1), -1)
            own[indicated, 0] = stride * np.arange(len(indicated))
            known = np.minimum(factor.codes, len(factor.levels)) if factor.unseen else factor.codes
            codes = known if codes is None else known * np.int32(len(offsets)) + codes
            offsets = np.where((own < 0) | (offsets < 0), -1, own + offsets).ravel()
        else:
            numeric.append([(stride * j, row) for j, row in enumerate(factor.matrix(reduced))])
        stride *= factor.width(reduced)
    for choice in product(*numeric):
        values = None
        for _, row in choice:
            values = np.ascontiguousarray(row) if values is None else values * row
        if multiplier != 1:
            values = np.full(rows, multiplier) if values is None else multiplier * values
        first = start + sum(offset for offset, _ in choice)
        columns = offsets + first
        yield Slot(values, codes, columns if codes is None else np.where(offsets < 0, -1, columns))


def _require_finite(slot: Slot, names: Sequence[str], frame: Frame) -> None:
    if slot.values is not None:
        require_finite(slot.values, names[max(slot.columns.max(), 0)], frame)


def require_finite(values: Array, name: str, frame: Frame) -> None:
    if has_finite_squares(values) or (finite := np.isfinite(values)).all():
        return
    raise ValueError(
        f"formula gives {describe_entry(values[finite.argmin()])} for {name!r} in row "
        f"{frame.row_number(finite.argmin())} of X: change the term, or drop the row"
    )
