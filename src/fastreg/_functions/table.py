"""The function `table`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._data.validation import check_count, check_number
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary
from .._regress.comparison import Table, columns_of
from .._regress.regression import Regression

_FITS = Regression | Summary | Summaries


def table(models: Any, *, stars: Any = False, digits: int = 3) -> Table:
    """Fits side by side, with their errors in brackets, as papers show them.

    Parameters
    ----------
    models : mapping from headings to fits, or a list of fits
        Each is a `Regression` or a `Summary`. One of several quantiles or responses gets a column
        for each.
    stars : bool, or list of float
        A star for each of these levels that a p-value is below. True means 0.1, 0.05 and 0.01.
    digits : int
        The decimals. A small number gets more, so that two of its digits show.

    Returns
    -------
    Table

    Examples
    --------
    >>> import fastreg as fr
    >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 1, 2, 4], "y": [2, 5, 6, 11, 13, 17]}
    >>> fits = {"plain": fr.regress("y ~ x", data), "within": fr.regress("y ~ x | g", data)}
    >>> fr.table(fits, stars=True).to_frame().loc["x"].tolist()
    ['2.634', '2.000***']
    """
    if isinstance(models, _FITS):
        models = [models]
    if not isinstance(models, Mapping):
        fits = list(models) if isinstance(models, Iterable) else [models]
        models = {f"({k})": model for k, model in enumerate(fits, 1)}
    if not models:
        raise ValueError("models is empty: pass at least one fit")
    for heading, model in models.items():
        if not isinstance(model, _FITS):
            raise TypeError(
                "models must be from regress or summary, and without by=; "
                f"{heading} is {type(model).__name__}"
            )
    if isinstance(stars, bool | np.bool_):
        stars = [0.1, 0.05, 0.01] * bool(stars)
    given = stars if isinstance(stars, Iterable) else [stars]
    levels = sorted({check_number(level, "stars", 0, 1, "()") for level in given}, reverse=True)
    columns = [own for heading, model in models.items() for own in columns_of(str(heading), model)]
    return Table(columns, levels, check_count(digits, "digits", 0))
