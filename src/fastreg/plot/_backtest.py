"""A backtest's forecasts, their band, and its coverage over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._functions.backtest import Backtest
from . import _style

# The coverage is that of the latest rows: this share of them all, but at least so many.
_SHARE, _FEWEST = 0.1, 20


def backtest(result: Backtest, *, level: float = 0.95, ax: Any = None) -> Axes:
    """The forecasts with their band, and in a strip below, the band's recent coverage.

    Parameters
    ----------
    result : Backtest
    level : float
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr, numpy as np
    >>> from fastreg import plot
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 300))
    >>> ax = plot.backtest(fr.backtest(fr.Ridge(), x[:, None], x + noise, start=50), level=0.9)
    """
    if not isinstance(result, Backtest):
        raise TypeError(f"result must come from fastreg.backtest; got {type(result).__name__}")
    rows = np.arange(result.origins[0], len(result.y))
    y = _style.response(result.y, len(result.y))[rows]
    low, high = result.predict_interval(level)[rows].T
    ax, color, is_long = _style.axes(ax, (8, 4.8)), _style.COLORS[0], len(rows) > _style.RASTER
    _style.scatter(ax, rows, y, label="observed")
    band = {"alpha": 0.25, "linewidth": 0, "label": f"{100 * level:g}% interval"}
    ax.fill_between(rows, low, high, color=color, rasterized=is_long, **band)
    width = float(np.clip(800 / len(rows), 0.1, 1.2))  # or a long series would hide its band
    lines = ax.plot(
        rows, result.predictions[rows], color=color, linewidth=width, rasterized=is_long
    )
    lines[0].set_label("forecast")
    ax.set(ylabel="y", xmargin=0)
    ax.tick_params(labelbottom=False)
    _style.legend(ax)
    legend: Any = ax.get_legend()
    for handle in legend.legend_handles[::2]:  # the marks and the line, which may be faint
        handle.set(alpha=1, linewidth=1.5)

    counted, span = ~np.isnan(low + result.scores[rows]), max(int(_SHARE * len(rows)), _FEWEST)
    hits = np.cumsum(np.append(0, ((low <= y) & (y <= high))[counted]))
    strip = ax.inset_axes((0, -0.34, 1, 0.3), sharex=ax)
    strip.plot(rows[counted][span - 1 :], (hits[span:] - hits[:-span]) / span, color=color)
    strip.axhline(level, color=_style.GREY, linewidth=0.8, linestyle="--")
    strip.set(xlabel="row", ylabel=f"coverage of\nthe last {span:,}")
    return ax
