"""`ElasticNet` and `Lasso`."""

from dataclasses import KW_ONLY, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from .._certify.certificate import gap_unit
from .._data.build import Data
from .._data.validation import as_floats, check_number
from .._problem.loss import SQUARED
from .._problem.model import MAX_ITER, TOL, Model
from .._solvers.driver import fit_one, pose
from .._solvers.results import absolute_gap
from .._solvers.targets import fit_targets
from ..losses import Squared
from ..penalties import L1L2
from .fitted import Fitted
from .parameters import with_parameters
from .streaming import Streaming


@with_parameters
class ElasticNet(Streaming):
    """Minimise Σ w·r² / (2 Σ w) + alpha·(l1_ratio·‖coef‖₁ + (1 − l1_ratio)·‖coef‖²/2).

    Parameters
    ----------
    alpha : float
    l1_ratio : float
        From 0, ridge, to 1, the lasso.
    fit_intercept : bool
    standardize : bool
        Penalise as if columns had unit variance. Coefficients stay in the user's units.
    penalty_weights : array of shape (p,), optional
        A factor on each coefficient's penalty; 0 leaves it free, and infinity leaves it out.
    positive : bool
        Keep every coefficient at 0 or more.
    bounds : (lower, upper), optional
        Each is None, a number, or one number for each coefficient.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    warm_start : bool
        Start from the last fit. The optimum is the same.
    tol : float
        What the certificate must reach.
    max_iter : int
        The most outer iterations.
    precompute, copy_X, random_state, selection
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    certificate_ : Certificate
    dual_gap_ : float or ndarray of shape (targets,)
        The certificate's gap, in the objective's units.
    n_iter_ : int or list of int

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.ElasticNet(alpha=1.0).fit([[-1], [1]], [-2, 2]).coef_
    array([1.])
    """

    __module__ = "fastreg"
    _many_targets = True

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    penalty_weights: Any = None
    positive: bool = False
    bounds: Any = None
    half_life: float | None = None
    warm_start: bool = False
    tol: float = TOL
    max_iter: int = MAX_ITER
    precompute: Any = False
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _model(self) -> Model:
        return elastic_model(self, self.l1_ratio)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Fit the model. Input is checked whatever `check_input` says: it costs no extra pass."""
        return super().fit(X, y, sample_weight)

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012

    def _fit(self, model: Model, data: Data) -> Fitted:
        design = data.design
        problem = pose(model, design, check_number(self.alpha, "alpha"), data.targets)
        start_of = partial(self._warm_start, model, design)
        if data.y.ndim == 1:
            fit = fit_one(problem, start_of(0))
            gap = absolute_gap(design, SQUARED, fit.objective, fit.certificate)
            return Fitted.of(design, fit, dual_gap_=gap)
        fits = fit_targets(problem, np.full((1, data.targets), problem.alpha), start_of)
        fitted, records = Fitted.of_targets(data, fits, True), fits.certificates.records[:, 0]
        gaps = records["gap"] * gap_unit(fits.objectives[:, 0], design.moments.y_variance / 2)
        one = 0 if data.targets == 1 else slice(None)
        fitted.attributes |= {"dual_gap_": gaps[one], "n_iter_": records["n_iter"][one].tolist()}
        return fitted

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix, with a row for each target."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


def l1_ratios(given: Any) -> list[float]:
    """The values of `l1_ratio` that a cross-validation is to try, from a number or a list."""
    ratios: list[float] = as_floats(given, "l1_ratio").ravel().tolist()
    if not ratios:
        raise ValueError("l1_ratio is empty: give a number or a list of them")
    return ratios


def elastic_model(estimator: Any, l1_ratio: float) -> Model:
    """The model of an elastic net or a lasso, cross-validated or not, at this `l1_ratio`."""
    penalty = L1L2(l1_ratio, estimator.penalty_weights)
    rest = estimator.tol, estimator.max_iter, estimator.positive
    return Model(Squared(), penalty, estimator.standardize, estimator.bounds, None, *rest)


@with_parameters
class Lasso(ElasticNet):
    """Minimise Σ w·r² / (2 Σ w) + alpha·‖coef‖₁.

    The parameters and attributes are those of `ElasticNet`, without `l1_ratio`.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1]], [-2, 2]).coef_
    array([1.5, 0. ])
    """

    __module__ = "fastreg"

    l1_ratio: float = field(default=1.0, init=False)
