"""`Regressor`: any loss with any penalty."""

from dataclasses import KW_ONLY
from typing import Any

from .._data.build import Data
from .._problem.model import MAX_ITER, TOL, Model, check_alpha
from .._problem.values import Loss, Penalty
from .._solvers.driver import fit_one, pose
from .._solvers.results import solution_of
from .._warn import warn
from ..losses import Squared
from .base import LinearModel
from .diagnostics import row_diagnostics
from .fitted import Fitted
from .parameters import with_parameters


@with_parameters
class Regressor(LinearModel):
    """Minimise Σ w·loss(r) / Σ w + alpha·penalty(coef): `solve` as an estimator.

    Parameters
    ----------
    loss : a loss from `fastreg.losses`, or None for the squared loss
    penalty : a penalty from `fastreg.penalties`, or None
    alpha : float
        The factor on the penalty, which a penalty needs.
    fit_intercept, standardize, bounds, scale, tol, max_iter
        As in `solve`.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
    warm_start : bool
        Start from the last fit. For a convex loss the optimum is the same.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    scale_ : float
        The unit of the loss's thresholds: as given or estimated, and otherwise 1.
    objective_ : float
    weights_, outliers_ : ndarray of shape (n,)
        As in the named estimator for that loss. Absent for the squared and expectile losses.
    certificate_ : Certificate
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> model = fr.Regressor(fr.losses.Huber(), fr.penalties.L1(), 0.5, scale="mad")
    >>> model.fit(*load_diabetes(return_X_y=True)).coef_.nonzero()[0]
    array([2, 3, 6, 8])
    """

    __module__ = "fastreg"

    loss: Loss | None = None
    penalty: Penalty | None = None
    alpha: float | None = None
    _: KW_ONLY
    fit_intercept: bool = True
    standardize: bool = False
    bounds: Any = None
    scale: float | str | None = None
    warm_start: bool = False
    half_life: float | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _model(self) -> Model:
        return general_model(self, self.penalty)

    def _shrinks(self) -> bool:
        return self.penalty is not None and super()._shrinks()

    def _fit(self, model: Model, data: Data) -> Fitted:
        design = data.design
        # Not an error, as it is in `solve`: a grid search may pair every alpha with no penalty.
        if self.penalty is None and self.alpha:
            warn(f"alpha={self.alpha!r} has no effect, as penalty is None")
        alpha = 0.0 if self.penalty is None else check_alpha(self.penalty, self.alpha)
        problem = pose(model, design, alpha)
        fit = fit_one(problem, self._warm_start(model, design))
        solution = solution_of(model, problem, fit)
        rows = row_diagnostics(data, fit, model.loss_kernel.scaled(fit.scale))
        return Fitted.of(design, fit, scale_=solution.scale, objective_=solution.objective, **rows)


def general_model(estimator: Any, penalty: Penalty | None) -> Model:
    """The model of a `Regressor` or a `RegressorCV`, with this penalty."""
    loss = Squared() if estimator.loss is None else estimator.loss
    rest = estimator.tol, estimator.max_iter
    return Model(loss, penalty, estimator.standardize, estimator.bounds, estimator.scale, *rest)
