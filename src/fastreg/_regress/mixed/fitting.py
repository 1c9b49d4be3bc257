"""Fit a formula that has random effects or smooths: take cross-products once, maximise the
likelihood on those, and pass over the rows once more for the residuals."""

import math
import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from ..._certify.likelihood import caution_unless_maximum, certify_maximum
from ..._data.bands import Banded
from ..._data.labels import listed
from ..._data.memory import MOST_FACTORED, describe_array, require_memory
from ..._estimators.base import LinearModel
from ..._factor.column_space import column_space
from ..._inference.covariance.estimated_variances import EstimatedVariances
from ..._inference.report import Report
from ..._inference.summarise import NO_ERRORS, NOT_ASKED
from ..._inference.uncertainty import Uncertainty
from ..._kernels import EPS, Array
from ..._numerics import linalg
from ..._solvers.likelihood.equations import Block, Equations
from ..._solvers.likelihood.nesting import nested_chain, stages_of
from ..._solvers.likelihood.search import maximise
from ..._solvers.likelihood.variances import ZERO, Covariance, Variances
from ..._stored import to_state
from ..fitting import Fitting
from ..regression import Regression
from ..request import Request, require_least_squares
from . import notes
from .curves import Curve, curves_of, roughnesses
from .posterior import FixedColumns, Posterior
from .smooth import Smooth

# Past this condition the fixed columns are made orthonormal, since cross-products square it.
_MOST_CONDITION = 1e3
# The dense columns' covariance is kept for intervals if they are no more than this.
_MOST_KEPT = 2048
# A column takes part in a dependence if it adds this share of the largest part.
_INVOLVED = 1e-6


def check_mixed(request: Request, estimator: LinearModel) -> None:
    text = [*(own for own, _ in request.random), *request.smooths][0].text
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
    """The equations' columns are the random factors that are eliminated by level, the others, the
    smooths, the fixed columns, and the response: least squares' residuals, over their `unit`."""

    def fitted(self) -> Regression:
        setup = self.setup
        smooths = [own for own, _ in setup.smooths]
        for caution in notes.missing_factors(smooths, setup.columns.state, setup.random):
            warnings.warn(caution, stacklevel=3)
        self._lay_out()
        equations, start = self._equations()
        rounding = 4 * EPS * min(self.space.condition, _MOST_CONDITION) ** 2
        tol = self.estimator._model().tol
        self.climb, gain = maximise(equations, start, len(self.thetas), rounding, 2 * tol)
        residuals, mismatch = self._adopt()
        found = tol, self.climb.steps, self.space.rank, self.space.condition
        certificate = certify_maximum(gain / 2, mismatch, *found)
        self.notes += [*self._describe(residuals), *caution_unless_maximum(certificate, mismatch)]
        return self._regression(certificate, residuals)

    def _lay_out(self) -> None:
        """Choose the columns' order, and refuse too many dense ones."""
        setup, design = self.setup, self.design
        self.space = space = column_space(design)
        self.theta = design.coordinates.theta(space.solve(design.moments.cross))
        y = design.residuals(self.theta)
        self.unit = math.sqrt(design.weights.times(y) @ y / design.weights.total)
        if self.unit <= 4 * EPS * (design.coordinates.size(self.theta) + abs(design.y_shift)):
            self.unit = 0.0
        y *= self.unit and 1 / self.unit
        whitening = None
        if space.condition > _MOST_CONDITION * (1 if design.storage.gram_cost < 8 else 30):
            require_memory(design.storage, design.n, space.rank, "centre the columns")
            whitening = design.coordinates.theta(space.basis().T, 0.0)
        dropped = np.array(self.predictor.dropped, dtype=np.intp)
        self.fixed = FixedColumns(dropped, self.table.shift.copy(), design.fit_intercept, whitening)
        fixed, self.thetas = self.fixed.bands(self.table, y)

        self.chain = nested_chain([band for _, band in setup.random])
        terms: list[tuple[Any, Any]] = [*setup.random, *setup.smooths]
        self.order = self.chain + [j for j in range(len(terms)) if j not in self.chain]
        self.columns = Banded([*(terms[j][1] for j in self.order), *fixed], design.n)
        self.dense = Banded(self.columns.parts[len(self.chain) :], design.n)
        if (size := self.dense.size) > MOST_FACTORED:
            sizes = {terms[j][0].name: terms[j][1].size for j in self.order[len(self.chain) :]}
            sizes["the fixed terms"] = len(self.thetas)
            name = max(sizes, key=sizes.__getitem__)
            raise MemoryError(
                f"the model is too large to factor: {name} makes {sizes[name]:,} of {size:,} columns "
                f"that need {describe_array(size, size)}, and {MOST_FACTORED:,} is the most. Merge "
                "rare levels, lower k, or absorb crossed factors, as in 'y ~ x | a + b'"
            )

    def _equations(self) -> tuple[Equations, list[Variances]]:
        """Those, and the variances to start at."""
        setup, weights = self.setup, self.design.weights.values
        chain = [setup.random[j][1] for j in self.chain]
        gram, products = self.dense.products(weights, chain)
        gram[-1, -1] += not self.unit  # any noise that no term can fit gives variances of 0
        stages = [] if products is None else stages_of(chain, products, len(gram))
        random = [setup.random[j] for j in self.order[: len(setup.random)]]
        start: list[Variances] = [
            Covariance.start([slice(*block) for block in own.blocks]) for own, _ in random
        ]
        firsts = iter(self.dense.firsts)
        blocks = [
            Block(next(firsts), band.levels, len(band.values)) for _, band in random[len(chain) :]
        ]
        self.curves: list[Curve] = []
        for (smooth, band), first in zip(setup.smooths, firsts, strict=False):
            own = slice(first, first + band.size)
            plain = (
                gram[own, own]
                if weights is None
                else Banded([band], self.dense.n).products(None)[0]
            )
            sums = plain.sum(axis=0).reshape(band.levels, -1).sum(axis=0)
            self.curves += curves_of(smooth, first, sums / self.dense.n)
        self.shared: list[tuple[Smooth, Array]] = []
        if self.curves:
            found = self.curves, gram, len(self.thetas)
            start += roughnesses(*found, lambda *own: self.shared.append(own))
        free = len(self.thetas) + sum(int((own.precision == 0).sum()) for own in start)
        if free >= self.dense.n:
            raise ValueError(
                f"there are {self.dense.n:,} rows for {free:,} coefficients without a penalty, which "
                "leaves none to estimate the variances: drop terms"
            )
        blocks += [own.block for own in self.curves]
        return Equations(stages, blocks, gram, self.dense.n, setup.request.method == "REML"), start

    def _adopt(self) -> tuple[Array, float]:
        """Give each term its part of the maximum. Returns the residuals, and by what share their
        penalised sum of squares differs from that of the cross-products."""
        setup, point = self.setup, self.climb.point
        self.noise = math.sqrt(point.noise) * self.unit
        posteriors, count = list(point.posteriors()), len(setup.random)
        for j, own, (effects, within) in zip(
            self.order[:count], point.variances, posteriors, strict=False
        ):
            assert isinstance(own, Covariance)
            factor, root = setup.random[j][0], own.root * (own.t > ZERO)
            factor.coef, factor.root = effects * (root.any(axis=1) * self.unit), root * self.noise
            squares = np.einsum("ia,ja->ija", factor.to_user, factor.to_user).reshape(root.size, -1)
            factor.stderr = self.noise * np.sqrt(np.abs(within.reshape(-1, root.size) @ squares))
        edfs = point.effective_dfs()[count - len(self.chain) :]
        for smooth, _ in setup.smooths:
            own_curves = [j for j, curve in enumerate(self.curves) if curve.smooth is smooth]
            effects, within = zip(*(posteriors[count + j] for j in own_curves), strict=True)
            smooth.coef = np.concatenate(effects) * self.unit
            smooth.covariances = np.concatenate(within) * self.noise**2
            smooth.edfs = [edfs[j] for j in own_curves]
        self.theta += self.unit * point.solution[-1 - len(self.thetas) : -1] @ self.thetas
        chained = [effects.ravel() for effects, _ in posteriors[: len(self.chain)]]
        residuals = self.columns.multiply(-np.concatenate([*chained, point.solution]))
        squares = self.design.weights.times(residuals) @ residuals + point.penalty()
        residuals *= self.unit
        return residuals, abs(squares / point.squares - 1) * (self.unit > 0)

    def _describe(self, residuals: Array) -> list[str]:
        setup, weights = self.setup, self.design.weights.values
        found = [note for own, _ in setup.random for note in notes.random_notes(own)]
        residuals = residuals if weights is None or not setup.smooths else residuals * weights**0.5
        found += [note for own in setup.smooths for note in notes.smooth_notes(*own, residuals)]
        found += dict.fromkeys(self._shared_note(*own) for own in self.shared)
        if undetermined := self._undetermined():
            found.append(
                f"The data do not determine the variances of {listed(undetermined)}: other values "
                "fit as well. A term may repeat another, the fixed terms, or the noise."
            )
        return found

    def _shared_note(self, smooth: Smooth, null: Array) -> str:
        parts = np.abs(null) * np.sqrt(self.climb.point.equations.gram.diagonal())
        involved = parts > _INVOLVED * parts.max()
        columns = np.flatnonzero(self.thetas[involved[-1 - len(self.thetas) : -1], :-1].any(axis=0))
        names = [self.setup.columns.names[j] for j in columns]
        names += [own.smooth.name for own in self.curves if involved[own.block.span].any()]
        others = [name for name in dict.fromkeys(names) if name != smooth.name] or ["a constant"]
        return (
            f"Collinear: a straight part of {smooth.name} is shared with {listed(others)}. It is "
            "counted once, and left out of that smooth."
        )

    def _undetermined(self) -> list[str]:
        """The random factors along whose variances the likelihood is flat."""
        climb, random = self.climb, self.setup.random
        values, vectors = np.linalg.eigh(climb.derivatives[0])
        shares = (vectors[:, np.abs(values) < 100 * climb.flat] ** 2).sum(axis=1)
        edges = np.cumsum([0] + [len(own.tangents) for own in climb.point.variances])
        own = zip(self.order[: len(random)], pairwise(edges), climb.point.variances, strict=False)
        return [
            random[j][0].name
            for j, span, variances in own
            if shares[slice(*span)].sum() > 0.01 and variances.t.min() > 0.1
        ]

    def _log_likelihood(self) -> float:
        point, weights = self.climb.point, self.design.weights.values
        if not self.unit:
            return math.inf
        constant = point.df * (1 + math.log(2 * math.pi / point.df) + 2 * math.log(self.unit))
        constant -= 0.0 if weights is None else float(np.log(weights).sum())
        if point.equations.is_restricted and self.fixed.thetas is not None:
            constant += 2 * float(
                np.log(np.abs(self.space.factor.diagonal()) * self.space.scale).sum()
            )
        return -(point.deviance + constant) / 2

    def _report(self) -> Report:
        design, point, p = self.design, self.climb.point, len(self.setup.columns.names)
        intercept = design.coordinates.intercept(self.theta) if design.fit_intercept else None
        scale = self.noise * math.sqrt(design.weights.mass / design.weights.total)
        statistics = {"n_rows": design.n, "scale": scale}
        report = Report(self.theta[:p], intercept, statistics=statistics, noise=(scale, point.df))
        report.column_std = design.column_std[:p]
        if point.equations.is_restricted:
            names = "log_likelihood", "restricted_log_likelihood"
            statistics |= dict.fromkeys(names, self._log_likelihood())
        else:
            parameters = len(point.fixed) + len(point.gradient)
            report.add_likelihood(self._log_likelihood(), parameters)
        if self.setup.request.cov == NO_ERRORS:
            report.refusal = NOT_ASKED
            return report
        factor = linalg.lifted_cholesky(point.fixed_covariance(len(self.thetas)))
        assert factor is not None
        root = self.unit * (factor @ self.thetas[:, [-1, *range(p)]]).T
        report.uncertainty = Uncertainty.full(self.table.shift[:p].copy(), root)
        dropped = np.eye(p + 1)[:, self.fixed.dropped + 1]
        report.uncertainty.add_non_estimable(dropped, 0 * dropped, [])
        report.uncertainty.nullity = dropped.shape[1]
        inverse = linalg.invert_upper(factor)
        changes = inverse.T @ self.climb.covariance_changes() @ inverse
        report.reference = EstimatedVariances(point.df, root, changes)
        report.method, report.df = "model-based", point.df
        return report

    def _regression(self, certificate: Any, residuals: Array) -> Regression:
        setup, estimator, predictor, report = (
            self.setup,
            self.estimator,
            self.predictor,
            self._report(),
        )
        coef, intercept = self.theta[:-1].copy(), report.intercept or 0.0
        vars(estimator).update(coef_=coef, intercept_=intercept, certificate_=certificate)
        vars(estimator).update(fit_intercept=self.design.fit_intercept, n_features_in_=len(coef))
        predictor.fits = [(coef, intercept, None)]
        predictor.random = [to_state(own) for own, _ in setup.random]
        predictor.smooths = [to_state(own) for own, _ in setup.smooths]
        predictor.posterior, refusal = to_state(self._posterior(report.statistics["scale"])), None
        if (size := self.dense.size) > _MOST_KEPT:
            refusal = (
                f"intervals need {describe_array(size, size)}, which is too large to keep: merge "
                "rare levels of the crossed factors"
            )
        kinds = ["random effects"] * bool(setup.random) + ["smooths"] * bool(setup.smooths)
        title = f"{setup.request.formula}\n{' and '.join(kinds).capitalize()}, by {setup.request.method}"
        summary = self.tables(title, ([report], None))
        kept = to_state(predictor), refusal, setup.responses, []
        regression = Regression(estimator, summary, self.design.n, *kept)
        regression.fitted = setup.sample.expanded(setup.y - residuals)
        regression.residuals = setup.sample.expanded(residuals)
        return regression

    def _posterior(self, scale: float) -> Posterior:
        point, probe = self.climb.point, None
        if self.shared:
            probe = linalg.generic_vector(len(self.shared)) @ [null for _, null in self.shared]
        stages, inverse = [], None
        if self.dense.size <= _MOST_KEPT:
            stages, inverse = [own.state() for own in point.eliminated], point.inverse
        ratio = self.design.weights.mass / self.design.weights.total
        df = max(
            self.design.n - len(self.thetas) - sum(sum(s.edfs) for s, _ in self.setup.smooths), 1
        )
        return Posterior(self.order, to_state(self.fixed), probe, stages, inverse, scale, ratio, df)
