"""What the Bayesian estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.build import Data
from .._data.validation import check_flag, refuse_dask
from .._inference.report import FittedProblem, Options, Report
from .._inference.same_data import require_same_data
from .._inference.summarise import NO_ERRORS
from .._inference.tables.summary import Summary
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .._problem.model import Model
from .._problem.problem import Problem
from ..losses import Squared
from ..penalties import L2
from .base import LinearModel
from .summarised import labels_of, read_again


class Bayesian(LinearModel):
    """A subclass gives its predictive deviations, its report, and the problem its mean solves."""

    _absorbs = False
    _column_std: Array | None = None
    _deviations: Callable[[Any], Array]
    _report: Callable[[], Report]
    _problem: Callable[[Data], Problem]

    def _model(self) -> Model:
        return Model(Squared(), L2())

    def _shrinks(self) -> bool:
        return bool(np.any(getattr(self, "prior_precision", 1)))

    def _reports(
        self, problems: list[FittedProblem], data: Data, options: Options
    ) -> tuple[list[Report], Array | None]:
        if options.cov not in (None, NO_ERRORS):
            raise ValueError(
                f"{type(self).__name__} gives a posterior, so it takes neither cov nor cluster"
            )
        return [self._report()], None

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean for each row of X; on request its standard deviation, with noise."""
        mean = super().predict(X)
        return (mean, self._deviations(X)) if check_flag(return_std, "return_std") else mean

    def summary(  # type: ignore[override]
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        names: Any = None,
        terms: Any = None,
    ) -> Summary:
        """The posterior as a table, with credible and predictive intervals.

        Parameters
        ----------
        X, y, sample_weight : optional
            Not needed, as the fit holds its posterior. If given, the fit must be their optimum.
        names, terms : optional
            As in `LinearRegression.summary`.
        """
        check_is_fitted(self)
        if not (X is None and y is None and sample_weight is None):
            refuse_dask(X, "X", "summary")
            data = read_again(self, X, y, sample_weight)
            with own_threads(data.design.n * data.design.p):
                fit = self.coef_, self.intercept_, self.certificate_
                require_same_data(FittedProblem(self._problem(data), "squared", *fit))
        return Summary(type(self).__name__, self._report(), labels_of(self, X, names, terms))
