"""`ElasticNet` and `Lasso`."""

from dataclasses import KW_ONLY, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from .._data.build import Data
from .._data.validation import check_number
from .._problem.model import MAX_ITER, TOL, Model
from .._solvers.driver import fit_one, wants_gram
from ..losses import Squared
from ..penalties import L1L2
from .base import Fitted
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
        alpha, terms = check_number(self.alpha, "alpha"), model.terms(data.design)
        if data.targets > 1 and wants_gram(model.problem(data.design, alpha, terms), data.targets):
            _ = data.design.gram  # for all of them
        fits = [
            (
                design,
                fit_one(model.problem(design, alpha, terms), self._warm_start(model, design, k)),
            )
            for k, design in enumerate(data.designs())
        ]
        fitted = Fitted.of_targets(data, fits, squeeze=True)
        gaps = [model.absolute_gap(design, fit.objective, fit.certificate) for design, fit in fits]
        fitted.attributes["dual_gap_"] = np.array(gaps)[0 if len(fits) == 1 else slice(None)]
        if len(fits) > 1:
            fitted.attributes["n_iter_"] = [c.n_iter for c in fitted.certificates]
        return fitted

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix, with a row for each target."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


def elastic_model(estimator: Any, l1_ratio: float) -> Model:
    return Model(
        Squared(),
        L1L2(l1_ratio, estimator.penalty_weights),
        estimator.standardize,
        estimator.bounds,
        tol=estimator.tol,
        max_iter=estimator.max_iter,
        positive=estimator.positive,
    )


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
