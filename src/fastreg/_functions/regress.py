"""The function `regress`. What needs formulaic and pandas is imported on use."""

from functools import partial
from inspect import signature
from typing import Any

from sklearn.base import clone

from .._data.frames import is_dask_frame, warn_if_reordered
from .._data.validation import check_choice
from .._estimators.base import LinearModel
from .._estimators.least_squares import LinearRegression
from .._formula import require_extra
from .._inference.report import Options
from .._numerics.blas_limits import hold, own_threads
from .._regress.arguments import called, renamed
from .._warn import warn

_OPTIONS = [
    name
    for name, own in signature(Options.checked).parameters.items()
    if own.default is not own.empty
]


def regress(
    formula: str,
    data: Any,
    *,
    estimator: Any = None,
    weights: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    by: Any = None,
    time: str | None = None,
    unit: Any = None,
    missing: str = "drop",
    method: str = "REML",
    **options: Any,
) -> Any:
    """Fit a formula to a data frame, and tabulate the result. It needs the extra `formula`.

    A formula is Python code that is evaluated, so never take one from a source that you do not
    trust. The names of columns and the text of levels are never evaluated.

    Parameters
    ----------
    formula : str
        "response ~ terms | absorbed factors | endogenous ~ instruments", where either later part
        may be left out. The terms are those of `basis.Formula`. An absorbed factor gets an effect
        for each level, and `a:b` or `a^b` for each pair of levels. Join several responses with +.
        Without the later parts, terms may be random effects, as `(1 + x | g)`, and smooths, `s(x)`.
    data : pandas, polars or Arrow frame, or a dict of columns
        It is not changed. A Dask frame takes least squares without the later parts.
    estimator : a linear estimator of fastreg, optional
        Least squares by default. It is cloned, and the formula decides its intercept. Under a
        penalty every level of a factor has a column; otherwise the first is the reference.
    weights : str, optional
        The column of the rows' precisions. A row of weight 0 is dropped.
    cov : str, optional
        As in the estimator's `summary`, or "DK" for Driscoll and Kraay's. "none" skips the errors.
    cluster : str or list of str, optional
        The column whose levels are independent of each other. Alone it means `cov="cluster"`, which
        takes several too. It also gives the groups of "CR2", "CR3", "wild" and "bootstrap", and of
        a splitter such as `GroupKFold`.
    by : str or list of str, optional
        Fit each level of this column, or each combination of these, on its own.
    time, unit : str, optional
        For `cov="HAC"` or `"DK"`, the column of numbers or dates that `lags` counts in; and for
        "HAC" on a panel, the column of the units.
    missing : "drop" or "raise"
        What becomes of a row with a missing value in a column that the call uses.
    method : "REML" or "ML"
        The likelihood that the variances of random effects and the smoothness of curves maximise.
    **options
        For the covariance, as in `summary`: `lags`, `block`, `n_resamples`, `random_state`,
        `verbose` and `influence`.

    Returns
    -------
    Regression, or GroupedRegression with `by`

    Examples
    --------
    >>> import fastreg as fr
    >>> data = {"firm": list("aaabbb"), "x": [1, 2, 3, 1, 2, 4], "y": [2, 5, 6, 11, 13, 17]}
    >>> fit = fr.regress("y ~ x | firm", data)
    >>> fit.coef.round(3).to_dict(), fit.stderr.round(3).to_dict()
    ({'x': 2.0}, {'x': 0.183})
    """
    require_extra("regress")
    from .._formula.frame import Frame
    from .._regress.fitting import Fitting
    from .._regress.group_fitting import fit_by_group
    from .._regress.instruments import fit_instrumented
    from .._regress.mixed.fitting import MixedFitting, check_mixed
    from .._regress.remote import fit_remote
    from .._regress.request import checked_request, require_least_squares
    from .._regress.setup import set_up

    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string, such as 'y ~ x'; got {type(formula).__name__}")
    if not isinstance(estimator, LinearModel | None):
        raise TypeError(
            "estimator must be a linear estimator of fastreg, such as Lasso(alpha=0.1); "
            f"got {estimator!r:.80}"
        )
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise TypeError(f"regress has no argument {unknown[0]!r}; its options are {_OPTIONS}")
    check_choice(missing, "missing", ("drop", "raise"))
    check_choice(method, "method", ("REML", "ML"))
    own = LinearRegression() if estimator is None else clone(estimator)
    arguments = {"weights": weights, "cov": cov, "cluster": cluster, "time": time, "unit": unit}
    arguments |= options | {"missing": missing, "method": method}
    if is_dask_frame(data):
        if by is not None:
            raise ValueError("by is not supported on a Dask frame: call data.compute() first")
        with called("data"):
            names = Frame.names_of(data)
            request = checked_request(formula, names, 1, own, by=None, **arguments)
            regression, cautions = fit_remote(request, data, own)
        _warn(cautions)
        return regression
    with called("data"):
        frame = Frame(data)
        warn_if_reordered(**frame.parts)
        request = checked_request(formula, frame.names, frame.rows, own, by=by, **arguments)
        if request.first_stage is not None:
            require_least_squares(own, "instruments are")
        if request.is_mixed:
            check_mixed(request, own)
    with own_threads(frame.entries):
        with called("data"):
            if request.by:
                each, cautions = partial(regress, formula, estimator=own, **arguments), []
                grouped = fit_by_group(request, frame, own, each, cautions)
                _warn(cautions)
                return grouped
            setup = set_up(request, frame, own)
        _warn([*setup.columns.cautions, *(setup.instruments.cautions if setup.instruments else ())])
        if request.is_mixed:
            with hold:
                return MixedFitting(setup, own).fitted()
        with own_threads(setup.sample.frame.rows * setup.columns.table.rows.p):
            if setup.instruments is not None:
                return fit_instrumented(setup, own)
            fitting = Fitting(setup, own).fit()
            title = f"{formula}\n{type(own).__name__}"
            return fitting.regression(fitting.tables(title, fitting.reports()))


def _warn(cautions: list[str]) -> None:
    for caution in dict.fromkeys(cautions):
        warn(renamed(caution, "data"))
