"""All that a squared loss needs of some rows: their weight, their means and a triangular factor.

They merge by orthogonal transformations, so the condition of X is never squared.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from ..._kernels import EPS, SINGLE_EPS, Array, Mask
from ..._numerics import linalg
from ..._stored import from_state, keys, to_state
from ..build import Data
from ..design import Design
from ..memory import describe_array, most_columns, require_memory
from ..products import centred_response
from ..storage.dense import DenseStorage

_VERSION = 1
_QR_BLOCK = 8
# With fewer entries than this, the Gram matrix saves nothing over QR.
_GRAM_ENTRIES = 20_000
# Rows of no weight do not fade the others' total below 2 to this power, lest it underflow.
_FAINTEST = -400


@dataclass(frozen=True)
class SufficientStatistics:
    """The weight, means and covariance factor of [X y], where y has a column for each target."""

    mass: float
    """The sum of the weights."""
    count: int
    """The number of rows of positive weight."""
    shift: Array
    mean: Array
    """Measured from `shift`, so that a large offset costs it no digits."""
    root: Array
    """F with FᵀF the covariance: triangular, or the centred rows while they are fewer."""
    targets: tuple[int, ...]
    """The shape of one row of y."""
    single: Mask
    """The columns of X that had only float32's precision."""
    rows: float = 0.0
    log_weights: float = 0.0
    """For a likelihood: the sums of 1 and of the log of the user's weight, times the decay."""
    merges: int = 0
    pending_decay: float = 0.0
    """The half-lives since its last row of any weight, by which it has yet to be faded."""
    _stored_keys = keys(
        "mass count shift mean root targets single rows log_weights merges", owed="pending_decay"
    )

    @property
    def p(self) -> int:
        return len(self.shift) - math.prod(self.targets)

    def storage_of(self, X: Array) -> DenseStorage:
        """A storage of other rows X, whose rank is judged at the precision of the user's."""
        storage = DenseStorage(X)
        if self.single.any():
            storage.epsilon, storage.single = SINGLE_EPS, self.single
        return storage

    def decayed(self, factor: float) -> Self:
        names = "mass", "rows", "log_weights"
        return replace(self, **{name: factor * getattr(self, name) for name in names})

    def settled(self) -> Self:
        """These statistics with their pending decay applied."""
        if not self.pending_decay:
            return self
        mass = self.mass * fading(self.mass, self.pending_decay)
        return replace(self.decayed(0.5**self.pending_decay), mass=mass, pending_decay=0.0)

    def to_state(self) -> dict[str, Any]:
        arrays = {key: np.array(value) for key, value in to_state(self).items()}
        return {"version": np.array(_VERSION)} | arrays

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if state["version"] != _VERSION:
            raise ValueError(
                f"the stream was saved in format {state['version']}, and this fastreg reads format "
                f"{_VERSION}: continue it with the release that saved it"
            )
        values = {key: a if a.ndim else a.item() for key, a in state.items() if key != "version"}
        return from_state(cls, values | {"targets": tuple(state["targets"].tolist())})


def fading(mass: float, half_lives: float) -> float:
    """The factor by which a total weight `mass` decays over this many half-lives."""
    return math.exp2(-min(half_lives, max(math.log2(mass) - _FAINTEST, 0), 1000))


def checked_mass(weights: Any) -> float:
    with np.errstate(over="ignore"):
        mass = float(np.sum(weights))
    if mass == math.inf:
        raise ValueError("sample_weight is too large: its sum overflows. Scale the weights down")
    return mass


def statistics_of(data: Data, most_condition: float) -> SufficientStatistics:
    """The data's statistics: by Cholesky up to this condition of [X y], and otherwise by QR."""
    design, root = data.design, None
    assert design.fit_intercept
    if data.targets == 1 and design.n > 4 * design.p and design.n * design.p >= _GRAM_ENTRIES:
        root = _root_of_gram(design, most_condition)
    moments = design.moments
    if root is None:
        root = _root_of_rows(design, np.atleast_2d(centred_response(design)).T)
    shift = np.append(moments.shift, moments.y_shift)
    shift, mean = _two_sum(shift, np.append(moments.mean, moments.y_mean))
    storage, targets = design.storage, data.y.shape[1:]
    single = np.full(design.p, storage.epsilon > EPS if storage.single is None else storage.single)
    return SufficientStatistics(design.weights.mass, design.n, shift, mean, root, targets, single)


def merge(parts: Sequence[SufficientStatistics | None]) -> SufficientStatistics | None:
    """The statistics of the union of disjoint sets of rows; None if they have no weight."""
    present = [part for part in parts if part is not None and part.mass > 0]
    if len(present) < 2:
        return present[0] if present else None
    heaviest = max(present, key=lambda part: part.mass)
    masses = np.array([part.mass for part in present])
    shares = masses / checked_mass(masses)
    means = np.array([(part.shift - heaviest.shift) + part.mean for part in present])
    mean = shares @ means
    roots = [math.sqrt(share) * part.root for share, part in zip(shares, present, strict=True)]
    shift, rest = _two_sum(heaviest.shift, mean)
    return SufficientStatistics(
        float(masses.sum()),
        sum(part.count for part in present),
        shift,
        rest,
        _stacked_root([*roots, np.sqrt(shares)[:, None] * (means - mean)]),
        heaviest.targets,
        np.logical_or.reduce([part.single for part in present]),
        sum(part.rows for part in present),
        sum(part.log_weights for part in present),
        1 + max(part.merges for part in present),
    )


def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum, and what rounding took from it."""
    total = first + second
    part = total - first
    return total, (first - (total - part)) + (second - part)


def _root_of_gram(design: Design, most_condition: float) -> Array | None:
    design.measure(gram=True)
    cross, y_variance = design.moments.cross, design.moments.y_variance
    covariance = np.block([[design.gram, cross[:, None]], [cross, y_variance]])
    live = np.flatnonzero(covariance.diagonal())
    scale = np.sqrt(np.abs(covariance.diagonal()[live]))
    factor = linalg.cholesky(covariance[np.ix_(live, live)] / scale / scale[:, None])
    if factor is None:
        return None
    largest, smallest = linalg.extreme_singular_values(factor)
    if not largest <= most_condition * smallest:
        return None
    root = np.zeros(covariance.shape)
    root[np.ix_(live, live)] = factor * scale
    return root


def _root_of_rows(design: Design, responses: Array) -> Array:
    require_memory(design.storage, min(design.n, design.p), design.p)
    roots = design.weights.root_shares()[:, None]

    def factor(place: slice, tile: Array) -> Array:
        return _stacked_root([np.hstack([tile, responses[place]]) * roots[place]])

    parts = design.tiles(factor)
    root = next(parts)
    for part in parts:
        root = _stacked_root([root, part])
    return root


def _stacked_root(parts: list[Array]) -> Array:
    width = parts[0].shape[1]
    height = min(sum(map(len, parts)), width)
    if width > most_columns(height):
        raise MemoryError(
            f"X has too many columns to summarise, which needs {describe_array(height, width)}: "
            "fit it in memory, where it can stay sparse"
        )
    if height < width:
        return np.vstack(parts)
    # Reflecting into a triangle of its own, even of zeros, keeps rows of tiny weight accurate.
    top = np.zeros((width, width))
    if len(parts) > 1 and len(parts[0]) == width:
        top, *parts = parts
    return lapack.dtpqrt(0, min(_QR_BLOCK, width), top, np.vstack(parts))[0]
