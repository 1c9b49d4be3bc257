"""Diagnostic pictures of residuals."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from .._data.build import Data, build_designs
from .._data.frames import warn_if_reordered
from .._data.validation import check_choice, check_count
from .._estimators.base import LinearModel
from .._estimators.bayes import Bayesian
from .._estimators.diagnostics import forced_rows
from .._factor.column_space import column_space
from .._factor.spectrum import spectrum
from .._functions.pipeline import Chain
from .._kernels import Array, Index, Mask
from .._numerics.blas_limits import own_threads
from .._problem.loss import SQUARED
from .._problem.problem import Problem
from .._problem.scale import MedianScale
from . import _style

_KINDS = {"fitted": "fitted value", "qq": "normal quantile", "leverage": "leverage"}
_OUTLYING = 3
# A residual is rounding below this share of the fitted values, plus that of their range.
_ROUNDING, _RANGE_ROUNDING = 1e-13, 1e-11
_DIRECTIONS_AT_ONCE = 16


def residuals(
    model: Any,
    X: Any,
    y: Any,
    *,
    kind: str | Sequence[str] = ("fitted", "qq", "leverage"),
    labels: int = 3,
    ax: Any = None,
) -> Any:
    """Residuals against fitted values, against normal quantiles, and against leverage.

    Rows more than three robust standard deviations from the median residual are marked. That
    deviation leaves out the residuals which the fit forces to 0, as a median fit does.

    Leverage is that of unweighted least squares on the columns that the final estimator gets; for
    a penalised or wide fit, on those whose coefficient is not 0. If these could fit every row, a
    fit with the squared loss and a ridge term shows its own, penalised, leverage.

    Parameters
    ----------
    model : a fitted model with one prediction a row
    X, y : the rows to show
    kind : "fitted", "qq" or "leverage", or a list of them
    labels : int
        How many outliers get their row's number, counted from 0: the furthest, or against
        leverage the most influential.
    ax : Axes, or one for each kind, optional

    Returns
    -------
    Axes, or an array of them if `kind` is a list

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> fitted, qq, leverage = plot.residuals(fr.HuberRegressor().fit(X, y), X, y)
    """
    kinds = [kind] if isinstance(kind, str) else list(kind)
    for one in kinds or [""]:
        check_choice(one, "kind", list(_KINDS))
    labels = check_count(labels, "labels", 0)
    chain = _style.innermost(Chain.of(model, "model"))
    warn_if_reordered(X=X, y=y)
    columns = chain.transform(X)
    fitted = np.asarray(chain.final.predict(columns))
    if fitted.size != len(fitted):
        raise ValueError(f"model makes {fitted.shape[1]} predictions a row: fit one to draw it")
    fitted, y = fitted.ravel(), _style.response(y, len(fitted))

    r = y - fitted
    median, scale, outlying = _outliers(chain.final, y, fitted)
    distance = np.abs(r - median)

    across = {"fitted": fitted, "qq": ndtri((r.argsort().argsort() + 0.5) / len(r))}
    if "leverage" in kinds:
        across["leverage"] = _leverages(chain.final, columns, y)
    panels = _panels(ax, len(kinds))
    for one, panel in zip(kinds, panels, strict=True):
        x = across[one]
        _style.scatter(panel, x[~outlying], r[~outlying])
        if outlying.any():
            label = f"beyond {_OUTLYING} robust deviations: {outlying.sum():,}"
            marks = {"color": _style.COLORS[1], "marker": "D", "label": label}
            _style.scatter(panel, x[outlying], r[outlying], **marks)
        worst = np.argsort(-distance * (np.sqrt(x) if one == "leverage" else 1))
        _number_rows(panel, x, r, worst[outlying[worst]][:labels])
        ends = np.array([x.min(), x.max()])
        line = median + scale * ends if one == "qq" else 0 * ends
        panel.plot(ends, line, color=_style.COLORS[0], linewidth=1)
        panel.set(xlabel=_KINDS[one], ylabel="residual", xmargin=0.1)
    if outlying.any():
        for panel in panels:  # space for the legend, which must hide no outlier
            low, high = panel.get_ylim()
            panel.set_ylim(low, high + (high - low) / 7)
        panels[0].legend(loc="upper right", fontsize="small")
    return panels[0] if isinstance(kind, str) else np.array(panels)


def _active_columns(model: Any) -> Index | None:
    """The columns whose coefficient is not zero; None if the model is not linear."""
    return np.flatnonzero(model.coef_) if hasattr(model, "coef_") else None


def _outliers(model: Any, y: Array, fitted: Array) -> tuple[float, float, Mask]:
    """The residuals' median, their robust standard deviation, and which are far from the first."""
    r, active, edge = y - fitted, _active_columns(model), _style.half_width(model) or 0.0
    rounding = _ROUNDING * np.abs(fitted).max() + _RANGE_ROUNDING * np.ptp(fitted)
    parameters = 0 if active is None else len(active) + getattr(model, "fit_intercept", True)
    free = np.delete(r, forced_rows(r, y, (edge - rounding, edge + rounding), parameters))
    median = float(np.median(r))
    scale = MedianScale()(free - median, None, 0.0) if len(free) else 0.0
    outlying = np.abs(r - median) > max(_OUTLYING * scale, rounding)
    return median, scale, outlying & (np.abs(np.abs(r) - edge) > rounding)


def _number_rows(ax: Axes, x: Array, r: Array, rows: Index) -> None:
    """Write these rows' numbers beside their points: inwards, and under any close neighbour's."""
    across, up = ((v[rows] - v.min()) / (np.ptp(v) or 1) for v in (x, r))
    for k, row in enumerate(rows):
        close = (np.abs(across[:k] - across[k]) < 0.15) & (np.abs(up[:k] - up[k]) < 0.05)
        right = across[k] < 0.5
        ax.annotate(
            str(row),
            (x[row], r[row]),
            (5 if right else -5, -9 * int(close.sum())),
            textcoords="offset points",
            ha="left" if right else "right",
            va="center",
            fontsize="small",
        )


def _panels(ax: Any, count: int) -> list[Axes]:
    if ax is None:
        size = (3.7 * count, 3.6) if count > 1 else (6.4, 4.2)
        ax = plt.subplots(1, count, figsize=size, layout="constrained")[1]
    panels = [_style.axes(one) for one in np.ravel(ax)]
    if len(panels) != count:
        raise ValueError(f"ax has {len(panels)} axes, but kind names {count} pictures")
    return panels


def _leverages(model: Any, X: Any, y: Array) -> Array:
    data = build_designs(X, y, None, getattr(model, "fit_intercept", True))
    design, active = data.design, _active_columns(model)
    penalised = np.any(getattr(model, "alpha_", getattr(model, "alpha", 0)))
    if active is None or not (penalised or design.n <= design.p):
        active = np.arange(design.p)
    total = np.full(design.n, float(design.fit_intercept))
    with own_threads(design.n * design.p):
        saturated = len(active) + design.fit_intercept >= design.n
        if saturated and (ridge := _ridge_problem(model, data)):
            ridge = ridge.select(active)
            axes = spectrum(ridge.design, ridge.regularizer.quadratic, ridge.alpha)
            eigenvalues = axes.gram_eigenvalues + ridge.alpha * axes.penalty_eigenvalues
            total += axes.components()[0] ** 2 @ (1 / eigenvalues)
        elif len(active):
            design = design if len(active) == design.p else design.select(active)
            basis = column_space(design).basis().T
            for start in range(0, len(basis), _DIRECTIONS_AT_ONCE):
                thetas = design.coordinates.theta(basis[start : start + _DIRECTIONS_AT_ONCE], 0.0)
                total += (design.multiply(thetas) ** 2).sum(axis=0)
    # Rounded, so that the equal leverages of a balanced or wide X are not spread over the axis.
    total /= design.n
    return total.round(10)


def _ridge_problem(model: Any, data: Data) -> Problem | None:
    """What the model solves on these rows, if that is least squares with a quadratic penalty."""
    if not isinstance(model, LinearModel):
        return None
    bayesian = isinstance(model, Bayesian)
    problem = model._problem(data) if bayesian else model._fitted_problems(data)[0].problem
    is_ridge = (
        problem.loss == SQUARED and problem.alpha and not problem.regularizer.quadratic.is_zero
    )
    return problem if is_ridge else None
