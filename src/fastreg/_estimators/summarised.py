"""The `summary` method of the linear estimators, and the problem that a fitted one has solved."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.dask.blocks import Blocks, header
from .._data.design import Design
from .._data.feature_names import fitted_columns, require_fitted_columns
from .._data.frames import column_names, is_dask, warn_if_reordered
from .._data.labels import listed
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import refuse_dask
from .._inference import remote
from .._inference.covariance.bootstrap import Refit
from .._inference.report import USUAL_RESAMPLES, FittedProblem, Options, Report
from .._inference.summarise import number_groups, summarise
from .._inference.tables.labels import Labels, make_labels, misplaces
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._kernels import Array, Index
from .._numerics.blas_limits import own_threads
from .._problem.loss import SQUARED, HingeLoss, LossKernel, QuadraticLoss
from .._problem.model import Model
from .._solvers.driver import measure_for, pose
from .fitted import Fitted


class Summarised:
    """A base of the linear estimators. The first few methods are for them to override."""

    _family: str | None = None
    """A key of `summarise.METHODS`, where the loss does not tell."""
    _summarises_dask = False
    _model: Callable[[], Model]
    _fit: Callable[[Model, Data], Fitted]

    def _fitted_model(self) -> Model:
        return self._model()

    def _alpha_unit(self, design: Design) -> float:
        """What turns the estimator's alpha into that of `solve`."""
        if design.absorbed is None:
            return 1.0
        return 1 + design.absorbed.singleton_mass / design.weights.mass

    def _fitted_losses(self, model: Model) -> Sequence[LossKernel]:
        """The loss of each quantile, or else the one loss, with thresholds in y's units."""
        return [model.loss_at(vars(self).get("scale_", math.nan))]

    def _fitted_problems(self, data: Data) -> list[FittedProblem]:
        """What the fit solved on this data, for each target or quantile."""
        state, model = vars(self), self._fitted_model()
        rows, losses = _parameter_rows(state), list(self._fitted_losses(model))
        if len(rows) != len(losses) * data.targets:
            raise ValueError(
                f"y has shape {data.y.shape}, but the model was fitted to {len(rows)} target(s)"
            )
        alpha = state.get("alpha_", state.get("alpha"))
        alphas = np.full(len(rows), 0.0 if alpha is None else np.ravel(alpha), float).tolist()
        unit, losses = self._alpha_unit(data.design), losses * data.targets
        scale = state.get("scale_", state.get("half_width_", math.nan))
        scale = scale if self._family or model.loss_kernel.has_threshold else math.nan
        shared = state["certificate_"], scale, self._family == "student" and state["df"] is None
        whole = pose(model, data.design)
        if data.targets > 1:
            measure_for(whole, 1)
        targets = cycle(whole.on(data.design.target(k)) for k in range(data.targets))
        found = []
        effects = state.get("_effects_", [None] * len(rows))
        for row, loss, alpha, own in zip(rows, losses, alphas, effects, strict=True):
            problem, family = next(targets).at(alpha * unit, loss), self._family or _family_of(loss)
            found.append(FittedProblem(problem, family, row[1:], float(row[0]), *shared, own))
        return found

    def _refitter(self, data: Data) -> Refit | None:
        """What fits the same estimator to a resample; None if it would choose its own alpha."""
        y = data.y if data.kept is None else data.y[data.kept]

        def refit(
            design: Design, rows: Index, rng: np.random.Generator
        ) -> tuple[Array, Certificates]:
            twin = object.__new__(type(self))
            vars(twin).update(vars(self), random_state=rng)  # threads must not share a generator
            design = design if data.targets == 1 else design.with_targets(y[rows])
            resample = Data(None, y[rows], design.weights.given, None, design)
            fitted = twin._fit(self._model(), resample)
            return _parameter_rows(fitted.attributes), fitted.all_certificates()

        return refit

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        cov: str | None = None,
        groups: Any = None,
        lags: int | None = None,
        block: int | None = None,
        n_resamples: int = USUAL_RESAMPLES,
        random_state: Any = 0,
        verbose: bool = False,
        influence: bool = False,
        names: Any = None,
        terms: Any = None,
    ) -> Any:
        """The table of coefficients, with standard errors, intervals and tests.

        A fit with a penalty or bounds gets its coefficients and statistics, without p-values.

        Parameters
        ----------
        X, y, sample_weight
            What `fit` was given. The one check is that the coefficients are the optimum for them
            (for minimax, that the largest residual is the fitted one), so other data with the same
            optimum passes, such as every row twice. Here weights are precisions, not counts, and
            rows of weight 0 do not count.
        cov : str, optional
            How to estimate the covariance. The first for each loss is its default.

            - Least squares: "classical", "HC0" to "HC3", "cluster", "CR2", "CR3", "wild", "HAC".
              On Dask, those up to "cluster", in two passes.
            - Huber: "H1", "sandwich". Student's t: "information", "sandwich". With unequal
              weights, and for MM and other smooth losses, only "sandwich".
            - L1 and quantile: "nid", "kernel".
            - A lasso: "debiased", which tabulates the de-sparsified coefficients.
            - Any loss: "bootstrap", or "none" for no errors.
        groups : array of shape (n,), optional
            Labels of rows that may depend on each other, for "cluster", "CR2", "CR3", "wild" or
            "bootstrap". "cluster" also takes shape (n, k), for k kinds of group.
        lags : int, optional
            For "HAC": how many rows apart noise may still be correlated.
        block : int, optional
            For "bootstrap" on rows in order of time: resample runs of this many.
        n_resamples, random_state, verbose
            For "bootstrap" and "wild": how many draws (by default 500 and 9,999), and their seed.
            For the first, also whether to show a progress bar.
        influence : bool
            For least squares: also find leverages, studentised residuals and Cook's distances.
        names : list of str, optional
            For the columns. By default a frame's, or x0, x1, ...
        terms : mapping, optional
            From a term's name to the names of its columns, so that `test` can take it whole.

        Returns
        -------
        Summary, or Summaries for a list of quantiles or a 2-D y
        """
        if not (self._summarises_dask and getattr(self, "half_life", None) is None):
            refuse_dask(X, "X", "summary")
        elif is_dask(X):
            remote.check_options(cov, groups is not None, lags or block or influence)
        data = read_again(self, X, y, sample_weight, groups)
        labels = labels_of(self, header(X), names, terms)
        numbered = [] if is_dask(X) else number_groups(groups, data)
        rest = lags, block, n_resamples, random_state, verbose, influence
        options = Options.checked(cov, numbered, data.kept, len(data.y), *rest)
        with own_threads(data.design.n * data.design.p):
            problems, correlation = self._fitted_problems(data), None
            if isinstance(data, PseudoRows):
                rows = remote.Rows(Blocks(X, y, sample_weight, groups), remote.read_arrays)
                reports = remote.summarise(problems, data, options, rows)
            else:
                reports, correlation = self._reports(problems, data, options)
        targets = None if data.y.ndim == 1 else list(column_names(y) or range(data.targets))
        return self._tables(type(self).__name__, reports, correlation, labels, targets)

    def _reports(
        self, problems: list[FittedProblem], data: Data, options: Options
    ) -> tuple[list[Report], Array | None]:
        """A report for each fit, and any correlation between them, as `summarise` returns."""
        decays = getattr(self, "half_life", None) is not None and problems[0].family == "squared"
        if decays and options.cov in (None, "classical") and not problems[0].problem.alpha:
            raise ValueError(
                "cov='classical' reads weights as precisions, which those of half_life are not: "
                "pass cov='HC3'"
            )
        return summarise(problems, options, self._refitter(data))

    def _tables(
        self,
        title: str,
        reports: list[Report],
        correlation: Array | None,
        labels: Labels,
        targets: list[Any] | None,
    ) -> Summary | Summaries:
        """`targets` are the names of the columns of y, or None if it is a vector."""
        quantiles = getattr(self, "quantile_", None)
        if isinstance(quantiles, np.ndarray):
            kind, keys = "quantile", quantiles.tolist()
            titles = [f"{title}, quantile {q:g}" for q in keys]
        elif targets is not None and quantiles is None:
            kind, keys = "target", targets
            titles = [f"{title}, target {key}" for key in keys]
        else:
            title += "" if quantiles is None else f", quantile {quantiles:g}"
            return Summary(title, reports[0], labels)
        parts = [Summary(*each, labels) for each in zip(titles, reports, strict=True)]
        return Summaries(parts, keys, kind, correlation)


def _family_of(loss: LossKernel) -> str:
    if loss == SQUARED:
        return "squared"
    if isinstance(loss, HingeLoss):
        return "tube" if loss.threshold else "quantile"
    return "huber" if isinstance(loss, QuadraticLoss) and loss.threshold < math.inf else "smooth"


def _parameter_rows(attributes: dict[str, Any]) -> Array:
    """The intercept and the coefficients of each fit."""
    coefs = np.array(attributes["coef_"], copy=None, ndmin=2)
    rows = np.empty((len(coefs), coefs.shape[1] + 1))
    rows[:, 0], rows[:, 1:] = attributes["intercept_"], coefs
    return rows


def read_again(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Data:
    """The data of a call to `summary`, read as `fit` reads it and checked against the fit."""
    check_is_fitted(estimator)
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight, groups=groups)
    data: Data = estimator._read(X, y, sample_weight)
    require_fitted_columns(estimator, header(X))
    require_fitted_targets(estimator, y)
    return data


def require_fitted_targets(estimator: Any, y: Any) -> None:
    """Refuse a frame y that has a fitted target in another place. Old pickles name no targets."""
    fitted = getattr(estimator, "_targets_", None)
    if fitted and misplaces(given := list(column_names(y) or ()), fitted):
        raise ValueError(
            f"y has the columns {listed(given)}, but the fit had {listed(fitted)}: targets are "
            "matched by position, so pass them in the same order"
        )


def labels_of(estimator: Any, X: Any, names: Any, terms: Any) -> Labels:
    columns = getattr(estimator, "feature_names_in_", column_names(X))
    fitted = fitted_columns(estimator) or columns
    return make_labels(estimator.n_features_in_, columns, fitted, names, terms)
