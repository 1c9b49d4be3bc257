"""The functions that a formula can call: formulaic's, with checks of what they learn."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, stateful_transform
from scipy.interpolate import BSpline

from .._kernels import EPS, Array
from .columns import holds_dates

State = dict[str, Any]

# Values that are this close, relative to their size, differ only by rounding.
_ROUNDING = 4 * EPS


class Unusable(ValueError):
    """What is wrong with a factor, in words that follow its name."""


@dataclass
class AsLevels:
    """Values that are to be taken as levels, with the arguments of formulaic's `C`."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.data, AsLevels):
            self.data = self.data.data


def _hashed(
    data: Any, levels: int, contrasts: Any = None, *, spans_intercept: bool = False, **options: Any
) -> AsLevels:
    buckets = TRANSFORMS["hashed"](data, levels, **options).__wrapped__
    return AsLevels(buckets, contrasts, range(levels), spans_intercept)


def refuse_dates(values: Any) -> None:
    """Refuse dates, which as numbers have an arbitrary unit, and as levels a column a day."""
    if holds_dates(values):
        raise Unusable(
            "holds dates or durations: make them numbers first, or take them as levels by C(...)"
        )


def as_floats(values: Any) -> Array:
    refuse_dates(values)
    if np.iscomplexobj(values):
        raise Unusable("holds complex numbers: take np.real or np.abs of them")
    return np.asarray(values, dtype=np.float64)


def _require_distinct(x: Array, count: int, cure: str) -> None:
    """Refuse training values of which fewer than `count` differ by more than rounding."""
    ordered = np.sort(x, axis=0)
    sizes = np.maximum(np.abs(ordered[1:]), np.abs(ordered[:-1]))
    distinct = 1 + (np.diff(ordered, axis=0) > _ROUNDING * sizes).sum(axis=0).min()
    if distinct < count and np.isfinite(x).all():  # what is not finite gets its own error
        found = "a constant" if distinct == 1 else f"only {distinct} distinct values"
        raise Unusable(f"is given {found} in training: {cure}")


def _scale(
    data: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: State
) -> Any:
    x = as_floats(data)
    if not _state and scale is True and center is not False:
        _require_distinct(x, 2, "drop the term")
    if not _state and center is True:
        # The mean of a constant can miss it by rounding, which an estimator would then fit.
        center = np.clip(x.mean(axis=0), x.min(axis=0), x.max(axis=0))
    return TRANSFORMS["scale"](x, center, scale, ddof, _state=_state)


def _center(data: Any, *, _state: State) -> Any:
    return _scale(data, scale=False, _state=_state)


def _standardize(
    x: Any, center: Any = True, rescale: Any = True, ddof: float = 0, *, _state: State
) -> Any:
    return _scale(x, center, rescale, ddof, _state=_state)


def _poly(x: Any, degree: int = 1, raw: bool = False, *, _state: State) -> Any:
    x = as_floats(x)
    if not _state and not raw:
        _require_distinct(x, degree + 1, "use a degree below the count of distinct values")
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


def _spline(name: str) -> Callable[..., Any]:
    def spline(x: Any, *arguments: Any, _state: State, **options: Any) -> Any:
        x = as_floats(x)
        if not _state and not {"lower_bound", "upper_bound"} & set(options):
            _require_distinct(x, 2, "drop the term")
        return TRANSFORMS[name](x, *arguments, _state=_state, **options)

    return spline


def _natural_spline(
    x: Any, df: int | None = None, knots: Any = None, *, _state: State
) -> dict[int, Array]:
    """R's `ns`: cubic B-splines, mixed so that they are straight at the ends and beyond."""
    x = as_floats(x)
    if not _state:
        _require_distinct(x, (df or 1) + 1, "lower its df")
        inner = np.quantile(x, np.linspace(0, 1, (df or 1) + 1)[1:-1]) if knots is None else knots
        if not np.all((x.min() < np.ravel(inner)) & (np.ravel(inner) < x.max())):
            raise Unusable("has knots that are not inside its values' range: give others as knots=")
        _state["knots"] = [*[x.min()] * 4, *np.sort(inner, axis=None), *[x.max()] * 4]
    every = np.array(_state["knots"])
    splines = BSpline(every, np.eye(len(every) - 4)[:, 1:], 3)
    straight = np.linalg.qr(splines(every[[0, -1]], 2).T, mode="complete")[0][:, 2:]
    inside = x.clip(every[0], every[-1])
    values = splines(inside) + splines(inside, 1) * (x - inside)[:, None]
    return dict(enumerate((values @ straight).T, 1))


_SPLINES = ("bs", "cc", "cr", "cs")
# These learn from the training data, and keep what they learn in their argument `_state`.
STATEFUL = {
    "center": stateful_transform(_center),
    "scale": stateful_transform(_scale),
    "standardize": stateful_transform(_standardize),
    "poly": stateful_transform(_poly),
    "ns": stateful_transform(_natural_spline),
    **{name: stateful_transform(_spline(name)) for name in _SPLINES},
}
# For those whose second parameter is a count of columns, its name.
WIDTHS = {"poly": "degree", "ns": "df", **dict.fromkeys(_SPLINES, "df")}
FUNCTIONS: dict[str, Any] = {
    **{name: value for name, value in vars(builtins).items() if not name.startswith("_")},
    **TRANSFORMS,
    **STATEFUL,
    "C": AsLevels,
    "factor": AsLevels,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "hashed": _hashed,
    "exp10": lambda x: 10.0**x,  # formulaic's is x**10
}
