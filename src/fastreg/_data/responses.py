"""Several responses on the rows of one design, measured together."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._kernels import Array
from . import magnitudes
from .design import Design

# From this many responses on, it is quicker to work across them than to transpose them.
_ACROSS = 16


class Responses:
    """Row k of any array is for response k. They share all the work on X that `first` has done."""

    shifts: Array
    means: Array
    variances: Array

    def __init__(self, first: Design, values: Array) -> None:
        """`values` has a column for each response, and begins with that of `first`."""
        self.first, self.count, self._values = first, values.shape[1], values.T
        # A small fit keeps no moments, and the others should not each compute a Gram matrix.
        known = first.margins if first.has_moments else first.moments
        own = np.array([[known.y_shift], [known.y_mean], [known.y_variance]])
        self.shifts, self.means, self.variances = own if self.count == 1 else self._measure()

    def _measure(self) -> tuple[Array, Array, Array]:
        first, values = self.first, self._values
        shares = first.weighted(np.ones(first.n)) / first.total
        shifts, means = np.zeros((2, self.count))
        with np.errstate(over="ignore", invalid="ignore"):
            if first.fit_intercept:
                shifts = np.append(first.y_shift, magnitudes.pilot_response(values[1:]))
            self.centred = np.subtract(
                values, shifts[:, None], order="C" if self.count < _ACROSS else "K"
            )
            if first.fit_intercept:
                means = self.centred @ shares
                self.centred -= means[:, None]
            variances = np.einsum("ki,ki,i->k", self.centred, self.centred, shares)
        magnitudes.check_responses(values, shifts, variances)
        return shifts, means, variances

    @cached_property
    def centred(self) -> Array:
        return self.first.centred_response()[None]

    @cached_property
    def cross(self) -> Array:
        """The mean products with the centred columns."""
        if self.count == 1:
            return self.first.margins.cross[None]
        return self.first.centred(self.first.correlate(self.centred))

    def design(self, k: int) -> Design:
        if not k:
            return self.first
        moments = replace(
            self.first.margins,
            y_shift=float(self.shifts[k]),
            y_mean=float(self.means[k]),
            y_variance=float(self.variances[k]),
            cross=self.cross[k],
        )
        return self.first.with_response(k, np.ascontiguousarray(self._values[k]), moments)

    def __iter__(self) -> Iterator[Design]:
        return map(self.design, range(self.count))
