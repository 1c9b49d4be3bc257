"""What a method of inference is asked about, and what it finds."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .._certify.certificate import Certificate
from .._data.cache import unlocked_property
from .._data.design import Design
from .._data.stream.sufficient_statistics import SufficientStatistics
from .._data.validation import as_generator, check_count, check_flag
from .._kernels import EPS, Array, Codes, Index
from .._problem.loss import SQUARED
from .._problem.problem import Problem
from .reference import Student
from .uncertainty import Uncertainty


class _Usual(int):
    """A count of resamples that the user has not chosen, which a method may replace by its own."""


USUAL_RESAMPLES = _Usual(500)


@dataclass
class FittedProblem:
    """One fitted vector of coefficients, and the problem that it is said to solve."""

    problem: Problem
    """With the loss's thresholds in y's units, and alpha as it stood once the scale had settled."""
    family: str
    """A key of summarise.METHODS."""
    coef: Array
    intercept: float
    certificate: Certificate
    scale: float = math.nan
    """The noise's scale where the fit has one; for minimax, the half-width."""
    estimated_df: bool = False
    effects: Array | None = None
    """Of absorbed factors; None for those of least squares."""
    is_instrumented: bool = False
    """Whether it is a second stage, whose `residuals` have been set to those of the true
    columns."""
    streamed: SufficientStatistics | None = None
    """The sufficient statistics of the real rows, if the design has pseudo-rows."""
    before_relaxing: "FittedProblem | None" = None
    """For a relaxed lasso, the fit that does solve the problem."""

    @property
    def n(self) -> int:
        return self.design.n if self.streamed is None else self.streamed.count

    @property
    def design(self) -> Design:
        return self.problem.design

    @unlocked_property
    def theta(self) -> Array:
        if self.family == "squared":  # the means give the offset without the intercept's rounding
            return self.design.coordinates.theta(self.coef)
        return self.design.coordinates.theta_from(self.coef, self.intercept)

    @unlocked_property
    def residuals(self) -> Array:
        return self.design.residuals(self.theta, self.effects)

    @property
    def log_weights(self) -> float:
        """The sum of the logarithms of the design's scaled weights, which a likelihood needs."""
        weights = self.design.weights
        if self.streamed is not None:
            return self.streamed.log_weights - self.n * math.log(weights.mass / weights.total)
        return 0.0 if weights.values is None else float(np.log(weights.values).sum())

    @unlocked_property
    def rounding(self) -> float:
        """How far a residual may be from its true value."""
        magnitude = np.abs(self.coef) @ np.abs(self.design.storage.shift) + abs(self.intercept)
        size = self.design.coordinates.size(self.theta)
        if self.problem.loss != SQUARED:  # a fit through tied zeros has no size of its own
            steps = np.abs(self.design.y - self.design.y_shift)
            magnitude += steps.min(where=steps > 0, initial=steps.max())
        elif self.design.absorbed is not None:  # the effects are summands too
            size += math.sqrt(self.design.absorbed.response.variance)
        return float(1e-11 * size + 4 * EPS * magnitude)


class Panel(NamedTuple):
    """When each row was observed."""

    times: Codes
    """Its place among the distinct times, which rise."""
    order: Index
    """The rows by unit, and then by time."""
    gaps: Array
    """In steps, between consecutive rows of that order, or for "DK" between consecutive times.
    Between units they are infinite."""


@dataclass
class Options:
    """The arguments of `summary`, checked."""

    cov: str | None
    clusters: list[Codes]
    """The groups of each kind, numbered from 0, for the rows of positive weight."""
    lags: int | None
    block: int | None
    n_resamples: int | None
    random_state: Any
    verbose: bool
    influence: bool
    kept: Index | None
    """The user's numbers of the rows of positive weight, unless that is all."""
    rows: int
    """How many rows the user gave."""
    is_fit_data: bool = False
    """Whether the data is known to be that of the fit, which spares the check."""
    panel: Panel | None = None
    warns: bool = True

    @classmethod
    def checked(
        cls,
        cov: str | None,
        clusters: list[Codes],
        kept: Index | None,
        rows: int,
        /,
        lags: Any = None,
        block: Any = None,
        n_resamples: Any = USUAL_RESAMPLES,
        random_state: Any = 0,
        verbose: Any = False,
        influence: Any = False,
    ) -> Self:
        return cls(
            cov,
            clusters,
            None if lags is None else check_count(lags, "lags", 0),
            None if block is None else check_count(block, "block"),
            None if isinstance(n_resamples, _Usual) else check_count(n_resamples, "n_resamples", 2),
            random_state,
            check_flag(verbose, "verbose"),
            check_flag(influence, "influence"),
            kept,
            rows,
        )

    @unlocked_property
    def rng(self) -> np.random.Generator:
        return as_generator(self.random_state)

    @unlocked_property
    def group_counts(self) -> list[int]:
        return [int(own.max()) + 1 for own in self.clusters]

    @property
    def n_groups(self) -> int:
        """The number of groups, of the kind that has fewest; 0 without groups."""
        return min(self.group_counts, default=0)


@dataclass
class Report:
    """What inference finds for one fit, and a `Summary` shows."""

    coef: Array
    intercept: float | None
    uncertainty: Uncertainty | None = None
    df: float = math.nan
    """Of the t distribution that intervals and tests use, unless there is another `reference`."""
    method: str | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    noise: tuple[float, float] | None = None
    """The scale of a new observation, and the degrees of freedom of its t."""
    influence: dict[str, Array] | None = None
    refusal: str = ""
    """Why there is no uncertainty."""
    noise_weight: float | None = 1.0
    """The weight of a row whose noise is `noise`; None if that cannot be scaled by a weight.

    A fit that counts weights as repeated rows finds the noise of a row of mean weight.
    """
    column_std: Array | None = None
    dropped: list[int] = field(default_factory=list)
    """The columns that could not be estimated, and were fitted as zeros."""
    reference: Student | None = None

    def add_likelihood(self, log_likelihood: float, parameters: float) -> None:
        """Record the likelihood, AIC and BIC. As in statsmodels, `parameters` omits the scale."""
        self.statistics |= {
            "log_likelihood": log_likelihood,
            "aic": 2 * parameters - 2 * log_likelihood,
            "bic": math.log(self.statistics["n_rows"]) * parameters - 2 * log_likelihood,
        }
