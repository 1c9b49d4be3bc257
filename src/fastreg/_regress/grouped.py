"""`GroupedRegression`. What needs formulaic and pandas is imported on use."""

from typing import Any

import numpy as np
from scipy.special import stdtr

from .._certify.certificate import Certificate
from .._data.frames import warn_if_reordered
from .._kernels import Array, Index
from .._stored import Stored, keys
from .._warn import warn
from .arguments import called


class GroupedRegression(Stored):
    """A formula fitted to each group of rows, from `regress(..., by=)`.

    It pickles, and keeps no copy of the data's columns. Its constructor is not public API.

    Attributes
    ----------
    coef, stderr, pvalues : pandas.DataFrame
        A row for each group, in sorted order, and NaN for what the group cannot estimate. With
        several quantiles or responses, `coef[label]` is the frame of one.
    n_rows : pandas.Series
        Each group's rows that count.
    fitted, residuals : ndarray
        As long as the data, with NaN where a row was dropped.
    certificate : Certificate
        The worst over the groups.

    Examples
    --------
    >>> import fastreg as fr
    >>> data = {"shop": list("ababab"), "x": [0, 0, 1, 1, 2, 2], "y": [1, 5, 3, 4, 5, 3]}
    >>> fr.regress("y ~ x", data, by="shop").coef["x"].round(9).to_dict()
    {'a': 2.0, 'b': -1.0}
    """

    __module__ = "fastreg"
    _stored_keys = keys("_title _groups _columns _n_rows _coef _stderr _pvalues _df _fits")

    def __init__(
        self,
        title: str,
        groups: dict[str, Any],
        columns: tuple[list[Any] | None, list[str]],
        certificate: Certificate,
        n_rows: Index,
        coef: Array,
        stderr: Array,
        fits: dict[str, Any] | list[Any],
    ) -> None:
        """`columns` are the labels of a group's fits, if it has several, and the names in each.
        `fits` are as in group_rows.py."""
        self._title, self._groups, self._columns, self._fits = title, groups, columns, fits
        self.certificate, self._n_rows, self._coef, self._stderr = certificate, n_rows, coef, stderr
        self.fitted: Any = None
        self.residuals: Any = None
        self._df: Any = None
        self._pvalues: Any = None

    def _frame(self, values: Array | Index) -> Any:
        import pandas as pd

        from .._formula.cells import sorted_levels

        (index, order), (labels, names) = sorted_levels(self._groups), self._columns
        if values.ndim == 1:
            return pd.Series(values[order], index, name="n_rows")
        columns = names if labels is None else pd.MultiIndex.from_product([labels, names])
        return pd.DataFrame(values[order].reshape(len(order), -1), index, columns, copy=False)

    @property
    def coef(self) -> Any:
        return self._frame(self._coef)

    @property
    def stderr(self) -> Any:
        return self._frame(self._stderr)

    @property
    def pvalues(self) -> Any:
        if self._pvalues is None:  # they take longer than the fits
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = np.abs(self._coef / self._stderr)
            self._pvalues = 2 * stdtr(self._df[:, None, None], -ratios)
        return self._frame(self._pvalues)

    @property
    def n_rows(self) -> Any:
        return self._frame(self._n_rows)

    def predict(self, new: Any) -> Array:
        """The prediction for each row of a frame, by the fit of its group.

        It is NaN, with a warning, for an unseen group, and where `Regression.predict` is.
        """
        from .._formula.frame import Frame
        from .group_rows import predict

        cautions: list[str] = []
        with called("new"):
            frame = Frame(new)
            warn_if_reordered(**frame.parts)
            out = predict(self._groups, self._fits, self._coef.shape[1], frame, cautions)
        for caution in dict.fromkeys(cautions):
            warn(caution)
        return out[:, 0] if self._columns[0] is None else out

    def __repr__(self) -> str:
        return f"{self._title}\n{self.coef!r}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(self._title)}</pre>{self.coef._repr_html_() or ''}"
