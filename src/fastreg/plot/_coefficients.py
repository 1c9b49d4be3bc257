"""Coefficients with their intervals."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._inference.tables.labels import positions
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._kernels import Array
from . import _style

# More rows or panels than these could not be read.
_MOST_ROWS, _MOST_PANELS = 40, 12


def coefficients(summary: Any, names: Any = None, *, level: float = 0.95, ax: Any = None) -> Any:
    """Coefficients with their intervals; for several quantiles, each against the quantile.

    Parameters
    ----------
    summary : Summary or Summaries; or a list or dict of Summary, to compare them
    names : str or list of str, optional
        The columns or terms to show. By default all but the intercept; of more than 40, those
        that are not zero, by the size of their effect per standard deviation of the column.
    level : float
    ax : Axes, optional
        For several quantiles, one for each coefficient.

    Returns
    -------
    Axes; for several quantiles and several coefficients, an array of them

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot.coefficients(fr.LinearRegression().fit(X, y).summary(X, y))
    """
    if isinstance(summary, Summaries):
        if summary._kind == "quantile":
            return _across_quantiles(summary, names, level, ax)
        summary = dict(zip(summary.labels, summary, strict=True))
    parts = summary.values() if isinstance(summary, Mapping) else np.ravel([summary])
    if wrong := [type(part).__name__ for part in parts if not isinstance(part, Summary)]:
        raise TypeError(f"summary must come from fastreg.summary(model, X, y); got {wrong[0]}")
    items = _style.labelled(summary, "summary", lambda part: part._title)
    return _side_by_side(items, names, level, ax)


def _wanted(parts: list[Summary], names: Any) -> list[str]:
    if names is None:
        return list(dict.fromkeys(n for part in parts for n in part._column_names))
    known = list(dict.fromkeys(name for part in parts for name in part.names))
    terms = {term: own for part in parts for term, own in part._terms.items()}
    return [known[j] for j in positions(names, known, terms)]


def _table(part: Summary, names: list[str], level: float) -> Any:
    """The estimates, lower ends and upper ends; NaN where the fit has no such column."""
    place = {name: j for j, name in enumerate(part.names)}
    if len(place) < len(part.names):
        raise ValueError("summary has two columns of the same name: give it distinct names=")
    rows = np.vstack([np.column_stack([part.coef, part.conf_int(level)]), np.full(3, np.nan)])
    return rows[[place.get(name, -1) for name in names]].T


def _deviations(items: list[tuple[str, Summary]], names: list[str]) -> Array | None:
    """Each fit's standard deviation of each column; None if a stored summary lacks them."""
    rows = []
    for _, part in items:
        if part._column_std is None:
            return None
        known = dict(zip(part._column_names, part._column_std, strict=True))
        rows.append([known.get(name, 0.0) for name in names])
    return np.array(rows)


def _side_by_side(items: list[tuple[str, Summary]], names: Any, level: float, ax: Any) -> Axes:
    shown = _wanted([part for _, part in items], names)
    tables = np.array([_table(part, shown, level) for _, part in items])
    has_intervals = np.isfinite(tables[:, 1]).any()
    title = f"coefficient, with its {100 * level:g}% interval" if has_intervals else "coefficient"
    if names is None and len(shown) > _MOST_ROWS:
        sizes = np.nan_to_num(np.abs(tables[:, 0]))
        count = np.count_nonzero(sizes.any(axis=0))
        deviations = _deviations(items, shown)
        effects = (sizes if deviations is None else sizes * deviations).max(axis=0)
        kept = np.lexsort([~sizes.any(axis=0), -effects])[: np.clip(count, 1, _MOST_ROWS)]
        title += f"\n(the largest {len(kept)} of {len(shown):,}"
        title += ")" if deviations is None else ", by effect per standard deviation)"
        shown, tables = [shown[j] for j in kept], tables[..., kept]

    panel = _style.axes(ax, (6.4, 1.4 + len(shown) * (0.12 + 0.08 * len(items))))
    panel.axvline(0, color=_style.GREY, linewidth=0.8)
    for number, ((label, _), (coef, low, high)) in enumerate(zip(items, tables, strict=True)):
        rows = np.arange(len(shown)) + 0.7 * ((number + 0.5) / len(items) - 0.5)
        color = _style.line(number)["color"]
        marker = _style.MARKERS[number % len(_style.MARKERS)]
        panel.hlines(rows, low, high, color=color)
        panel.plot(coef, rows, marker, color=color, markersize=4, label=_style.entry(label))
    panel.set_yticks(range(len(shown)), [_style.text(name) for name in shown])
    panel.set(xlabel=title, ylim=(len(shown) - 0.4, -0.6))
    panel.grid(axis="y", color="0.93")
    panel.set_axisbelow(True)
    if len(items) > 1:
        _style.legend(panel)
    return panel


def _across_quantiles(summaries: Summaries, names: Any, level: float, ax: Any) -> Any:
    shown, order = _wanted([summaries[0]], names), np.argsort(summaries.labels)
    if names is None and len(shown) > _MOST_PANELS:
        raise ValueError(f"summary has {len(shown)} coefficients, a panel each: choose with names=")
    tables = np.array([_table(summaries[k], shown, level) for k in order])
    if ax is None and len(shown) > 1:
        across = min(len(shown), 2 if len(shown) == 4 else 3)
        down = -(-len(shown) // across)
        figure = plt.figure(figsize=(3.5 * across, 2.8 * down), layout="constrained")
        ax = [figure.add_subplot(down, across, k + 1) for k in range(len(shown))]
    panels = [_style.axes(one) for one in np.ravel(ax)]
    if len(panels) != len(shown):
        raise ValueError(f"ax has {len(panels)} axes, but there are {len(shown)} coefficients")
    quantiles, color = np.array(summaries.labels)[order], _style.COLORS[0]
    for panel, name, (coef, low, high) in zip(panels, shown, tables.T, strict=True):
        panel.plot(quantiles, coef, color=color, marker="o", markersize=4)
        if np.isfinite(low).any():
            label = f"{100 * level:g}% interval"
            panel.fill_between(quantiles, low, high, color=color, alpha=0.2, lw=0, label=label)
            if panel is panels[0]:
                _style.legend(panel)
        if min(panel.get_ylim()) < 0 < max(panel.get_ylim()):
            panel.axhline(0, color=_style.GREY, linewidth=0.8)
        panel.set(xlabel="quantile", ylabel="coefficient", title=_style.text(name))
    return panels[0] if len(panels) == 1 else np.array(panels)
