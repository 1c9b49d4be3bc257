"""What the pictures share."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._data.validation import as_floats, as_vectors
from .._estimators.conformal import Conformal
from .._estimators.corridor import EpsilonInsensitiveRegressor
from .._functions.pipeline import Chain
from .._kernels import Array
from ..losses import EpsilonInsensitive

# Okabe and Ito's colours, which the colour-blind can tell apart, without the faint yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", (0, (2, 1)))
MARKERS = "osD^v"
GREY = "#6E6E6E"
# Beyond this many marks a vector file is slow to open.
RASTER = 5000


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
    return ax


def line(number: int) -> dict[str, Any]:
    """The colour and dashes of a picture's nth line: lines differ in both."""
    return {"color": COLORS[number % len(COLORS)], "linestyle": DASHES[number % len(DASHES)]}


def text(value: Any) -> str:
    """A user's words, which matplotlib must not read as mathematics."""
    return str(value).replace("$", r"\$")


def entry(value: Any) -> str:
    """A user's words for a legend, which would skip a leading underscore."""
    return "\N{ZERO WIDTH SPACE}" * str(value).startswith("_") + text(value)


def scatter(ax: Axes, x: Array, y: Array, **options: Any) -> None:
    crowd = max(len(x) / 200, 1)
    style = {"color": GREY, "s": max(16 / crowd**0.5, 3), "alpha": max(0.7 / crowd**0.3, 0.15)}
    ax.scatter(x, y, linewidths=0, rasterized=len(x) > RASTER, **(style | options))


def legend(ax: Axes) -> None:
    ax.legend(loc="best", fontsize="small", framealpha=0.85).set_in_layout(False)


def labelled(given: Any, name: str, default: Any) -> list[tuple[str, Any]]:
    """(label, item) pairs from one item, a list or a dict. `default(item)` makes a label."""
    if isinstance(given, Mapping):
        items = [(str(label), one) for label, one in given.items()]
    else:
        items = [(default(one), one) for one in (given if isinstance(given, Sequence) else [given])]
        labels = [label for label, _ in items]
        items = [
            (f"{label} {k + 1}" if labels.count(label) > 1 else label, one)
            for k, (label, one) in enumerate(items)
        ]
    if not items:
        raise ValueError(f"{name} is empty: there is nothing to draw")
    return items


def innermost(chain: Chain) -> Chain:
    """The chain that makes the predictions, through any `Conformal`."""
    while isinstance(chain.final, Conformal):
        inner = Chain.of(chain.final.estimator_, "model")
        chain = Chain(chain.transformers + inner.transformers, inner.final)
    return chain


def half_width(model: Any) -> float | None:
    """Half the width of the model's corridor; None if it has none."""
    if isinstance(model, EpsilonInsensitiveRegressor):
        return model.epsilon
    if isinstance(getattr(model, "loss", None), EpsilonInsensitive):
        return float(model.loss.epsilon * model.scale_)
    return getattr(model, "half_width_", None)


def response(y: Any, n: int) -> Array:
    values = as_vectors(y, "y", n).reshape(n, -1)
    if values.shape[1] != 1:
        raise ValueError(f"y has shape {values.shape}, but a picture shows one target")
    return values[:, 0]


def grid(span: Any) -> Array:
    try:
        low, high = map(float, as_floats(span, "span"))
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"span must be two finite numbers, the lower first; got {span!r}")
    return np.linspace(low, high, 601)
