"""The function `regress`. What needs formulaic and pandas is imported on use."""

import warnings
from inspect import signature
from typing import Any

from sklearn.base import clone

from .._data.frames import warn_if_reordered
from .._data.validation import check_choice
from .._estimators.base import LinearModel
from .._estimators.least_squares import LinearRegression
from .._formula import require_extra
from .._inference.report import Options
from .._numerics.blas_limits import own_threads
from .._regress.arguments import called, renamed
from .._regress.regression import Regression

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
    missing: str = "drop",
    **options: Any,
) -> Regression:
    """Fit a formula to a data frame, and tabulate the result. It needs the extra `formula`.

    A formula is Python code that is evaluated, so never take one from a source that you do not
    trust. The names of columns and the text of levels are never evaluated.

    Parameters
    ----------
    formula : str
        "response ~ terms", or "response ~ terms | absorbed factors". The terms are those of
        `basis.Formula`. An absorbed factor gets an effect for each level, and `a:b` or `a^b` for
        each pair of levels. Join several responses with +.
    data : pandas, polars or Arrow frame, or a dict of columns
        It is not changed.
    estimator : a linear estimator of fastreg, optional
        Least squares by default. It is cloned, and the formula decides its intercept. Under a
        penalty every level of a factor has a column; otherwise the first is the reference.
    weights : str, optional
        The column of the rows' precisions. A row of weight 0 is dropped.
    cov : str, optional
        As in the estimator's `summary`; "none" skips the errors.
    cluster : str, optional
        The column whose levels are independent of each other. Alone it means `cov="cluster"`. It
        also gives the groups of `cov="bootstrap"`, and of a splitter such as `GroupKFold`.
    missing : "drop" or "raise"
        What becomes of a row with a missing value in a column that the call uses.
    **options
        For the covariance, as in `summary`: `lags`, `block`, `n_resamples`, `random_state`,
        `verbose` and `influence`.

    Returns
    -------
    Regression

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
    from .._regress.fitting import fit_setup
    from .._regress.setup import set_up
    from .._regress.summaries import Request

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
    own = LinearRegression() if estimator is None else clone(estimator)
    with called("data"):
        frame = Frame(data)
        warn_if_reordered(2, **frame.parts)
        with own_threads(frame.entries):
            setup = set_up(formula, frame, own, weights, cluster, missing == "drop")
    for caution in setup.columns.cautions:
        warnings.warn(renamed(caution, "data"), stacklevel=2)
    request = Request.checked(own, cov, list(setup.clusters), options)
    with own_threads(setup.sample.frame.rows * setup.columns.table.rows.p):
        return fit_setup(f"{formula}\n{type(own).__name__}", setup, own, request)
