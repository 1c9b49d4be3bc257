"""What each fitted estimator has solved, in the terms of `_inference`."""

import copy
import math
from typing import Any

import numpy as np

from .._data import Design
from .._data.build import Data
from .._inference.covariance.bootstrap import Refit
from .._inference.report import Subject
from .._kernels import Array, Index
from .._problem.loss import HINGE, QUADRATIC, SQUARED, Shape
from .._problem.model import Model
from .._results import Certificate
from ..losses import Quantile, StudentT
from .corridor import MinimaxRegressor
from .cross_validated import CrossValidated
from .lasso import elastic_model
from .least_squares import Ridge
from .path_cv import ElasticNetCV
from .quantile import QuantileRegressor
from .ridge_cv import RidgeCV
from .robust import HuberRegressor, MMRegressor, StudentTRegressor


def subjects_of(estimator: Any, data: Data) -> list[Subject]:
    """One for each target or quantile."""
    model: Model = estimator._model()
    rows = parameter_rows(vars(estimator))
    alpha = getattr(estimator, "alpha_", getattr(estimator, "alpha", None))
    alphas = np.asarray(0.0 if alpha is None else alpha, dtype=np.float64).ravel()
    scale, family = getattr(estimator, "scale_", math.nan), None
    shapes = [model.shape if model.rule is None else model.shape.scaled(scale)]
    match estimator:
        case Ridge() | RidgeCV():
            alphas = alphas / data.design.mass
        case ElasticNetCV():
            model = elastic_model(estimator, estimator.l1_ratio_)
        case HuberRegressor():
            alphas = alphas * scale / data.design.mass
        case MMRegressor():
            shapes = [model.shape.scaled(scale)]
        case StudentTRegressor():
            shapes, family = [StudentT(estimator.df_)._shape().scaled(scale)], "student"
        case QuantileRegressor():
            shapes = [Quantile(q)._shape() for q in np.ravel(estimator.quantile_).tolist()]
        case MinimaxRegressor():
            data.design, data.weights = data.design.unweighted(), None
            scale, family = estimator.half_width_, "minimax"

    if len(rows) != len(shapes) * data.targets:
        raise ValueError(
            f"y has shape {data.y.shape}, but the model was fitted to {len(rows)} target(s)"
        )
    terms = model.terms(data.design)
    designs = list(data.designs()) * len(shapes)
    return [
        Subject(
            model.problem(design, 0.0, terms).at(float(alpha), shape),
            family or _family(shape),
            row[1:],
            float(row[0]),
            estimator.certificate_,
            scale if family or model.shape.has_threshold else math.nan,
            family == "student" and estimator.df is None,
        )
        for design, shape, alpha, row in zip(
            designs, shapes * data.targets, np.broadcast_to(alphas, len(rows)), rows, strict=True
        )
    ]


def _family(shape: Shape) -> str:
    if shape == SQUARED:
        return "squared"
    if shape.family == HINGE:
        return "tube" if shape.c else "quantile"
    return "huber" if shape.family == QUADRATIC and shape.c < math.inf else "smooth"


def parameter_rows(attributes: dict[str, Any]) -> Array:
    """The intercept and the coefficients of each fit."""
    coefs = np.atleast_2d(np.asarray(attributes["coef_"], dtype=np.float64))
    return np.column_stack([np.broadcast_to(attributes["intercept_"], len(coefs)), coefs])


def refitter(estimator: Any, data: Data) -> Refit | None:
    """None for an estimator that chooses its own alpha."""
    if isinstance(estimator, CrossValidated):
        return None
    model = estimator._model()
    y = data.y if data.kept is None else data.y[data.kept]

    def refit(
        design: Design, rows: Index, rng: np.random.Generator
    ) -> tuple[Array, list[Certificate]]:
        twin = copy.copy(estimator) if isinstance(estimator, MMRegressor) else estimator
        if twin is not estimator:  # threads must not share its generator
            twin.random_state = rng
        fitted = twin._fit(model, Data(None, y[rows], design.user_weights, None, design))
        return parameter_rows(fitted.attributes), fitted.certificates

    return refit
