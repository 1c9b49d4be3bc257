"""`ElasticNetCV`, `LassoCV` and `RegressorCV`: choose alpha along a path."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from .._certify.certificate import Certificates
from .._certify.fits import Fit
from .._data.build import Data
from .._data.validation import check_flag, check_number, refuse_dask
from .._inference.report import FittedProblem
from .._kernels import Array
from .._problem.loss import SQUARED
from .._problem.model import MAX_ITER, TOL, Model, check_alphas
from .._problem.problem import Problem, embed
from .._problem.values import Loss, Penalty
from .._results import Path, Solution
from .._selection.paths import Candidate, best_of, cross_validate
from .._selection.relaxed import GAMMAS, unpenalised_on
from .._solvers.driver import pose
from .._solvers.results import absolute_gap
from ..penalties import L1
from .cross_validated import CrossValidated, Metadata
from .diagnostics import row_diagnostics
from .fitted import Fitted
from .general import general_model
from .lasso import elastic_model, l1_ratios
from .parameters import with_parameters


@with_parameters
class GridCV(CrossValidated):
    """A base of the classes that search a falling grid of alphas."""

    _: KW_ONLY
    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = None
    rule: str = "min"
    verbose: bool | int = False
    fit_intercept: bool = True
    standardize: bool = False
    half_life: float | None = None
    tol: float = TOL
    max_iter: int = MAX_ITER

    def _grid(self) -> tuple[int | Array, float]:
        """The alphas or their count, and the last over the first of a count."""
        alphas = check_alphas(100 if self.alphas is None else self.alphas)
        return alphas, check_number(self.eps, "eps", 0, 1, "(]")


@with_parameters
class PathCV(GridCV):
    _: KW_ONLY
    bounds: Any = None

    def _run(
        self,
        models: list[Model],
        data: Data,
        splits: list[Any],
        of_errors: bool,
        relax: bool = False,
    ) -> tuple[Fitted, list[Candidate], Candidate]:
        """The chosen fit, a candidate for each model, and the best of them.

        `of_errors` scores the held-out rows by their squared error, and not by the loss.
        """
        own = *self._grid(), self.verbose, relax
        candidates, monitor = cross_validate(data, splits, models, *own)
        best = best_of(candidates, of_errors)
        curve, path = best.curve(of_errors), best.full.build()
        chosen, gamma = divmod(curve.choose(self.rule), count := len(GAMMAS) if relax else 1)
        for one in candidates:
            one.errors = [None if fold is None else fold[gamma::count] for fold in one.errors]
        solution, curve = path[chosen], best.curve(of_errors)
        loss = best.model.loss_at(solution.scale or 1.0)
        attributes = {
            "alpha_": float(path.alphas[chosen]),
            "coef_": solution.coef,
            "intercept_": solution.intercept,
            "certificate_": solution.certificate,
            "n_iter_": solution.certificate.n_iter,
            "dual_gap_": absolute_gap(data.design, loss, solution.objective, solution.certificate),
            "path_": path,
            "alphas_": path.alphas.copy(),
            "cv_alphas_": path.alphas.copy(),
            "cv_mean_": curve.mean,
            "cv_stderr_": curve.stderr,
            "mse_path_": best.table(of_errors=True).squeeze(),
        }
        if relax:
            problem = pose(best.model, data.design)
            attributes |= _relaxed(problem, solution, float(GAMMAS[gamma]), monitor.seen)
        return Fitted(attributes, Certificates.joined(monitor.seen)), candidates, best


def _relaxed(
    problem: Problem, shrunk: Solution, gamma: float, seen: list[Certificates]
) -> dict[str, Any]:
    """The attributes that relaxing changes. It adds the refit's certificate to those `seen`."""
    if gamma == 1 or not len(support := np.flatnonzero(shrunk.coef)):
        return {"gamma_": gamma}
    refit, design = unpenalised_on(problem, support), problem.design
    seen.append(Certificates.of([refit.certificate]))
    theta = embed(refit.theta, support, design.p)
    return {
        "gamma_": gamma,
        "coef_": gamma * shrunk.coef + (1 - gamma) * theta[:-1],
        "intercept_": gamma * shrunk.intercept + (1 - gamma) * design.coordinates.intercept(theta),
        "certificate_": Certificates.of([shrunk.certificate, refit.certificate]).worst(),
    }


@with_parameters
class _ElasticCV(PathCV):
    _: KW_ONLY
    relax: bool = False
    penalty_weights: Any = None
    positive: bool = False
    precompute: Any = "auto"
    copy_X: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    selection: str = "cyclic"

    def _relaxes(self) -> bool:
        return check_flag(self.relax, "relax")

    def _fitted_problems(self, data: Data) -> list[FittedProblem]:
        (solved,), state = super()._fitted_problems(data), vars(self)
        if state.get("gamma_", 1) < 1:
            shrunk = state["path_"][int(np.argmax(state["cv_alphas_"] == state["alpha_"]))]
            solved.before_relaxing = replace(solved, coef=shrunk.coef, intercept=shrunk.intercept)
        return [solved]


@with_parameters
class ElasticNetCV(_ElasticCV):
    """`ElasticNet` with alpha, and `l1_ratio` if it is a list, chosen by held-out squared error.

    Parameters
    ----------
    l1_ratio : float or list of float
    alphas : int or array
        The values, or how many: from the least alpha that keeps every penalised coefficient at
        zero, down geometrically to `eps` times that.
    eps : float
    cv : int, splitter or list of (train, test), optional
        None is five folds, in the rows' order.
    rule : "min" or "1se"
        The alpha with the best score, or the largest within one standard error of it.
    relax : bool
        Choose among relaxed fits: gamma times the fit, plus 1 − gamma times least squares on the
        columns that it keeps. Gamma is 0, ¼, ½, ¾ or 1, and is chosen with alpha.
    half_life : float, optional
        In rows. Weights are multiplied by 2^(−age / half_life), where the last row's age is 0.
        The folds' fits and scores take these weights.
    verbose : bool
        Show a progress bar.
    fit_intercept, standardize, penalty_weights, positive, bounds, tol, max_iter
        As in `ElasticNet`. Each fold is standardised by its own training rows.
    precompute, copy_X, n_jobs, random_state, selection
        Accepted for scikit-learn's sake; they have no effect.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    gamma_ : float
        With `relax`. The scores below are then those at this gamma, and `path_` is not relaxed.
    coef_, intercept_, certificate_, dual_gap_, n_iter_
        Of the chosen fit, on all rows.
    cv_alphas_, cv_mean_, cv_stderr_ : ndarray of shape (k,)
        At the chosen `l1_ratio`: the descending alphas, the mean over the folds of the held-out
        mean squared error, and its standard error (NaN for a single split).
    path_ : Path
        The fits on all rows at those alphas.
    alphas_ : ndarray of shape (k,) or (l1_ratios, k)
    mse_path_ : ndarray of shape (k, folds) or (l1_ratios, k, folds)
        As in scikit-learn, without any axis of length 1.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> fr.ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    __module__ = "fastreg"

    _: KW_ONLY
    l1_ratio: Any = 0.5

    def _fitted_model(self) -> Model:
        return elastic_model(self, self.l1_ratio_)

    def _ratios(self) -> list[float]:
        return l1_ratios(self.l1_ratio)

    def _model(self) -> Model:
        return elastic_model(self, self._ratios()[0])

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        ratios = self._ratios()
        models = [elastic_model(self, ratio) for ratio in ratios]
        splits = self._splits(data, X, metadata)
        fitted, candidates, best = self._run(models, data, splits, True, self._relaxes())
        chosen = next(k for k, one in enumerate(candidates) if one is best)
        fitted.attributes["l1_ratio_"] = ratios[chosen]
        if len(ratios) > 1:
            fitted.attributes["mse_path_"] = np.squeeze([one.table(True) for one in candidates])
            if isinstance(self._grid()[0], int):
                fitted.attributes["alphas_"] = np.array([one.alphas for one in candidates])
        return fitted


@with_parameters
class LassoCV(_ElasticCV):
    """`Lasso` with alpha chosen by held-out squared error.

    The parameters and attributes are those of `ElasticNetCV`, without `l1_ratio`.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> fr.LassoCV(rule="1se").fit(*load_diabetes(return_X_y=True)).coef_.nonzero()[0]
    array([1, 2, 3, 6, 8, 9])
    """

    __module__ = "fastreg"

    def _model(self) -> Model:
        return elastic_model(self, 1.0)

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        return self._run([model], data, self._splits(data, X, metadata), True, self._relaxes())[0]


@with_parameters
class RegressorCV(PathCV):
    """`Regressor` with alpha chosen by its own loss on held-out rows.

    The attributes not listed here are those of `LassoCV`.

    Parameters
    ----------
    loss : a loss from `fastreg.losses`, or None for the squared loss
    penalty : a penalty from `fastreg.penalties`, or None for `L1()`
    alphas, eps, cv, rule, half_life, verbose
        As in `ElasticNetCV`. Without an L1 term, a count of alphas spans from almost no fit to
        almost no penalty, whatever `eps` is.
    fit_intercept, standardize, bounds, scale, tol, max_iter
        As in `solve`. With `scale="mad"` each fit finds its own scale, and all are scored at one:
        the least, over the alphas, of the held-out residuals' robust scale averaged over folds.

    Attributes
    ----------
    cv_mean_, cv_stderr_ : ndarray of shape (k,)
        The mean over the folds of the held-out mean loss, and its standard error.
    loss_path_ : ndarray of shape (k, folds)
        Each fold's held-out mean loss.
    scale_, objective_, weights_, outliers_
        As in `Regressor`.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> model = fr.RegressorCV(fr.losses.Quantile(0.9), alphas=10)
    >>> model.fit(*load_diabetes(return_X_y=True)).loss_path_.shape
    (10, 5)
    """

    __module__ = "fastreg"

    loss: Loss | None = None
    penalty: Penalty | None = None
    _: KW_ONLY
    scale: float | str | None = None

    def _model(self) -> Model:
        return general_model(self, L1() if self.penalty is None else self.penalty)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        refuse_dask(X, "X", "RegressorCV")
        return super()._read(X, y, sample_weight)

    def _search(self, model: Model, data: Data, X: Any, metadata: Metadata) -> Fitted:
        if data.design.absorbed is not None and model.loss_kernel != SQUARED:
            raise ValueError(
                "RegressorCV absorbs factors only with the squared loss: make them terms of the "
                "formula, as in y ~ x + C(g), or give Regressor an alpha"
            )
        fitted, _, best = self._run([model], data, self._splits(data, X, metadata), False)
        path: Path = fitted.attributes["path_"]
        chosen = path[best.curve(False).choose(self.rule)]
        fitted.attributes["loss_path_"] = best.table(of_errors=False)
        fitted.attributes |= {"scale_": chosen.scale, "objective_": chosen.objective}
        theta = data.design.coordinates.theta_from(chosen.coef, chosen.intercept)
        fit = Fit(theta, chosen.objective, chosen.certificate)
        fitted.attributes |= row_diagnostics(data, fit, model.loss_at(chosen.scale))
        return fitted
