"""Rows so far out in X that they would hide the others from a factorisation.

A fill value such as 1e20 dominates every sum of squares that it enters. The MM-estimate counts
such rows as outliers without looking at them, and checks afterwards that they are.
"""

import numpy as np

from ..._data.design import Design
from ..._data.products import usual_column_std
from ..._kernels import Index

# In usual sizes of a column. Its square is still far from swallowing the other rows' digits.
_FAR = 1e6


def near_rows(design: Design) -> Index | None:
    """The rows that are not far out; None if that is all of them, or too few to be the bulk."""
    usual = usual_column_std(design)
    if (design.column_std**2 * design.weights.total <= (_FAR * usual) ** 2).all():
        return None
    scale = np.divide(1, usual**2, out=np.zeros(design.p), where=usual > 0)
    near = design.multiply(np.append(scale, 0.0), squared=True) <= _FAR**2
    return np.flatnonzero(near) if not near.all() and design.weights.average(near) > 0.6 else None
