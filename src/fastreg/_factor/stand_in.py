"""A few dense rows on which every fit of the squared loss is what it is on a design."""

from typing import NamedTuple

import numpy as np

from .._data.design import Design
from .._data.products import centred_response, centred_rows
from .._kernels import EPS, Array
from .column_space import column_space

# Past this condition, or with under this share of a target unexplained, the moments lose digits.
_CONDITION, _LEAST_UNEXPLAINED = 1e3, 1e-6


class StandIn(NamedTuple):
    """For centred coefficients b, a target's mean squared error is ‖y − X b‖² + remainder."""

    X: Array
    y: Array
    """A row for each target."""
    remainder: Array


def stand_in(design: Design) -> StandIn:
    """A factor of the Gram matrix if that is at hand and accurate, or else the rows themselves."""
    variance = design.moments.y_variance
    if design.n > design.p and design.has_gram:
        space = column_space(design, EPS)
        y = space.whiten(design.moments.cross).T
        remainder = variance - np.vecdot(y, y)
        if space.condition < _CONDITION and (remainder >= _LEAST_UNEXPLAINED * variance).all():
            return StandIn(space.full_factor(), y, remainder)
    y = centred_response(design)
    y *= design.weights.root_shares()
    return StandIn(centred_rows(design), y, 0 * variance)
