"""Pictures along alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._data.build import build_design, new_rows
from .._data.feature_names import fitted_columns
from .._data.frames import column_names
from .._data.validation import check_count
from .._functions.pipeline import Chain
from .._inference.tables.labels import as_names, require_columns
from .._kernels import TINY, Array, Mask
from .._results import Path
from .._selection.curve import Curve
from . import _style

# The least distance between two labels, as a share of the height of the axes.
_LABEL_GAP = 0.055


def path(
    model: Any,
    X: Any = None,
    *,
    names: Sequence[Any] | None = None,
    labels: int = 7,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient against alpha, with the main features labelled and the choice marked.

    Under a group penalty, a group's lines share one colour, and one label.

    Parameters
    ----------
    model : Path, or a fitted model that chose alpha
    X : array, data frame or sparse matrix, optional
        If given, each coefficient is multiplied by its column's standard deviation, so that
        columns in different units compare.
    names : list of str, optional
        By default those that the model or X has.
    labels : int
        How many features to label: the largest at the chosen alpha, or else along the path.
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot.path(fr.path(X, y), X)
    """
    fits, final, chosen, known = model, None, None, None
    names = None if names is None else as_names(names, "names")
    if not isinstance(model, Path):
        chain = _searched(model)
        final, known = chain.final, chain.names()[0]
        fits, chosen = getattr(final, "path_", None), final.alpha_
        if fits is None:
            raise ValueError("model keeps no path, as its targets are joined: draw it with plot.cv")
        if not isinstance(fits, Path):
            raise ValueError("model has a path for each target: pass one, as model.path_[0]")
        X = None if X is None else chain.transform(X)
    fitted = fitted_columns(final) or fits.feature_names
    shown = _positive(fits.alphas)
    alphas, coefs, p = fits.alphas[shown], fits.coefs[shown], fits.coefs.shape[1]
    if X is not None:
        deviations = _deviations(X, p)
        require_columns(X, fitted, names)
        coefs = coefs * deviations
    if names is None:
        names = known or column_names(X) or fitted or [f"x{j}" for j in range(p)]
    if len(names) != p:
        raise ValueError(f"names has {len(names)} entries, but there are {p} coefficients")

    sizes = np.abs(coefs)
    if (at_choice := sizes[alphas == chosen]).any():
        sizes = at_choice
    shares = (sizes / np.maximum(sizes.sum(axis=1, keepdims=True), TINY)).sum(axis=0)
    groups = np.arange(p)
    if fits.groups is not None:
        distinct, groups = np.unique(np.array(fits.groups, dtype=object), return_inverse=True)
        names = distinct.tolist()
    totals, used = np.bincount(groups, shares), coefs.any(axis=0)
    main = [k for k in np.argsort(-totals)[: check_count(labels, "labels", 0)] if totals[k]]
    rest = coefs[:, used & ~np.isin(groups, main)].T
    leaders = [int(np.argmax(shares * (groups == k))) for k in main]

    ax = _alpha_axes(ax, final)
    curves = list(np.stack(np.broadcast_arrays(alphas, rest), axis=-1))
    crowded = rest.size > _style.RASTER
    ax.add_collection(LineCollection(curves, colors="0.75", linewidths=0.7, rasterized=crowded))
    for number, k in enumerate(main):
        ax.plot(alphas, coefs[:, used & (groups == k)], **_style.line(number))
    if chosen:
        ax.axvline(chosen, color=_style.GREY, linewidth=1, label=f"chosen: alpha {chosen:.3g}")
        _style.legend(ax)
    ax.autoscale_view()
    _label_ends(ax, alphas[-1], coefs[-1, leaders], [names[k] for k in main])
    ax.set_ylabel("coefficient" if X is None else "coefficient × standard deviation")
    return ax


def cv(model: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out score against alpha, its standard error, and the choices of both rules.

    Parameters
    ----------
    model : a fitted `RidgeCV`, `LassoCV`, `ElasticNetCV` or `RegressorCV`
    ax : Axes, optional

    Examples
    --------
    >>> import fastreg as fr
    >>> from fastreg import plot
    >>> from sklearn.datasets import load_diabetes
    >>> ax = plot.cv(fr.LassoCV().fit(*load_diabetes(return_X_y=True)))
    """
    final = _searched(model).final
    alphas, mean, stderr = final.cv_alphas_, final.cv_mean_, final.cv_stderr_
    if mean.ndim != 1:
        raise ValueError("model has a curve for each target or quantile: fit one to draw it")
    shown, curve = _positive(alphas), Curve(mean, stderr)
    ax = _alpha_axes(ax, final)
    color = _style.COLORS[0]
    ax.plot(alphas[shown], mean[shown], color=color, marker=".", markersize=4)
    choices = {"min": curve.choose("min")}
    if np.isfinite(stderr[choices["min"]]):
        choices["1se"] = curve.choose("1se")
        low, high = (mean - stderr)[shown], (mean + stderr)[shown]
        label = "± one standard error"
        ax.fill_between(alphas[shown], low, high, color=color, alpha=0.2, lw=0, label=label)
    for number, (name, k) in enumerate(choices.items(), 1):
        label = f"{name}: {alphas[k]:.3g}"
        if isinstance(getattr(final, "path_", None), Path) and not final.path_.coefs.all():
            label += f", {np.count_nonzero(final.path_.coefs[k])} non-zero"
        label += " (chosen)" * bool(alphas[k] == final.alpha_)
        ax.axvline(alphas[k], label=label, **_style.line(number))
    ax.set_ylabel(_score_name(final))
    _style.legend(ax)
    return ax


def _searched(model: Any) -> Chain:
    chain = Chain.of(model, "model")
    if not hasattr(chain.final, "cv_mean_"):
        raise TypeError(
            f"model must have chosen alpha, as LassoCV does; got {type(chain.final).__name__}"
        )
    return chain


def _positive(alphas: Array) -> Mask:
    if not alphas.any():
        raise ValueError("model has no alpha above 0, which a logarithmic axis needs")
    return alphas > 0


def _alpha_axes(ax: Axes | None, model: Any) -> Axes:
    ax, label = _style.axes(ax), "alpha"
    ratio = getattr(model, "l1_ratio_", getattr(getattr(model, "penalty", None), "l1_ratio", None))
    if ratio is not None and (ratio or not hasattr(getattr(model, "penalty", None), "groups")):
        label += f" at l1_ratio={ratio:g}"
    ax.set(xscale="log", xlabel=f"{label} (weaker penalty to the right)", xmargin=0.01)
    ax.xaxis.set_inverted(True)
    return ax


def _deviations(X: Any, p: int) -> Array:
    design = build_design(X, np.zeros(new_rows(X).n), None, True)
    if design.p != p:
        raise ValueError(f"X has {design.p} columns, but there are {p} coefficients")
    return design.column_std


def _score_name(model: Any) -> str:
    if hasattr(model, "loss_path_"):
        return "held-out mean loss"
    if (scoring := getattr(model, "scoring", None)) is not None:
        return f"−(held-out {_style.text(scoring) if isinstance(scoring, str) else 'score'})"
    by_r2 = hasattr(model, "best_score_") and model.cv is not None
    return "−(held-out R²)" if by_r2 else "held-out mean squared error"


def _label_ends(ax: Axes, x: float, ends: Array, names: list[Any]) -> None:
    """Name each line right of the axes, as near its end at (x, ends) as its neighbours allow."""
    if not names:
        return
    order, (low, high) = np.argsort(ends), ax.get_ylim()
    steps = min(_LABEL_GAP, 1 / len(names)) * np.arange(len(names))
    packed = np.maximum.accumulate((ends[order] - low) / (high - low) - steps)
    for k, height in zip(order, np.minimum(packed, 0.98 - steps[-1]) + steps, strict=True):
        leader = {"arrowstyle": "-", "color": _style.line(k)["color"], "relpos": (0, 0.5)}
        ax.annotate(
            _style.text(names[k]),
            (x, ends[k]),
            (1.05, height),
            textcoords="axes fraction",
            va="center",
            fontsize="small",
            arrowprops=leader | {"linewidth": 0.8, "shrinkB": 0, "patchA": None},
        )
