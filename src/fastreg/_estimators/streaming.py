"""What the squared-loss estimators share: `partial_fit`, and one pass over Dask."""

from typing import Any, Self

import numpy as np

from .._data.build import Data
from .._data.dask.blocks import Blocks, header
from .._data.dask.statistics import run_of_blocks
from .._data.feature_names import fitted_columns, require_fitted_columns
from .._data.frames import column_names, is_dask, warn_if_reordered
from .._data.stream.chunks import Run, join, run_of
from .._data.stream.pseudo_rows import PseudoRows, pseudo_rows
from .._data.stream.sufficient_statistics import SufficientStatistics
from .._data.validation import check_flag
from .._numerics.blas_limits import own_threads
from .._problem.model import Model
from .._stored import keys
from .base import LinearModel, target_names
from .fitted import Fitted

# Up to this condition a chunk's Gram matrix is within about a digit of its QR decomposition.
_GRAM_CONDITION = 16.0


class Streaming(LinearModel):
    """A subclass's `_fit` may be given `PseudoRows` data, which has only the rows' moments."""

    half_life: float | None
    _summarises_dask = True
    _stored_keys = LinearModel._stored_keys | keys("_stream_")

    def _check_columns(self, columns: Any) -> None:
        """Refuse parameters labelled unlike X's columns: sufficient statistics have no labels."""

    def _fit_first_chunk(self, model: Model, data: Data) -> Fitted:
        return self._fit(model, data)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        if is_dask(X):
            self._check_columns(column_names(X))
            check_flag(self.fit_intercept, "fit_intercept")
            return self._pseudo_rows(run_of_blocks(Blocks(X, y, sample_weight), self._half_life()))
        return super()._read(X, y, sample_weight)

    def _pseudo_rows(self, run: Run) -> PseudoRows:
        statistics = run.require_statistics().settled()
        data = pseudo_rows([statistics], self.fit_intercept, self.half_life is not None)
        self._accepted(data)
        return data

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a chunk of rows. The result is that of `fit` on all the chunks so far.

        No rows are kept, only a summary of about p² numbers, which pickles with the estimator.
        Parameters such as `alpha` may change between chunks, but a new `half_life` applies only
        from then on. A chunk that is refused changes nothing, and `fit` discards the stream.

        Parameters
        ----------
        X : array, data frame, sparse matrix or Dask collection of shape (n, p)
        y : array of shape (n,), or (n, targets) if `fit` takes that
        sample_weight : array of shape (n,), optional
        """
        model, half_life, past = self._model(), self._half_life(), self._past()
        check_flag(self.fit_intercept, "fit_intercept")
        self._check_columns(column_names(X) or fitted_columns(self))
        warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
        if is_dask(X):
            run = run_of_blocks(Blocks(X, y, sample_weight), half_life)
        else:
            run = run_of(X, y, sample_weight, half_life, _GRAM_CONDITION)
        if past is not None and run.length:
            require_fitted_columns(self, header(X))
            if run.statistics is not None and run.statistics.targets != past.targets:
                raise ValueError(
                    f"each row of y has shape {run.statistics.targets}, but in earlier chunks "
                    f"{past.targets}: every chunk must have the same targets"
                )
        targets = self._target_names(y) if run.length else getattr(self, "_targets_", None)
        with own_threads(0 if past is None else past.root.size):
            run = join([Run(past.count if past else 0, past), run], half_life)
            data = self._pseudo_rows(run)
        with own_threads(data.design.n * data.design.p):
            fitted = (self._fit_first_chunk if past is None else self._fit)(model, data)
        # The last underscore has the next `fit` drop it, with the other fitted attributes.
        fitted.attributes["_stream_"] = run.require_statistics().to_state()
        fitted.attributes["_targets_"] = targets
        if past is not None:  # the first chunk names the features
            X = np.empty((0, past.p))
            fitted.attributes |= {k: v for k, v in vars(self).items() if k.endswith("_in_")}
        return self._adopt(X, fitted, model)

    def _target_names(self, y: Any) -> list[Any] | None:
        """The columns of the first y that was a frame, which later frames must have too."""
        known: list[Any] | None = getattr(self, "_targets_", None)
        if (names := target_names(y)) is None:
            return known
        if known is not None and names != known:
            raise ValueError(
                f"y has the columns {names!r:.200}, but in earlier chunks {known!r:.200}: every "
                "chunk must have the same targets in the same order"
            )
        return names

    def _past(self) -> SufficientStatistics | None:
        if hasattr(self, "_stream_"):
            return SufficientStatistics.from_state(self._stream_)
        if hasattr(self, "certificate_"):
            raise ValueError(
                f"partial_fit cannot continue from fit, which keeps no summary of its rows: start "
                f"from a new {type(self).__name__}, and pass the first rows to partial_fit too"
            )
        return None
