"""A smooth with its band, and a factor's effects with their intervals."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from .._data.labels import listed
from .._inference.reference import t_intervals
from .._kernels import Array
from .._regress.regression import Regression
from . import _style

if TYPE_CHECKING:
    from .._regress.mixed.smooth import Smooth

# More levels than these get no names; more curves get no legend.
_MOST_NAMED, _MOST_CURVES = 40, 12


def effects(
    fit: Regression, name: str, *, column: str | None = None, level: float = 0.95, ax: Any = None
) -> Axes:
    """A smooth with its band, or a factor's effects, sorted by size, with their intervals.

    Parameters
    ----------
    fit : Regression
    name : str
        A smooth as it is written, or its variable; or a random or absorbed factor. A smooth of two
        variables is drawn as contours, and absorbed effects have no intervals.
    column : str, optional
        For a random factor with slopes, the effect to draw; by default the first. For a smooth of
        two variables by a factor, the level.
    level : float
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr, numpy as np
    >>> from fastreg import plot
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 200)
    >>> ax = plot.effects(fr.regress("y ~ s(x)", {"x": x, "y": y}), "s(x)")
    """
    from .._regress.mixed.smooth import Smooth

    if not isinstance(fit, Regression):
        raise TypeError(f"fit must come from fastreg.regress; got {type(fit).__name__}")
    fit._only_summary("plot.effects")
    terms = fit._predictor.mixed_terms
    if name in list(fit.effects):
        factor = next((own for own in terms if own.name == name), None)
        return _levels(fit, name, factor, column, level, ax)
    smooths = [own for own in terms if isinstance(own, Smooth)]
    found = [own for own in smooths if "".join(str(name).split()) == "".join(own.name.split())]
    if len(found := found or [own for own in smooths if own.labels == [name]]) != 1:
        known = listed([*fit.edf, *fit.effects] or ["none"])
        raise ValueError(f"name is {name!r}, but the fit's smooths and factors are: {known}")
    if len(found[0].variables) > 1:
        return _surface(found[0], column, _style.axes(ax))
    return _curves(found[0], level, _style.axes(ax))


def _curves(smooth: "Smooth", level: float, ax: Axes) -> Axes:
    (x,) = smooth.grids(401)
    ax.axhline(0, color=_style.GREY, linewidth=0.8)
    for number, label in enumerate(smooth.levels):
        values, errors = smooth.curve([x], number)
        style, (low, high) = _style.line(number), t_intervals(values, errors, np.inf, level).T
        ax.plot(x, values, label=_style.entry(label), **style)
        ax.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
    title = f"{smooth.name}, with its {100 * level:g}% band"
    ax.set(xlabel=_style.text(smooth.labels[0]), ylabel=_style.text(title))
    if smooth.by is not None and len(smooth.levels) <= _MOST_CURVES:
        _style.legend(ax)
    return ax


def _surface(smooth: "Smooth", chosen: Any, ax: Axes) -> Axes:
    if smooth.by is not None and chosen not in smooth.levels:
        raise ValueError(f"column must name the level to draw: {listed(smooth.levels)}")
    a, b = np.meshgrid(*smooth.grids(81))
    number = 0 if smooth.by is None else smooth.levels.index(chosen)
    values = smooth.curve([a.ravel(), b.ravel()], number)[0].reshape(a.shape)
    ax.figure.colorbar(ax.contourf(a, b, values, 14), ax=ax, label=_style.text(smooth.name))
    ax.set(xlabel=_style.text(smooth.labels[0]), ylabel=_style.text(smooth.labels[1]))
    return ax


def _levels(fit: Regression, name: str, factor: Any, column: Any, level: float, ax: Any) -> Axes:
    found, errors, title = fit.effects[name], None, "effect"
    if factor is not None:
        if (column := factor.names[0] if column is None else column) not in factor.names:
            raise ValueError(f"column is {column!r}, but {name} has {listed(factor.names)}")
        found, errors = factor.effects()[column], factor.errors()[column].to_numpy()
        title = f"{column}, with its {100 * level:g}% interval"
    order, count = np.argsort(found.to_numpy(), kind="stable"), len(found)
    values: Array = found.to_numpy()[order]
    ax = _style.axes(ax, (6.4, 1.4 + 0.18 * min(count, _MOST_NAMED)))
    rows, style = np.arange(count), {"color": _style.COLORS[0], "rasterized": count > _style.RASTER}
    ax.axvline(0, color=_style.GREY, linewidth=0.8)
    if errors is not None:
        ends = t_intervals(values, errors[order], np.inf, level).T
        ax.hlines(rows, *ends, alpha=1 if count <= _MOST_NAMED else 0.25, **style)
    ax.plot(values, rows, "o", markersize=4 if count <= _MOST_NAMED else 1.5, **style)
    if count <= _MOST_NAMED:
        labels = (
            ":".join(map(str, own)) if isinstance(own, tuple) else own for own in found.index[order]
        )
        ax.set_yticks(rows, list(map(_style.text, labels)))
    ax.set(
        xlabel=_style.text(title), ylabel=_style.text(name + ", by rank" * (count > _MOST_NAMED))
    )
    return ax
