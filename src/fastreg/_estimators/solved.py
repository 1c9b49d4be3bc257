"""What a fitted estimator has solved, in the terms of `_inference`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.design import Design
from .._inference.covariance.bootstrap import Refit
from .._inference.report import FittedProblem
from .._kernels import Array, Index
from .._problem.loss import SQUARED, HingeLoss, LossKernel, QuadraticLoss
from .._problem.model import Model
from .._solvers.driver import measure_for, pose
from .fitted import Fitted


class Solved:
    """A base of the linear estimators. The first few methods are for them to override."""

    _family: str | None = None
    """A key of `summarise.METHODS`, where the loss does not tell."""
    _model: Callable[[], Model]
    _fit: Callable[[Model, Data], Fitted]

    def _fitted_model(self) -> Model:
        return self._model()

    def _alpha_unit(self, design: Design) -> float:
        """What turns the estimator's alpha into that of `solve`."""
        return 1.0

    def _fitted_losses(self, model: Model) -> Sequence[LossKernel]:
        """One for each quantile, or else just one, with thresholds in y's units."""
        return [model.loss_at(vars(self).get("scale_", math.nan))]

    def _fitted_problems(self, data: Data) -> list[FittedProblem]:
        """One for each target or quantile."""
        state, model = vars(self), self._fitted_model()
        rows, losses = _parameter_rows(state), list(self._fitted_losses(model))
        if len(rows) != len(losses) * data.targets:
            raise ValueError(
                f"y has shape {data.y.shape}, but the model was fitted to {len(rows)} target(s)"
            )
        alpha = state.get("alpha_", state.get("alpha"))
        alphas = np.ravel(0.0 if alpha is None else alpha) * self._alpha_unit(data.design)
        scale = state.get("scale_", state.get("half_width_", math.nan))
        scale = scale if self._family or model.loss_kernel.has_threshold else math.nan
        whole = pose(model, data.design)
        if data.targets > 1:
            measure_for(whole, 1)
        problems = [whole.on(data.design.target(k)) for k in range(data.targets)] * len(losses)
        alphas, losses = np.broadcast_to(alphas, len(rows)), losses * data.targets
        facts = state["certificate_"], scale, self._family == "student" and state["df"] is None
        return [
            FittedProblem(
                problem.at(alpha, loss),
                self._family or _family_of(loss),
                row[1:],
                float(row[0]),
                *facts,
            )
            for problem, loss, alpha, row in zip(
                problems, losses, alphas.tolist(), rows, strict=True
            )
        ]

    def _refitter(self, data: Data) -> Refit | None:
        """What fits the same estimator to a resample; None if it would choose its own alpha."""
        model, y = self._model(), data.y if data.kept is None else data.y[data.kept]

        def refit(
            design: Design, rows: Index, rng: np.random.Generator
        ) -> tuple[Array, Certificates]:
            twin = object.__new__(type(self))
            vars(twin).update(vars(self), random_state=rng)  # threads must not share a generator
            design = design if data.targets == 1 else design.with_targets(y[rows])
            fitted = twin._fit(model, Data(None, y[rows], design.weights.given, None, design))
            return _parameter_rows(fitted.attributes), fitted.all_certificates()

        return refit


def _family_of(loss: LossKernel) -> str:
    if loss == SQUARED:
        return "squared"
    if isinstance(loss, HingeLoss):
        return "tube" if loss.threshold else "quantile"
    return "huber" if isinstance(loss, QuadraticLoss) and loss.threshold < math.inf else "smooth"


def _parameter_rows(attributes: dict[str, Any]) -> Array:
    """The intercept and the coefficients of each fit."""
    coefs = np.atleast_2d(np.asarray(attributes["coef_"], dtype=np.float64))
    return np.column_stack([np.broadcast_to(attributes["intercept_"], len(coefs)), coefs])
