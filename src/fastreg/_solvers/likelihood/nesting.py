"""The random factors that are eliminated level by level: the largest, and those it is nested in.

Each in turn leaves a system of the same form, with no fill: a multifrontal elimination, whose tree
is the nesting. _kernels/fronts.pyx has the notation.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._data.bands import Adjacent, LevelProducts
from ..._kernels import Array, Codes, levels
from ..._kernels.fronts import Fronts, Solved
from ..._numerics.blocks import blocks
from ..._numerics.threads import in_order

_Result = TypeVar("_Result")

# A factor with no more effects than this is quicker among the dense columns.
FEW_EFFECTS = 40
# What a level costs besides its border, and each product there, in multiply-adds.
_LEVEL_WORK, _PRODUCT_WORK = 150, 3


def nested_chain(factors: Sequence[Adjacent]) -> list[int]:
    """The factors to eliminate, innermost first: of all chains, that with the most effects."""
    chains: list[list[int]] = [[]]
    large = (j for j, own in enumerate(factors) if own.size > FEW_EFFECTS)

    def effects(chain: list[int]) -> int:
        return sum(factors[j].size for j in chain)

    for j in sorted(large, key=lambda j: -factors[j].levels):
        within = (own for own in chains if not own or _is_nested(factors[own[-1]], factors[j]))
        chains.append([*max(within, key=effects), j])
    return max(chains, key=effects)


def _is_nested(inner: Adjacent, outer: Adjacent) -> bool:
    assert inner.codes is not None
    assert outer.codes is not None
    return levels.is_nested(inner.codes, outer.codes, inner.levels)


class Substituted(NamedTuple):
    """The arrays of a `Solved`."""

    solution: Array
    scores: Array
    fronts: Array
    border: Array


class Stage:
    """One factor of the chain: where its levels' products lie, and where they are passed on to."""

    def __init__(self, k: int, pattern: LevelProducts, parents: Codes | None, dense: int) -> None:
        """There are `dense` columns. `parents` has each level's own in the next factor, if any."""
        self.k, self.pattern, (self.levels, self.size, _) = k, pattern, pattern.fronts.shape
        self.parents = np.zeros(0, np.int32) if parents is None else parents
        counts, rest = np.diff(pattern.bounds), self.size - k
        self.work = k * k * _LEVEL_WORK * self.levels + _PRODUCT_WORK * k * int(counts @ counts)
        keys: Any = np.zeros(0, np.intp)
        self.places, outer = np.zeros(0, np.intp), 0
        if parents is not None:
            keys = np.repeat(parents * np.int64(dense), counts) + pattern.columns
            (keys, self.places), outer = np.unique(keys, return_inverse=True), parents.max() + 1
        self.outer = LevelProducts(
            np.zeros((outer, rest, rest)),
            np.searchsorted(keys, dense * np.arange(outer + 1)),
            (keys % dense).astype(np.int32),
            np.zeros((len(keys), rest)),
        )
        """The next factor's pattern."""

    def map(self, function: Callable[[int, int], _Result], output: int) -> list[_Result]:
        """`function(start, stop)` on blocks of the levels. Each returns about `output` numbers."""
        spans = blocks(self.levels, self.work, output)
        return list(in_order(lambda span: function(*span), spans))


def stages_of(chain: Sequence[Adjacent], products: LevelProducts, dense: int) -> list[Stage]:
    stages: list[Stage] = []
    for own, outer in zip(chain, [*chain[1:], None], strict=True):
        parents = None
        if outer is not None and outer.codes is not None:
            parents = np.empty(own.levels, np.int32)
            parents[own.codes] = outer.codes
        stages.append(Stage(len(own.values), products, parents, dense))
        products = stages[-1].outer
    return stages


class Eliminated:
    """A stage, at one covariance of its effects."""

    def __init__(self, stage: Stage, products: LevelProducts, root: Array, dense: Array) -> None:
        """It adds what is left of the `products` to the lower triangle of `dense`."""
        self.stage, self.products, pattern = stage, products, stage.outer
        self._kernel = Fronts(stage.k, *products, stage.parents, stage.places)
        self.inverses = np.empty((stage.levels, stage.k, stage.k))

        def run(start: int, stop: int) -> tuple[Array, Array, Array, float]:
            own = np.zeros_like(dense) if start else dense
            left = own, np.zeros_like(pattern.fronts), np.zeros_like(pattern.border)
            return *left, self._kernel.eliminate(root, self.inverses, *left, start, stop)

        first, *others = stage.map(run, (dense.size + pattern.border.size) // 16)
        for part in others:
            for total, own in zip(first[:3], part[:3], strict=True):
                total += own
        self.left = pattern._replace(fronts=first[1], border=first[2])
        self.log_determinant = sum(part[3] for part in (first, *others))

    def state(self) -> dict[str, Any]:
        """What it takes to eliminate the stage from any other vector."""
        (fronts, bounds, columns, border), k = self.products, self.stage.k
        found = {"inverses": self.inverses, "outer": fronts[:, :k, k:].copy()}
        found |= {"border": np.ascontiguousarray(border[:, :k])}
        return found | {"bounds": bounds, "columns": columns, "parents": self.stage.parents}

    def substitute(
        self, solution: Array, inverse: Array, outer: Substituted | None, has_inner: bool
    ) -> tuple[Substituted, Array]:
        """The solution and the inverse here, and the sums that `Fronts.substitute` returns."""
        stage, given = self.stage, None if outer is None else Solved(*outer)
        found = Substituted(
            np.empty((stage.levels, stage.size)),
            np.empty((stage.levels, stage.k)),
            np.empty((stage.levels, stage.size, stage.size)),
            np.empty((len(self.products.border) * has_inner, stage.size)),
        )
        arguments = self.inverses, solution, inverse, given, Solved(*found)
        sums = stage.map(lambda *span: self._kernel.substitute(*arguments, *span), 0)
        return found, np.sum(sums, axis=0)

    def reduce(
        self, tangents: Array, scores: Array, inner: Array, dense: int
    ) -> tuple[Array, Array, Array]:
        """As `Fronts.reduce`: what is left for the dense columns and the next factor, and the
        responses' products."""
        stage, count = self.stage, inner.shape[1] + len(tangents)
        shape = len(self.left.fronts), count, stage.size - stage.k

        def run(start: int, stop: int) -> tuple[Array, Array, Array]:
            left = np.zeros((dense, count)), np.zeros(shape)
            own = self.inverses, tangents, scores, inner
            return *left, self._kernel.reduce(*own, *left, start, stop)

        parts = stage.map(run, count * (dense + shape[0] * shape[2]))
        border, outer, sums = (np.sum(own, axis=0) for own in zip(*parts, strict=True))
        return border, outer, sums
