"""What the robust estimators that fit on Dask share."""

from typing import Any

from .._data.build import Data
from .._data.frames import is_dask
from .._data.validation import check_flag
from .._solvers.remote.robust import read_remote
from .base import LinearModel


class Sampled(LinearModel):
    """A subclass's `_fit` may be given `Remote` data, which it hands to `fit_remote`."""

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if not is_dask(X):
            return super()._read(X, y, sample_weight)
        fit_intercept = check_flag(self.fit_intercept, "fit_intercept")
        return self._accepted(read_remote(self._blocks(X, y, sample_weight), fit_intercept))
