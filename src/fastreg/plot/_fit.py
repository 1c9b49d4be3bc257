"""Data and fitted curves in one feature."""

from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
from matplotlib.axes import Axes

from .._data.frames import as_table, column_names, series_name, warn_if_reordered
from .._data.validation import as_matrix, as_weights, check_choice, check_number
from .._estimators.bayes import Bayesian
from .._estimators.least_squares import LinearRegression
from .._functions.pipeline import Chain
from .._functions.summary import summary
from .._kernels import Array
from ..basis._base import dense_columns
from . import _style

# How far beyond the data a curve may take the axis, in ranges of y.
_OVERSHOOT = 0.5


def fit(
    models: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    band: str | None = "observation",
    level: float = 0.95,
    span: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The data in one feature, and each model's curve with its band.

    Several quantiles are drawn as a fan, and minimax and ε-insensitive fits with their corridors.
    Least squares, Bayesian and conformal models are drawn with their intervals.

    Parameters
    ----------
    models : a fitted model, a list of them, or a dict from label to model
    X : array or data frame of shape (n, 1)
    y, sample_weight : array of shape (n,)
        Intervals need what `fit` was given. To show other rows, pass `band=None`. With weights,
        the band is for a new response of the mean weight.
    band : "observation", "mean" or None
        Whether an interval is for a new response, or for the curve itself. None draws curves only.
    level : float
    span : (low, high), optional
        Where to draw the curves; by default over the data. A model that takes the feature as
        levels is drawn only at the values in X.
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 2, 5, 8, 9]
    >>> ax = plot.fit([fr.LinearRegression().fit(X, y), fr.MinimaxRegressor().fit(X, y)], X, y)
    """
    check_choice(band, "band", ("observation", "mean", None))
    warn_if_reordered(X=X, y=y, sample_weight=sample_weight)
    level = check_number(level, "level", 0, 1, "()")
    matrix, names = as_matrix(X), column_names(X)
    if matrix.shape[1] != 1:
        raise ValueError(f"X has {matrix.shape[1]} columns, but this picture shows one feature")
    x = dense_columns(X)[:, 0]
    values = _style.response(y, len(x))
    pad = (abs(x[0]) / 10 or 1.0) * (x.min() == x.max())
    dense = _style.grid((x.min() - pad, x.max() + pad) if span is None else span)
    levels = np.unique(x[(dense[0] <= x) & (x <= dense[-1])])
    weights = as_weights(sample_weight, len(x))
    weight = None if weights is None else float(weights[weights > 0].mean())
    items = _style.labelled(models, "models", lambda m: type(Chain.of(m, "models").final).__name__)

    ax = _style.axes(ax)
    _style.scatter(ax, x, values, zorder=1.5)
    for number, (label, model) in enumerate(items):
        chain = Chain.of(model, "models")
        style, label = _style.line(number), _style.entry(label)
        grid = dense
        if any(map(_has_levels, _style.innermost(chain).transformers)):
            if not len(levels):
                raise ValueError(f"span holds none of the levels in X; got {span!r}")
            grid, style = levels, style | {"marker": "o", "markersize": 4}
        rows = grid[:, None] if names is None else _frame_like(X, {names[0]: grid})
        columns = chain.transform(rows)
        curves = np.asarray(chain.final.predict(columns)).reshape(len(grid), -1)
        if curves.shape[1] > 1:
            _fan(ax, grid, curves, chain.final, label, style, band is not None)
            continue
        ends, meaning = None, f"{100 * level:g}% band" + " for the curve" * (band == "mean")
        if band and (corridor := _style.half_width(chain.final)):
            ends, meaning = curves + np.array([-corridor, corridor]), f"± {corridor:.3g}"
        elif band == "observation" and hasattr(chain.final, "predict_interval"):
            ends = chain.final.predict_interval(columns, level=level)
        elif band and isinstance(chain.final, Bayesian | LinearRegression):
            try:
                table = summary(model, X, values, weights)
            except ValueError as error:
                error.add_note("To draw the curve without its band, pass band=None.")
                raise
            if table.method is not None:
                ends = table.predict_interval(rows, level, band, weight)
            if band == "observation" and weight not in (None, 1):
                meaning += f" at weight {weight:.3g}"
        if ends is not None and np.isfinite(ends).any():
            ax.fill_between(grid, *ends.T, color=style["color"], alpha=0.16, lw=0)
            label += f", {meaning}"
        ax.plot(grid, curves[:, 0], label=label, **style)

    if (margin := _OVERSHOOT * np.ptp(values)) and span is None:
        ax.set_ylim(*np.clip(ax.get_ylim(), values.min() - margin, values.max() + margin))
    y_name = series_name(y) or (column_names(y) or ["y"])[0]
    ax.set(xlabel=_style.text("x" if names is None else names[0]), ylabel=_style.text(y_name))
    _style.legend(ax)
    return ax


def _frame_like(X: Any, columns: dict[Any, Array]) -> Any:
    """A frame of X's library, so that the models find the column's name."""
    if (table := as_table(X)) is None:
        return type(X)(columns)
    if table.implementation.is_pyarrow():  # narwhals would make a table of a record batch
        return type(X).from_pydict(columns)
    return narwhals.from_dict(columns, backend=table.implementation).to_native()


def _has_levels(step: Any) -> bool:
    """Whether a transformer, or a part of it, knows only the values that it saw in training."""
    parts = getattr(step, "transformers_", None) or getattr(step, "steps", ())
    factors = getattr(step, "levels_", {}).values()
    # A comparison, such as C(x > 0), has a level for any x.
    own = hasattr(step, "categories_") or any(type(levels[0]) is not bool for levels in factors)
    return own or any(_has_levels(part[1]) for part in parts)


def _fan(
    ax: Axes, x: Array, curves: Array, model: Any, label: str, style: dict[str, Any], filled: bool
) -> None:
    """Draw the curves of several quantiles, and if `filled` shade between opposite ones."""
    if not hasattr(model, "quantile_"):
        raise ValueError(f"models has a fit of {curves.shape[1]} targets: fit one to draw it")
    order = np.argsort(model.quantile_)
    quantiles, curves = model.quantile_[order], curves.T[order]
    pairs = len(order) // 2
    for k in range(pairs * filled):
        shade = 0.4 / (pairs + 1)
        ax.fill_between(x, curves[k], curves[-1 - k], color=style["color"], alpha=shade, lw=0)
    named = ", ".join(f"{q:g}" for q in quantiles)
    if len(order) > 3:
        named = f"{quantiles[0]:g} to {quantiles[-1]:g}"
    for k, (q, curve) in enumerate(zip(quantiles, curves, strict=True)):
        entry = f"{label}, quantiles {named}" if k == pairs else None
        ax.plot(x, curve, label=entry, linewidth=1.8 if q == 0.5 else 0.7, **style)
