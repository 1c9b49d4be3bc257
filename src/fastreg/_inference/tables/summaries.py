"""`Summaries`: a table for each quantile or target."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg

from ..._data.frames import entries, is_pandas, warn_if_reordered
from ..._kernels import Array
from ..._stored import Stored, keys
from ..reference import Student
from ..uncertainty import matrix_root
from .labels import positions
from .summary import Summary, WaldTest


class Summaries(Stored):
    """A `Summary` for each of k quantiles or targets, in the fit's order: `summaries[i]`.

    Attributes
    ----------
    labels : list
        The quantiles, or the targets' names or numbers.
    names : list of str
    coef, stderr, statistic, pvalues : ndarray of shape (k, len(names))

    Examples
    --------
    >>> import fastreg as fr, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 3, (1000, 1))
    >>> y = X[:, 0] * rng.normal(size=1000)
    >>> model = fr.QuantileRegressor(quantile=[0.1, 0.9], alpha=0).fit(X, y)
    >>> model.summary(X, y).test_equal("x0").pvalue < 0.001
    True
    """

    __module__ = "fastreg"
    _stored_keys = keys("_parts _kind _correlation")

    def __init__(
        self, parts: list[Summary], labels: list[Any], kind: str, correlation: Array | None
    ) -> None:
        self._parts, self._kind, self._correlation = parts, kind, correlation
        self.labels, self.names = labels, parts[0].names
        self.coef = np.array([part.coef for part in parts])
        self.stderr = np.array([part.stderr for part in parts])
        self.statistic = np.array([part.statistic for part in parts])
        self.pvalues = np.array([part.pvalues for part in parts])

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: int) -> Summary:
        return self._parts[index]

    def __iter__(self) -> Iterator[Summary]:
        return iter(self._parts)

    def conf_int(self, level: float = 0.95) -> Array:
        """Each fit's lower and upper ends, of shape (k, len(names), 2)."""
        return np.array([part.conf_int(level) for part in self])

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None
    ) -> Array:
        """As `Summary.predict_interval`, of shape (n, k, 2)."""
        warn_if_reordered(X=X, sample_weight=sample_weight)
        if is_pandas(sample_weight):  # or each part would warn again
            sample_weight = entries(sample_weight)
        return np.stack([one.predict_interval(X, level, kind, sample_weight) for one in self], 1)

    def test_equal(self, name: Any = None) -> WaldTest:
        """Test that a column's coefficient is the same in every fit.

        `name` is a column, a term or a list of them; by default, every slope.
        """
        first, count = self[0], len(self)
        R = np.eye(len(self.names))
        R = R[1 - first._first :] if name is None else R[positions(name, self.names, first._terms)]
        mixtures, roots, own_floors = zip(*(part._testable(R, True) for part in self), strict=True)
        if count < 2:
            raise ValueError(f"test_equal compares fits, but there is only one {self._kind}")
        if self._correlation is None:
            raise ValueError("test_equal across targets needs cov='bootstrap'")
        mixing = matrix_root(self._correlation)
        mixing = mixing[:, mixing.any(axis=0)]
        loadings = np.array([np.kron(row, root) for row, root in zip(mixing, roots, strict=True)])
        floors = scipy.linalg.block_diag(*own_floors)
        floors = floors.reshape(*loadings.shape[:2], floors.shape[1])
        estimates = np.array([part._estimates for part in self])
        differences = np.diff(estimates @ (mixtures[0] @ R).T, axis=0).ravel()
        # By formula the degrees of freedom are those of quantreg's test.
        resampled = str(first.method).startswith("bootstrap")
        df = first.df if resampled else vars(first)["n_rows"] * count - len(differences)
        loadings, floors = (np.concatenate(np.diff(each, axis=0)) for each in (loadings, floors))
        return first._f_test(differences, loadings, floors, Student(df), R)

    def to_frame(self, level: float = 0.95) -> Any:
        """The frames of the summaries, stacked and indexed by label and name."""
        frames = [part.to_frame(level) for part in self]
        import pandas as pd

        return pd.concat(frames, keys=self.labels, names=[self._kind, "name"])

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "".join(part._repr_html_() for part in self)
