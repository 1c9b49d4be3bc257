"""The restricted wild cluster bootstrap (Cameron, Gelbach and Miller, 2008).

To test a hypothesis, fit under it, turn the sign of each group's residuals at random, refit, and
compare the clustered statistics. All of that is linear in the groups' scores and blocks of the hat
matrix, so no draw reads a row (Roodman, MacKinnon, Nielsen and Webb, 2019).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.cache import unlocked_property
from ..._kernels import Array
from ..._numerics.threads import check_cancelled
from ..._stored import keys, to_state
from ..reference import Student, tail_of

_BATCH_ENTRIES = 1 << 19
# Statistics tie within these shares of the summands that do not, and do, grow with the distance.
_TIE, _FAR_TIE = 1e-10, 1e-13
# The distances, in standard errors, between which an interval's end is looked for.
_DISTANCES = np.r_[np.arange(0, 8, 0.25), 2.0 ** np.arange(3, 25, 2)]
_BISECTIONS = 40


@dataclass
class WildBootstrap(Student):
    to_z: Array
    """From centred combinations to those of z."""
    blocks: Array
    """The rows for z of each group's block."""
    scores: Array
    draws: int
    seed: int
    _stored_keys = keys("df to_z blocks scores draws seed")

    def __post_init__(self) -> None:
        self.is_complete = len(self.scores) < self.draws.bit_length()
        """Whether it takes every pattern of signs once."""
        self.count = 1 << len(self.scores) if self.is_complete else self.draws
        self._known: dict[bytes, Callable[[float], float]] = {}

    def _signs(self, height: int) -> Iterator[Array]:
        """A row for each group, and a column for each of so many draws at a time."""
        groups, generator = len(self.scores), np.random.PCG64(self.seed)
        for start in range(0, self.count, height):
            check_cancelled()
            stop = min(start + height, self.count)
            words: Any = np.arange(start, stop)[:, None]
            if not self.is_complete:
                words = generator.random_raw((stop - start, -(-groups // 64)))
            bits = np.unpackbits(words.astype("<u8").view(np.uint8), 1, groups, "little")
            yield (1 - 2 * bits.view(np.int8)).astype(np.float64).T

    @unlocked_property
    def _few_signs(self) -> list[Array]:
        """Every draw's signs, for all tests to share, if they fit in one batch; else nothing."""
        is_one_batch = self.count * len(self.scores) <= _BATCH_ENTRIES
        return list(self._signs(self.count)) if is_one_batch else []

    def _share(self, extreme: Any) -> float:
        """The p-value of so many extreme draws. If they are random, the data is one more."""
        own = not self.is_complete
        return float((extreme + own) / (self.count + own))

    def _test_of(self, combination: Array) -> Callable[[float], float]:
        """The combination's p-value, as a function of its estimate less the hypothesis."""
        if (key := combination.tobytes()) in self._known:
            return self._known[key]
        direction = combination @ self.to_z
        length = float(np.linalg.norm(direction))
        direction /= length
        # At the distance d, a draw v has the groups' scores a·v − left @ near.T @ v, plus d times
        # b·v − left @ far.T @ v.
        left = far = direction @ self.blocks
        near, own = self.scores, slice(len(direction))
        a, b = near[:, own] @ direction, far[:, own] @ direction
        if left.shape[1] > len(left):
            left, near, far = np.eye(len(left)), near @ left.T, far @ left.T
        factors = np.vstack([a, b, near.T, far.T, a * left.T, b * left.T])
        square, parts = left.T @ left, []
        for signs in self._few_signs or self._signs(_BATCH_ENTRIES // len(a) + 1):
            sums = factors @ signs
            x, y, by_a, by_b = np.split(sums[2:], 4)
            after_x, after_y = square @ x - by_a, square @ y - by_b
            constant = (1 - _TIE) * (a @ a) + _dots(x, after_x - by_a)
            linear = 2 * (a @ b + _dots(y, after_x) - _dots(x, by_b))
            quadratic = (1 - _FAR_TIE) * (b @ b) + _dots(y, after_y - by_b)
            parts.append([sums[0], sums[1], constant, linear, quadratic])
        first, slope, constant, linear, quadratic = np.hstack(parts)

        def pvalue(distance: float) -> float:
            d = distance / length
            variances = constant + d * (linear + d * quadratic)
            is_extreme = (first + d * slope) ** 2 * (a @ a) >= d * d * variances
            return self._share(np.count_nonzero(is_extreme))

        self._known[key] = pvalue
        return pvalue

    def pvalues(self, centred: Array, estimates: Array, scales: Array) -> Array:
        rows = zip(centred, estimates, scales, strict=True)
        return np.array(
            [self._test_of(row)(x) if s > 0 and x == x else np.nan for row, x, s in rows]
        )

    def intervals(self, centred: Array, estimates: Array, scales: Array, level: float) -> Array:
        """From the lowest to the highest value that the test does not reject."""
        ends, tail = np.full((len(centred), 2), np.nan), tail_of(level) * (1 + 1e-12)
        for k in np.flatnonzero(scales > 0):
            test = self._test_of(centred[k])
            ends[k] = [
                estimates[k] - _farthest(test, unit, tail) for unit in (scales[k], -scales[k])
            ]
        return ends

    def has_unbounded_intervals(self, centred: Array, scales: Array) -> bool:
        return bool((self.pvalues(centred, _DISTANCES[-1] * scales, scales) > 0.05).any())

    def joint(
        self, centred: Array, differences: Array, statistic: float
    ) -> tuple[float, float, float]:
        if len(centred) == 1:
            return statistic, self._test_of(centred[0])(differences[0]), self.df
        directions, triangle = np.linalg.qr((centred @ self.to_z).T)
        distances, own = np.linalg.solve(triangle.T, differences), slice(len(directions))
        moves = directions.T @ self.blocks
        restricted = self.scores + distances @ moves
        tested, plain = restricted[:, own] @ directions, self.scores[:, own] @ directions
        observed, extreme = distances @ np.linalg.solve(plain.T @ plain, distances), 0
        for signs in self._signs(_BATCH_ENTRIES // tested.size + 1):
            refitted = (signs.T @ restricted) @ moves.reshape(-1, moves.shape[2]).T
            scores = signs.T[..., None] * tested - refitted.reshape(-1, *tested.shape)
            sums = np.linalg.solve(
                np.asarray(np.linalg.qr(scores, mode="r")).mT, (signs.T @ tested)[..., None]
            )
            same = np.abs(signs.sum(axis=0)) == len(signs)
            extreme += int(
                np.count_nonzero(same | ((sums**2).sum(axis=(1, 2)) >= (1 - _TIE) * observed))
            )
        return statistic, self._share(extreme), self.df

    def state(self) -> dict[str, Any] | None:
        return to_state(self)


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", first, second))


def _farthest(pvalue: Callable[[float], float], unit: float, tail: float) -> float:
    """The largest multiple of `unit` whose p-value is above the tail."""
    last = next(
        k for k in range(len(_DISTANCES))[::-1] if not k or pvalue(_DISTANCES[k] * unit) > tail
    )
    if last == len(_DISTANCES) - 1:
        return unit * np.inf
    low, high = _DISTANCES[last : last + 2] * unit
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if pvalue(middle) > tail else (low, middle)
    return float(low)
