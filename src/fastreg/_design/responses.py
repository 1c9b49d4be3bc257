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
    """Row k of any array is for response k. They share all the work on X that `first` has done.

    Only `first` and `count` are known if there is one response.
    """

    shifts: Array
    means: Array
    variances: Array

    def __init__(self, first: Design, values: Array) -> None:
        """`values` has a column for each response, and begins with that of `first`."""
        self.first, self.count, self._values = first, values.shape[1], values.T
        if self.count > 1:
            self._measure()

    def _measure(self) -> None:
        first, values = self.first, self._values
        # A small fit keeps no moments, and the others should not each compute a Gram matrix.
        known = first.margins if first.has_moments else first.moments
        shares = first.weighted(np.ones(first.n)) / first.total
        self.shifts, self.means = np.zeros((2, self.count))
        with np.errstate(over="ignore", invalid="ignore"):
            if first.fit_intercept:
                self.shifts = np.append(known.y_shift, magnitudes.pilot_response(values[1:]))
            self.centred = np.subtract(
                values, self.shifts[:, None], order="C" if self.count < _ACROSS else "K"
            )
            if first.fit_intercept:
                self.means = self.centred @ shares
                self.centred -= self.means[:, None]
            self.variances = np.einsum("ki,ki,i->k", self.centred, self.centred, shares)
        magnitudes.check_responses(values, self.shifts, self.variances)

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
