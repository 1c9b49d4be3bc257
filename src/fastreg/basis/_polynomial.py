"""`Polynomial`."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from sklearn.utils.validation import check_is_fitted

from .._data.validation import as_floats, check_count, check_flag
from .._kernels import Array
from ._base import Basis

# The count of products grows so fast that more than this is a mistake.
_MOST_FUNCTIONS = 1_000_000


class Polynomial(Basis):
    """Chebyshev polynomials T₁ … T_degree of each column, its training range mapped to [−1, 1].

    With the intercept they span the same curves as the powers of x, but they stay well conditioned
    at high degree. The result is float64, so an estimator cannot tell that float32 columns were
    collinear but for their rounding: drop such columns first.

    Parameters
    ----------
    degree : int
    interactions : bool
        With several columns, also take their products, up to that total degree.

    Attributes
    ----------
    center_, half_range_ : ndarray of shape (p,)
        The argument of the polynomials is (x − center_) / half_range_.
    degrees_ : int ndarray of shape (functions, p)
        Each function's degree in each column.

    Examples
    --------
    >>> import fastreg as fr
    >>> x, y = [[0], [1], [2], [3]], [1, 6, 17, 34]
    >>> basis = fr.basis.Polynomial(2).fit(x)
    >>> model = fr.LinearRegression().fit(basis.transform(x), y)
    >>> basis.to_powers(model.coef_, model.intercept_).round(9)
    array([1., 2., 3.])
    """

    __module__ = "fastreg.basis"
    _fewer = "lower degree, pass interactions=False"

    def __init__(self, degree: int = 2, *, interactions: bool = True) -> None:
        self.degree = degree
        self.interactions = interactions

    def _planned_width(self, n: int, p: int) -> int:
        degree = check_count(self.degree, "degree")
        mixed = check_flag(self.interactions, "interactions")
        count = math.comb(p + degree, p) - 1 if mixed else p * degree
        if count > _MOST_FUNCTIONS:
            raise ValueError(
                f"degree={degree} on {p} columns makes {count:,} functions: "
                "lower it, or pass interactions=False"
            )
        return count

    def _width(self) -> int:
        return len(self.degrees_)

    def _learn(self, X: Array, names: Any) -> None:
        degree, p, count = int(self.degree), X.shape[1], self._planned_width(*X.shape)
        degrees = np.zeros((count, p), dtype=np.min_scalar_type(-degree - 1))
        if self.interactions and p > 1:
            products = (
                columns
                for total in range(1, degree + 1)
                for columns in combinations_with_replacement(range(p), total)
            )
            for row, columns in zip(degrees, products, strict=True):
                for column, power in Counter(columns).items():
                    row[column] = power
        else:
            rows = np.arange(count)
            degrees[rows, rows // degree] = rows % degree + 1
        low, high = X.min(axis=0) / 2, X.max(axis=0) / 2
        self.center_, self.half_range_ = high + low, np.where(high > low, high - low, 1.0)
        self.degrees_ = degrees

    def _evaluate(self, X: Array) -> Array:
        values = np.ones((len(self.degrees_), len(X)))
        scaled = (X - self.center_) / self.half_range_
        for column, degrees in zip(scaled.T, self.degrees_.T, strict=True):
            table = chebyshev.chebvander(column, int(degrees.max())).T
            for function in np.flatnonzero(degrees):
                values[function] *= table[degrees[function]]
        return values.T

    def _features(self, names: Sequence[str]) -> list[tuple[str, str]]:
        # A column named a:b is not the term that joins the columns a and b.
        known = set(names)
        mimics = {name for name in names if ":" in name and known.issuperset(name.split(":"))}
        terms = [f"`{name}`" if name in mimics else name for name in names]
        features = []
        for row in self.degrees_:
            used = np.flatnonzero(row).tolist()
            name = ":".join(f"T{row[j]}({names[j]})" for j in used)
            features.append((":".join(terms[j] for j in used), name))
        return features

    def to_powers(self, coef: Any, intercept: Any = 0.0) -> Array:
        """A fit in one variable, as the coefficients of 1, x, x², … in x's own units.

        The conversion is exact but for the last rounding. Evaluating the powers can still lose
        every digit at high degree, so predict with the pipeline.

        Parameters
        ----------
        coef : array of shape (degree,) or (k, degree)
        intercept : float or array of shape (k,)

        Returns
        -------
        ndarray of shape (degree + 1,) or (k, degree + 1)
        """
        check_is_fitted(self)
        degree, p = self.degrees_.shape
        if p != 1:
            raise ValueError(f"to_powers needs a fit in one variable, but X had {p} columns")
        coef, intercept = as_floats(coef, "coef"), as_floats(intercept, "intercept")
        if coef.shape[-1:] != (degree,):
            raise ValueError(f"coef has shape {coef.shape}, but there are {degree} functions")
        if intercept.size != 1 and intercept.shape != coef.shape[:-1]:
            raise ValueError(f"intercept has shape {intercept.shape}, but coef has {coef.shape}")
        series = np.insert(coef, 0, intercept.squeeze(), axis=-1)
        if not np.isfinite(series).all():
            raise ValueError("coef or intercept has NaN or infinity")

        # Rational arithmetic, since the terms cancel by many digits when the range is far from 0.
        center, half = Fraction(self.center_[0]), Fraction(self.half_range_[0])
        powers = np.zeros((degree + 1, degree + 1), dtype=object)
        powers[0, 0], powers[1, :2] = 1, (-center / half, 1 / half)
        for k in range(1, degree):
            powers[k + 1] = 2 * (np.roll(powers[k], 1) - center * powers[k]) / half - powers[k - 1]
        try:
            return np.array(np.frompyfunc(Fraction, 1, 1)(series) @ powers, dtype=np.float64)
        except OverflowError:
            raise ValueError("the coefficients of the powers overflow: rescale x") from None
