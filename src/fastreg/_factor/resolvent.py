"""The table 1 / (s + alpha), over a ridge path's eigenvalues s, as a product of two thin ones.

It is a Cauchy matrix. Eliminating pivots (sᵢ, aᵢ) leaves the entry at (s, a) a relative error of
exactly r(s)·q(a), where r = Π (s − sᵢ)/(s + aᵢ) and q = Π (a − aᵢ)/(a + sᵢ). With each pivot where
its factor is largest, that falls geometrically, to rounding within 15 or so steps if the s are
alike. See Beckermann and Townsend (2017), "On the singular values of matrices with displacement
structure".
"""

import numpy as np

from .._kernels import EPS, SINGLE_EPS, TINY, Array

# The sizes of an entry's summands add up to no more than this multiple of it.
_MOST_GROWTH = 4.0
# Fewer multiply-adds than this with the whole table take less time than factoring it.
_LEAST_WORK = 3e7
# Scores of many targets are exact to this share of what their penalty takes from the fit.
_PRECISION = 1e-12
# Fewer targets than these gain nothing from thin factors.
_MANY = 8
# The products of a few rows are this many numbers.
_PIECE_ENTRIES = 1 << 21


def thin_factors(
    gram_eigenvalues: Array,
    penalty_eigenvalues: Array,
    alphas: Array,
    uses: int,
    precision: float = EPS,
) -> tuple[Array, Array] | None:
    """Two factors of 1 / (gram_eigenvalues + alpha * penalty_eigenvalues), to a `precision`.

    That has a column for each alpha. None unless they pay for a product with `uses` vectors.
    """
    penalised = penalty_eigenvalues > 0
    if uses * len(gram_eigenvalues) * len(alphas) < _LEAST_WORK or not penalised.any():
        return None
    weights = penalty_eigenvalues[penalised]
    s = gram_eigenvalues[penalised] / weights
    r, q = np.ones(len(s)), np.ones(len(alphas))
    most = len(s) * len(alphas) // (len(s) + len(alphas))
    most = most * 2 // 3 if precision <= EPS else most + 1  # terms in float32 cost half
    left, right = np.zeros((most + 1, len(gram_eigenvalues))), np.ones((most + 1, len(alphas)))
    left[0, ~penalised] = 1 / gram_eigenvalues[~penalised]
    i, k = int(s.argmin()), int(alphas.argmin())
    for rank in range(1, most + 1):
        left[rank, penalised] = r * ((s[i] + alphas[k]) / (s + alphas[k])) / weights
        right[rank] = q / (alphas + s[i])
        r *= (s - s[i]) / (s + alphas[k])
        q *= (alphas - alphas[k]) / (alphas + s[i])
        i, k = int(np.abs(r).argmax()), int(np.abs(q).argmax())
        if (error := abs(r[i] * q[k])) <= precision:
            used = slice(int(penalised.all()), rank + 1)
            left, right = left[used].T, right[used]
            growth = np.abs(left) @ np.abs(right) / (left @ right)
            return (left, right) if np.abs(growth).max() <= _MOST_GROWTH else None
        if not error <= _MOST_GROWTH:
            break
        q *= r[i]  # which keeps either from overflowing
        r /= r[i]
    return None


class PathProducts:
    """For many targets and all alphas: Σⱼ scores[i, j] · share[j, alpha] · projections[target, j].

    The share is s / (s + alpha), what a ridge fit keeps of a component, or on request one minus
    that. Each term of its thin factors takes one matrix product, and the small ones take it in
    float32, at twice the speed. Scores and projections are of components scaled to unit variance.
    """

    def __init__(
        self, gram: Array, penalty: Array, alphas: Array, projections: Array, unfitted: bool = False
    ) -> None:
        """`gram` and `penalty` are the eigenvalues."""
        table = 1 / (gram[:, None] + penalty[:, None] * alphas)
        uses = len(projections) * len(gram) * (len(projections) >= _MANY)
        factors = thin_factors(gram, penalty, alphas, uses, _PRECISION)
        left, right = factors or (table, np.eye(len(alphas)))
        sizes = [
            (np.outer(*map(np.abs, pair)) / table).max(initial=0)
            for pair in zip(left.T, right, strict=True)
        ]
        small = np.array(sizes) * SINGLE_EPS < _PRECISION
        left, right = (
            (left * penalty[:, None], right * alphas) if unfitted else (left * gram[:, None], right)
        )
        peaks = np.abs(left).max(axis=0, initial=TINY)
        left, right = (left / peaks).T, right * peaks[:, None]
        self._terms = [(projections, left[~small], right[~small])]
        self._units = np.abs(projections).max(axis=1, initial=TINY)[:, None]
        if small.any():
            single = np.divide(
                projections, self._units, out=np.empty(projections.shape, np.float32)
            )
            self._terms.append((single, left[small], right[small]))

    def of(self, scores: Array) -> Array:
        """Those of some rows, of shape (targets, rows, alphas)."""
        if len(self._units) < _MANY:  # it is then quicker to shrink the projections than the scores
            projections, left, right = self._terms[0]
            return scores @ (projections[:, :, None] * (left.T @ right))
        right = np.vstack([right for *_, right in self._terms])
        parts, done = np.empty((len(self._units), len(right), len(scores))), 0
        for projections, left, _ in self._terms:
            shrunk = (left[:, None] * scores).astype(projections.dtype, copy=False)
            shrunk = shrunk.reshape(len(left) * len(scores), scores.shape[1])
            own = parts[:, done : (done := done + len(left))].reshape(len(parts), -1)
            if projections.dtype == np.float32:
                np.multiply(projections @ shrunk.T, self._units, out=own)
            else:
                np.matmul(projections, shrunk.T, out=own)
        return parts.swapaxes(1, 2) @ right

    def height(self) -> int:
        """A number of rows for `of`: enough for quick products, and few enough for the memory."""
        (targets, components), count = self._terms[0][0].shape, self._terms[0][2].shape[1]
        width = count * (targets + components) if targets >= _MANY else count * targets + components
        return min(max(_PIECE_ENTRIES // max(width, 1), 16), 1024)
