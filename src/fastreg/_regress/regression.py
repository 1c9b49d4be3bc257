"""`Regression`. What needs formulaic and pandas is imported on use."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.absorbed.variances import EffectVariances
from .._data.frames import warn_if_reordered
from .._inference.reference import t_intervals
from .._inference.tables.labels import INTERCEPT
from .._inference.tables.summaries import Summaries
from .._inference.tables.summary import Summary, WaldTest
from .._kernels import Array
from .._stored import Stored, from_state, keys
from .._warn import warn
from .arguments import called

if TYPE_CHECKING:
    from .._formula.frame import Frame
    from .predictor import NewRows, Predictor


@lru_cache(maxsize=1)
def _index_of(names: tuple[str, ...]) -> Any:
    """It takes pandas several times as long as the series that it labels."""
    import pandas as pd

    return pd.Index(list(names))


class Regression(Stored):
    """A fitted formula, from `regress`. Print it to read its table.

    It pickles, and keeps no copy of the data's columns. Its constructor is not public API.

    Attributes
    ----------
    coef, stderr, pvalues : pandas.Series
        By name, "intercept" first if there is one. NaN for a column that cannot be estimated. With
        several quantiles or responses, frames with a column for each.
    summary : Summary, or Summaries for several quantiles or responses
    certificate : Certificate
        It covers any absorbed effects too.
    n_rows : int
        The rows that count: complete, of positive weight, and not alone in an absorbed level.
    fitted, residuals : ndarray
        As long as the data, with NaN where a row was dropped. None for a Dask frame.
    first_stage : dict
        With instruments, from each endogenous column to the `Summary` of its first stage.
    first_stage_f : pandas.Series
        For each, the F of the excluded instruments, under the fit's covariance.
    effects : mapping
        From each absorbed factor to a Series of its effects by level. The first factor is free.
        Each other has a zero in each connected component, at the level of its first row.
        Likewise for each random factor, with a frame if it has slopes.
    covariances : dict
        From each random factor to a frame with the covariance of a level's effects.
    edf : dict
        From each smooth, as it is written, to its effective degrees of freedom.
    log_likelihood : float
        With random effects or smooths, the one that `method` names. NaN if the fit has none.
    scale : float
        The standard deviation of the noise in a row of weight 1, or a robust fit's scale.
    estimator : estimator
        The fitted clone, for attributes such as `alpha_`, `scale_` and `outliers_`.

    Examples
    --------
    >>> import fastreg as fr
    >>> data = {"g": list("aabb"), "x": [0, 1, 0, 2], "y": [1, 3, 5, 9]}
    >>> fit = fr.regress("y ~ x | g", data)
    >>> fit.effects["g"].round(9).to_dict(), fit.predict({"g": ["a"], "x": [2]})
    ({'a': 1.0, 'b': 5.0}, array([5.]))
    """

    __module__ = "fastreg"
    _stored_keys = keys("_predictor_state _variances _responses _clusters _first_stage_f")

    def __init__(
        self,
        estimator: Any,
        summary: Summary | Summaries,
        n_rows: int,
        predictor: dict[str, Any],
        variances: dict[str, Any] | str | None,
        responses: list[str],
        clusters: list[str],
    ) -> None:
        self.estimator, self.certificate = estimator, estimator.certificate_
        self.summary, self.n_rows = summary, n_rows
        self.fitted: Any = None
        self.residuals: Any = None
        self.first_stage: dict[str, Summary] = {}
        self._predictor_state, self._variances = predictor, variances
        self._responses, self._clusters, self._first_stage_f = responses, clusters, np.zeros(0)

    @property
    def _predictor(self) -> "Predictor":
        from .predictor import Predictor

        return from_state(Predictor, self._predictor_state)

    def _labelled(self, values: Array, index: Any, name: str) -> Any:
        """A Series, or a frame if `values` has a column for each of several fits."""
        import pandas as pd

        if isinstance(self.summary, Summaries):
            columns = pd.Index(self.summary.labels, name=self.summary._kind)
            return pd.DataFrame(values, index, columns, copy=True)
        return pd.Series(values.ravel(), index, name=name, copy=True)

    @property
    def _index(self) -> Any:
        return _index_of(tuple(self.summary.names)).view()  # whose name the user may set

    @property
    def coef(self) -> Any:
        return self._labelled(self.summary.coef.T, self._index, "coef")

    @property
    def stderr(self) -> Any:
        return self._labelled(self.summary.stderr.T, self._index, "stderr")

    @property
    def pvalues(self) -> Any:
        return self._labelled(self.summary.pvalues.T, self._index, "pvalue")

    @property
    def effects(self) -> Mapping[str, Any]:
        return _Effects(self)

    @property
    def covariances(self) -> dict[str, Any]:
        import pandas as pd

        from .mixed.random_factor import RandomFactor

        return {
            own.name: pd.DataFrame(own.users_covariance, own.names, own.names)
            for own in self._predictor.mixed_terms
            if isinstance(own, RandomFactor)
        }

    @property
    def edf(self) -> dict[str, float]:
        return {own["name"]: float(sum(own["edfs"])) for own in self._predictor.smooths}

    def _statistic(self, *names: str) -> Any:
        """Whichever of these the summary has; a Series if there are several fits."""
        if isinstance(summary := self.summary, Summaries):
            found = np.array([[vars(own)[name] for name in names] for own in summary])
            return self._labelled(np.fmax.reduce(found, axis=1)[None], [names[0]], "").iloc[0]
        return float(np.fmax.reduce([vars(summary)[name] for name in names]))

    @property
    def log_likelihood(self) -> Any:
        return self._statistic("log_likelihood")

    @property
    def scale(self) -> Any:
        return self._statistic("scale", "residual_stderr")

    @property
    def first_stage_f(self) -> Any:
        import pandas as pd

        return pd.Series(self._first_stage_f, list(self.first_stage), name="F", copy=True)

    def _only_summary(self, method: str) -> Summary:
        if isinstance(self.summary, Summaries):
            raise ValueError(
                f"{method} is for one fit, but this has {len(self.summary)}: fit one "
                f"{self.summary._kind} at a time, or use summary[k]"
            )
        return self.summary

    def test(self, R: Any, r: Any = 0.0) -> WaldTest:
        """`Summary.test`: of named columns or terms, of text such as "a = 2 * b", or of R and r."""
        return self._only_summary("test").test(R, r)

    def anova(self) -> Any:
        """A frame of `df`, `statistic` and `pvalue`, with an F test for each term.

        Each is tested given all terms that do not contain it (type II), under the fit's covariance,
        so no test depends on a reference level.
        """
        from .anova import anova

        return anova(self._only_summary("anova"), self._predictor)

    def slopes(self, name: str, data: Any, at: Any = None, level: float = 0.95) -> Any:
        """The average effect of a column: `estimate`, `stderr`, `pvalue`, `lower` and `upper`.

        Parameters
        ----------
        name : str
            For a numeric column, the frame has the derivative of the prediction. For a factor or a
            flag, it has a row for each level's difference from the reference.
        data : data frame, or dict of columns
            The rows to average over, with equal weights. Those that lack a value that the terms use
            are left out.
        at : mapping, optional
            From columns to values that every row is given. There are rows for each combination.
        level : float
        """
        from .._formula.frame import Frame
        from .slopes import slopes

        summary = self._only_summary("slopes")
        with called("data"):
            frame = Frame(data)
            warn_if_reordered(**frame.parts)
            return slopes(summary, self._predictor, str(name), frame, at, level)

    def _read(self, new: Any) -> tuple["Frame", "NewRows | None"]:
        from .._formula.frame import Frame

        cautions: list[str] = []
        with called("new"):
            frame = Frame(new)
            warn_if_reordered(**frame.parts)
            rows = self._predictor.read(frame, cautions)
        for caution in cautions:
            warn(caution)
        return frame, rows

    def predict(self, new: Any) -> Array:
        """The prediction for each row of a frame, on the scale of the response as written.

        It is NaN, with a warning, for a row with a missing value or an unseen level, and for one
        that the data does not determine. An unseen level counts as 0 in a random factor, and in a
        term under a penalty. With several quantiles or responses there is a column for each.
        """
        frame, rows = self._read(new)
        out = np.full((frame.rows, len(self._predictor.fits)), np.nan)
        if rows is not None:
            out[rows.numbers] = self._predictor.fitted(rows)
        return out.reshape(frame.rows, *self.summary.coef.shape[:-1])

    def predict_interval(
        self, new: Any, level: float = 0.95, kind: str = "observation", weights: str | None = None
    ) -> Array:
        """The lower and upper end for each row of a frame: shape (n, 2), or (n, k, 2) for k fits.

        Parameters
        ----------
        new : data frame, or dict of columns
        level : float
        kind : "observation" or "mean"
            For a new response, noise included; or for the fitted value itself. Absorbed effects
            add their classical variance, whatever the covariance of the coefficients.
        weights : str, optional
            The column of `new` that has the precisions of the new responses; 1 unless given.
        """
        from .request import column_named
        from .sample import weights_in

        tables = list(self.summary) if isinstance(self.summary, Summaries) else [self.summary]
        tables[0]._check_kind(kind)
        if isinstance(self._variances, str):
            raise ValueError(self._variances)
        (frame, rows), predictor = self._read(new), self._predictor
        out = np.full((frame.rows, len(tables), 2), np.nan)
        if rows is not None:
            precisions = variances = None
            if weights is not None:
                with called("new"):
                    name = column_named(weights, "weights", frame.names)
                    (complete := frame.take(rows.numbers)).complete_columns([name])
                    precisions = weights_in(complete, name)
            if self._variances is not None and rows.factors is not None:
                variances = from_state(EffectVariances, self._variances).at(rows.factors.codes)
            design, fitted = predictor.design(rows), predictor.fitted(rows)
            for k, table in enumerate(tables):
                if predictor.posterior is None:
                    ends = table._around(fitted[:, k], design, level, kind, precisions, variances)
                else:
                    noise = (kind == "observation") / (1.0 if precisions is None else precisions)
                    ends = t_intervals(fitted[:, k], *predictor.deviations(rows, noise), level)
                out[rows.numbers, k] = ends
        return out.reshape(frame.rows, *self.summary.coef.shape[:-1], 2)

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()


class _Effects(Mapping[str, Any]):
    """Each Series is made when it is asked for."""

    def __init__(self, regression: Regression) -> None:
        self._regression, self._predictor = regression, regression._predictor
        self._random = {own["name"]: own for own in self._predictor.random}
        self._names = [*self._predictor.absorbed, *self._random]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        from .._formula.cells import sorted_levels
        from .mixed.random_factor import RandomFactor

        if name not in self._names:
            name = ":".join(part.strip() for part in str(name).replace("^", ":").split(":"))
        if name in self._random:
            found = from_state(RandomFactor, self._random[name]).effects()
            return found[INTERCEPT].rename("effect") if list(found) == [INTERCEPT] else found
        if name not in self._names:
            raise KeyError(
                f"{name!r} is not among the absorbed or random factors, which are {self._names}"
            )
        levels, order = sorted_levels(self._predictor.absorbed[name])
        return self._regression._labelled(self._predictor.effects(name)[order], levels, "effect")

    def __repr__(self) -> str:
        return repr(dict(self))
