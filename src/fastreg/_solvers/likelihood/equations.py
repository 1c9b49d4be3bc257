"""Henderson's mixed-model equations, and the deviance with its derivatives in the variances.

The equations are those of a ridge fit to columns Z, and use nothing but their cross-products. With
the noise's variance profiled out, the deviance is, but for a constant,

    log |ZᵀZ + penalty| − log |penalty| + df · log(penalised sum of squares).

For the restricted likelihood df is the rows less the unpenalised columns. Otherwise it is the rows,
and the determinant leaves those columns out. Its derivative in a term's covariance is
ZᵀPZ − ZᵀPy yᵀPZ / σ², where Py is the residuals: exact, from the inverse's diagonal blocks. The
average information (Gilmour, Thompson and Cullis, 1995) takes one more elimination.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.cache import unlocked_property
from ..._kernels import EPS, Array, Index
from ..._numerics.inverse import invert_bordered, symmetrise
from ..._numerics.linalg import plus_diagonal
from .nesting import Eliminated, Stage, Substituted
from .variances import Covariance, Variances

# Above this, 1 less a precision times a variance has lost digits, and is found in another way.
_SHRUNK = 0.999
# Effects of which all levels together show less than this are made up by other columns.
_UNSEEN = 1e-3


class Block(NamedTuple):
    """Dense columns: k of them for each level, whose effects share one covariance."""

    first: int
    levels: int
    k: int

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + self.levels * self.k)


@dataclass
class Equations:
    """Terms are numbered as the `stages`, and then the `blocks`."""

    stages: list[Stage]
    blocks: list[Block]
    gram: Array
    """Of the dense columns: the blocks', others that have no penalty, and last the response."""
    rows: int
    is_restricted: bool

    @unlocked_property
    def work(self) -> float:
        """The multiply-adds of solving them once, Python's share included."""
        terms = len(self.stages) + len(self.blocks)
        return len(self.gram) ** 3 / 16 + sum(own.work for own in self.stages) + 1e5 * (2 + terms)


class Point:
    """The equations, solved at some variances. `deviance` is infinite if they cannot be."""

    def __init__(self, equations: Equations, variances: Sequence[Variances]) -> None:
        self.equations, self.variances = equations, list(variances)
        self._dense = list(zip(equations.blocks, variances[len(equations.stages) :], strict=True))
        self._schur = schur = equations.gram.copy()
        self.eliminated: list[Eliminated] = []
        for stage, own in zip(equations.stages, variances, strict=False):
            assert isinstance(own, Covariance)
            products = self.eliminated[-1].left if self.eliminated else stage.pattern
            self.eliminated.append(Eliminated(stage, products, own.root, schur))
        if self.eliminated:
            symmetrise(schur)
        self._turn(schur, to_axes=True)
        self._precision = precision = np.zeros(len(schur))
        for block, own in self._dense:
            precision[block.span].reshape(-1, block.k)[:] = own.precision
        self._inverse = inverse = plus_diagonal(schur, precision)
        logarithm = invert_bordered(inverse) - np.log(precision[precision > 0]).sum()
        logarithm += sum(own.log_determinant for own in self.eliminated)
        # The squares are found by subtraction, so an exact fit leaves rounding of either sign.
        least = EPS * equations.gram[-1, -1]
        self._solution, self.squares = -inverse[-1], max(-float(inverse[-1, -1]), least)
        self._solution[-1], inverse[-1], inverse[:, -1] = -1, 0, 0
        self.fixed: Index = np.flatnonzero(precision[:-1] == 0)
        """The dense axes that have no penalty."""
        self.df = equations.rows - len(self.fixed) * equations.is_restricted
        self.deviance = math.inf
        if math.isfinite(logarithm):
            if not equations.is_restricted:
                logarithm += np.linalg.slogdet(inverse[np.ix_(self.fixed, self.fixed)])[1]
            self.deviance = float(logarithm + self.df * math.log(self.squares))

    @property
    def noise(self) -> float:
        """The noise's variance."""
        return self.squares / self.df

    def _turn(self, matrix: Array, to_axes: bool) -> Array:
        """In place, take cross-products to the blocks' axes, or else a covariance from them."""
        for block, own in self._dense:
            if own.axes is not None:
                turn, shape = own.axes.T if to_axes else own.axes, (block.levels, block.k, -1)
                for side in (matrix, matrix.T):
                    turned = turn @ side[block.span].reshape(shape)
                    side[block.span] = turned.reshape(-1, len(side))
        return matrix

    def _turned(self, vectors: Array, to_axes: bool) -> Array:
        """A copy of a vector, or of a matrix's columns, taken to the blocks' axes or from them."""
        vectors = vectors.copy()
        for block, own in self._dense:
            if own.axes is not None:
                part = vectors[block.span].reshape(block.levels, block.k, -1)
                part[:] = (own.axes.T if to_axes else own.axes) @ part
        return vectors

    @unlocked_property
    def solution(self) -> Array:
        """The dense columns' coefficients, and then -1 for the response."""
        return self._turned(self._solution, to_axes=False)

    def _off_axes(self, inverse: Array) -> Array:
        if all(own.axes is None for _, own in self._dense):
            return inverse
        return self._turn(inverse.copy(), to_axes=False)

    @property
    def inverse(self) -> Array:
        """The dense columns' posterior covariance, over the noise's."""
        return self._off_axes(self._inverse)

    def fixed_covariance(self, count: int) -> Array:
        """The covariance of the coefficients of the last `count` columns before the response."""
        return self.noise * self._inverse[-1 - count : -1, -1 - count : -1]

    @unlocked_property
    def _traced(self) -> Array:
        """The inverse of the matrix whose determinant the deviance has."""
        if self.equations.is_restricted:
            return self._inverse
        across = self._inverse[self.fixed]
        return self._inverse - across.T @ np.linalg.solve(across[:, self.fixed], across)

    def _substitute(self, inverse: Array) -> list[tuple[Substituted, Array]]:
        found: list[tuple[Substituted, Array]] = []
        inverse = self._off_axes(inverse) if self.eliminated else inverse
        for own in reversed(self.eliminated):
            outer, has_inner = found[0][0] if found else None, own is not self.eliminated[0]
            found.insert(0, own.substitute(self.solution, inverse, outer, has_inner))
        return found

    @unlocked_property
    def _substituted(self) -> list[tuple[Substituted, Array]]:
        return self._substitute(self._traced)

    def posteriors(self) -> Iterator[tuple[Array, Array]]:
        """For each term: its effects by level, and each level's covariance over the noise's."""
        is_known = self.equations.is_restricted
        found = self._substituted if is_known else self._substitute(self._inverse)
        for stage, (own, _) in zip(self.equations.stages, found, strict=True):
            yield own.solution[:, : stage.k], own.fronts[:, : stage.k, : stage.k]
        for block, variances in self._dense:
            effects, within = self.solution[block.span], _diagonal_blocks(self._inverse, block)
            axes = variances.axes
            yield effects.reshape(-1, block.k), within if axes is None else axes @ within @ axes.T

    def penalty(self) -> float:
        """The penalty's part of the penalised sum of `squares`."""
        total = self._precision @ self._solution**2
        for stage, (own, _) in zip(self.equations.stages, self._substituted, strict=True):
            total += np.einsum("ij,ij->", own.solution[:, : stage.k], own.scores)
        return float(total)

    def _kept(self, inverse: Array) -> Array:
        """The diagonal of inverse @ ZᵀZ: how much of each dense axis the penalty leaves."""
        kept = 1 - self._precision * inverse.diagonal()
        if len(shrunk := np.flatnonzero(kept < 1 - _SHRUNK)):
            kept[shrunk] = np.einsum("ij,ij->i", inverse[shrunk], self._schur[shrunk])
        return kept

    def effective_dfs(self) -> list[float]:
        """Each block's effective degrees of freedom."""
        kept = self._kept(self._inverse)
        return [float(kept[block.span].sum()) for block in self.equations.blocks]

    @unlocked_property
    def _slopes(self) -> list[Array]:
        """For each term along its axes: ZᵀPZ, and the scores' products, summed over the levels."""
        found = [
            sums if own.axes is None else own.axes.T @ sums @ own.axes
            for own, (_, sums) in zip(self.variances, self._substituted, strict=False)
        ]
        kept, scores = self._kept(self._traced), self._precision * self._solution
        for block, own in self._dense:
            precision, by_level = own.precision, scores[block.span].reshape(-1, block.k)
            within = _diagonal_blocks(self._traced, block).sum(axis=0)
            trace = within * precision * -precision[:, None]
            np.fill_diagonal(trace, precision * kept[block.span].reshape(-1, block.k).sum(axis=0))
            found.append(np.array([trace, by_level.T @ by_level]))
        return found

    @unlocked_property
    def slopes(self) -> list[Array]:
        """The deviance's derivative in each term's covariance, along its axes."""
        return [trace - squares / self.noise for trace, squares in self._slopes]

    @unlocked_property
    def gradient(self) -> Array:
        pairs = zip(self.variances, self.slopes, strict=True)
        return np.concatenate([own.gradient(slopes) for own, slopes in pairs])

    def balanced_guess(self) -> list[Variances]:
        """The variances after a step of Fisher's scoring that takes all levels of a random factor
        to be alike. If they are, that is the maximum: the analysis of variance's estimate."""
        found, df, squares, steps = list(self.variances), self.df, self.df, {}
        counts = [own.levels for own in self.equations.stages]
        counts += [block.levels for block, _ in self._dense]
        for j, (own, (trace, products)) in enumerate(zip(found, self._slopes, strict=True)):
            if isinstance(own, Covariance) and (np.linalg.eigvalsh(trace) > _UNSEEN).all():
                inverse, products = np.linalg.inv(trace / counts[j]), products / self.noise
                df, squares = df - counts[j] * len(trace), squares - np.vdot(inverse, products)
                steps[j] = own, inverse @ products @ inverse / counts[j], inverse
        for j, (own, observed, expected) in steps.items() if min(df, squares) > 0 else ():
            found[j] = own.plus(observed * df / squares - expected)
        return found

    def information(self) -> Array:
        """An estimate of the deviance's second derivatives, from the average information."""
        size, count = len(self._schur), len(self.gradient)
        total, (left, effects) = np.zeros((count, count)), np.zeros((2, size, count))
        inner, done = np.zeros((0, 0, 0)), 0
        for stage, own, (found, _) in zip(
            self.eliminated, self.variances, self._substituted, strict=False
        ):
            tangents = own.tangents if own.axes is None else own.axes @ own.tangents @ own.axes.T
            border, inner, sums = stage.reduce(tangents, found.scores, inner, size)
            done = len(sums)
            total[:done, :done] += sums
            left[:, :done] += border
        scores = self._precision * self._solution
        for block, own in self._dense:
            moves = own.tangents @ scores[block.span].reshape(-1, block.k).T
            span = slice(done, done := done + len(moves))
            effects[block.span, span] = moves.T.reshape(-1, len(moves))
        left = self._turned(left, to_axes=True) if self.eliminated else left
        right = self._schur @ effects + left
        total += (effects - self._inverse @ right).T @ right + left.T @ effects
        pairs = zip(self.variances, self._slopes, strict=True)
        falls = np.concatenate([own.gradient(squares) for own, (_, squares) in pairs])
        total, done = (total - falls[:, None] * falls / self.squares) / self.noise, 0
        for own, slopes in zip(self.variances, self.slopes, strict=True):
            span = slice(done, done := done + len(own.tangents))
            total[span, span] += own.curvature(slopes)
        return total


def _diagonal_blocks(matrix: Array, block: Block) -> Array:
    square = matrix[block.span, block.span].reshape((block.levels, block.k) * 2)
    return np.einsum("aiaj->aij", square)
