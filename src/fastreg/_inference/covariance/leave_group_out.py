"""CR2 and CR3: clustered errors from residuals that are corrected for each group's leverage.

With H a group's block of the hat matrix, CR2 multiplies its score by (I − H)^(−1/2), which is
unbiased for independent noise (Bell and McCaffrey, 2002). CR3 multiplies it by (I − H)⁻¹, which
gives the change in the fit without the group. Where H has the eigenvalue 1, the inverse is Moore
and Penrose's. The degrees of freedom are those of Pustejovsky and Tipton (2018).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from ..._kernels import Array, Index
from ..._stored import keys, to_state
from ..reference import Student
from ..uncertainty import LEVERAGE_TOL
from .group_blocks import GroupBlocks
from .whitened import Whitened

# A summary keeps what later tests need if that has no more entries than this.
_KEPT_ENTRIES = 1 << 20
# The largest order of a matrix of moments that a joint test may form.
_MOST_MOMENTS = 6000


@dataclass
class Satterthwaite(Student):
    """Matches the first two moments of CR2, were the noise independent."""

    to_z: Array
    """From centred combinations to those of z."""
    roots: Array
    """For each group, rows whose products add up to H (I − H)^(−1/2)."""
    gains: Array
    """The eigenvalue of (I − H)^(−1/2) for each of those rows."""
    starts: Index
    _stored_keys = keys("df to_z roots gains starts")

    def dfs(self, centred: Array, scales: Array) -> Array:
        rows = zip(centred, scales, strict=True)
        return np.array([self._wishart_df(row[None]) if s >= 0 else np.nan for row, s in rows])

    def joint(
        self, centred: Array, differences: Array, statistic: float
    ) -> tuple[float, float, float]:
        """Hotelling's T², as clubSandwich's test "HTZ"."""
        count = len(centred)
        if not (df := self._wishart_df(centred) - count + 1) > 0:
            return math.nan, math.nan, math.nan
        statistic *= df / (df + count - 1)
        return statistic, float(fdtrc(count, df, statistic)), df

    def _wishart_df(self, centred: Array) -> float:
        """The degrees of freedom of the Wishart that matches these combinations' covariance.

        Its entries are sums over groups of products of two linear forms in the noise. The forms of
        groups g and h have the covariances own[g] · (g == h) − shared[g] @ shared[h].T.
        """
        count, (groups, size) = len(centred), (len(self.starts), self.roots.shape[1])
        if count * min(groups, size) > _MOST_MOMENTS:
            return math.nan
        directions = np.linalg.qr((centred @ self.to_z).T)[0]
        along = self.roots[:, : len(directions)] @ directions
        own, shared = np.empty((groups, count, count)), np.empty((groups, count, size))
        for k, column in enumerate(along.T):
            own[:, k] = np.add.reduceat((self.gains * column)[:, None] * along, self.starts)
            shared[:, k] = np.add.reduceat(column[:, None] * self.roots, self.starts)
        values, vectors = np.linalg.eigh((own - shared @ shared.mT).sum(axis=0))
        if values[0] <= LEVERAGE_TOL:
            return math.nan
        unit = (vectors / np.sqrt(values)).T  # makes the covariance's mean the identity
        own, shared = unit @ own @ unit.T, unit @ shared
        within = shared @ shared.mT
        variance = _paired_variance(shared) - _variance(within) + _variance(own - within)
        return count * (count + 1) / variance

    def state(self) -> dict[str, Any] | None:
        return to_state(self) if self.roots.size <= _KEPT_ENTRIES else None


def _variance(blocks: Array) -> float:
    """The sum over square blocks P of tr(P²) + tr(P)²."""
    return float((blocks * blocks.mT).sum() + (np.trace(blocks, 0, -2, -1) ** 2).sum())


def _paired_variance(shared: Array) -> float:
    """The `_variance` of all shared[g] @ shared[h].T; with many groups, from sums over them."""
    by_group = len(shared) <= shared.shape[2]
    shared = shared if by_group else shared.transpose(2, 1, 0)
    flat = shared.reshape(-1, shared.shape[2])
    pairs = (flat @ flat.T).reshape(shared.shape[:2] * 2).transpose(0, 2, 1, 3)
    return _variance(pairs) if by_group else float((pairs * (pairs + pairs.mT)).sum())


def corrected_meat(blocks: GroupBlocks, whitened: Whitened, cov: str) -> tuple[Array, Student]:
    """The meat of "CR2" or "CR3", and what its tests are compared with."""
    meat, parts = np.zeros((whitened.size,) * 2), []
    for _, values, roots, scores in blocks.spectra():
        regular = values < 1 - LEVERAGE_TOL
        left = np.where(regular, 1 - values, 1.0) ** (0.5 if cov == "CR2" else 1)
        # (1 / left − 1) / values, in a form that holds at 0
        growth = np.where(regular, 1 / (left * (1 + left) if cov == "CR2" else left), -1.0)
        along = growth * np.einsum("gkq,gq->gk", roots, scores)
        scores = (scores + np.einsum("gk,gkq->gq", along, roots))[:, : whitened.size]
        meat += scores.T @ scores
        if cov == "CR2":
            gains = regular / left
            rows = (roots * np.sqrt(gains)[..., None]).reshape(-1, blocks.size)
            parts.append((rows, gains.ravel(), np.full(len(roots), roots.shape[1])))
    if not parts:
        return meat, Student(blocks.count - 1)
    rows, gains, sizes = map(np.concatenate, zip(*parts, strict=True))
    starts = np.cumsum(sizes) - sizes
    return meat, Satterthwaite(blocks.count - 1, whitened.to_parameters, rows, gains, starts)
