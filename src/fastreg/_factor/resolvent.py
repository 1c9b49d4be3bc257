"""The table 1 / (s + alpha), over a ridge path's eigenvalues s, as a product of two thin ones.

It is a Cauchy matrix. Eliminating pivots (sᵢ, aᵢ) leaves the entry at (s, a) a relative error of
exactly r(s)·q(a), where r = Π (s − sᵢ)/(s + aᵢ) and q = Π (a − aᵢ)/(a + sᵢ). With each pivot where
its factor is largest, that falls geometrically, to rounding within 15 or so steps if the s are
alike. See Beckermann and Townsend (2017), "On the singular values of matrices with displacement
structure".
"""

import numpy as np

from .._kernels import EPS, Array

# The sizes of an entry's summands add up to no more than this multiple of it.
_MOST_GROWTH = 4.0
# Fewer multiply-adds than this with the whole table take less time than factoring it.
_LEAST_WORK = 3e7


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
