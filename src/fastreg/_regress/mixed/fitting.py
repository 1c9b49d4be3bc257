"""Fit a formula that has random effects or smooths: take cross-products once, maximise the
likelihood on those, and pass over the rows once more for the residuals."""

import math

import numpy as np

from ..._certify.likelihood import allowed_gain, caution_unless_maximum, certify_maximum
from ..._data.memory import describe_array
from ..._estimators.base import LinearModel
from ..._inference.covariance.estimated_variances import EstimatedVariances
from ..._inference.report import Report
from ..._inference.summarise import NO_ERRORS, NOT_ASKED
from ..._inference.uncertainty import Uncertainty
from ..._kernels import Array
from ..._numerics import linalg
from ..._solvers.likelihood.search import maximise
from ..._solvers.likelihood.variances import ZERO, Covariance
from ..._stored import to_state
from ..._warn import warn
from ..fitting import Fitting
from ..regression import Regression
from ..request import Request, require_least_squares
from .notes import missing_means, notes_of
from .posterior import Posterior
from .system import System

# The dense columns' covariance is kept for intervals if they are no more than this.
_MOST_KEPT = 2048


def check_mixed(request: Request, estimator: LinearModel) -> None:
    text = request.random[0][0].text if request.random else request.smooths[0].text
    require_least_squares(estimator, f"{text} is")
    if len(request.responses) > 1:
        raise ValueError(f"{text} is for one response: fit each in a call of its own")
    given = [*request.options, *["time"] * bool(request.time)]
    given += ["cluster"] if request.clusters else []
    if request.cov not in (None, "classical", NO_ERRORS) or given:
        raise ValueError(
            f"with {text} the errors come from the model, so leave {(given or ['cov'])[-1]} out. "
            "For rows that come in groups, add (1 | g)"
        )


class MixedFitting(Fitting):
    def fitted(self) -> Regression:
        setup, n, tol = self.setup, self.design.n, self.estimator._model().tol
        for caution in missing_means(setup):
            warn(caution)
        self.system = system = System(setup, self.design, self.table, self.predictor.dropped)
        problem = system.equations, system.start, len(system.thetas), system.rounding
        self.climb, gain = maximise(*problem, 2 * allowed_gain(tol, n))
        residuals, mismatch = self._adopt()
        certificate = certify_maximum(gain / 2, mismatch, n, tol, self.climb.steps, system.space)
        self.estimator.certificate_ = certificate
        self.notes += notes_of(system, self.climb, residuals)
        self.notes += caution_unless_maximum(certificate, mismatch)
        return self._regression(residuals)

    def _adopt(self) -> tuple[Array, float]:
        """Give each term its part of the maximum. Returns the residuals, and by what share their
        penalised sum of squares differs from that of the cross-products."""
        system, point, random = self.system, self.climb.point, self.setup.random
        unit, noise = system.unit, math.sqrt(point.noise) * system.unit
        posteriors = list(point.posteriors())
        for j, own, (effects, within) in zip(
            system.order, point.variances, posteriors, strict=False
        ):
            if isinstance(own, Covariance):
                root = own.root * (own.t > ZERO)
                random[j][0].adopt(effects * (root.any(axis=1) * unit), root * noise, within, noise)
        edfs = point.effective_dfs()[len(random) - len(system.chain) :]
        for smooth, _ in self.setup.smooths:
            levels = [j for j, curve in enumerate(system.curves) if curve.smooth is smooth]
            smooth.coef = np.concatenate([posteriors[len(random) + j][0] for j in levels]) * unit
            covariances = [posteriors[len(random) + j][1] for j in levels]
            smooth.covariances = np.concatenate(covariances) * noise**2
            smooth.edfs = [edfs[j] for j in levels]
        fixed = point.solution[-1 - len(system.thetas) : -1]
        self.theta = system.theta + unit * fixed @ system.thetas
        chained = [effects.ravel() for effects, _ in posteriors[: len(system.chain)]]
        residuals = system.columns.multiply(-np.concatenate([*chained, point.solution]))
        squares = self.design.weights.times(residuals) @ residuals + point.penalty()
        residuals *= unit
        return residuals, abs(float(squares) / point.squares - 1) * (unit > 0)

    def _report(self, scale: float) -> Report:
        design, point, p = self.design, self.climb.point, len(self.setup.columns.names)
        intercept = design.coordinates.intercept(self.theta) if design.fit_intercept else None
        statistics = {"n_rows": design.n, "scale": scale}
        report = Report(self.theta[:p], intercept, statistics=statistics, noise=(scale, point.df))
        report.column_std, report.refusal = design.column_std[:p], NOT_ASKED
        likelihood = self.system.log_likelihood(point.deviance, point.df)
        if point.equations.is_restricted:
            statistics |= dict.fromkeys(["log_likelihood", "restricted_log_likelihood"], likelihood)
        else:
            report.add_likelihood(likelihood, len(point.fixed) + len(point.gradient))
        if self.setup.request.cov != NO_ERRORS:
            report.method, report.df, report.refusal = "model-based", point.df, ""
            report.uncertainty, report.reference = self._uncertainty(p)
        return report

    def _uncertainty(self, p: int) -> tuple[Uncertainty, EstimatedVariances]:
        system, point = self.system, self.climb.point
        factor = linalg.lifted_cholesky(point.fixed_covariance(len(system.thetas)))
        assert factor is not None
        root = system.unit * (factor @ system.thetas[:, [-1, *range(p)]]).T
        dropped = np.eye(p + 1)[:, system.fixed.dropped + 1]
        uncertainty = Uncertainty(
            system.fixed.shift[:p], root, dropped, 0 * dropped, dropped.shape[1]
        )
        inverse = linalg.invert_upper(factor)
        changes = inverse.T @ self.climb.covariance_changes() @ inverse
        return uncertainty, EstimatedVariances(point.df, root, changes)

    def _posterior(self) -> Posterior:
        system, point, weights = self.system, self.climb.point, self.design.weights
        probe, stages, inverse = None, [], None
        if nulls := [null for _, null in system.shared]:
            probe = linalg.generic_vector(len(nulls)) @ np.array(nulls)
        if system.dense.size <= _MOST_KEPT:
            stages, inverse = [own.state() for own in point.eliminated], point.inverse
        weight = weights.mass / weights.total
        scale = math.sqrt(point.noise * weight) * system.unit
        used = len(system.thetas) + sum(sum(own.edfs) for own, _ in self.setup.smooths)
        noise = scale, weight, max(self.design.n - used, 1.0)
        return Posterior(system.order, to_state(system.fixed), probe, stages, inverse, *noise)

    def _regression(self, residuals: Array) -> Regression:
        setup, estimator, predictor = self.setup, self.estimator, self.predictor
        report = self._report((posterior := self._posterior()).scale)
        coef, intercept = self.theta[:-1].copy(), report.intercept or 0.0
        estimator.__dict__.update(coef_=coef, intercept_=intercept, n_features_in_=len(coef))
        estimator.fit_intercept = self.design.fit_intercept
        predictor.fits, predictor.posterior = [(coef, intercept, None)], to_state(posterior)
        predictor.random = [to_state(own) for own, _ in setup.random]
        predictor.smooths = [to_state(own) for own, _ in setup.smooths]
        refusal, size = None, self.system.dense.size
        if posterior.inverse is None:
            refusal = (
                f"intervals need {describe_array(size, size)}, which is too large to keep: merge "
                "rare levels of the crossed factors"
            )
        kinds = ["random effects"] * bool(setup.random) + ["smooths"] * bool(setup.smooths)
        title = f"{' and '.join(kinds).capitalize()}, by {setup.request.method}"
        summary = self.tables(f"{setup.request.formula}\n{title}", ([report], None))
        kept = to_state(predictor), refusal, setup.responses
        regression = Regression(estimator, summary, self.design.n, *kept, [])
        regression.fitted = setup.sample.expanded(setup.y - residuals)
        regression.residuals = setup.sample.expanded(residuals)
        return regression
