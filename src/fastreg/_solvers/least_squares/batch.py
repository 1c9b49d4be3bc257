"""Very many small least-squares or ridge fits to rows of one design: by group, or by window."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._certify.certificate import Certificate, Certificates, Figures, judge
from ..._data.design import Design
from ..._data.memory import require_memory
from ..._data.storage.base import Storage
from ..._data.storage.dense import DenseStorage
from ..._kernels import EPS, Array, Codes, Index, by_group, levels
from ..._kernels.rolling import Windows
from ..._numerics.blocks import blocks
from ..._numerics.threads import check_cancelled, in_order
from ..._problem.loss import SQUARED
from ..._problem.model import MAX_ITER
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from .factored import least_squares

# For each sandwich, the power of 1 − leverage that divides a squared residual.
SANDWICHES = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_MOST_SUMS = 1 << 24


class PlainRidge(NamedTuple):
    """A fit minimises Σ w·r² + (`of_sum` + `of_mean`·Σ w)·‖coef‖²."""

    of_sum: float = 0.0
    of_mean: float = 0.0
    standardize: bool = False

    @property
    def shrinks(self) -> bool:
        return bool(self.of_sum or self.of_mean)


class Batch:
    """Its arrays have a row for each of `count` fits, and then one for each target."""

    def __init__(
        self,
        storage: Storage,
        y: Array,
        weights: Array | None,
        fit_intercept: bool,
        penalty: PlainRidge,
        tol: float,
        count: int,
        has_errors: bool,
    ) -> None:
        if weights is not None:  # by a power of 4, which changes no digit
            unit = 4.0 ** (math.frexp(weights.max())[1] // 2 - 1)
            weights, penalty = weights / unit, penalty._replace(of_sum=penalty.of_sum / unit)
        self.storage, self.rows, self.weights = storage, storage.rows, weights
        self.y = np.ascontiguousarray(y).reshape(len(y), -1)
        self.fit_intercept, self.penalty, self.tol = fit_intercept, penalty, tol
        p, targets = self.rows.p, self.y.shape[1]
        require_memory(storage, count * targets, p)
        self.epsilon = np.full(p, EPS)  # as in a single fit, a penalty leaves no rank to decide
        if not penalty.shrinks:
            rounded = slice(None) if storage.single is None else storage.single
            self.epsilon[rounded] = storage.epsilon
        self.coefs, self.ranks = np.empty((count, targets, p)), np.full(count, p)
        self.intercepts = np.empty((count, targets))
        self.residual_squares, self.total_squares = np.zeros((2, count, targets))
        self.variances: Any = np.empty((count, targets, p + 1)) if has_errors else None
        self.certificates: list[Certificate] = []

    def _run(self, kernel: Callable[[], Any], spans: Sequence[tuple[int, int]]) -> None:
        def fit(span: tuple[int, int]) -> Certificate:
            (own := kernel()).fit(*span)
            # The kernel has scaled its figures, fit by fit, and knows what rounding excuses.
            figures = Figures(1.0, own.optimality, own.gap, 1.0, 1.0, 1.0)
            if own.converged:
                figures.violation_rounding, figures.objective_rounding = own.optimality, own.gap
            return judge(figures, self.tol, "qr" if own.rotated else "cholesky", 1)

        self.certificates += in_order(fit, spans)

    def fit_windows(self, X: Any, slots: Index, window: int, half_life: float | None) -> None:
        """`slots` has the place of the fit that ends at each row of X, or -1 for none."""
        n, p, half_life = len(slots), self.rows.p, half_life or math.inf
        require_memory(self.storage, (2 * math.isqrt(window) + 6) * p, p)
        spans = blocks(-(-n // window), (n + p / 4 * len(self.coefs)) * (p + 4) ** 2)
        spans = [(start * window, min(stop * window, n)) for start, stop in spans]
        if n < 2 * window and len(blocks(n, len(self.coefs) * (p + 4) ** 3 / 4)) > 1:
            spans = [(0, cut := 4 * n // 7), (cut, n)]  # the second must catch up with the first
        self._run(partial(Windows, self, check_cancelled, slots, window, half_life), spans)
        is_left = ~np.isfinite(self.intercepts[:, 0])
        for end in np.flatnonzero(is_left[slots] & (slots >= 0)).tolist() if is_left.any() else ():
            check_cancelled()
            rows = np.arange(max(end + 1 - window, 0), end + 1)
            weights = np.exp2((rows - end) / half_life)
            weights *= 1 if self.weights is None else self.weights[rows]
            rows, weights = rows[weights > 0], weights[weights > 0]
            self._fit_alone(X[rows], self.y[rows], weights, slots[end])

    def _fit_alone(self, X: Any, y: Array, weights: Array, slot: int) -> None:
        """A fit that needs a solver that pivots."""
        storage = DenseStorage(X if isinstance(X, np.ndarray) else X.toarray())
        storage.epsilon, storage.single = self.storage.epsilon, self.storage.single
        alpha = self.penalty.of_mean + self.penalty.of_sum / weights.sum()
        for k, target in enumerate(y.T):
            design = Design(storage, target.copy(), weights, self.fit_intercept)
            ridge = Separable.ridge(design.column_std ** (2 * self.penalty.standardize))
            fit = least_squares(Problem(design, SQUARED, ridge, alpha, self.tol, MAX_ITER))
            self.coefs[slot, k], self.intercepts[slot, k] = fit.theta[:-1], fit.intercept(design)
            self.certificates.append(fit.certificate)

    def fit_groups(self, codes: Codes, cov: str | None) -> tuple[Index, Array]:
        """Returns each group's count of rows, and its probe, as _kernels/by_group.pyx has them."""
        count, n, p = len(self.coefs), len(codes), self.rows.p
        starts = levels.bounds(levels.counts(codes, 0, count))
        probes, power = np.zeros((count, 1, p + 1)), SANDWICHES.get(cov or "", -1)
        # Each part reads all the codes, so they are few: as many as keep their sums small.
        parts = 2 * math.ceil(count * (p + 4) ** 2 / _MOST_SUMS)
        cuts = np.unique(np.searchsorted(starts, np.linspace(0, n, parts + 1)[:-1]))
        kernel = partial(by_group.Groups, self, check_cancelled, codes, starts, power, probes)
        self._run(kernel, list(pairwise(np.union1d(cuts, count).tolist())))
        return np.diff(starts), probes

    def degrees_of_freedom(self, n_rows: Index) -> Array:
        """Each fit's residual degrees of freedom, given its count of rows; NaN if none are left."""
        left = n_rows - self.ranks - self.fit_intercept
        return np.where(left > 0, left, np.nan)

    def errors(self, n_rows: Index, cov: str | None = None) -> Array:
        """The standard errors, the intercept's first, which take the place of the `variances`."""
        df = self.degrees_of_freedom(n_rows)[:, None]
        factors = self.residual_squares / df
        if cov in SANDWICHES:
            factors = (n_rows[:, None] if cov == "HC1" else df) / df
        self.variances *= factors[..., None]
        return np.asarray(np.sqrt(self.variances, out=self.variances))

    @property
    def certificate(self) -> Certificate:
        """The worst of the fits' certificates, with the least of their ranks."""
        return replace(
            Certificates.of(self.certificates).worst(),
            rank=None if self.penalty.shrinks else int(self.ranks.min()),
            condition=None,
            method="+".join(sorted({one.method for one in self.certificates})),
        )


def predictions_by_code(storage: Storage, codes: Codes, coefs: Array, intercepts: Array) -> Array:
    """Each row's predictions by the fit that its code numbers; NaN for a code of -1."""
    out = np.empty((len(codes), coefs.shape[1]))
    own = storage.rows, codes, np.ascontiguousarray(coefs), np.ascontiguousarray(intercepts), out
    spans = blocks(len(codes), 4 * out.size * coefs.shape[2])
    list(in_order(lambda span: by_group.products(*own, *span), spans))
    return out


def rows_in_windows(weights: Array | None, n: int, window: int) -> Index:
    """For each of n rows, how many rows of positive weight are in the window that ends there."""
    counts: Index = np.arange(1, n + 1) if weights is None else np.cumsum(weights > 0)
    counts[window:] -= counts[: n - window].copy()
    return counts
