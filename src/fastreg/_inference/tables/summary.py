"""`Summary`, and what its methods return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.build import new_rows, predict
from ..._data.design import Design
from ..._data.frames import column_names, is_pandas, warn_if_reordered
from ..._data.labels import axis_labels, by_label, listed
from ..._data.validation import as_floats, as_weights, check_choice
from ..._kernels import Array
from ..._numerics.blas_limits import own_threads
from ..._stored import Stored, from_state, keys, to_state
from ..._warn import warn
from ..covariance.estimated_variances import EstimatedVariances
from ..covariance.leave_group_out import Satterthwaite
from ..covariance.wild import WildBootstrap
from ..reference import Student, t_intervals
from ..report import Report
from ..uncertainty import Uncertainty, hac_caution, wald
from .hypotheses import equations, is_equation
from .labels import INTERCEPT, Labels, as_names, positions, require_columns
from .render import STATISTICS, Page
from .untestable import why_untestable

POSTERIOR = "posterior"
_REFERENCES: list[Any] = [Satterthwaite, WildBootstrap, EstimatedVariances]


def _tidy(result: Any) -> str:
    """A dataclass's usual text, with no more digits than a table has."""
    formats = {"pvalue": ".3g", "df_num": ".10g", "df_denom": ".10g"}
    fields = (f"{name}={value:{formats.get(name, '.5g')}}" for name, value in vars(result).items())
    return f"{type(result).__name__}({', '.join(fields)})"


@dataclass(frozen=True)
class WaldTest:
    """An F test of linear hypotheses.

    Attributes
    ----------
    statistic, pvalue : float
        NaN if the resamples of a bootstrap agree to rounding on what is tested, or if "CR2" has too
        few degrees of freedom for it.
    df_num, df_denom : float
        The number of hypotheses, and the degrees of freedom of the covariance.
    """

    __module__ = "fastreg"

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float

    __repr__ = _tidy


@dataclass(frozen=True)
class Contrast:
    """A linear combination of the parameters, its interval, and the t test that it is zero.

    Attributes
    ----------
    estimate, stderr, lower, upper, statistic, pvalue : float
    """

    __module__ = "fastreg"

    estimate: float
    stderr: float
    lower: float
    upper: float
    statistic: float
    pvalue: float

    __repr__ = _tidy


class Summary(Stored):
    """A fit's table of coefficients, from an estimator's `summary`. Print it to read it.

    Arrays have the intercept first, if there is one. Whatever the data or the method cannot give
    is NaN, and `notes` says why. A summary keeps no reference to the data. Its constructor
    is not public API.

    Attributes
    ----------
    names : list of str
    coef, stderr, statistic, pvalues : ndarray
        For a Bayesian fit `stderr` is the posterior's standard deviation, and nothing is tested.
    cov : ndarray
        The covariance matrix of `coef`.
    method : str or None
        How it was estimated.
    df : float
        The degrees of freedom of the t distribution behind intervals and tests. For "CR2", and with
        random effects or smooths, an array with each coefficient's own.
    notes : list of str
    n_rows : int
        The rows of positive weight.
    effective_df : float
        The number of independent parameters; with a penalty, the effective number.
    r2, adjusted_r2, f_statistic, f_pvalue, residual_stderr, durbin_watson : float
        For the squared loss. R² and F compare the fit with the mean of y; with zero if there is no
        intercept and the columns do not span a constant.
    within_r2 : float
        With absorbed factors, R² against a fit of their effects alone, as F then is.
    sargan, sargan_pvalue, hansen, hansen_pvalue : float
        With spare instruments, the χ² test that they agree: Sargan's under the classical
        covariance, and Hansen's J under any other.
    scale, noise_df : float
        Of the noise, for a fit that has them.
    log_likelihood, aic, bic, log_evidence : float
        AIC and BIC do not count the noise's scale as a parameter.
    restricted_log_likelihood : float
        After REML, what `log_likelihood` is then too.
    condition : float
        Of the independent columns, centred and scaled.
    leverage, studentized_residuals, cooks_distance : ndarray of shape (n,)
        With `influence=True`. Each residual is studentised by the fit without its row.

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 2, 5, 8, 9]
    >>> summary = fr.LinearRegression().fit(X, y).summary(X, y, names=["dose"])
    >>> summary.stderr.round(3), round(summary.test("dose").pvalue, 4)
    (array([0.566, 0.231]), 0.0025)
    """

    __module__ = "fastreg"

    _transformers: Sequence[Any] = ()  # of a pipeline, which new rows pass through first
    _column_std: Array | None = None
    _is_of_formula = False
    _reference_state: dict[str, Any] | None = None
    within_r2 = sargan = sargan_pvalue = hansen = hansen_pvalue = math.nan
    restricted_log_likelihood = math.nan
    _stored_keys = keys(
        "_title _terms _fitted_names _first _parameters _state _noise _influence _refusal "
        "_noise_weight _scales _transformers _column_std _is_of_formula _reference_state"
    )

    def __init__(self, title: str, report: Report, labels: Labels) -> None:
        self._title, self._terms, self._fitted_names = title, labels.terms, labels.fitted_names
        self._first = int(report.intercept is None)  # the first of `_parameters` to be shown
        self._parameters = np.concatenate([[report.intercept or 0.0], report.coef])
        self._state = None if report.uncertainty is None else to_state(report.uncertainty)
        self._noise, self._noise_weight = report.noise, report.noise_weight
        self._influence, self._refusal = report.influence, report.refusal
        self._column_std = report.column_std
        self.names = [INTERCEPT, *labels.names][self._first :]
        self.coef = self._parameters[self._first :].copy()
        self.coef[[j + 1 - self._first for j in report.dropped]] = np.nan
        self.method, self.df = (report.method, report.df) if self._state else (None, math.nan)
        collinear = [] if report.dropped else self._collinearity()
        self.notes = [*collinear, *report.notes, *filter(None, [report.refusal])]
        vars(self).update(dict.fromkeys(STATISTICS, math.nan) | report.statistics)
        reference = report.reference or Student(self.df)
        if (uncertainty := report.uncertainty) is None:
            centred, self._scales = np.zeros((len(self.coef), 0)), np.full(len(self.coef), np.nan)
        else:
            centred = uncertainty.centred(np.eye(len(self._parameters))[self._first :])
            self._scales = uncertainty.deviations(centred)
            self.df, self._reference_state = reference.dfs(centred, self._scales), reference.state()
        reference = Student(self.df) if isinstance(self.df, np.ndarray) else reference
        found = self._t_test(reference, centred, self.coef, self._scales)
        self.stderr, self.statistic, self.pvalues = found

    @property
    def _least_df(self) -> Any:
        return float(np.fmin.reduce(self.df, initial=np.nan)) if np.ndim(self.df) else self.df

    @property
    def _reference(self) -> Student:
        """What the statistic of any combination is compared with."""
        if self._reference_state is None:
            return Student(self._least_df)
        state = self._reference_state
        kind = next(own for own in _REFERENCES if state.keys() <= own._stored_keys.keys())
        return from_state(kind, state)

    @property
    def _uncertainty(self) -> Uncertainty:
        if self._state is None:
            raise ValueError(self._refusal)
        return from_state(Uncertainty, self._state)

    @property
    def _estimates(self) -> Array:
        """`coef`, with 0 for a column that was dropped."""
        return self._parameters[self._first :]

    @property
    def _column_names(self) -> list[str]:
        return self.names[1 - self._first :]

    def _centred(self, combinations: Array | None = None) -> Array:
        """Rows of weights on `coef` (by default, each alone) as `Uncertainty` takes them."""
        rows = np.eye(len(self.coef)) if combinations is None else combinations
        hidden = np.zeros((len(rows), self._first))
        return self._uncertainty.centred(np.concatenate([hidden, rows], axis=1))

    def _collinearity(self) -> list[str]:
        """A note that names the collinear columns, if there are any."""
        if not (self._state and (nullity := self._state.get("nullity"))):
            return []
        involved = np.flatnonzero(self._uncertainty.moved(self._centred())[:, :nullity].any(axis=1))
        return [
            f"Collinear or constant: {listed([self.names[j] for j in involved], 40)}. The data do "
            "not determine these one by one; their coefficients are those of least norm."
        ]

    @property
    def _inflation(self) -> float:
        """From the scale of a posterior t to its standard deviation."""
        if self.method != POSTERIOR:
            return 1.0
        return (1 - 2 / self.df) ** -0.5 if self.df > 2 else math.inf

    def _t_test(
        self, reference: Student, centred: Array, estimates: Array, scales: Array
    ) -> tuple[Array, Array, Array]:
        """The standard errors, t statistics and p-values of estimates whose t has these scales."""
        tested = estimates * (np.nan if self.method == POSTERIOR else 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            pvalues = reference.pvalues(centred, tested, scales)
            return scales * self._inflation, tested / scales, pvalues

    @property
    def cov(self) -> Array:
        if self._state is None:
            return np.broadcast_to(np.nan, (len(self.coef),) * 2)
        loadings = self._centred() @ self._uncertainty.root
        loadings[np.isnan(self._scales)] = np.nan
        with np.errstate(invalid="ignore"):
            return loadings @ loadings.T * self._inflation**2

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper end for each coefficient; for a Bayesian fit, credible intervals."""
        if np.ndim(self.df) or self._reference_state is None:
            return t_intervals(self.coef, self._scales, self.df, level)
        return self._reference.intervals(self._centred(), self.coef, self._scales, level)

    def contrast(self, vector: Any, level: float = 0.95) -> Contrast:
        """Estimate `vector @ coef`. The vector may be a mapping from names to their weights."""
        combination = self._combinations(vector, "vector")
        if len(combination) != 1:
            raise ValueError(f"vector must be 1-D; got shape {combination.shape}")
        estimate = combination @ self._estimates
        estimate[combination[:, np.isnan(self.coef)].any(axis=1)] = np.nan
        centred, reference = self._centred(combination), self._reference
        scale = self._uncertainty.deviations(centred)
        stderr, statistic, pvalue = self._t_test(reference, centred, estimate, scale)
        ends = reference.intervals(centred, estimate, scale, level)[0]
        return Contrast(*np.concatenate([estimate, stderr, ends, statistic, pvalue]).tolist())

    def test(self, R: Any, r: Any = 0.0) -> WaldTest:
        """Test that `R @ coef == r`; or, given names of columns or terms, that those are all zero.

        R may be text with equations in the names: `"a = 2 * b"`, `"a = b = c"`, `"a = 1, b = 0"`.
        Named columns that are collinear, such as a full set of dummies, are tested for what they
        add to the others. A mapping, a series or a frame for R is read by its labels, with 0 for
        the names that it leaves out; a series for r, by the names or by the labels of R's rows.
        """
        self._require_tests()
        named = isinstance(R, str) or (np.ndim(R) == 1 and all(isinstance(x, str) for x in R))
        if named and any(is_equation(text, self.names, self._terms) for text in as_names(R, "R")):
            if np.any(as_floats(r, "r")):
                raise ValueError("r would be ignored, as R has equations: write it into them")
            (R, r), named = equations(as_names(R, "R"), self.names, self._terms), False
        elif named:
            places = positions(R, self.names, self._terms)
            R = np.eye(len(self.coef))[places]
            r = by_label(r, [self.names[j] for j in places], "r")
        elif len(axes := axis_labels(R)) == 2:
            r = by_label(r, axes[0], "r")
        R, values = self._combinations(R, "R"), as_floats(r, "r")
        if values.shape not in ((), (len(R),)) or not np.isfinite(values).all():
            raise ValueError(f"r must be a finite number, or {len(R)} of them; got {r!r}")
        mixtures, loadings, floor = self._testable(R, partly=named and not values.any())
        differences = mixtures @ (R @ self._estimates - values)
        centred = self._centred(mixtures @ R)
        return self._f_test(differences, loadings, floor, self._reference, centred)

    def _require_tests(self) -> None:
        if self.method == POSTERIOR:
            raise ValueError("a posterior has no p-values: use contrast for a credible interval")
        if self._state is None:
            raise ValueError(self._refusal)

    def _by_label(self, given: Any, name: str) -> Any:
        """From a mapping, a series or a frame, an entry for each coefficient in its place."""
        keyed = isinstance(given, Mapping) or is_pandas(given)
        labels = list(column_names(given) or (given.keys() if keyed else ()))
        numbered = labels == list(range(len(self.coef))) and bool(axis_labels(given))
        if not labels or (numbered and not set(map(str, labels)) <= set(self.names)):
            return given
        places = [positions(str(label), self.names, {})[0] for label in labels]
        if len(set(places)) < len(places):
            raise ValueError(f"{name} has a label twice: {listed(labels)}")
        entries = as_floats([as_floats(given[label], name) for label in labels], name).T
        rows = np.zeros((*entries.shape[:-1], len(self.coef)))
        rows[..., places] = entries
        return rows

    def _combinations(self, given: Any, name: str) -> Array:
        given = self._by_label(given, name)
        rows = np.atleast_2d(as_floats(given, name))
        if rows.ndim != 2 or rows.shape[1] != len(self.coef) or not len(rows):
            raise ValueError(
                f"{name} has shape {np.shape(given)}, but needs an entry for each of "
                f"{listed(self.names)}"
            )
        if not np.isfinite(rows).all():
            raise ValueError(f"{name} has NaN or infinity")
        return rows

    def _testable(self, R: Array, partly: bool) -> tuple[Array, Array, Array]:
        """The mixtures of R's rows to test, and their loadings on the root and on the floor.

        With `partly`, what collinearity hides is left out of the test, and not refused.
        """
        uncertainty, whole = self._uncertainty, self._centred(R)
        mixtures = uncertainty.estimable_part(whole) if partly else np.eye(len(R))
        centred = mixtures @ whole
        moved = np.flatnonzero(uncertainty.moved(centred if len(centred) else whole).any(axis=0))
        if partly and len(centred):
            moved = moved[moved >= uncertainty.nullity]
        if len(moved) or not len(centred):
            why = why_untestable(uncertainty, moved, self._column_names, self._terms)
            raise ValueError(f"the data cannot test this hypothesis. {why}")
        return mixtures, centred @ uncertainty.root, uncertainty.floor_of(centred)

    def _f_test(
        self, differences: Array, loadings: Array, floor: Array, reference: Student, centred: Array
    ) -> WaldTest:
        statistic, count = self._f_statistic(differences, loadings, floor), len(differences)
        most = self._uncertainty.most_tested
        if str(self.method).startswith("HAC") and (caution := hac_caution(count, most)):
            warn(caution)
        statistic, pvalue, df = reference.joint(centred, differences, statistic)
        return WaldTest(statistic, pvalue, count, df)

    def _f_statistic(self, differences: Array, loadings: Array, floor: Array) -> float:
        count, most = len(differences), self._uncertainty.most_tested
        is_hac = str(self.method).startswith("HAC")
        if count > most:
            raise ValueError(
                f"there are too few groups, runs or resamples to test {count:,} hypotheses at "
                f"once: test at most {most:,}, or use {'fewer lags' if is_hac else 'more of them'}"
            )
        statistic = wald(differences, loadings, floor)
        # Hypotheses that are distinct on the floor fail only because the resamples agree.
        if math.isnan(statistic) and math.isnan(wald(differences, floor, floor[:, :0])):
            raise ValueError(
                f"these {count} hypotheses have a singular covariance: some repeat others, the fit "
                "is exact, or there are too few groups or resamples to test so many at once"
            )
        return statistic

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None
    ) -> Array:
        """The lower and upper end for each row of X, as an array of shape (n, 2).

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n, p)
        level : float
        kind : "observation" or "mean"
            For a new response, noise included; or for the fitted value itself. The first needs a
            model of the noise: least squares, Student's t or a Bayesian fit.
        sample_weight : array of shape (n,), optional
            The precisions of the new responses; 1 unless given. For Student's t and
            `BayesianRidge`, whose fits count weights as rows, the mean weight in training.
        """
        if self._is_of_formula:
            raise ValueError("this table is of a formula: call predict_interval on the Regression")
        warn_if_reordered(X=X, sample_weight=sample_weight)
        for step in self._transformers:
            X = step.transform(X)
        self._check_kind(kind)
        require_columns(X, self._fitted_names, self._column_names)
        rows = new_rows(X)
        weights = as_weights(sample_weight, rows.n)
        fitted = predict(rows, self._parameters[1:], self._parameters[0])
        return self._around(fitted, rows, level, kind, weights)

    def _check_kind(self, kind: str) -> None:
        check_choice(kind, "kind", ("observation", "mean"))
        if self._state is None:
            raise ValueError(self._refusal)
        if kind == "observation" and self._noise is None:
            raise ValueError(
                "kind='observation' needs a model of the noise, which this fit does not have: "
                "pass kind='mean', or wrap the estimator in Conformal"
            )

    def _around(
        self,
        fitted: Array,
        rows: Design,
        level: float,
        kind: str,
        weights: Array | None,
        effect_variances: Array | None = None,
    ) -> Array:
        """The intervals at these rows. `effect_variances` are in units of the noise's variance."""
        with own_threads(rows.n * rows.p):
            scales, df = self._uncertainty.at_rows(rows), self._least_df
        if effect_variances is not None and self._noise:
            scales = np.hypot(scales, self._noise[0] * np.sqrt(effect_variances))
        if kind == "observation" and self._noise:
            noise, df = self._noise
            with np.errstate(divide="ignore", invalid="ignore"):
                scales = np.hypot(scales, noise * self._relative_noise(weights))
        return t_intervals(fitted, scales, df, level)

    def _relative_noise(self, weights: Array | None) -> Array | float:
        if weights is None:
            return 1.0
        if self._noise_weight is None:
            raise ValueError(
                "sample_weight cannot scale this fit's noise, which was pooled over rows of "
                "unequal weight: leave it out, for an interval that is right on average"
            )
        return np.sqrt(self._noise_weight / weights)

    def _per_row(self, name: str) -> Array:
        if self._influence is None:
            raise AttributeError(f"{name} is computed on request: call summary with influence=True")
        return self._influence[name]

    @property
    def leverage(self) -> Array:
        return self._per_row("leverage")

    @property
    def studentized_residuals(self) -> Array:
        return self._per_row("studentized_residuals")

    @property
    def cooks_distance(self) -> Array:
        return self._per_row("cooks_distance")

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas frame of coef, stderr, statistic, pvalue, lower and upper, indexed by name."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas: pip install pandas") from error
        columns = [self.coef, self.stderr, self.statistic, self.pvalues, self.conf_int(level)]
        headings = ["coef", "stderr", "statistic", "pvalue", "lower", "upper"]
        return pd.DataFrame(np.column_stack(columns), self.names, headings)

    def _page(self) -> Page:
        title, columns = self._title, {"coef": self.coef}
        if self._state:
            if self.method == POSTERIOR:
                title += ": posterior, with credible intervals"
                columns["std. dev."] = self.stderr
            else:
                is_t = not np.ndim(self.df) and self._reference_state is None
                reference = f"; t with {self.df:,} df" if is_t else ""
                title += f" (standard errors: {self.method}{reference})"
                columns |= {"std. error": self.stderr, "t": self.statistic}
                if np.ndim(self.df):
                    columns["df"] = np.asarray(self.df)
                columns["p-value"] = self.pvalues
            columns["2.5%"], columns["97.5%"] = self.conf_int().T
        return Page(title, self.names, columns, vars(self), self.notes)

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()
