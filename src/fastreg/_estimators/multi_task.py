"""The lasso and the elastic net of several targets that keep or drop each column together."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._certify.certificate import Certificates, gap_unit
from .._data.build import Data
from .._data.validation import check_number
from .._inference.report import FittedProblem, Options, Report
from .._inference.same_data import require_same_tasks
from .._kernels import Array
from .._problem.model import MAX_ITER, TOL, Model
from .._problem.regularizer import Regularizer
from .._problem.structured import GroupNorms
from .._problem.values import Penalty
from .._selection.tasks import cross_validate_tasks
from .._solvers.driver import pose
from .._solvers.targets import joint_path
from ..losses import Squared
from ..penalties import L1L2
from .base import LinearModel
from .cross_validated import Metadata
from .fitted import Fitted, shaped_coefficients
from .lasso import l1_ratios
from .parameters import with_parameters
from .path_cv import GridCV
from .streaming import Streaming


@dataclass(frozen=True, eq=False, repr=False)
class _AcrossTargets(Penalty):
    l1_ratio: float
    targets: int

    def _regularizer(self, p: int) -> Regularizer:
        return GroupNorms.across(self.targets, p, self.l1_ratio)


class _Joint(LinearModel):
    _many_targets = True
    standardize: bool
    tol: float
    max_iter: int

    def _model_at(self, l1_ratio: float, targets: int) -> Model:
        """The model for so many targets. With one, or a pure ridge, its penalty is separable."""
        plain = L1L2(l1_ratio)
        penalty = _AcrossTargets(plain.l1_ratio, targets) if targets > 1 and l1_ratio else plain
        return Model(Squared(), penalty, self.standardize, None, None, self.tol, self.max_iter)

    def _fitted_model(self) -> Model:
        l1_ratio = vars(self).get("l1_ratio_", getattr(self, "l1_ratio", 1.0))
        return self._model_at(l1_ratio, len(self.coef_))

    def _accepted(self, data: Data) -> Data:
        if data.y.ndim == 1:
            single = type(self).__name__.removeprefix("MultiTask")
            raise ValueError(f"y has one dimension. For mono-task outputs, use {single}")
        return super()._accepted(data)

    def _fit_at(self, model: Model, data: Data, alpha: float, start: Array | None) -> Fitted:
        design, problem = data.design, pose(model, data.design, alpha)
        (fits,) = joint_path(problem, np.array([alpha]), start)
        coefs = fits.full_thetas(design.p)[:, :-1].copy()
        intercepts = fits.intercepts(design)
        fitted = Fitted.of_rows(coefs, intercepts, fits.certificates)
        fitted.attributes |= shaped_coefficients(data, coefs, intercepts, squeeze=False)
        fitted.certificates, fitted.each = fits.certificates.worst(), None
        variance = np.sum(design.moments.y_variance)
        is_joint = problem.regularizer.tasks > 1 and alpha
        objective = fits.objectives[0] if is_joint else fits.objectives.sum()
        gap = (fitted.certificates.gap or 0.0) * gap_unit(float(objective), float(variance) / 2)
        fitted.attributes |= {"dual_gap_": gap, "eps_": float(self.tol * design.n * variance)}
        return fitted

    def _reports(
        self, problems: list[FittedProblem], data: Data, options: Options
    ) -> tuple[list[Report], Array | None]:
        if problems[0].problem.regularizer.tasks > 1 and not options.is_fit_data:
            require_same_tasks(problems, data.design)
            options = replace(options, is_fit_data=True)
        return super()._reports(problems, data, options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


@with_parameters
class MultiTaskElasticNet(_Joint, Streaming):
    """Minimise Σ w·‖r‖² / (2 Σ w) + alpha·(l1_ratio·Σⱼ‖coef[:, j]‖₂ + (1 − l1_ratio)·‖coef‖²/2).

    y has a column for each target, and a feature is used by all of them or by none.

    Parameters
    ----------
    alpha, l1_ratio, fit_intercept, standardize, half_life, warm_start, tol, max_iter
        As in `ElasticNet`.
    copy_X, random_state, selection
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (targets, p)
    intercept_ : ndarray of shape (targets,)
    certificate_ : Certificate
        Of all the targets together.
    dual_gap_ : float
        The certificate's gap, in the objective's units.
    eps_ : float
        As in scikit-learn, `tol` times the sum of the squares of the centred y.
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.MultiTaskElasticNet(alpha=2.0).fit([[-1], [1]], [[-3, -4], [3, 4]]).coef_
    array([[1.2],
           [1.6]])
    """

    __module__ = "fastreg"
    _summarises_dask = False

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    half_life: float | None = None
    warm_start: bool = False
    tol: float = TOL
    max_iter: int = MAX_ITER
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _model(self) -> Model:
        return self._model_at(self.l1_ratio, 1)

    def _fit(self, model: Model, data: Data) -> Fitted:
        starts = [self._warm_start(model, data.design, k) for k in range(data.targets)]
        start = None if any(own is None for own in starts) else np.array(starts)
        model = self._model_at(self.l1_ratio, data.targets)
        return self._fit_at(model, data, check_number(self.alpha, "alpha"), start)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix."""
        return sparse.csr_matrix(self.coef_)


@with_parameters
class MultiTaskLasso(MultiTaskElasticNet):
    """Minimise Σ w·‖r‖² / (2 Σ w) + alpha·Σⱼ‖coef[:, j]‖₂.

    The parameters and attributes are those of `MultiTaskElasticNet`, without `l1_ratio`.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.MultiTaskLasso(alpha=2.5).fit([[-1], [1]], [[-3, -4], [3, 4]]).coef_
    array([[1.5],
           [2. ]])
    """

    __module__ = "fastreg"

    l1_ratio: float = field(default=1.0, init=False)


@with_parameters
class _JointCV(_Joint, GridCV):
    _: KW_ONLY
    copy_X: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    selection: str = "cyclic"

    def _ratios(self) -> list[float]:
        return l1_ratios(getattr(self, "l1_ratio", 1.0))

    def _model(self) -> Model:
        return self._model_at(self._ratios()[0], 1)

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        ratios, (alphas, eps) = self._ratios(), self._grid()
        models = [self._model_at(ratio, data.targets) for ratio in ratios]
        own = alphas, eps, self.verbose
        found, seen = cross_validate_tasks(data, self._splits(data, X, metadata), models, *own)
        best = min(range(len(found)), key=lambda k: found[k].curve.mean.min())
        grid, curve, _ = found[best]
        alpha = float(grid[curve.choose(self.rule)])
        fitted = self._fit_at(models[best], data, alpha, None)
        fitted.certificates = Certificates.joined([*seen, fitted.all_certificates()])
        is_shared = len(found) == 1 or not isinstance(alphas, int)
        fitted.attributes |= {
            "alpha_": alpha,
            "alphas_": grid.copy() if is_shared else np.array([one.alphas for one in found]),
            "cv_alphas_": grid,
            "cv_mean_": curve.mean,
            "cv_stderr_": curve.stderr,
            "mse_path_": np.squeeze([one.errors for one in found]),
        }
        if hasattr(self, "l1_ratio"):
            fitted.attributes["l1_ratio_"] = ratios[best]
        return fitted


@with_parameters
class MultiTaskElasticNetCV(_JointCV):
    """`MultiTaskElasticNet` with alpha, and `l1_ratio` if it is a list, chosen by the held-out
    squared error, averaged over the targets.

    The parameters and attributes are those of `ElasticNetCV`, with a row of `coef_` for each
    target. It has no `path_`, and takes no `relax`, bounds or `penalty_weights`.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_linnerud
    >>> fr.MultiTaskElasticNetCV(cv=4).fit(*load_linnerud(return_X_y=True)).coef_.shape
    (3, 3)
    """

    __module__ = "fastreg"

    _: KW_ONLY
    l1_ratio: Any = 0.5


@with_parameters
class MultiTaskLassoCV(_JointCV):
    """`MultiTaskLasso` with alpha chosen by held-out squared error.

    The parameters and attributes are those of `MultiTaskElasticNetCV`, without `l1_ratio`.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_linnerud
    >>> fr.MultiTaskLassoCV(cv=4).fit(*load_linnerud(return_X_y=True)).mse_path_.shape
    (100, 4)
    """

    __module__ = "fastreg"
